package semaphore_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/semaphore"
	"github.com/rediboot/rediboot/redistest"
)

// waitForWaiterCount waits until the server has count waiter entries, whose scores are small tickets.
func waitForWaiterCount(t *testing.T, server redis.UniversalClient, name string, count int64) {
	t.Helper()
	testutil.WaitUntil(t, func() bool { return server.ZCount(t.Context(), name, "1", "1000000").Val() == count })
}

func TestFreedPermitGoesToTheEarliestWaiterHoweverDistant(t *testing.T) {
	t.Parallel()
	d, relay, distant, local := startProxiedServer(t)
	p := mustAcquire(t, local)
	relay.SetDelay(50 * time.Millisecond)
	distantWaiter := acquireAsync(t, distant)
	waitForWaiterCount(t, d.Client(), "exports", 1)
	localWaiter := acquireAsync(t, local)
	waitForWaiterCount(t, d.Client(), "exports", 2)

	require.NoError(t, p.Release(t.Context()))
	require.NoError(t, testutil.Receive(t, distantWaiter).Release(t.Context()))
	require.NoError(t, testutil.Receive(t, localWaiter).Release(t.Context()))
	assert.Zero(t, d.Client().Exists(t.Context(), "exports").Val())
}

func TestCanceledAndCrashedWaitersReserveNoPermit(t *testing.T) {
	t.Parallel()
	d, relay, proxied, direct := startProxiedServer(t, "redis.lock.lease=1s", "redis.shutdown-timeout=200ms")
	p := mustAcquire(t, direct)
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() { result <- direct.Do(ctx, nil) }()
	waitForWaiterCount(t, d.Client(), "exports", 1)
	cancel()
	require.ErrorIs(t, testutil.Receive(t, result), context.Canceled)
	waitForWaiterCount(t, d.Client(), "exports", 0)

	acquireAsync(t, proxied)
	waitForWaiterCount(t, d.Client(), "exports", 1)
	relay.DropAll()
	require.NoError(t, p.Release(t.Context()))
	assert.Equal(t, semaphore.Status{Limit: 1, Free: 1}, getStatus(t, direct))
	require.NoError(t, mustAcquire(t, direct).Release(t.Context()))
}

// Format 1 reads the highest negative score as a limit, which must belong to a member, counts
// the scores from now on as permits, and removes those from 0 until now with their limits.
func TestFormat1ReadsAWaiterAsAnExpiredPermit(t *testing.T) {
	t.Parallel()
	d, _, waiting, direct := startProxiedServer(t)
	p := mustAcquire(t, direct)
	waiter := acquireAsync(t, waiting)
	waitForWaiterCount(t, d.Client(), "exports", 1)

	members := d.Client().ZRangeWithScores(t.Context(), "exports", 0, -1).Val()
	now := float64(d.Client().Time(t.Context()).Val().UnixMilli())
	require.Len(t, members, 4)
	assert.Equal(t, "limit:"+members[2].Member.(string), members[0].Member)
	assert.Less(t, members[0].Score, -float64(1<<31), "it lowers no limit")
	assert.Equal(t, redis.Z{Member: "limit:" + p.ID(), Score: -1}, members[1])
	assert.Less(t, members[2].Score, now)
	assert.Equal(t, p.ID(), members[3].Member)
	assert.Greater(t, members[3].Score, now)

	require.NoError(t, d.Client().ZRem(t.Context(), "exports", members[0].Member, members[2].Member).Err())
	require.NoError(t, p.Release(t.Context()))
	require.NoError(t, testutil.Receive(t, waiter).Release(t.Context()))
}

func TestPermitSurvivesEvictionAndAFullServer(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"noeviction", "volatile-lru"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			d := redistest.Standalone(t, redistest.WithConfig("maxmemory 100mb", "maxmemory-policy "+policy))
			const lease = 2 * time.Second
			s := newClient(t, testutil.On(t, d)).Semaphore("exports", 1, semaphore.WithLease(lease))
			p := mustAcquire(t, s)
			require.NoError(t, d.Client().ConfigSet(t.Context(), "maxmemory", "1").Err())
			time.Sleep(lease * 3 / 2)
			requireNoPermit(t, s)
			require.NoError(t, p.Release(t.Context()))
			assert.Zero(t, d.Client().DBSize(t.Context()).Val())
		})
	}
}
