package collections_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/collections"
	"github.com/rediboot/rediboot/redistest"
)

func TestWritesWaitForReplicasAndCacheWritesDoNot(t *testing.T) {
	t.Parallel()
	d := redistest.MasterReplica(t)
	target, ctx := testutil.On(t, d), testutil.Context(t)
	settings := []string{"redis.lock.replicas=1", "redis.lock.replica-timeout=20ms", "redis.retry.attempts=1"}
	c := newClient(t, target, settings...)
	bucket, m, set := collections.NewBucket[int](c, "bucket"), collections.NewMap[int, int](c, "map"), collections.NewSet[int](c, "set")
	cache := collections.NewMapCache[int, int](c, "cache")
	testutil.WaitUntil(t, func() bool { return bucket.Set(ctx, 1) == nil })
	assert.Equal(t, "1", d.Replicas("")[0].Client().Get(ctx, "bucket").Val())

	replica := d.Replicas("")[0]
	replica.Pause() // it stays connected, and acknowledges nothing
	defer replica.Resume()
	for name, write := range map[string]func() error{
		"Set":           func() error { return bucket.Set(ctx, 2) },
		"SetWithTTL":    func() error { return bucket.SetWithTTL(ctx, 2, time.Hour) },
		"CompareAndSet": func() error { return resultOf(bucket.CompareAndSet(ctx, 2, 3)).err },
		"Put":           func() error { return m.Put(ctx, 1, 1) },
		"Remove":        func() error { return resultOf(m.Remove(ctx, 1)).err },
		"Add":           func() error { return resultOf(set.Add(ctx, 1)).err },
		"Clear":         func() error { return set.Clear(ctx) },
		"Transact": func() error {
			return c.Transact(ctx, func(ctx context.Context) error { return incrementEntry(ctx, m, 2, 1) })
		},
	} {
		err := write()
		require.ErrorIs(t, err, factory.ErrOutcomeUnknown, name)
		require.ErrorIs(t, err, factory.ErrUnacknowledged, name)
	}
	resultOf(m.Get(ctx, 2)).requireEqual(t, 1) // the commit was resent, and applied once

	require.NoError(t, cache.Put(ctx, 1, 1, time.Hour))
	resultOf(cache.CompareAndSet(ctx, 1, 1, 2)).requireEqual(t, true)
	require.NoError(t, c.Transact(ctx, func(ctx context.Context) error { return resultOf(m.Contains(ctx, 1)).err }))

	unreplicated := collections.NewMap[int, int](c, "map", collections.WithReplicas(0))
	require.NoError(t, unreplicated.Put(ctx, 1, 1))
	require.NoError(t, c.Transact(ctx, func(ctx context.Context) error { return unreplicated.Put(ctx, 1, 2) }))
	require.ErrorIs(t, c.Transact(ctx, func(ctx context.Context) error {
		return errors.Join(unreplicated.Put(ctx, 1, 3), bucket.Set(ctx, 4))
	}), factory.ErrUnacknowledged)
	require.NoError(t, collections.NewBucket[int](newClient(t, target, append(settings, "redis.collections.replicas=0")...), "bucket").Set(ctx, 5))
}

func TestWriteThatCannotBeResentOutlastsAReplicaCrash(t *testing.T) {
	t.Parallel()
	d := redistest.MasterReplica(t)
	ctx, m := testutil.Context(t), collections.NewMap[int, int](newClient(t, testutil.On(t, d)), "map")
	testutil.WaitUntil(t, func() bool { return m.Put(ctx, 1, 1) == nil })
	d.Replicas("")[0].Kill()
	require.NoError(t, m.Put(ctx, 1, 2))
}

// Newer servers let WAIT succeed at once after a command that changed nothing.
func TestWriteThatChangesNothingStillAdvancesReplication(t *testing.T) {
	t.Parallel()
	d := redistest.MasterReplica(t)
	ctx, raw, c := testutil.Context(t), d.Master("").Client(), newClient(t, testutil.On(t, d))
	set := collections.NewSet[int](c, "set")
	resultOf(set.Add(ctx, 1)).requireEqual(t, true)
	getChangeCount := func() string {
		return raw.InfoMap(ctx, "persistence").Item("Persistence", "rdb_changes_since_last_save")
	}
	for name, write := range map[string]func() (bool, error){
		"Add":    func() (bool, error) { return set.Add(ctx, 1) },
		"Remove": func() (bool, error) { return set.Remove(ctx, 2) },
		"Delete": func() (bool, error) { return collections.NewBucket[int](c, "missing").Delete(ctx) },
		"Clear":  func() (bool, error) { return false, collections.NewMap[int, int](c, "missing").Clear(ctx) },
	} {
		before := getChangeCount()
		resultOf(write()).requireEqual(t, false)
		assert.NotEqual(t, before, getChangeCount(), name)
	}
}

