package embedded_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rediboot/rediboot/modules/embedded"
)

const testTimeout = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newServer(tb testing.TB) *embedded.Server {
	tb.Helper()
	s := new(embedded.Server)
	tb.Cleanup(func() { require.NoError(tb, s.Close()) })
	return s
}

func connect(tb testing.TB, s *embedded.Server, o redis.Options) *redis.Client {
	tb.Helper()
	o.Dialer = func(ctx context.Context, _, _ string) (net.Conn, error) { return s.Dial(ctx) }
	o.ReadTimeout, o.MaxRetries = testTimeout, -1
	c := redis.NewClient(&o)
	tb.Cleanup(func() { _ = c.Close() })
	return c
}

func newClient(tb testing.TB) *redis.Client {
	tb.Helper()
	return connect(tb, newServer(tb), redis.Options{})
}

func TestKeysExpireOnTimeForEveryWayToSetTTL(t *testing.T) {
	t.Parallel()
	const ttl = 300 * time.Millisecond
	ms := ttl.Milliseconds()
	commandsByCase := map[string][][]any{
		"set":              {{"set", "k", 1, "px", ms}},
		"pexpire":          {{"hset", "k", "f", 1}, {"pexpire", "k", ms}},
		"shortened":        {{"set", "k", 1, "ex", 3600}, {"pexpire", "k", ms, "lt"}},
		"renewed":          {{"set", "k", 1, "px", ms}, {"sleep"}, {"set", "k", 1, "px", ms}},
		"script":           {{"eval", "redis.call('set', KEYS[1], 1, 'px', ARGV[1])", 1, "k", ms}},
		"undeclared key":   {{"eval", "redis.call('set', 'k', 1, 'px', ARGV[1])", 0, ms}},
		"transaction":      {{"multi"}, {"set", "k", 1}, {"pexpire", "k", ms}, {"exec"}},
		"renamed":          {{"multi"}, {"set", "a", 1, "px", ms}, {"rename", "a", "k"}, {"exec"}},
		"another database": {{"select", 3}, {"set", "k", 1, "px", ms}},
	}
	for name, commands := range commandsByCase {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			c := newClient(t).Conn()
			defer c.Close()
			var sent time.Time
			for _, args := range commands {
				if sent = time.Now(); args[0] == "sleep" {
					time.Sleep(ttl / 2)
				} else if err := c.Do(ctx, args...).Err(); err != nil {
					require.ErrorIs(t, err, redis.Nil)
				}
			}
			acknowledged := time.Now()
			for {
				readAt := time.Now()
				if c.Exists(ctx, "k").Val() == 0 {
					require.GreaterOrEqual(t, time.Since(sent), ttl, "expired early")
					return
				}
				require.LessOrEqual(t, readAt.Sub(acknowledged), ttl, "expired late")
				time.Sleep(time.Millisecond)
			}
		})
	}
}

func TestRemovedTTLStaysRemoved(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), newClient(t)
	for key, undo := range map[string][]any{
		"persisted": {"persist", "persisted"}, "overwritten": {"set", "overwritten", 2}, "flushed": {"flushdb"},
	} {
		require.NoError(t, c.Set(ctx, key, 1, 50*time.Millisecond).Err())
		require.NoError(t, c.Do(ctx, undo...).Err())
		require.NoError(t, c.SetNX(ctx, key, 3, 0).Err())
		time.Sleep(60 * time.Millisecond)
		assert.EqualValues(t, -1, c.PTTL(ctx, key).Val(), key)
	}
}

func TestTTLAndTimeFollowTheClock(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), newClient(t)
	pttl := func(cmd *redis.Cmd) time.Duration {
		n, err := cmd.Int64()
		require.NoError(t, err)
		return time.Duration(n) * time.Millisecond
	}
	start := time.Now()
	require.NoError(t, c.Set(ctx, "k", 1, time.Hour).Err())
	set := time.Now()
	for _, read := range []func() time.Duration{
		func() time.Duration { return c.PTTL(ctx, "k").Val() },
		func() time.Duration { return pttl(c.Eval(ctx, "return redis.call('pttl', KEYS[1])", []string{"k"})) },
		func() time.Duration {
			tx := c.TxPipeline()
			cmd := tx.Do(ctx, "pttl", "k")
			_, _ = tx.Exec(ctx)
			return pttl(cmd)
		},
	} {
		time.Sleep(20 * time.Millisecond)
		maxTTL := time.Hour - time.Since(set) + time.Microsecond
		left := read()
		assert.LessOrEqual(t, left, maxTTL)
		assert.GreaterOrEqual(t, left, time.Hour-time.Since(start)-time.Millisecond)
	}
	before := time.Now().Truncate(time.Microsecond)
	assert.WithinRange(t, c.Time(ctx).Val(), before, time.Now())
}

func TestWatchSeesExpiryButNotTheClock(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), newClient(t)
	attempt := func(ttl time.Duration, between func(*redis.Tx)) error {
		return c.Watch(ctx, func(tx *redis.Tx) error {
			between(tx)
			_, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Set(ctx, "k", 1, ttl).Err() })
			return err
		}, "k")
	}
	require.NoError(t, c.Set(ctx, "k", 1, time.Hour).Err())
	require.NoError(t, attempt(time.Second, func(tx *redis.Tx) {
		c.PTTL(ctx, "k")
		tx.Eval(ctx, "return redis.call('get', KEYS[1])", []string{"k"})
	}))
	require.NoError(t, c.Set(ctx, "k", 1, time.Hour).Err())
	assert.ErrorIs(t, attempt(0, func(*redis.Tx) {
		c.PExpire(ctx, "k", time.Millisecond)
		time.Sleep(5 * time.Millisecond)
	}), redis.TxFailedErr)
}

