package latch_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/latch"
	"github.com/rediboot/rediboot/redistest"
)

func TestWriteNeedsItsReplicas(t *testing.T) {
	t.Parallel()
	d := redistest.MasterReplica(t)
	c := newClient(t, testutil.On(t, d), "redis.lock.replicas=1", "redis.lock.replica-timeout=100ms", "redis.retry.attempts=1")
	l := c.Latch("import")
	mustSetCount(t, l, 5)
	replica := d.Replicas("")[0]
	assert.Equal(t, "5", replica.Client().Get(t.Context(), "import").Val())

	replica.Pause()
	defer replica.Resume()
	err := l.CountDown(t.Context())
	require.ErrorIs(t, err, factory.ErrUnacknowledged)
	require.ErrorIs(t, err, factory.ErrOutcomeUnknown)
	assert.EqualValues(t, 4, getCount(t, l), "two attempts counted once")
	require.NoError(t, c.Latch("import", latch.WithReplicas(0)).CountDown(t.Context()))
}

func TestEvictionOpensNoLatch(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t, redistest.WithConfig("maxmemory 100mb", "maxmemory-policy volatile-lru"))
	c := newClient(t, testutil.On(t, d))
	for name, expiry := range map[string]time.Duration{"long": time.Hour, "short": 2 * time.Second, "abandoned": time.Second} {
		began, err := c.Latch(name).TrySetCountFor(t.Context(), 2, expiry)
		require.NoError(t, err)
		require.True(t, began)
	}
	results := startWaiters(t, c.Latch("short"), 1)
	testutil.EvictVolatileKeys(t, d.Client())
	require.NoError(t, c.Latch("long").CountDown(t.Context()))
	assert.EqualValues(t, 1, getCount(t, c.Latch("long")))

	require.ErrorIs(t, testutil.Receive(t, results), latch.ErrExpired)
	testutil.WaitUntil(t, func() bool { return d.Client().Exists(t.Context(), "short", "abandoned").Val() == 0 })
}

func TestFullServerStillCountsDown(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t)
	l := newClient(t, testutil.On(t, d)).Latch("import")
	mustSetCount(t, l, 2)
	results := startWaiters(t, l, 1)
	require.NoError(t, d.Client().ConfigSet(t.Context(), "maxmemory", "1").Err())
	require.NoError(t, l.CountDown(t.Context()))
	require.NoError(t, l.CountDown(t.Context()))
	requireReleased(t, results)
	_, err := l.TrySetCount(t.Context(), 1)
	assert.ErrorContains(t, err, "OOM")
}

// A generation key that stayed would apply its deadline to the next count that Redisson sets.
func TestGenerationThatRedissonEndsIsDeletedBeforeItsExpiry(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t, redistest.WithConfig("maxmemory 100mb", "maxmemory-policy volatile-lru"))
	began, err := newClient(t, testutil.On(t, d)).Latch("import").TrySetCountFor(t.Context(), 1, time.Hour)
	require.NoError(t, err)
	require.True(t, began)
	const generationKey = "rediboot:latch-round:{import}"
	require.EqualValues(t, -1, d.Client().PTTL(t.Context(), generationKey).Val())

	require.NoError(t, d.Client().Del(t.Context(), "import").Err())
	testutil.WaitUntil(t, func() bool { return d.Client().Exists(t.Context(), generationKey).Val() == 0 })
}