func TestCommitsShareOneIdempotencyRecord(t *testing.T) {
	t.Parallel()
	target := testutil.On(t, redistest.Standalone(t))
	ctx, raw, c := testutil.Context(t), target.DirectClient(), newClient(t, target)
	m := collections.NewMap[int, int](c, "m")
	for i := range 200 {
		require.NoError(t, c.Transact(ctx, func(ctx context.Context) error { return m.Put(ctx, 0, i) }))
		resultOf(m.CompareAndSet(ctx, 0, i, -1)).requireEqual(t, true)
	}
	assert.EqualValues(t, 2, raw.DBSize(ctx).Val())
	records := raw.Keys(ctx, "rediboot:requests:*").Val()
	require.Len(t, records, 1)
	assert.Less(t, raw.HLen(ctx, records[0]).Val(), int64(5))
}

func TestFullServerAcceptsDeletesRenewalsAndReleases(t *testing.T) {
	t.Parallel()
	target := testutil.On(t, redistest.Standalone(t))
	ctx, raw, c := testutil.Context(t), target.DirectClient(), newClient(t, target, "redis.collections.load-lease=3s")
	bucket, maps, sets := collections.NewBucket[string](c, "bucket"), openAllMapKinds(c, ""), openAllSetKinds(c, "")
	entries, keys := buildNumberedEntries(6)
	require.NoError(t, bucket.Set(ctx, "v"))
	for _, m := range maps {
		require.NoError(t, m.PutAll(ctx, entries, time.Hour))
	}
	for _, s := range sets {
		resultOf(s.AddAll(ctx, time.Hour, keys...)).requireEqual(t, 6)
	}
	loader := newBlockingLoader()
	done := runAsync(func() (string, error) {
		return collections.NewBucket[string](c, "loaded").GetOrLoad(ctx, 0, loader.load)
	})
	testutil.Receive(t, loader.entered)

	require.NoError(t, raw.ConfigSet(ctx, "maxmemory", "1").Err())
	getClaim := func() string { return resultOf(raw.HGet(ctx, "rediboot:loads:{loaded}", "").Result()).requireValue(t) }
	firstClaim := getClaim()
	for kind, m := range maps {
		require.ErrorContains(t, m.Put(ctx, 9, "v", time.Hour), "OOM", kind)
		require.ErrorContains(t, c.Transact(ctx, func(ctx context.Context) error {
			return errors.Join(m.Clear(ctx), m.Put(ctx, 9, "v", time.Hour))
		}), "OOM", kind)
		resultOf(m.Remove(ctx, 0)).requireEqual(t, true)
		resultOf(m.CompareAndRemove(ctx, 1, "1")).requireEqual(t, true)
		resultOf(m.GetAndRemove(ctx, 2)).requireEqual(t, "2")
		require.NoError(t, c.Transact(ctx, func(ctx context.Context) error { return resultOf(m.Remove(ctx, 3)).err }))
		resultOf(m.Len(ctx)).requireEqual(t, 2)
	}
	resultOf(collections.NewMapCache[int, string](c, "cache").Expire(ctx, 4, time.Minute)).requireEqual(t, true)
	require.NoError(t, maps["MapCache"].Clear(ctx))
	for _, s := range sets {
		resultOf(s.Remove(ctx, 0)).requireEqual(t, true)
		require.NoError(t, s.Clear(ctx))
	}
	resultOf(bucket.Expire(ctx, time.Hour)).requireEqual(t, true)
	resultOf(bucket.Delete(ctx)).requireEqual(t, true)

	testutil.WaitUntil(t, func() bool { return getClaim() > firstClaim })
	loader.result <- resultOf("", errRollBack)
	testutil.Receive(t, done).requireError(t, errRollBack)
	assert.Zero(t, raw.Exists(ctx, "rediboot:loads:{loaded}").Val())
}

