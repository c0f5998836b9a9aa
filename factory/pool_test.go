package factory_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/router"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

// reserved is the most connections that a node has beyond its pool, with no subscription.
const reserved = 2

func TestTheServerSeesThePoolLimitsUnder500Callers(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachRealMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, name := testutil.Context(t), target.Name(t)
		f := target.Factory(t, "redis.client-name="+name, "redis.pool.max-active=6", "redis.pool.max-idle=3", "redis.pool.max-wait=-1")
		rdb := f.Client()
		countMaxClients := func() (n int) {
			for _, master := range target.Deployment.Masters() {
				n = max(n, len(listClients(t, master, name)))
			}
			return n
		}
		var peak atomic.Int64
		stop := runInBackground(t, 1, func(int) { peak.Store(max(peak.Load(), int64(countMaxClients()))) })
		runConcurrently(500, func(i int) {
			key := name + strconv.Itoa(i)
			assert.NoError(t, rdb.LPush(ctx, key, 1).Err())
			switch i % 4 {
			case 0:
				assert.NoError(t, rdb.BLPop(ctx, time.Second, key).Err())
			case 1:
				assert.NoError(t, rdb.Watch(ctx, func(tx *redis.Tx) error { return tx.Del(ctx, key).Err() }, key))
			case 2:
				assert.NoError(t, f.WithConn(ctx, key, func(c *factory.Conn) error { return c.Del(ctx, key).Err() }))
			default:
				_, err := rdb.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Del(ctx, key).Err() })
				assert.NoError(t, err)
			}
		})
		stop()
		assert.Greater(t, peak.Load(), int64(1))
		assert.LessOrEqual(t, peak.Load(), int64(6+reserved))
		testutil.WaitUntil(t, func() bool { return countMaxClients() <= 3+1 }, "max-idle")
	})
}

func TestMinIdleAndDisabledPools(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	server, warm, none := target.Deployment.Master(""), target.Name(t), target.Name(t)

	f := target.Factory(t, "redis.client-name="+warm, "redis.pool.min-idle=4")
	assert.Equal(t, 4, f.Nodes()[0].Pool.Idle)
	assert.GreaterOrEqual(t, len(listClients(t, server, warm)), 4)

	rdb := target.Factory(t, "redis.client-name="+none, "redis.pool.enabled=false").Client()
	runConcurrently(20, func(int) { assert.NoError(t, rdb.Incr(t.Context(), none).Err()) })
	testutil.WaitUntil(t, func() bool { return len(listClients(t, server, none)) == 0 })
}

func TestExhaustionNamesTheCounts(t *testing.T) {
	t.Parallel()
	ctx := testutil.Context(t)
	f := testutil.Shared(t, properties.ModeStandalone).Factory(t, "redis.pool.max-active=2", "redis.pool.max-wait=50ms")
	conn, err := f.Conn(ctx, "")
	require.NoError(t, err)
	_, err = f.Conn(ctx, "")
	require.ErrorIs(t, err, factory.ErrPoolExhausted)
	require.ErrorContains(t, err, "max-active 2")
	require.NoError(t, f.Client().Ping(ctx).Err())

	require.NoError(t, conn.Close())
	require.NoError(t, conn.Close())
	require.ErrorIs(t, conn.Ping(ctx).Err(), factory.ErrClosed)
	testutil.WaitUntil(t, func() bool { return f.Nodes()[0].Pool.Active == 0 })
}

