package collections_test

import (
	"context"
	"errors"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/collections"
)

// model is what a collection should hold. A bucket uses key 0, and a set no values.
type model map[int]string

// step makes one random call, checks it against m and updates m.
type step func(ctx context.Context, t *testing.T, r *rand.Rand, m model, inTx bool)

func pickEntry(r *rand.Rand) (int, string) {
	return r.IntN(6), []string{"", "a", "b", "exp=1;x", "\x00\xff"}[r.IntN(5)]
}

// pickTTL returns Forever or an hour, or else a TTL that is over when wait returns.
func pickTTL(r *rand.Rand, inTx bool) (ttl time.Duration, expires bool) {
	if n := r.IntN(5); n > 0 || inTx {
		return time.Duration(n%2) * time.Hour, false
	}
	return time.Microsecond, true
}

func (m model) requireResult(t *testing.T, k int, r result[string]) {
	t.Helper()
	if v, ok := m[k]; ok {
		r.requireEqual(t, v)
	} else {
		r.requireError(t, collections.ErrNotFound)
	}
}

func (m model) contains(k int) bool {
	_, ok := m[k]
	return ok
}

func (m model) containsValue(k int, v string) bool { return m.contains(k) && m[k] == v }

func (m model) remove(keys ...int) (n int64) {
	for _, k := range keys {
		if m.contains(k) {
			n++
		}
		delete(m, k)
	}
	return n
}

func (m model) putIf(cond bool, k int, v string) bool {
	if cond {
		m[k] = v
	}
	return cond
}

func waitUntilAbsent(t *testing.T, present func() (bool, error)) {
	t.Helper()
	testutil.WaitUntil(t, func() bool { return !resultOf(present()).requireValue(t) })
}

func newBucketStep(b *collections.Bucket[string]) step {
	return func(ctx context.Context, t *testing.T, r *rand.Rand, m model, inTx bool) {
		_, v := pickEntry(r)
		_, old := pickEntry(r)
		switch r.IntN(11) {
		case 0:
			require.NoError(t, b.Set(ctx, v))
			m[0] = v
		case 1:
			ttl, expires := pickTTL(r, inTx)
			require.NoError(t, b.SetWithTTL(ctx, v, ttl))
			if m[0] = v; expires {
				waitUntilAbsent(t, func() (bool, error) { return b.Exists(ctx) })
				m.remove(0)
			}
		case 2:
			resultOf(b.SetIfAbsent(ctx, v, time.Hour)).requireEqual(t, m.putIf(!m.contains(0), 0, v))
		case 3:
			resultOf(b.CompareAndSet(ctx, old, v)).requireEqual(t, m.putIf(m.containsValue(0, old), 0, v))
		case 4:
			resultOf(b.CompareAndDelete(ctx, old)).requireEqual(t, m.containsValue(0, old) && m.remove(0) == 1)
		case 5:
			resultOf(b.Delete(ctx)).requireEqual(t, m.remove(0) == 1)
		case 6:
			m.requireResult(t, 0, resultOf(b.GetAndDelete(ctx)))
			m.remove(0)
		case 7:
			resultOf(b.Expire(ctx, time.Hour)).requireEqual(t, m.contains(0))
		case 8:
			m.putIf(!m.contains(0), 0, v)
			resultOf(b.GetOrLoad(ctx, time.Hour, newConstantLoader(v))).requireEqual(t, m[0])
		default:
			m.requireResult(t, 0, resultOf(b.Get(ctx)))
			resultOf(b.Exists(ctx)).requireEqual(t, m.contains(0))
		}
	}
}

// anyMap is what Map, MapCache and LocalMap share.
type anyMap interface {
	Get(ctx context.Context, k int) (string, error)
	Contains(ctx context.Context, k int) (bool, error)
	GetAll(ctx context.Context, keys ...int) (map[int]string, error)
	CompareAndSet(ctx context.Context, k int, old, v string) (bool, error)
	CompareAndRemove(ctx context.Context, k int, old string) (bool, error)
	Remove(ctx context.Context, k int) (bool, error)
	RemoveAll(ctx context.Context, keys ...int) (int64, error)
	GetAndRemove(ctx context.Context, k int) (string, error)
	Len(ctx context.Context) (int64, error)
	Clear(ctx context.Context) error
	All(ctx context.Context) iter.Seq2[collections.Entry[int, string], error]
}

type anyCache interface {
	anyMap
	Put(ctx context.Context, k int, v string, ttl time.Duration) error
	PutIfAbsent(ctx context.Context, k int, v string, ttl time.Duration) (bool, error)
	PutAll(ctx context.Context, all map[int]string, ttl time.Duration) error
	GetOrLoad(ctx context.Context, k int, ttl time.Duration, load func(context.Context) (string, error)) (string, error)
}

