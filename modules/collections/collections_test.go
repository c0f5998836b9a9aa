package collections_test

import (
	"context"
	"encoding/xml"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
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

type user struct {
	Name string
	Tags []string `json:",omitempty"`
}

func TestLayoutIsRedissonsUnderTheKeyPrefix(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, raw, name := testutil.Context(t), target.DirectClient(), target.Name(t)
		c := newClient(t, target, "redis.key-prefix=app:")

		require.NoError(t, collections.NewBucket[user](c, name+"b").Set(ctx, user{Name: "ada"}))
		assert.JSONEq(t, `{"Name":"ada"}`, raw.Get(ctx, "app:"+name+"b").Val())
		require.NoError(t, collections.NewMap[int, string](c, name+"m").Put(ctx, 7, "seven"))
		assert.Equal(t, map[string]string{"7": "seven"}, raw.HGetAll(ctx, "app:"+name+"m").Val())
		resultOf(collections.NewSet[string](c, name+"s").Add(ctx, "x")).requireEqual(t, true)
		assert.Equal(t, []string{"x"}, raw.SMembers(ctx, "app:"+name+"s").Val())
		require.NoError(t, collections.NewMapCache[string, string](c, name+"c").Put(ctx, "k", "v", collections.Forever))
		assert.Equal(t, "exp=0;v", raw.HGet(ctx, "app:"+name+"c", "k").Val())
	})
}

func TestBucketTTL(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx := testutil.Context(t)
		b := collections.NewBucket[int](newClient(t, target), target.Name(t))
		resultOf(b.TTL(ctx)).requireError(t, collections.ErrNotFound)
		require.NoError(t, b.SetWithTTL(ctx, 1, time.Hour))
		resultOf(b.CompareAndSet(ctx, 1, 2)).requireEqual(t, true)
		assert.InDelta(t, time.Hour, resultOf(b.TTL(ctx)).requireValue(t), float64(time.Minute), "compare-and-set keeps the TTL")
		require.NoError(t, b.Set(ctx, 3))
		resultOf(b.TTL(ctx)).requireEqual(t, collections.Forever)
		require.ErrorContains(t, b.SetWithTTL(ctx, 4, -time.Second), "negative")
		resultOf(b.Expire(ctx, time.Minute)).requireEqual(t, true)
		assert.Positive(t, resultOf(b.TTL(ctx)).requireValue(t))
		resultOf(b.Get(ctx)).requireEqual(t, 3)
	})
}

func TestWrongTypeKeyIsRejectedAndUnchanged(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, c, name := testutil.Context(t), newClient(t, target), target.Name(t)
		for _, suffix := range []string{"", "map", "cache", "local", "set", "setcache"} {
			require.NoError(t, target.DirectClient().RPush(ctx, name+suffix, "original").Err())
		}
		b := collections.NewBucket[string](c, name)
		errs := []error{
			resultOf(b.Get(ctx)).err, b.Set(ctx, "x"), b.Set(ctx, strings.Repeat("x", 5000)), resultOf(b.Delete(ctx)).err,
			resultOf(b.TTL(ctx)).err, resultOf(b.SetIfAbsent(ctx, "x", 0)).err, resultOf(b.GetOrLoad(ctx, 0, newConstantLoader("x"))).err,
		}
		for _, m := range openAllMapKinds(c, name) {
			errs = append(errs, resultOf(m.Get(ctx, 1)).err, resultOf(m.GetAll(ctx, 1, 2)).err, m.Put(ctx, 1, "x", 0),
				resultOf(m.Remove(ctx, 1)).err, resultOf(m.Len(ctx)).err, m.Clear(ctx))
			for _, err := range m.All(ctx) {
				errs = append(errs, err)
			}
		}
		for _, s := range openAllSetKinds(c, name) {
			errs = append(errs, resultOf(s.Contains(ctx, 1)).err, resultOf(s.Add(ctx, 1, 0)).err, s.Clear(ctx))
		}
		require.Len(t, errs, 7+3*7+2*3)
		for i, err := range errs {
			assert.ErrorIs(t, err, factory.ErrWrongType, "call %d", i)
			assert.ErrorContains(t, err, name)
		}
		for _, suffix := range []string{"", "map", "cache", "local", "set", "setcache"} {
			assert.Equal(t, []string{"original"}, target.DirectClient().LRange(ctx, name+suffix, 0, -1).Val())
		}
	})
}

