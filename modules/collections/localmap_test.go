package collections_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/collections"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

// warmLocalCache reads k until the local copy holds it.
func warmLocalCache[V any](ctx context.Context, t *testing.T, m *collections.LocalMap[int, V], k int) {
	t.Helper()
	testutil.WaitUntil(t, func() bool {
		resultOf(m.Get(ctx, k)).requireValue(t)
		return m.LocalLen() > 0
	})
}

func TestRemoteWritesInvalidateLocalCache(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, name, other := testutil.Context(t), target.Name(t), newClient(t, target)
		local := collections.NewLocalMap[int, string](newClient(t, target), name, collections.WithLocalTTL(time.Hour))
		remote := collections.NewMapCache[int, string](other, name)
		for _, write := range []func() error{
			func() error { return remote.Put(ctx, 1, "new", time.Hour) },
			func() error { return resultOf(remote.Remove(ctx, 1)).err },
			func() error { return resultOf(remote.Expire(ctx, 1, time.Millisecond)).err },
			func() error { return remote.Clear(ctx) },
			func() error {
				return other.Transact(ctx, func(ctx context.Context) error { return remote.Put(ctx, 1, "new", 0) })
			},
			func() error { return other.Transact(ctx, remote.Clear) },
		} {
			require.NoError(t, local.Put(ctx, 1, "old", time.Hour))
			warmLocalCache(ctx, t, local, 1)
			require.NoError(t, write())
			testutil.WaitUntil(t, func() bool { return resultOf(local.Get(ctx, 1)).value != "old" })
		}
	})
}

func TestLocalHitSendsNoCommandAndRespectsTTL(t *testing.T) {
	t.Parallel()
	target, proxy := startProxiedServer(t)
	ctx, c := testutil.Context(t), newClient(t, target)
	m := collections.NewLocalMap[int, string](c, "m", collections.WithLocalTTL(time.Hour))
	require.NoError(t, m.Put(ctx, 1, "v", time.Hour))
	warmLocalCache(ctx, t, m, 1)
	hold := proxy.HoldRequests("eval")
	resultOf(m.Get(ctx, 1)).requireEqual(t, "v")
	resultOf(m.GetOrLoad(ctx, 1, time.Hour, newConstantLoader("other"))).requireEqual(t, "v")
	hold.Release()

	require.NoError(t, m.Put(ctx, 1, "brief", 300*time.Millisecond))
	_, _ = m.Get(ctx, 1)
	waitUntilAbsent(t, func() (bool, error) { return m.Contains(ctx, 1) })
	resultOf(m.Get(ctx, 1)).requireError(t, collections.ErrNotFound)
}

func TestUnpublishedChangeIsVisibleAfterLocalTTL(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	ctx, name := testutil.Context(t), target.Name(t)
	m := collections.NewLocalMap[int, string](newClient(t, target, "redis.collections.local-ttl=100ms"), name)
	require.NoError(t, m.Put(ctx, 1, "v", collections.Forever))
	warmLocalCache(ctx, t, m, 1)
	require.NoError(t, target.DirectClient().Del(ctx, name).Err())
	testutil.WaitUntil(t, func() bool { return resultOf(m.Get(ctx, 1)).err != nil })
}

func TestReadConcurrentWithInvalidationIsNotCached(t *testing.T) {
	t.Parallel()
	target, proxy := startProxiedServer(t)
	ctx := testutil.Context(t)
	local := collections.NewLocalMap[int, string](newClient(t, target, "redis.timeout=30s"), "m")
	remote := collections.NewMapCache[int, string](newClient(t, target), "m")
	require.NoError(t, remote.PutAll(ctx, map[int]string{1: "stale", 2: "marker"}, time.Hour))
	warmLocalCache(ctx, t, local, 2)

	hold := proxy.HoldReply("stale")
	late := runAsync(func() (string, error) { return local.Get(ctx, 1) })
	testutil.Receive(t, hold.Intercepted())
	require.NoError(t, remote.Put(ctx, 1, "fresh", time.Hour))
	// Messages come in order, so once the marker is gone the first has been handled.
	resultOf(remote.Remove(ctx, 2)).requireEqual(t, true)
	testutil.WaitUntil(t, func() bool { return local.LocalLen() == 0 })
	hold.Release()

	testutil.Receive(t, late).requireEqual(t, "stale")
	resultOf(local.Get(ctx, 1)).requireEqual(t, "fresh")
}