// mapWithoutTTL adapts a Map to anyCache.
type mapWithoutTTL struct{ *collections.Map[int, string] }

func (m mapWithoutTTL) Put(ctx context.Context, k int, v string, _ time.Duration) error {
	return m.Map.Put(ctx, k, v)
}

func (m mapWithoutTTL) PutIfAbsent(ctx context.Context, k int, v string, _ time.Duration) (bool, error) {
	return m.Map.PutIfAbsent(ctx, k, v)
}

func (m mapWithoutTTL) PutAll(ctx context.Context, all map[int]string, _ time.Duration) error {
	return m.Map.PutAll(ctx, all)
}

func (m mapWithoutTTL) GetOrLoad(ctx context.Context, k int, _ time.Duration, load func(context.Context) (string, error)) (string, error) {
	return m.Map.GetOrLoad(ctx, k, load)
}

// openAllMapKinds opens one map of each kind.
func openAllMapKinds(c *collections.Client, name string) map[string]anyCache {
	return map[string]anyCache{
		"Map":      mapWithoutTTL{collections.NewMap[int, string](c, name+"map")},
		"MapCache": collections.NewMapCache[int, string](c, name+"cache"),
		"LocalMap": collections.NewLocalMap[int, string](c, name+"local"),
	}
}

func collectEntries(ctx context.Context, t *testing.T, c anyMap) map[int]string {
	t.Helper()
	all := map[int]string{}
	for e, err := range c.All(ctx) {
		require.NoError(t, err)
		all[e.Key] = e.Value
	}
	return all
}

func newMapStep(c anyCache) step {
	_, noTTL := c.(mapWithoutTTL)
	return func(ctx context.Context, t *testing.T, r *rand.Rand, m model, inTx bool) {
		k, v := pickEntry(r)
		k2, old := pickEntry(r)
		switch n := r.IntN(48); n / 3 {
		case 0, 1:
			ttl, expires := pickTTL(r, inTx || noTTL)
			require.NoError(t, c.Put(ctx, k, v, ttl))
			if m[k] = v; expires {
				waitUntilAbsent(t, func() (bool, error) { return c.Contains(ctx, k) })
				m.remove(k)
			}
		case 2:
			resultOf(c.PutIfAbsent(ctx, k, v, time.Hour)).requireEqual(t, m.putIf(!m.contains(k), k, v))
		case 3:
			all := map[int]string{k: v, k2: old}
			require.NoError(t, c.PutAll(ctx, all, time.Hour))
			maps.Copy(m, all)
		case 4:
			resultOf(c.CompareAndSet(ctx, k, old, v)).requireEqual(t, m.putIf(m.containsValue(k, old), k, v))
		case 5:
			resultOf(c.CompareAndRemove(ctx, k, old)).requireEqual(t, m.containsValue(k, old) && m.remove(k) == 1)
		case 6:
			resultOf(c.Remove(ctx, k)).requireEqual(t, m.remove(k) == 1)
		case 7:
			resultOf(c.RemoveAll(ctx, k, k2)).requireEqual(t, m.remove(k, k2))
		case 8:
			m.requireResult(t, k, resultOf(c.GetAndRemove(ctx, k)))
			m.remove(k)
		case 9:
			m.putIf(!m.contains(k), k, v)
			resultOf(c.GetOrLoad(ctx, k, time.Hour, newConstantLoader(v))).requireEqual(t, m[k])
		case 10:
			resultOf(c.Len(ctx)).requireEqual(t, int64(len(m)))
		case 11:
			resultOf(c.GetAll(ctx, 0, 1, 2, 3, 4, 5, k)).requireEqual(t, m)
		case 12:
			if n%3 == 0 {
				require.NoError(t, c.Clear(ctx))
				clear(m)
			} else if !inTx {
				require.Equal(t, map[int]string(m), collectEntries(ctx, t, c))
			}
		default:
			m.requireResult(t, k, resultOf(c.Get(ctx, k)))
		}
	}
}

type anySet interface {
	Contains(ctx context.Context, v int) (bool, error)
	ContainsEach(ctx context.Context, vs ...int) ([]bool, error)
	Remove(ctx context.Context, v int) (bool, error)
	RemoveAll(ctx context.Context, vs ...int) (int64, error)
	Len(ctx context.Context) (int64, error)
	Clear(ctx context.Context) error
	All(ctx context.Context) iter.Seq2[int, error]
	Add(ctx context.Context, v int, ttl time.Duration) (bool, error)
	AddAll(ctx context.Context, ttl time.Duration, vs ...int) (int64, error)
}