func TestVolatileEvictionLosesOnlyEntriesWithTTL(t *testing.T) {
	t.Parallel()
	target := testutil.On(t, redistest.Standalone(t, redistest.WithConfig("maxmemory 64mb", "maxmemory-policy volatile-lru")))
	ctx, raw, c := testutil.Context(t), target.DirectClient(), newClient(t, target)
	bucket, set, maps := collections.NewBucket[string](c, "bucket"), collections.NewSet[int](c, "set"), openAllMapKinds(c, "")
	require.NoError(t, c.Transact(ctx, func(ctx context.Context) error {
		return errors.Join(bucket.Set(ctx, "v"), resultOf(set.Add(ctx, 1)).err, maps["Map"].Put(ctx, 1, "v", 0),
			maps["MapCache"].Put(ctx, 1, "v", collections.Forever), maps["MapCache"].Put(ctx, 2, "v", time.Hour), maps["LocalMap"].Put(ctx, 1, "v", time.Hour))
	}))

	// The claim is evicted during the load, so the loaded value could be stale and is not stored.
	resultOf(maps["Map"].GetOrLoad(ctx, 2, 0, func(context.Context) (string, error) {
		testutil.EvictVolatileKeys(t, raw)
		return "loaded", nil
	})).requireEqual(t, "loaded")

	resultOf(bucket.Get(ctx)).requireEqual(t, "v")
	resultOf(set.Contains(ctx, 1)).requireEqual(t, true)
	assert.Equal(t, map[int]string{1: "v"}, collectEntries(ctx, t, maps["Map"]))
	assert.Equal(t, map[int]string{1: "v", 2: "v"}, collectEntries(ctx, t, maps["MapCache"]))
	assert.Empty(t, collectEntries(ctx, t, maps["LocalMap"]))
	resultOf(bucket.CompareAndSet(ctx, "v", "w")).requireEqual(t, true)
}

func TestCacheStartsUnderAllKeysEviction(t *testing.T) {
	t.Parallel()
	target := testutil.On(t, redistest.Standalone(t, redistest.WithConfig("maxmemory 64mb", "maxmemory-policy allkeys-lru")))
	ctx, f := testutil.Context(t), target.Factory(t)
	cache := collections.NewMapCache[int, string](resultOf(collections.New(f)).requireValue(t), "cache")
	require.NoError(t, f.Start(ctx))
	resultOf(cache.GetOrLoad(ctx, 1, time.Hour, newConstantLoader("v"))).requireEqual(t, "v")
	resultOf(cache.Get(ctx, 1)).requireEqual(t, "v")
}

func TestTransactionRerunsAfterEvictionOfOneCacheKey(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, raw, c, name := testutil.Context(t), target.DirectClient(), newClient(t, target), target.Name(t)
		cache := collections.NewMapCache[int, int64](c, name)
		for _, evictedKey := range []string{name, buildIndexKey(name)} {
			require.NoError(t, errors.Join(cache.Clear(ctx), cache.Put(ctx, 1, 1, time.Hour)))
			evict := sync.OnceValue(func() error { return raw.Del(ctx, evictedKey).Err() })
			require.NoError(t, c.Transact(ctx, func(ctx context.Context) error {
				count, err := cache.Len(ctx)
				return errors.Join(err, evict(), cache.Put(ctx, 2, count, time.Hour))
			}))
			resultOf(cache.GetAll(ctx, 1, 2)).requireEqual(t, map[int]int64{2: 0})
			resultOf(cache.Len(ctx)).requireEqual(t, 1)
		}
	})
}

func TestShutdownReleasesLoadClaims(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachRealMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, name, f := testutil.Context(t), target.Name(t), target.Factory(t, "redis.collections.load-lease=1h")
		cache, loader := collections.NewMapCache[int, string](resultOf(collections.New(f)).requireValue(t), name), newBlockingLoader()
		running := runAsync(func() (string, error) { return cache.GetOrLoad(ctx, 1, time.Hour, loader.load) })
		testutil.Receive(t, loader.entered)
		requestCtx, cancel := context.WithCancel(ctx)
		defer cancel()
		resultOf(cache.GetOrLoad(requestCtx, 2, time.Hour, func(ctx context.Context) (string, error) {
			cancel()
			return "", ctx.Err()
		})).requireError(t, context.Canceled)

		require.NoError(t, f.Close(ctx))
		assert.Zero(t, resultOf(target.DirectClient().Exists(ctx, "rediboot:loads:{"+name+"}").Result()).requireValue(t))
		loader.result <- resultOf("v", nil)
		testutil.Receive(t, running).requireEqual(t, "v")
	})
}