func TestCoalescedReadsReturnEachCallersResult(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, c, name := testutil.Context(t), newClient(t, target), newHashTag(t, target)
		bucket := func(suffix string) *collections.Bucket[string] { return collections.NewBucket[string](c, name+suffix) }
		m := collections.NewMap[int, string](c, name+"hash")
		require.NoError(t, m.PutAll(ctx, map[int]string{1: "one", 2: ""}))
		require.NoError(t, bucket("full").Set(ctx, "value"))
		require.NoError(t, bucket("empty").Set(ctx, ""))
		var callers sync.WaitGroup
		for range 256 { // an MGET needs 16 buckets in one batch
			callers.Go(func() {
				for range 3 {
					assert.Equal(t, resultOf("value", nil), resultOf(bucket("full").Get(ctx)))
					assert.Equal(t, resultOf("", nil), resultOf(bucket("empty").Get(ctx)))
					assert.Equal(t, resultOf("", collections.ErrNotFound), resultOf(bucket("missing").Get(ctx)))
					assert.ErrorIs(t, resultOf(bucket("hash").Get(ctx)).err, factory.ErrWrongType)
					assert.Equal(t, resultOf("one", nil), resultOf(m.Get(ctx, 1)))
					assert.Equal(t, resultOf("", nil), resultOf(m.Get(ctx, 2)))
					assert.Equal(t, resultOf("", collections.ErrNotFound), resultOf(m.Get(ctx, 3)))
				}
			})
		}
		callers.Wait()
	})
}

func TestConcurrentReadsAreCoalesced(t *testing.T) {
	t.Parallel()
	target, proxy := startProxiedServer(t)
	ctx, c := testutil.Context(t), newClient(t, target)
	list := collections.NewBucket[string](c, "list")
	for i := range 200 { // reads of one name would be merged into one GET
		require.NoError(t, collections.NewBucket[string](c, "full"+strconv.Itoa(i)).Set(ctx, "v"))
	}
	require.NoError(t, target.DirectClient().RPush(ctx, "list", "x").Err())
	proxy.SetDelay(5 * time.Millisecond)

	for _, withList := range []bool{false, true} {
		require.NoError(t, target.DirectClient().ConfigResetStat(ctx).Err())
		testutil.WaitUntil(t, func() bool { // a slow machine may start the callers too far apart
			var callers sync.WaitGroup
			for i := range 200 {
				full, missing := collections.NewBucket[string](c, "full"+strconv.Itoa(i)), collections.NewBucket[string](c, "missing"+strconv.Itoa(i))
				callers.Go(func() { assert.Equal(t, resultOf("v", nil), resultOf(full.Get(ctx))) })
				callers.Go(func() { assert.Equal(t, resultOf("", collections.ErrNotFound), resultOf(missing.Get(ctx))) })
				if withList && i%10 == 0 {
					callers.Go(func() { assert.ErrorIs(t, resultOf(list.Get(ctx)).err, factory.ErrWrongType) })
				}
			}
			callers.Wait()
			stats := target.DirectClient().Info(ctx, "commandstats").Val()
			return strings.Contains(stats, "cmdstat_mget") && strings.Contains(stats, "cmdstat_exists")
		})
	}
}

func TestLostReplyNeverGivesWrongResult(t *testing.T) {
	t.Parallel()
	target, proxy := startProxiedServer(t)
	ctx, c := testutil.Context(t), newClient(t, target)
	b, set := collections.NewBucket[string](c, "subject"), collections.NewSet[string](c, "subjects")
	cache := collections.NewMapCache[string, string](c, "subject-cache")
	require.NoError(t, cache.Put(ctx, "k", "v", time.Hour)) // loads the scripts
	resultOf(cache.Get(ctx, "k")).requireEqual(t, "v")
	resultOf(b.Expire(ctx, time.Hour)).requireEqual(t, false)

	for _, conditionalWrite := range []func() (bool, error){
		func() (bool, error) { return b.SetIfAbsent(ctx, "first", 0) },
		func() (bool, error) { return b.CompareAndSet(ctx, "first", "second") },
	} {
		proxy.LoseReply("subject")
		resultOf(conditionalWrite()).requireEqual(t, true)
	}
	for _, write := range []func() (bool, error){
		func() (bool, error) { return set.Add(ctx, "m") },
		func() (bool, error) { return set.Remove(ctx, "m") },
		func() (bool, error) { return cache.Remove(ctx, "k") },
	} {
		proxy.LoseReply("subject")
		resultOf(write()).requireError(t, factory.ErrOutcomeUnknown)
	}
	proxy.LoseReply("subject")
	resultOf(b.Get(ctx)).requireEqual(t, "second")
	proxy.LoseReply("subject")
	resultOf(cache.Get(ctx, "k")).requireError(t, collections.ErrNotFound)
	assert.Equal(t, 7, proxy.Stats().LostReplies)

	proxy.LoseReplies(1, 1)
	err := resultOf(cache.Get(ctx, "k")).err
	require.ErrorIs(t, err, factory.ErrUnavailable)
	require.NotErrorIs(t, err, factory.ErrOutcomeUnknown, "a read has no outcome")
}