type setWithoutTTL struct{ *collections.Set[int] }

func (s setWithoutTTL) Add(ctx context.Context, v int, _ time.Duration) (bool, error) {
	return s.Set.Add(ctx, v)
}

func (s setWithoutTTL) AddAll(ctx context.Context, _ time.Duration, vs ...int) (int64, error) {
	return s.Set.AddAll(ctx, vs...)
}

func openAllSetKinds(c *collections.Client, name string) map[string]anySet {
	return map[string]anySet{
		"Set":      setWithoutTTL{collections.NewSet[int](c, name+"set")},
		"SetCache": collections.NewSetCache[int](c, name+"setcache"),
	}
}

func collectMembers(ctx context.Context, t *testing.T, s anySet) []int {
	t.Helper()
	var all []int
	for v, err := range s.All(ctx) {
		require.NoError(t, err)
		all = append(all, v)
	}
	slices.Sort(all)
	return all
}

func newSetStep(s anySet) step {
	_, noTTL := s.(setWithoutTTL)
	return func(ctx context.Context, t *testing.T, r *rand.Rand, m model, inTx bool) {
		a, _ := pickEntry(r)
		b, _ := pickEntry(r)
		switch n := r.IntN(27); n / 3 {
		case 0, 1:
			ttl, expires := pickTTL(r, inTx || noTTL)
			resultOf(s.Add(ctx, a, ttl)).requireEqual(t, m.putIf(!m.contains(a), a, ""))
			if expires {
				waitUntilAbsent(t, func() (bool, error) { return s.Contains(ctx, a) })
				m.remove(a)
			}
		case 2:
			before := len(m)
			m[a], m[b] = "", ""
			resultOf(s.AddAll(ctx, time.Hour, a, b)).requireEqual(t, int64(len(m)-before))
		case 3:
			resultOf(s.Remove(ctx, a)).requireEqual(t, m.remove(a) == 1)
		case 4:
			resultOf(s.RemoveAll(ctx, a, b)).requireEqual(t, m.remove(a, b))
		case 5:
			resultOf(s.Len(ctx)).requireEqual(t, int64(len(m)))
		case 6:
			if n%3 == 0 {
				require.NoError(t, s.Clear(ctx))
				clear(m)
			} else if !inTx {
				require.Equal(t, slices.Sorted(maps.Keys(m)), collectMembers(ctx, t, s))
			}
		default:
			resultOf(s.ContainsEach(ctx, a, b)).requireEqual(t, []bool{m.contains(a), m.contains(b)})
		}
	}
}

var errRollBack = errors.New("roll back")

// runSteps takes steps, some inside transactions that nest, commit and roll back.
func runSteps(ctx context.Context, t *testing.T, c *collections.Client, r *rand.Rand, steps []step, models []model, n, depth int) {
	for range n {
		if depth == 3 || r.IntN(8) > 0 {
			i := r.IntN(len(steps))
			steps[i](ctx, t, r, models[i], depth > 0)
			continue
		}
		uncommitted := make([]model, len(models))
		for i, m := range models {
			uncommitted[i] = maps.Clone(m)
		}
		expectedErr, runs := []error{nil, nil, errRollBack}[r.IntN(3)], 0
		require.Equal(t, expectedErr, c.Transact(ctx, func(ctx context.Context) error {
			runs++
			runSteps(ctx, t, c, r, steps, uncommitted, r.IntN(10), depth+1)
			return expectedErr
		}))
		require.Equal(t, 1, runs, "nothing else writes, so there is no conflict")
		if expectedErr == nil {
			copy(models, uncommitted)
		}
	}
}

func TestCollectionsAgreeWithAModel(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		c := newClient(t, target)
		every := func(name string) []step {
			m, s := openAllMapKinds(c, name), openAllSetKinds(c, name)
			return []step{
				newBucketStep(collections.NewBucket[string](c, name)),
				newMapStep(m["Map"]), newMapStep(m["MapCache"]), newMapStep(m["LocalMap"]), newSetStep(s["Set"]), newSetStep(s["SetCache"]),
			}
		}
		for i, kind := range []string{"Bucket", "Map", "MapCache", "LocalMap", "Set", "SetCache", "together"} {
			t.Run(kind, func(t *testing.T) {
				steps := every(newHashTag(t, target))
				if i < len(steps) {
					steps = steps[i : i+1]
				}
				models := make([]model, len(steps))
				for i := range models {
					models[i] = model{}
				}
				seed := uint64(len(target.Mode)*100 + i)
				t.Log("seed", seed)
				runSteps(testutil.Context(t), t, c, rand.New(rand.NewPCG(seed, uint64(target.Mode[1]))), steps, models, 200, 0)
			})
		}
	})
}
