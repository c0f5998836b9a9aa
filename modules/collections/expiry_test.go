package collections_test

import (
	"bytes"
	"log/slog"
	"runtime"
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

func buildIndexKey(name string) string { return "rediboot:expiry:{" + name + "}" }

func TestEntriesExpireIndividually(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, raw, name := testutil.Context(t), target.DirectClient(), target.Name(t)
		m := collections.NewMapCache[int, string](newClient(t, target), name)
		require.NoError(t, m.Put(ctx, 1, "long", time.Hour))
		require.NoError(t, m.Put(ctx, 2, "short", 20*time.Millisecond))
		waitUntilAbsent(t, func() (bool, error) { return m.Contains(ctx, 2) })
		resultOf(m.Len(ctx)).requireEqual(t, 1)
		resultOf(m.TTL(ctx, 2)).requireError(t, collections.ErrNotFound)
		resultOf(m.Expire(ctx, 2, time.Hour)).requireEqual(t, false)
		resultOf(m.CompareAndSet(ctx, 1, "long", "longer")).requireEqual(t, true)
		assert.InDelta(t, time.Hour, resultOf(m.TTL(ctx, 1)).requireValue(t), float64(time.Minute))

		// The deadline is the server's time plus the TTL.
		deadline := time.UnixMilli(int64(raw.ZScore(ctx, buildIndexKey(name), "1").Val()))
		assert.WithinDuration(t, raw.Time(ctx).Val().Add(time.Hour), deadline, time.Minute)

		require.NoError(t, m.Put(ctx, 3, "forever", collections.Forever))
		resultOf(m.TTL(ctx, 3)).requireEqual(t, collections.Forever)
		assert.Negative(t, raw.PTTL(ctx, name).Val())
		resultOf(m.Remove(ctx, 3)).requireEqual(t, true)
		assert.Positive(t, raw.PTTL(ctx, name).Val())

		require.NoError(t, m.Put(ctx, 4, "maximum TTL", 1<<63-1))
		assert.Greater(t, resultOf(m.TTL(ctx, 4)).requireValue(t), 200*365*24*time.Hour)
	})
}

func TestCacheKeysExpireWithoutClient(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, raw, name, f := testutil.Context(t), target.DirectClient(), target.Name(t), target.Factory(t)
		s := collections.NewSetCache[int](resultOf(collections.New(f)).requireValue(t), name)
		resultOf(s.Add(ctx, 1, time.Hour)).requireEqual(t, true)
		resultOf(s.AddAll(ctx, 300*time.Millisecond, 1, 2, 3)).requireEqual(t, 2)
		require.NoError(t, f.Close(ctx))
		testutil.WaitUntil(t, func() bool { return resultOf(raw.Exists(ctx, name, buildIndexKey(name)).Result()).requireValue(t) == 0 })
	})
}

func TestIterationSkipsEntryThatExpiresMeanwhile(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	ctx := testutil.Context(t)
	m := collections.NewMapCache[int, string](newClient(t, target), target.Name(t))
	require.NoError(t, m.PutAll(ctx, map[int]string{1: "a", 2: "b"}, 500*time.Millisecond))
	seen := 0
	for e, err := range m.All(ctx) {
		require.NoError(t, err)
		seen++
		waitUntilAbsent(t, func() (bool, error) { return m.Contains(ctx, e.Key) })
	}
	assert.LessOrEqual(t, seen, 1)
}

func TestCacheResetsAfterEvictionOfOneKey(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, c, name := testutil.Context(t), newClient(t, target), target.Name(t)
		m := collections.NewMapCache[int, string](c, name)
		for _, evicted := range []string{name, buildIndexKey(name)} {
			require.NoError(t, m.Put(ctx, 1, "old", time.Hour))
			require.NoError(t, target.DirectClient().Del(ctx, evicted).Err())
			require.NoError(t, m.Put(ctx, 2, "new", time.Hour))
			assert.Equal(t, map[int]string{2: "new"}, collectEntries(ctx, t, m))
			resultOf(m.Len(ctx)).requireEqual(t, 1)
		}
	})
}

func TestCacheRejectsPlainHash(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, c, name := testutil.Context(t), newClient(t, target), target.Name(t)
		plain, cache := collections.NewMap[int, string](c, name), collections.NewMapCache[int, string](c, name)
		require.NoError(t, plain.Put(ctx, 1, "original"))
		resultOf(cache.Get(ctx, 1)).requireError(t, factory.ErrWrongType)
		require.ErrorIs(t, cache.Put(ctx, 2, "v", time.Millisecond), factory.ErrWrongType)
		require.ErrorIs(t, cache.Clear(ctx), factory.ErrWrongType)
		assert.Equal(t, map[int]string{1: "original"}, collectEntries(ctx, t, plain))
	})
}