func TestScriptsAreAtomic(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), newClient(t)
	// Each run reads, lets time pass, and writes. No key may expire in between, either.
	script := redis.NewScript(`
		local n = tonumber(redis.call('get', KEYS[1]) or 0)
		redis.call('set', KEYS[2], 1, 'px', 1)
		for i = 1, 20 do redis.call('time') end
		return redis.call('set', KEYS[1], n + redis.call('exists', KEYS[2]))`)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 25 {
				assert.NoError(t, script.Run(ctx, c, []string{"n", "brief"}).Err())
				assert.NoError(t, c.Incr(ctx, "n").Err())
			}
		})
	}
	wg.Wait()
	assert.Equal(t, "400", c.Get(ctx, "n").Val())
}

func TestLargePipelineAndIdleSubscriberDoNotBlock(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), newClient(t)
	sub := c.Subscribe(ctx, "news")
	defer sub.Close()
	_, err := sub.Receive(ctx)
	require.NoError(t, err)
	text := strings.Repeat("x", 1000)
	_, err = c.Pipelined(ctx, func(p redis.Pipeliner) error {
		for range 1000 {
			p.Echo(ctx, text)
			p.Publish(ctx, "news", text)
		}
		return nil
	})
	require.NoError(t, err)
	for range 1000 {
		message, err := sub.ReceiveMessage(ctx)
		require.NoError(t, err)
		require.Equal(t, text, message.Payload)
	}
}

func TestBlockedReaderIsServedAndEndsWithClose(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), newServer(t)
	c := connect(t, s, redis.Options{})
	popped := make(chan error)
	go func() {
		for range 2 {
			popped <- c.BLPop(ctx, 0, "jobs").Err()
		}
	}()
	require.NoError(t, c.RPush(ctx, "jobs", 1).Err())
	require.NoError(t, <-popped)
	require.NoError(t, s.Close())
	require.Error(t, <-popped)
	_, err := s.Dial(ctx)
	assert.ErrorIs(t, err, embedded.ErrClosed)
}

func TestCloseDuringScripts(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), newServer(t)
	c := connect(t, s, redis.Options{DialerRetries: 1, PoolSize: 100})
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for err := error(nil); err == nil; {
				err = c.Eval(ctx, "return redis.call('rpush', KEYS[1], 1)", []string{"started"}).Err()
			}
		})
	}
	require.NoError(t, c.BLPop(ctx, testTimeout, "started").Err())
	require.NoError(t, s.Close())
	wg.Wait()
}

func TestFieldExpiryIsRefused(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), newClient(t)
	require.NoError(t, c.HSet(ctx, "h", "f", 1).Err())
	assert.ErrorContains(t, c.HExpire(ctx, "h", time.Second, "f").Err(), "cannot expire")
}

func BenchmarkCommands(b *testing.B) {
	script := redis.NewScript("redis.call('hset', KEYS[1], 'owner', 1); return redis.call('pexpire', KEYS[1], 30000)")
	for _, keys := range []int{0, 100_000} {
		ctx, c := b.Context(), newClient(b)
		_, err := c.Pipelined(ctx, func(p redis.Pipeliner) error {
			for i := range keys {
				p.Set(ctx, fmt.Sprint(i), i, time.Hour)
			}
			return nil
		})
		require.NoError(b, err)
		b.Run(fmt.Sprintf("set/%d keys", keys), func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, c.Set(ctx, "k", 1, time.Minute).Err())
			}
		})
		b.Run(fmt.Sprintf("script/%d keys", keys), func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, script.Run(ctx, c, []string{"lock"}).Err())
			}
		})
	}
}

func TestScansMissNothingWhileMembersAreRemoved(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), newClient(t)
	for i := range 10 {
		require.NoError(t, c.SAdd(ctx, "set", i).Err())
		require.NoError(t, c.ZAdd(ctx, "sorted", redis.Z{Score: 0.5, Member: i}).Err())
	}
	for member := range c.SScan(ctx, "set", 0, "", 2).Iterator().Vals(ctx) {
		require.NoError(t, c.SRem(ctx, "set", member).Err())
	}
	for member := range c.ZScan(ctx, "sorted", 0, "*", 2).Iterator().Vals(ctx) {
		require.NoError(t, c.ZRem(ctx, "sorted", member).Err())
	}
	require.Equal(t, []string{}, c.Keys(ctx, "*").Val())
}

func TestReadingTTLDoesNotFailAnotherWatch(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), newClient(t)
	require.NoError(t, c.Set(ctx, "k", 1, time.Hour).Err())
	require.NoError(t, c.Watch(ctx, func(tx *redis.Tx) error {
		require.NoError(t, c.Eval(ctx, "return redis.call('pttl', KEYS[1])", []string{"k"}).Err())
		_, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Incr(ctx, "k").Err() })
		return err
	}, "k"))
}