func TestScriptFlushIsTransparent(t *testing.T) {
	t.Parallel()
	target, _ := startProxiedServer(t)
	ctx, c := testutil.Context(t), newClient(t, target)
	cache, b := collections.NewMapCache[int, string](c, "cache"), collections.NewBucket[string](c, "b")
	for _, call := range []func() error{
		func() error { return cache.Put(ctx, 1, "one", time.Hour) },
		func() error { return resultOf(cache.Get(ctx, 1)).err },
		func() error { return resultOf(cache.GetOrLoad(ctx, 2, time.Hour, newConstantLoader("two"))).err },
		func() error { return resultOf(cache.Len(ctx)).err },
		func() error {
			return c.Transact(ctx, func(ctx context.Context) error {
				require.NoError(t, b.Set(ctx, resultOf(cache.GetAndRemove(ctx, 1)).requireValue(t)))
				return target.DirectClient().ScriptFlush(ctx).Err()
			})
		},
	} {
		require.NoError(t, target.DirectClient().ScriptFlush(ctx).Err())
		require.NoError(t, call())
	}
	resultOf(b.Get(ctx)).requireEqual(t, "one")
	assert.Equal(t, map[int]string{2: "two"}, collectEntries(ctx, t, cache))
}

func TestReadsUseTheMasterWhenReplicaReadsAreOn(t *testing.T) {
	t.Parallel()
	d := redistest.MasterReplica(t, redistest.WithRelays())
	ctx, c := testutil.Context(t), newClient(t, testutil.On(t, d), "redis.read-from=replica", "redis.collections.replicas=0")
	require.NoError(t, d.Replicas("")[0].Isolate())
	for _, m := range openAllMapKinds(c, "") {
		require.NoError(t, m.Put(ctx, 1, "new", 0))
		resultOf(m.Get(ctx, 1)).requireEqual(t, "new")
		assert.Equal(t, map[int]string{1: "new"}, collectEntries(ctx, t, m))
		require.NoError(t, c.Transact(ctx, func(ctx context.Context) error { return resultOf(m.Get(ctx, 1)).err }))
	}
}

func TestBulkCallsOfTwentyThousand(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		n := 20_000
		if target.Mode != properties.ModeStandalone {
			n = 1200 // still several batches
		}
		ctx, c, name := testutil.Context(t), newClient(t, target, "redis.timeout=30s"), target.Name(t)
		all, keys := buildNumberedEntries(n)
		for _, m := range openAllMapKinds(c, name) {
			require.NoError(t, m.PutAll(ctx, all, time.Hour))
			require.True(t, maps.Equal(all, resultOf(m.GetAll(ctx, keys...)).requireValue(t)))
			require.True(t, maps.Equal(all, collectEntries(ctx, t, m)))
			resultOf(m.RemoveAll(ctx, keys...)).requireEqual(t, int64(n))
			resultOf(m.Len(ctx)).requireEqual(t, 0)
		}
		for _, s := range openAllSetKinds(c, name) {
			resultOf(s.AddAll(ctx, time.Hour, keys...)).requireEqual(t, int64(n))
			require.True(t, slices.Equal(keys, collectMembers(ctx, t, s)))
			resultOf(s.RemoveAll(ctx, keys...)).requireEqual(t, int64(n))
		}
	})
}