func TestStateNeverPassesToTheNextBorrower(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	ctx, key := testutil.Context(t), target.Name(t)
	f := target.Factory(t, "redis.pool.max-active=1")
	rdb := f.Client()
	borrowed := func(args ...any) func() {
		return func() {
			require.NoError(t, f.WithConn(ctx, "", func(c *factory.Conn) error { return c.Do(ctx, args...).Err() }))
		}
	}
	for name, changeState := range map[string]func(){
		"select":        borrowed("select", 3),
		"multi":         borrowed("multi"),
		"watch":         borrowed("watch", key),
		"shared select": func() { require.NoError(t, rdb.Do(ctx, "SELECT", 3).Err()) },
		"shared multi":  func() { require.NoError(t, rdb.Do(ctx, "multi").Err()) },
		"piped select": func() {
			_, err := rdb.Pipelined(ctx, func(p redis.Pipeliner) error { return p.Select(ctx, 3).Err() })
			require.NoError(t, err)
		},
		"panic": func() {
			assert.Panics(t, func() { _ = f.WithConn(ctx, "", func(*factory.Conn) error { panic("in the callback") }) })
		},
	} {
		changeState()
		require.NoError(t, target.DirectClient().Set(ctx, key, name, 0).Err())
		var actual *redis.StringCmd
		_, err := rdb.TxPipelined(ctx, func(p redis.Pipeliner) error { actual = p.Get(ctx, key); return nil })
		require.NoError(t, err, name)
		assert.Equal(t, name, actual.Val())
	}

	dials := f.Nodes()[0].Pool.Dials
	borrowed("ping")()
	require.NoError(t, rdb.Watch(ctx, func(*redis.Tx) error { return nil }, key))
	require.NoError(t, rdb.Ping(ctx).Err())
	assert.Equal(t, dials, f.Nodes()[0].Pool.Dials, "a clean connection is reused")
}

func TestWriteIsNotSentOnSocketClosedWhileIdle(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t)
	ctx, f := testutil.Context(t), testutil.On(t, d).Factory(t, "redis.retry.attempts=0")
	for i := range int64(10) {
		count, err := f.Client().Incr(ctx, "n").Result()
		require.NoError(t, err)
		assert.Equal(t, i+1, count)
		// The reply can reach its caller before the writer goroutine has returned the connection to the pool.
		testutil.WaitUntil(t, func() bool { return f.Nodes()[0].Pool.Active == 0 })
		require.NoError(t, d.Master("").Client().ClientKillByFilter(ctx, "TYPE", "normal").Err())
	}
}

func TestCloseLetsWorkFinishAndMeetsItsDeadline(t *testing.T) {
	t.Parallel()
	d, target := startProxiedServers(t, redistest.KindStandalone)
	ctx := testutil.Context(t)
	f := newUnstartedFactory(t, target, nil, "redis.client-name=app", "redis.pool.max-active=3", "redis.pool.max-wait=-1", "redis.timeout=1m")
	rdb := f.Client()
	borrowed, err := f.Conn(ctx, "")
	require.NoError(t, err)
	defer func() { _ = borrowed.Close() }()

	inFlight, blocked, queued := make(chan error, 1), make(chan error, 1), make(chan error, 1)
	go func() { blocked <- rdb.BLPop(ctx, 0, "list").Err() }()
	waitForBlockedClients(t, d.Master(""), "1")
	go func() { _, err := f.Conn(ctx, ""); queued <- err }()
	testutil.WaitUntil(t, func() bool { return f.Nodes()[0].Pool.Waiting == 1 })
	held := d.Master("").Relay().HoldReply("incr")
	go func() { inFlight <- rdb.Incr(ctx, "n").Err() }()
	testutil.Receive(t, held.Intercepted())

	deadline, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	closed := make(chan error)
	go func() { closed <- f.Close(deadline) }()
	testutil.WaitUntil(t, router.From(f).Closed)
	require.ErrorIs(t, rdb.Ping(ctx).Err(), factory.ErrClosed)
	held.Release()

	require.NoError(t, testutil.Receive(t, inFlight))
	require.ErrorIs(t, testutil.Receive(t, queued), factory.ErrClosed)
	require.ErrorIs(t, testutil.Receive(t, blocked), factory.ErrClosed)
	require.ErrorContains(t, testutil.Receive(t, closed), "still borrowed")
	assert.Equal(t, factory.Closed, f.State())
	testutil.WaitUntil(t, func() bool { return len(listClients(t, d.Master(""), "app")) == 0 })
}
