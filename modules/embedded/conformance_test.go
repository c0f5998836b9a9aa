package embedded_test

import (
	"bufio"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/redistest"
)

// callFromScript is the start of an EVAL that runs the rest of its arguments as a command.
var callFromScript = []any{"eval", "return redis.pcall(unpack(ARGV))", 0}

// runInEveryContext runs a command alone, from a script and in a transaction.
func runInEveryContext(t *testing.T, c *redis.Client, args ...any) []*redis.Cmd {
	t.Helper()
	tx := c.TxPipeline()
	queued := tx.Do(t.Context(), args...)
	_, _ = tx.Exec(t.Context())
	return []*redis.Cmd{c.Do(t.Context(), args...), c.Do(t.Context(), append(callFromScript, args...)...), queued}
}

func generateText(random *rand.Rand, alphabet string, maxLength int) string {
	text := make([]byte, random.IntN(maxLength+1))
	for i := range text {
		text[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(text)
}

func TestGlobsMatchAsInRedis(t *testing.T) {
	t.Parallel()
	ctx, random := t.Context(), rand.New(rand.NewPCG(1, 1))
	realClient, embeddedClient := redistest.Standalone(t).Master("").Client(), newClient(t)
	for range 150 {
		name := generateText(random, "abZE-^]\\[*\n\xff", 3)
		for _, c := range []*redis.Client{realClient, embeddedClient} {
			_, err := c.Pipelined(ctx, func(p redis.Pipeliner) error {
				p.Set(ctx, name, 1, 0)
				p.HSet(ctx, "hash", name, 1)
				p.SAdd(ctx, "set", name)
				return p.ZAdd(ctx, "zset", redis.Z{Score: 1.5, Member: name}).Err()
			})
			require.NoError(t, err)
		}
	}
	listMatches := func(cmd *redis.Cmd) (matches []string) {
		reply, err := cmd.Slice()
		require.NoError(t, err, cmd)
		if len(reply) == 2 {
			if page, isScan := reply[1].([]any); isScan {
				reply = page
			}
		}
		for _, match := range reply {
			matches = append(matches, match.(string))
		}
		return slices.Sorted(slices.Values(matches))
	}
	patterns := []string{"*", "**", "[a-Z]*", `\`, "[", "[]", "[^]", "[^", "[a-]", `\E*`, "[[:alpha:]]", "\xff*", strings.Repeat("*a", 20) + "b"}
	for range 300 {
		patterns = append(patterns, generateText(random, `abZE-^]\[[**?`, 6))
	}
	for i, pattern := range patterns {
		args := [][]any{
			{"keys", pattern},
			{"scan", 0, "match", pattern, "count", 10_000},
			{"hscan", "hash", 0, "match", pattern, "count", 10_000},
			{"sscan", "set", 0, "match", pattern, "count", 10_000},
			{"zscan", "zset", 0, "match", pattern, "count", 10_000},
		}[i%5]
		expected := listMatches(realClient.Do(ctx, args...))
		for _, actual := range runInEveryContext(t, embeddedClient, args...) {
			require.Equal(t, expected, listMatches(actual), "%q", args)
		}
	}
}

func TestMessageReachesEveryMatchingPatternInOrder(t *testing.T) {
	t.Parallel()
	for _, protocol := range []int{2, 3} {
		ctx, c := t.Context(), connect(t, newServer(t), redis.Options{Protocol: protocol})
		patterns := []string{"orders.*", "*.created", "[a-Z]*", "[z-a]rders*"}
		sub := c.PSubscribe(ctx, patterns...)
		require.NoError(t, sub.Subscribe(ctx, "orders.created"))
		require.NoError(t, sub.SSubscribe(ctx, "orders.created"))
		for range len(patterns) + 2 {
			_, err := sub.Receive(ctx)
			require.NoError(t, err)
		}
		assert.Equal(t, []string{"orders.created"}, c.PubSubChannels(ctx, "[z-a]*").Val())
		assert.Equal(t, map[string]int64{"orders.created": 1}, c.PubSubShardNumSub(ctx, "orders.created").Val())
		assert.EqualValues(t, len(patterns), c.PubSubNumPat(ctx).Val())

		for command, expected := range map[string][]string{"publish": {"", "orders.*", "*.created", "[z-a]rders*"}, "spublish": {""}} {
			for _, published := range runInEveryContext(t, c, command, "orders.created", command) {
				assert.EqualValues(t, len(expected), published.Val())
				var actual []string
				for range expected {
					message, err := sub.ReceiveMessage(ctx)
					require.NoError(t, err)
					assert.Equal(t, command, message.Payload)
					actual = append(actual, message.Pattern)
				}
				assert.ElementsMatch(t, expected, actual)
			}
		}

		require.NoError(t, sub.PUnsubscribe(ctx))
		require.NoError(t, sub.Ping(ctx))
		for range patterns {
			reply, err := sub.Receive(ctx)
			require.NoError(t, err)
			require.IsType(t, &redis.Subscription{}, reply)
		}
		reply, err := sub.Receive(ctx)
		require.NoError(t, err)
		assert.IsType(t, &redis.Pong{}, reply)
		assert.Zero(t, c.PubSubNumPat(ctx).Val())
		require.NoError(t, sub.Close())
	}
}

func TestLongestTTLsAreExact(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), newClient(t)
	for _, seconds := range []int64{math.MaxInt64 / int64(time.Second), math.MaxInt64/int64(time.Second) + 1, 1 << 40, 1 << 52} {
		unixSeconds := time.Now().Unix() + seconds
		for _, args := range [][]any{
			{"set", "k", 1, "ex", seconds},
			{"set", "k", 1, "px", seconds * 1000},
			{"set", "k", 1, "exat", unixSeconds},
			{"setex", "k", seconds, 1},
			{"psetex", "k", seconds * 1000, 1},
			{"getex", "k", "pxat", unixSeconds * 1000},
			{"expire", "k", seconds},
			{"pexpire", "k", seconds * 1000, "gt"},
			{"expireat", "k", unixSeconds, "xx"},
		} {
			require.NoError(t, c.Set(ctx, "k", 1, time.Hour).Err())
			require.NoError(t, c.Do(ctx, args...).Err())
			for _, ttl := range runInEveryContext(t, c, "ttl", "k") {
				require.InDelta(t, seconds, ttl.Val(), testTimeout.Seconds(), args)
			}
			require.InDelta(t, unixSeconds, c.Do(ctx, "expiretime", "k").Val(), testTimeout.Seconds(), args)
		}
	}
	for _, args := range [][]any{{"set", "k", 1, "px", math.MaxInt64}, {"expire", "k", math.MaxInt64 / 100}} {
		assert.ErrorContains(t, c.Do(ctx, args...).Err(), "invalid expire time")
	}
	assert.False(t, c.ExpireGT(ctx, "k", time.Hour).Val())
	assert.True(t, c.ExpireLT(ctx, "k", time.Hour).Val())
	assert.False(t, c.ExpireLT(ctx, "k", 2*time.Hour).Val())
}

func TestBlockingCommands(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), newServer(t)
	c := connect(t, s, redis.Options{})
	for _, args := range [][]any{{"blpop", "k", 0.01}, {"bzmpop", 0.01, 1, "k", "min"}, {"xread", "block", 10, "streams", "k", "$"}} {
		for _, result := range runInEveryContext(t, c, args...) {
			assert.ErrorIs(t, result.Err(), redis.Nil, args)
		}
	}
	assert.ErrorIs(t, c.Do(ctx, append(callFromScript, "blpop", "k", 0)...).Err(), redis.Nil)
	assert.ErrorContains(t, c.Do(ctx, "blmpop", 0, 1, "k", "sideways").Err(), "syntax")

	for _, test := range []struct{ blocking, write, expected string }{
		{"blpop list 9999999999999", "rpush list element", "element"},
		{"blmove from to left left 0", "rpush from moved", "moved"},
		{"xread block " + strconv.Itoa(math.MaxInt64/2) + " streams stream $", "xadd stream * field value", "value"},
	} {
		result := make(chan string, 1)
		go func() { result <- fmt.Sprint(c.Do(ctx, splitArguments(test.blocking)...).Result()) }()
		for actual := ""; !strings.Contains(actual, test.expected); {
			require.Empty(t, actual)
			require.NoError(t, c.Do(ctx, splitArguments(test.write)...).Err())
			select {
			case actual = <-result:
			case <-time.After(10 * time.Millisecond): // "$" may have been resolved after the write
			}
		}
	}
}

func splitArguments(line string) (args []any) {
	for word := range strings.FieldsSeq(line) {
		args = append(args, word)
	}
	return args
}

func TestTransactionErrors(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), newClient(t)
	for invalid, expectedCount := range map[string]int64{"nosuchcommand": 0, "get": 0, "incrby other text": 1, "sscan set -5": 1} {
		require.NoError(t, c.SAdd(ctx, "set", 1).Err())
		_, err := c.TxPipelined(ctx, func(p redis.Pipeliner) error {
			p.Do(ctx, splitArguments(invalid)...)
			return p.Set(ctx, invalid, 1, 0).Err()
		})
		require.Error(t, err, invalid)
		assert.Equal(t, expectedCount, c.Exists(ctx, invalid).Val(), invalid)
	}
}

func TestInvalidScriptRepliesAndEmptyRequests(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), newServer(t)
	c := connect(t, s, redis.Options{})
	for _, script := range []string{"return {1, function() end}", "local t = {}; t[1] = t; return t"} {
		assert.ErrorContains(t, c.Eval(ctx, script, nil).Err(), "cannot run this command")
		require.NoError(t, c.Ping(ctx).Err())
	}

	conn, err := s.Dial(ctx)
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Write([]byte("*0\r\n*1\r\n$4\r\nPING\r\n"))
	require.NoError(t, err)
	reply, err := bufio.NewReader(conn).ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, "+PONG\r\n", reply)
}

func TestEveryCommandAnswersArbitraryArguments(t *testing.T) {
	t.Parallel()
	ctx, c, random := t.Context(), newClient(t), rand.New(rand.NewPCG(2, 2))
	keys := splitArguments("string list set zset hash stream missing")
	words := append(splitArguments(`0 1 2 -1 -2 9223372036854775807 -9223372036854775808 99999999999 nan inf [a-Z] ( - + * $ > 0-1
		count match left min withscores limit byscore rank streams group idle block ex px gt aggregate weights`), "")
	var names []string
	for name := range redistest.Standalone(t).Client().Command(ctx).Val() {
		names = append(names, name)
	}
	slices.Sort(names)
	require.Contains(t, names, "lpos")
	for _, name := range names {
		if strings.Contains(name, "subscribe") || slices.Contains([]string{"quit", "multi", "exec", "discard", "watch", "hello"}, name) {
			continue // these change the connection's protocol state
		}
		_, err := c.TxPipelined(ctx, func(p redis.Pipeliner) error {
			for _, line := range []string{"flushall", "set string 1", "rpush list 1 2", "sadd set 1 2", "zadd zset 1 1", "hset hash 1 1", "xadd stream 1 a b"} {
				p.Do(ctx, splitArguments(line)...)
			}
			for range 8 {
				args := []any{name, keys[random.IntN(len(keys))]}
				for range random.IntN(5) {
					args = append(args, words[random.IntN(len(words))])
				}
				p.Do(ctx, append(callFromScript, args[:1+random.IntN(len(args))]...)...)
			}
			return nil
		})
		if err != nil {
			require.ErrorAs(t, err, new(redis.Error), name)
		}
		for range 30 {
			args := []any{name, keys[random.IntN(len(keys))], words[random.IntN(len(words))], words[random.IntN(len(words))]}
			if _, err := c.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Do(ctx, args[:1+random.IntN(4)]...).Err() }); err != nil {
				require.ErrorAs(t, err, new(redis.Error), args)
			}
		}
	}
	require.NoError(t, c.Ping(ctx).Err())
}