// insertExpiredEntries gives a cache n entries that have all just expired.
func insertExpiredEntries(t *testing.T, target *testutil.Target, name string, n int) {
	t.Helper()
	require.NoError(t, target.DirectClient().Eval(t.Context(), `
		for i = 1, tonumber(ARGV[1]) do
			redis.call('HSET', KEYS[1], i, 'exp=1;old')
			redis.call('ZADD', KEYS[2], 1, i)
		end
		return 1`, []string{name, buildIndexKey(name)}, n).Err())
}

func TestExpiredEntriesAreSweptInBatches(t *testing.T) {
	t.Parallel()
	target := testutil.On(t, redistest.Standalone(t))
	ctx, raw := testutil.Context(t), target.DirectClient()
	m := collections.NewMapCache[int, string](newClient(t, target), "cache")
	require.NoError(t, m.Put(ctx, 0, "live", time.Hour))
	insertExpiredEntries(t, target, "cache", 100_000)

	resultOf(m.Get(ctx, 5)).requireError(t, collections.ErrNotFound)
	resultOf(m.Len(ctx)).requireEqual(t, 1)
	testutil.WaitUntil(t, func() bool { return raw.HLen(ctx, "cache").Val() == 1 })
	assert.EqualValues(t, 1, raw.ZCard(ctx, buildIndexKey("cache")).Val())
	_, stats, _ := strings.Cut(raw.Info(ctx, "commandstats").Val(), "cmdstat_hdel:calls=")
	calls, _, _ := strings.Cut(stats, ",")
	assert.GreaterOrEqual(t, resultOf(strconv.Atoi(calls)).requireValue(t), 100_000/512)

	insertExpiredEntries(t, target, "cache", 2000)
	require.NoError(t, m.Sweep(ctx))
	assert.EqualValues(t, 1, raw.HLen(ctx, "cache").Val())
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) contains(text string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Contains(b.text.String(), text)
}

func newLoggingClient(t *testing.T, target *testutil.Target) (*collections.Client, *logBuffer) {
	t.Helper()
	log := new(logBuffer)
	f := target.FactoryWith(t, func(c *factory.Config) { c.Logger = slog.New(slog.NewTextHandler(log, nil)) })
	return resultOf(collections.New(f)).requireValue(t), log
}

func TestFailedSweepIsLogged(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	ctx, name := testutil.Context(t), target.Name(t)
	c, log := newLoggingClient(t, target)
	m := collections.NewMapCache[int, string](c, name)
	insertExpiredEntries(t, target, name, 1)
	require.NoError(t, target.DirectClient().Set(ctx, buildIndexKey(name), "not an index", 0).Err())
	resultOf(m.Get(ctx, 1)).requireError(t, collections.ErrNotFound)
	testutil.WaitUntil(t, func() bool { return log.contains("could not sweep") })
	require.ErrorIs(t, m.Sweep(ctx), factory.ErrWrongType)
}

// Not parallel, since it measures the whole process.
func TestTenThousandLocalMapsDoNotLeak(t *testing.T) {
	target := testutil.On(t, redistest.Standalone(t))
	ctx, raw, c := testutil.Context(t), target.DirectClient(), newClient(t, target)
	open := func(from, to int) {
		var workers sync.WaitGroup
		for w := range 50 {
			workers.Go(func() {
				for i := from + w; i < to; i += 50 {
					m := collections.NewLocalMap[int, int](c, "cache-"+strconv.Itoa(i))
					assert.NoError(t, m.Put(ctx, 1, 1, 500*time.Millisecond))
					if _, err := m.Get(ctx, 1); err != nil {
						assert.ErrorIs(t, err, collections.ErrNotFound)
					}
				}
			})
		}
		workers.Wait()
	}
	measureWhenIdle := func() (goroutines int, heap int64) {
		testutil.WaitUntil(t, func() bool {
			runtime.GC()
			return len(raw.PubSubChannels(ctx, "rediboot:*").Val()) == 0 && len(raw.Keys(ctx, "*").Val()) == 0
		})
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return runtime.NumGoroutine(), int64(stats.HeapAlloc)
	}
	open(0, 200)
	goroutines, heap := measureWhenIdle()
	open(200, 10_200)
	goroutinesAfter, heapAfter := measureWhenIdle()
	assert.Less(t, goroutinesAfter-goroutines, 50)
	// Each local copy takes several KiB, so 10,000 would be far more. The rest is socket buffers.
	assert.Less(t, heapAfter-heap, int64(8<<20))
}
