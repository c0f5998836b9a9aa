package collections_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/collections"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

// startShardingProxy routes each command by the last byte of its first key, and ignores its other keys.
func startShardingProxy(t *testing.T, backends ...*redis.Client) (addr string) {
	t.Helper()
	listener := resultOf(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")).requireValue(t)
	var goroutines sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		goroutines.Wait()
	})
	goroutines.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			goroutines.Go(func() {
				defer conn.Close()
				for reader := bufio.NewReader(conn); ; {
					args, err := readCommand(reader)
					if err != nil {
						return
					}
					_, _ = io.WriteString(conn, encodeReply(routeCommand(backends, args)))
				}
			})
		}
	})
	return listener.Addr().String()
}

func readCommand(reader *bufio.Reader) (args []any, err error) {
	var count, length int
	for _, err = fmt.Fscanf(reader, "*%d\n", &count); err == nil && len(args) < count; {
		if _, err = fmt.Fscanf(reader, "$%d\n", &length); err == nil {
			arg := make([]byte, length+2)
			_, err = io.ReadFull(reader, arg)
			args = append(args, string(arg[:length]))
		}
	}
	return args, err
}

func routeCommand(backends []*redis.Client, args []any) any {
	var key string
	switch name := strings.ToLower(args[0].(string)); name {
	case "ping":
		return "PONG"
	case "eval", "evalsha":
		key = args[3].(string)
	case "get", "set", "mget", "exists":
		key = args[1].(string)
	default:
		return fmt.Errorf("ERR unknown command '%s'", name)
	}
	reply, err := backends[int(key[len(key)-1])%len(backends)].Do(context.Background(), args...).Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		return err
	}
	return reply
}

func encodeReply(reply any) string {
	switch reply := reply.(type) {
	case error:
		return "-" + reply.Error() + "\r\n"
	case int64:
		return fmt.Sprintf(":%d\r\n", reply)
	case string:
		return fmt.Sprintf("$%d\r\n%s\r\n", len(reply), reply)
	case []any:
		elements := []string{fmt.Sprintf("*%d\r\n", len(reply))}
		for _, element := range reply {
			elements = append(elements, encodeReply(element))
		}
		return strings.Join(elements, "")
	}
	return "$-1\r\n"
}

func TestShardingProxyNeverMisroutesReadsOrCommits(t *testing.T) {
	t.Parallel()
	even, odd := redistest.Standalone(t).Master("").Client(), redistest.Standalone(t).Master("").Client()
	env := resultOf(properties.FromMap(map[string]string{"redis.url": "redis://" + startShardingProxy(t, even, odd)})).requireValue(t)
	ctx, f := testutil.Context(t), resultOf(factory.New(env)).requireValue(t)
	defer func() { assert.NoError(t, f.Close(ctx)) }()
	c := resultOf(collections.New(f)).requireValue(t)
	newBucket := func(number int) *collections.Bucket[int] {
		return collections.NewBucket[int](c, fmt.Sprint("b", number))
	}
	setBoth := func(first, second int) error {
		return c.Transact(ctx, func(ctx context.Context) error {
			return errors.Join(newBucket(first).Set(ctx, first), newBucket(second).Set(ctx, second))
		})
	}

	require.ErrorIs(t, setBoth(0, 1), factory.ErrCrossSlot)
	assert.Zero(t, even.Exists(ctx, "b0", "b1").Val()+odd.Exists(ctx, "b0", "b1").Val())
	for number := range 100 {
		require.NoError(t, setBoth(number, number+2))
	}
	var readers sync.WaitGroup
	for number := range 100 {
		readers.Go(func() { assert.Equal(t, resultOf(number, nil), resultOf(newBucket(number).Get(ctx))) })
	}
	readers.Wait()
}
