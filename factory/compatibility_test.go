package factory_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/redistest"
)

func eraseCommandType[C redis.Cmder](newCmd func(context.Context, ...any) C) func(context.Context, ...any) redis.Cmder {
	return func(ctx context.Context, args ...any) redis.Cmder { return newCmd(ctx, args...) }
}

// Plain go-redis is the reference: every argument type, and every reply type with every command type, matching or not.
func TestSequentialAndConcurrentResultsMatchGoRedis(t *testing.T) {
	t.Parallel()
	d := redistest.New(t, redistest.KindStandalone)
	ctx, admin := t.Context(), d.Client()
	require.NoError(t, admin.HSet(ctx, "hash", "field", 1).Err())
	require.NoError(t, admin.ZAdd(ctx, "zset", redis.Z{Member: "m", Score: 1.5}).Err())
	require.NoError(t, admin.MSet(ctx, "empty", "", "long", strings.Repeat("\r\n", 5000)).Err())

	commands := [][]any{
		{"get", "missing"},
		{"get", "empty"},
		{"get", "long"},
		{"get", "hash"},
		{"type", "hash"},
		{"exists", "hash"},
		{"ttl", "hash"},
		{"hgetall", "hash"},
		{"hmget", "hash", "field", "missing"},
		{"zscore", "zset", "m"},
		{"zrange", "zset", 0, -1, "withscores"},
		{"smembers", "missing"},
		{"set", "written", 1},
		{"set", "empty", 1, "nx"},
		{"evalsha", strings.Repeat("0", 40), 1, "hash"},
		{"eval", "return {1, {'a', false}}", 1, "hash"},
		{"eval", "return redis.error_reply('MINE no')", 1, "hash"},
	}
	for _, arg := range []any{
		nil, true, false, "OK",
		[]byte{0, 255},
		new("text"), math.MinInt, int8(-1), int16(2), int32(3), int64(4), uint(5), uint8(6), uint16(7),
		uint32(8), uint64(math.MaxUint64), float32(0.1), 1e40, math.Inf(-1), time.Second, time.Unix(1, 2).UTC(),
	} {
		commands = append(commands, []any{"eval", "return ARGV[1]", 1, "hash", arg})
	}
	constructors := []func(context.Context, ...any) redis.Cmder{
		eraseCommandType(redis.NewCmd), eraseCommandType(redis.NewStringCmd), eraseCommandType(redis.NewStatusCmd), eraseCommandType(redis.NewIntCmd), eraseCommandType(redis.NewBoolCmd),
		eraseCommandType(redis.NewFloatCmd), eraseCommandType(redis.NewSliceCmd), eraseCommandType(redis.NewStringSliceCmd), eraseCommandType(redis.NewMapStringStringCmd),
		eraseCommandType(redis.NewRawCmd),
	}
	result := func(rdb redis.UniversalClient, i int) string {
		cmd := constructors[i%len(constructors)](ctx, commands[i/len(constructors)]...)
		err := rdb.Process(ctx, cmd)
		return fmt.Sprintf("%s; nil %t; no script %t", cmd, err == redis.Nil, redis.HasErrorPrefix(err, "NOSCRIPT")) //nolint:errorlint // apps compare it
	}

	for name, adjust := range map[string]func(*redis.Options){
		"RESP3":          func(o *redis.Options) { o.Protocol = 3 },
		"RESP2":          func(o *redis.Options) { o.Protocol = 2 },
		"with OnConnect": func(o *redis.Options) { o.OnConnect = func(context.Context, *redis.Conn) error { return nil } },
	} {
		t.Run(name, func(t *testing.T) {
			options := &redis.Options{Addr: d.Master("").Addr()}
			adjust(options)
			expected := make([]string, len(commands)*len(constructors))
			for i := range expected {
				reference := redis.NewClient(options) // a mismatch can desynchronize it
				expected[i] = result(reference, i)
				require.NoError(t, reference.Close())
			}
			rdb := newUnstartedFactory(t, testutil.On(t, d), func(c *factory.Config) { c.OnOptions = append(c.OnOptions, adjust) }).Client()
			check := func(i int) {
				if actual := result(rdb, i); !strings.Contains(expected[i], "WRONGTYPE") {
					assert.Equal(t, expected[i], actual)
				} else {
					assert.Contains(t, actual, "WRONGTYPE")
				}
			}
			for i := range expected {
				check(i)
			}
			if options.OnConnect == nil { // in go-redis's own pipelines a mismatch fails its other commands
				runConcurrently(len(expected), check)
			}
		})
	}
}

func TestConcurrentCommandsWithPushMessagesEnabled(t *testing.T) {
	t.Parallel()
	target := testutil.On(t, redistest.New(t, redistest.KindStandalone))
	rdb := newUnstartedFactory(t, target, func(c *factory.Config) {
		c.OnOptions = append(c.OnOptions, func(o *redis.Options) {
			o.OnConnect = func(ctx context.Context, cn *redis.Conn) error { return cn.Do(ctx, "client", "tracking", "on").Err() }
		})
	}).Client()
	runConcurrently(100, func(caller int) {
		for i := range 20 { // each write pushes an invalidation to the socket that read the key
			key := fmt.Sprint("key", caller)
			assert.NoError(t, rdb.Set(t.Context(), key, []byte(fmt.Sprint(i)), 0).Err())
			assert.Equal(t, fmt.Sprint(i), rdb.Get(t.Context(), key).Val())
		}
	})
}

// A resend, after a redirect for example, finds the last attempt's error in the command.
func TestAJSONCommandThatFailedBeforeReadsItsReply(t *testing.T) {
	t.Parallel()
	rdb := newUnstartedFactory(t, testutil.On(t, redistest.New(t, redistest.KindStandalone)), nil).Client()
	check := func(caller int) {
		key := fmt.Sprint(caller)
		assert.NoError(t, rdb.Set(t.Context(), key, key, 0).Err())
		cmd := rdb.Pipeline().JSONGet(t.Context(), key)
		cmd.Args()[0] = "get" // the server may lack the JSON module
		cmd.SetErr(redis.ErrCrossSlot)
		assert.NoError(t, rdb.Process(t.Context(), cmd))
		assert.Equal(t, key, cmd.Val())
	}
	check(0)
	runConcurrently(100, check)
}