func TestIterationEndsWhenItsKeyMovesToAnotherServer(t *testing.T) {
	t.Parallel()
	d := redistest.Cluster(t)
	ctx := testutil.Context(t)
	m := collections.NewMap[int, string](newClient(t, testutil.On(t, d)), "m")
	all, _ := buildNumberedEntries(3000)
	require.NoError(t, m.PutAll(ctx, all))
	from := d.Master("m")
	to := slices.DeleteFunc(d.Masters(), func(s *redistest.Server) bool { return s == from })[0]
	move := sync.OnceValue(func() error { return d.MoveSlot(ctx, d.Slot("m"), to) })
	var last error
	for _, last = range m.All(ctx) {
		require.NoError(t, move())
	}
	require.ErrorIs(t, last, factory.ErrUnavailable)
	assert.Len(t, collectEntries(ctx, t, m), len(all))
}

func TestNamesWithSpecialCharactersDoNotCollide(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, c, base := testutil.Context(t), newClient(t, target), target.Name(t)
		names := []string{base, "{" + base + "}", base + "{", base + "}", "{}" + base, base + "*'\n\xff"}
		for i, name := range names {
			m := collections.NewLocalMap[string, int](c, name)
			resultOf(m.GetOrLoad(ctx, "{k}", time.Hour, newConstantLoader(i))).requireEqual(t, i)
			require.NoError(t, c.Transact(ctx, func(ctx context.Context) error { return m.Put(ctx, strconv.Itoa(i), i, time.Hour) }))
		}
		for _, name := range names {
			resultOf(collections.NewMapCache[string, int](c, name).Len(ctx)).requireEqual(t, 2)
		}
	})
}

type xmlCodec struct{}

func (xmlCodec) Marshal(v any) ([]byte, error)         { return xml.Marshal(v) }
func (xmlCodec) Unmarshal(data []byte, into any) error { return xml.Unmarshal(data, into) }

func TestCodecs(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	ctx, c, name := testutil.Context(t), newClient(t, target), target.Name(t)

	m := collections.NewMap[string, user](c, name, collections.WithCodec(xmlCodec{}))
	require.NoError(t, m.Put(ctx, "k", user{Name: "ada"}))
	assert.Equal(t, "<user><Name>ada</Name></user>", target.DirectClient().HGet(ctx, name, "k").Val())
	resultOf(m.Get(ctx, "k")).requireEqual(t, user{Name: "ada"})

	asJSON := collections.NewMap[string, user](c, name)
	require.ErrorContains(t, resultOf(asJSON.Get(ctx, "k")).err, "decode")
	require.ErrorContains(t, resultOf(asJSON.GetAndRemove(ctx, "k")).err, "decode")
	resultOf(m.Contains(ctx, "k")).requireEqual(t, true)

	floats := collections.NewMap[int, float64](c, name+"floats")
	require.ErrorContains(t, floats.PutAll(ctx, map[int]float64{1: 1, 2: math.NaN(), 3: 3}), "encode")
	resultOf(floats.Len(ctx)).requireEqual(t, 0)

	type point struct{ X, Y int }
	type hidden struct{ id int }
	require.NoError(t, collections.NewMap[point, int](c, name+"points").Put(ctx, point{1, 2}, 3))
	require.ErrorContains(t, collections.NewMap[hidden, int](c, name+"hidden").Put(ctx, hidden{1}, 3), "confused")
}

func TestInvalidSettingsAreReported(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	ctx, c := testutil.Context(t), newClient(t, target)
	require.ErrorContains(t, collections.NewBucket[int](c, "").Set(ctx, 1), "empty")
	require.ErrorContains(t, resultOf(collections.NewLocalMap[int, int](c, "m", collections.WithLocalSize(0)).Get(ctx, 1)).err, "local-size")
	require.ErrorContains(t, resultOf(collections.New(target.Factory(t, "redis.collections.local-ttl=0"))).err, "local-ttl")
}

func TestCallsFailAfterFactoryClose(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	ctx, f := testutil.Context(t), target.Factory(t)
	all := openAllMapKinds(resultOf(collections.New(f)).requireValue(t), target.Name(t))
	for _, m := range all {
		require.NoError(t, m.Put(ctx, 1, "v", 0))
		resultOf(m.Get(ctx, 1)).requireEqual(t, "v")
	}
	require.NoError(t, f.Close(ctx))
	for _, m := range all {
		resultOf(m.Get(ctx, 1)).requireError(t, factory.ErrClosed)
		require.ErrorIs(t, m.Put(ctx, 1, "v", 0), factory.ErrClosed)
	}
}
