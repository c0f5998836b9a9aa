package lock_test

import (
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/redistest"
)

const ownPoolSize = 4

// eachAdopted runs body with a lock client on each sort of go-redis client that an app may bring.
func eachAdopted(t *testing.T, body func(*testing.T, *testutil.Target, redis.UniversalClient, *lock.Client)) {
	t.Helper()
	all := []redistest.Kind{redistest.KindStandalone, redistest.KindSentinel, redistest.KindCluster}
	runConcurrently(t, all, func(k redistest.Kind) string { return string(k) }, func(t *testing.T, kind redistest.Kind) {
		d := redistest.New(t, kind)
		options := &redis.UniversalOptions{Addrs: []string{d.Master("").Addr()}, PoolSize: ownPoolSize, IsClusterMode: kind == redistest.KindCluster}
		if kind == redistest.KindSentinel {
			options.MasterName, options.Addrs = redistest.MasterName, []string{d.Sentinels()[0].Addr()}
		}
		own, target := redis.NewUniversalClient(options), testutil.On(t, d)
		defer func() { _ = own.Close() }()
		f, err := factory.Adopt(own, target.Environment(t, "redis.lock.replica-timeout=10s"))
		require.NoError(t, err)
		defer func() { _ = f.Close(testutil.Context(t)) }()
		require.NoError(t, f.Start(testutil.Context(t)))
		c, err := lock.New(f)
		require.NoError(t, err)
		body(t, target, own, c)
	})
}

func TestAnAdoptedClientExcludesAndIsWoken(t *testing.T) {
	t.Parallel()
	eachAdopted(t, func(t *testing.T, target *testutil.Target, _ redis.UniversalClient, c *lock.Client) {
		ctx, other := testutil.Context(t), newClient(t, target)
		for _, k := range kinds {
			name := target.Name(t)
			otherHold := mustLock(ctx, t, k.rival(other, name))
			waiter := lockAsync(ctx, k.holder(c, name))
			waitForSubscribers(ctx, t, target, name, 1)
			require.NoError(t, otherHold.Unlock(ctx))
			h := requireGranted(t, waiter)
			requireLocked(ctx, t, k.rival(other, name))
			require.NoError(t, h.Unlock(ctx))
		}
	})
}

func TestAFullAdoptedPoolDoesNotStarveRenewal(t *testing.T) {
	t.Parallel()
	eachAdopted(t, func(t *testing.T, target *testutil.Target, own redis.UniversalClient, c *lock.Client) {
		ctx, name := testutil.Context(t), target.Name(t)
		h := mustLock(ctx, t, c.Mutex(name).WithLease(shortLease))
		jobs := "{" + name + "}:jobs"
		var load sync.WaitGroup
		for range ownPoolSize {
			load.Go(func() { own.BLPop(ctx, testutil.DefaultTimeout, jobs) })
		}
		select {
		case <-h.Context().Done():
		case <-time.After(2 * shortLease):
		}
		require.NoError(t, target.DirectClient().RPush(ctx, jobs, make([]any, ownPoolSize)...).Err())
		load.Wait()
		require.NoError(t, h.Unlock(ctx))
	})
}

func TestAHoldOnAnAdoptedClientSurvivesAFailover(t *testing.T) {
	t.Parallel()
	d, ctx := redistest.Sentinel(t), testutil.Context(t)
	own := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: redistest.MasterName, SentinelAddrs: []string{d.Sentinels()[0].Addr()}})
	defer func() { _ = own.Close() }()
	f, err := factory.Adopt(own, nil)
	require.NoError(t, err)
	defer func() { _ = f.Close(ctx) }()
	c, err := lock.New(f, lock.WithLease(time.Hour))
	require.NoError(t, err)

	h := mustLock(ctx, t, c.Fenced("job"))
	require.NoError(t, d.Failover(ctx, ""))
	other := newClient(t, testutil.On(t, d))
	requireLocked(ctx, t, other.Fenced("job"))
	require.NoError(t, h.Unlock(ctx))
	require.Greater(t, mustLock(ctx, t, other.Fenced("job")).Token(), h.Token())
}
