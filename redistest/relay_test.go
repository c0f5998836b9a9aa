package redistest_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/redistest"
)

// startProxiedServer returns a relay, a connected client behind it and a client that bypasses it.
func startProxiedServer(t *testing.T) (*redistest.Relay, *redis.Client, *redis.Client) {
	t.Helper()
	s := redistest.Standalone(t).Master("")
	relay := redistest.NewRelay(t, s.Addr())
	c := connect(t, relay.Addr())
	require.NoError(t, c.Ping(t.Context()).Err())
	return relay, c, s.Client()
}

func isTimingOut(ctx context.Context, c *redis.Client) bool {
	ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	err := c.Ping(ctx).Err()
	return errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
}

func TestLostReplyHasRun(t *testing.T) {
	t.Parallel()
	ctx := testContext(t)
	relay, c, direct := startProxiedServer(t)
	lost := relay.LoseReply("INCR", "b")
	require.NoError(t, c.Incr(ctx, "a").Err())
	require.Error(t, c.Incr(ctx, "b").Err())
	assert.Equal(t, "1", direct.Get(ctx, "b").Val())
	<-lost
	assert.EqualValues(t, 2, c.Incr(ctx, "b").Val())
	assert.Equal(t, 1, relay.Stats().LostReplies)
}

func TestLostRepliesFollowTheSeed(t *testing.T) {
	t.Parallel()
	ctx := testContext(t)
	relay, c, direct := startProxiedServer(t)
	run := func() (failed []int) {
		relay.Heal()
		require.NoError(t, c.Ping(ctx).Err())
		relay.LoseReplies(0.1, 7)
		for i := range 200 {
			if c.Incr(ctx, "n").Err() != nil {
				failed = append(failed, i)
			}
		}
		return failed
	}
	first := run()
	assert.NotEmpty(t, first)
	applied, _ := direct.Get(ctx, "n").Int()
	assert.Greater(t, applied, 200-len(first), "some failed commands have run")
	assert.Equal(t, first, run())
}

func TestRequestFaultsIgnoreReplication(t *testing.T) {
	t.Parallel()
	ctx := testContext(t)
	d := redistest.MasterReplica(t, redistest.WithRelays())
	relay := d.Master("").Relay()
	relay.LoseReplies(1, 0)
	conn := d.Master("").Client().Conn()
	defer conn.Close()
	require.NoError(t, conn.Incr(ctx, "n").Err())
	assert.EqualValues(t, 1, conn.Wait(ctx, 1, 5*time.Second).Val())
	assert.Zero(t, relay.Stats().LostReplies)
}

func TestHeldRequestRunsOnlyAfterRelease(t *testing.T) {
	t.Parallel()
	ctx := testContext(t)
	relay, c, direct := startProxiedServer(t)
	hold := relay.HoldRequest("incr")
	done := make(chan error)
	go func() { done <- c.Incr(ctx, "n").Err() }()
	<-hold.Intercepted()
	require.NoError(t, c.Close())
	require.Error(t, <-done)
	assert.EqualValues(t, 1, connect(t, relay.Addr()).Incr(ctx, "n").Val(), "only the first match is held")
	hold.Release()
	waitUntil(t, func() bool { return direct.Get(ctx, "n").Val() == "2" })
	waitUntil(t, func() bool { return relay.Stats().Open == 1 })
}

func TestHeldReplyIsOvertakenByWrite(t *testing.T) {
	t.Parallel()
	ctx := testContext(t)
	relay, c, direct := startProxiedServer(t)
	require.NoError(t, direct.Set(ctx, "k", "old", 0).Err())
	hold := relay.HoldReplies("get")
	actual := make(chan string, 1)
	go func() { actual <- c.Get(ctx, "k").Val() }()
	<-hold.Intercepted()
	require.NoError(t, direct.Set(ctx, "k", "new", 0).Err())
	assert.Empty(t, actual)
	relay.Heal()
	assert.Equal(t, "old", <-actual)
}

func TestDroppedSocketsTimeOut(t *testing.T) {
	t.Parallel()
	ctx := testContext(t)
	relay, c, _ := startProxiedServer(t)
	relay.DropExisting()
	assert.NoError(t, connect(t, relay.Addr()).Ping(ctx).Err())
	assert.True(t, isTimingOut(ctx, c))

	relay.DropAll()
	assert.True(t, isListening(relay.Addr()))
	assert.True(t, isTimingOut(ctx, connect(t, relay.Addr())))
	relay.Heal()
	assert.NoError(t, c.Ping(ctx).Err())
}

func TestRefuseCloseAllAndSetTarget(t *testing.T) {
	t.Parallel()
	ctx := testContext(t)
	relay, c, _ := startProxiedServer(t)
	other := redistest.Standalone(t)
	require.NoError(t, other.Client().Set(ctx, "k", "other", 0).Err())

	relay.Refuse()
	relay.SetTarget(other.Master("").Addr())
	waitUntil(t, func() bool { return !isListening(relay.Addr()) })
	assert.ErrorIs(t, c.Get(ctx, "k").Err(), redis.Nil)
	relay.CloseAll()
	assert.Zero(t, relay.Stats().Open)
	relay.Heal()
	waitUntil(t, func() bool { return c.Get(ctx, "k").Val() == "other" })
}

func TestDelayAddsLatencyOnce(t *testing.T) {
	t.Parallel()
	ctx := testContext(t)
	relay, c, direct := startProxiedServer(t)
	const delay = 500 * time.Millisecond
	value := strings.Repeat("x", 8<<20) // 256 reads, so over two minutes if each were delayed in turn
	require.NoError(t, direct.Set(ctx, "k", value, 0).Err())
	relay.SetDelay(delay)
	start := time.Now()
	assert.Len(t, c.Get(ctx, "k").Val(), len(value))
	assert.GreaterOrEqual(t, time.Since(start), delay)
	assert.Less(t, time.Since(start), patience/2)
}

func BenchmarkRelayRoundTrip(b *testing.B) {
	relay := redistest.NewRelay(b, redistest.Standalone(b).Master("").Addr())
	c := redis.NewClient(&redis.Options{Addr: relay.Addr()})
	defer c.Close()
	for _, delay := range []time.Duration{0, 250 * time.Microsecond, time.Millisecond} {
		b.Run(delay.String(), func(b *testing.B) {
			relay.SetDelay(delay)
			for b.Loop() {
				require.NoError(b, c.Ping(b.Context()).Err())
			}
		})
	}
}