func TestLocalCacheIsBypassedWhileUnsubscribed(t *testing.T) {
	t.Parallel()
	target, proxy := startProxiedServer(t)
	ctx := testutil.Context(t)
	local := collections.NewLocalMap[int, string](newClient(t, target), "m", collections.WithLocalTTL(time.Hour))
	remote := collections.NewMapCache[int, string](newClient(t, target), "m")
	require.NoError(t, remote.Put(ctx, 1, "before", time.Hour))
	warmLocalCache(ctx, t, local, 1)

	hold := proxy.HoldRequests("subscribe")
	require.NoError(t, target.DirectClient().ClientKillByFilter(ctx, "TYPE", "pubsub").Err())
	testutil.WaitUntil(t, func() bool { return local.LocalLen() == 0 })
	for _, v := range []string{"during", "still during"} {
		require.NoError(t, remote.Put(ctx, 1, v, time.Hour))
		resultOf(local.Get(ctx, 1)).requireEqual(t, v)
	}
	require.NoError(t, remote.Put(ctx, 1, "after", time.Hour))
	hold.Release()
	warmLocalCache(ctx, t, local, 1)
	resultOf(local.Get(ctx, 1)).requireEqual(t, "after")
}

func TestClientReadsOwnWritesBeforeMessageArrives(t *testing.T) {
	t.Parallel()
	target, proxy := startProxiedServer(t)
	ctx, c := testutil.Context(t), newClient(t, target)
	reader, writer := collections.NewLocalMap[int, string](c, "m"), collections.NewMapCache[int, string](c, "m")
	require.NoError(t, writer.Put(ctx, 1, "first", 0))
	warmLocalCache(ctx, t, reader, 1)
	hold := proxy.HoldReplies("$7\r\nmessage\r\n")
	require.NoError(t, writer.Put(ctx, 1, "second", 0))
	testutil.Receive(t, hold.Intercepted())
	resultOf(reader.Get(ctx, 1)).requireEqual(t, "second")
	require.NoError(t, c.Transact(ctx, func(ctx context.Context) error { return writer.Put(ctx, 1, "third", 0) }))
	resultOf(reader.Get(ctx, 1)).requireEqual(t, "third")
	require.NoError(t, writer.Clear(ctx))
	resultOf(reader.Get(ctx, 1)).requireError(t, collections.ErrNotFound)
}

func TestCallersCannotChangeEachOthersValues(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	ctx, c, name := testutil.Context(t), newClient(t, target), target.Name(t)
	require.NoError(t, collections.NewMapCache[int, user](c, name).Put(ctx, 1, user{Tags: []string{"a"}}, 0))

	safe := collections.NewLocalMap[int, user](c, name)
	for range 3 {
		u := resultOf(safe.Get(ctx, 1)).requireValue(t)
		assert.Equal(t, "a", u.Tags[0])
		u.Tags[0] = "changed"
	}
	assert.Equal(t, 1, safe.LocalLen())

	shared := collections.NewLocalMap[int, *user](c, name, collections.WithSharedValues())
	warmLocalCache(ctx, t, shared, 1)
	first := resultOf(shared.Get(ctx, 1)).requireValue(t)
	assert.Same(t, first, resultOf(shared.Get(ctx, 1)).requireValue(t))
}

func TestLocalCacheIsBoundedAndClosable(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	ctx, name := testutil.Context(t), target.Name(t)
	m := collections.NewLocalMap[int, string](newClient(t, target), name, collections.WithLocalSize(10))
	all, keys := buildNumberedEntries(300)
	require.NoError(t, m.PutAll(ctx, all, time.Hour))
	for _, k := range keys {
		resultOf(m.Get(ctx, k)).requireEqual(t, all[k])
	}
	assert.InDelta(t, 6, m.LocalLen(), 5)

	require.NoError(t, m.Close())
	resultOf(m.Get(ctx, 1)).requireEqual(t, "1")
	assert.Zero(t, m.LocalLen())
	testutil.WaitUntil(t, func() bool { return len(target.DirectClient().PubSubChannels(ctx, "*"+name+"*").Val()) == 0 })
}

func TestWithoutChannelPermissions(t *testing.T) {
	t.Parallel()
	target := testutil.On(t, redistest.Standalone(t, redistest.WithUser("app", "secret", "~*", "resetchannels", "+@all")))
	ctx := testutil.Context(t)
	c, log := newLoggingClient(t, target)
	cache, local := collections.NewMapCache[int, string](c, "m"), collections.NewLocalMap[int, string](c, "m")

	resultOf(cache.GetOrLoad(ctx, 1, time.Hour, newConstantLoader("v"))).requireEqual(t, "v")
	assert.True(t, log.contains("refused to publish"))
	resultOf(local.Get(ctx, 1)).requireEqual(t, "v")
	assert.Zero(t, local.LocalLen())

	err := local.Put(ctx, 1, "unpublished", time.Hour)
	require.ErrorIs(t, err, factory.ErrDenied)
	require.ErrorContains(t, err, "rediboot:changes:{m}")
	resultOf(cache.Get(ctx, 1)).requireEqual(t, "v")
}
