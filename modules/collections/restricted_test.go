package collections_test

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/collections"
)

func TestUserRestrictedToKeyPrefix(t *testing.T) {
	t.Parallel()
	testutil.RunWithRestrictedUser(t, func(t *testing.T, newApp func() *factory.Factory) {
		t.Helper()
		a, b := resultOf(collections.New(newApp())).requireValue(t), resultOf(collections.New(newApp())).requireValue(t)
		t.Run("bytes", func(t *testing.T) { testSpecialBytesRoundTrip(t, a) })
		t.Run("types", func(t *testing.T) { testTypesRoundTrip(t, a) })
		t.Run("two apps", func(t *testing.T) { testInvalidationAcrossApps(t, a, b) })
		t.Run("remove during iteration", func(t *testing.T) { testRemoveDuringIteration(t, a) })
	})
}

func testSpecialBytesRoundTrip(t *testing.T, c *collections.Client) {
	t.Helper()
	type text string
	ctx := testutil.Context(t)
	bucket := collections.NewBucket[text](c, "{odd}bucket")
	plain := collections.NewMap[text, text](c, "{odd}map")
	cache := collections.NewLocalMap[text, text](c, "{odd}cache")
	set := collections.NewSetCache[text](c, "{odd}set")
	specialValues := []text{"", "OK", "\x00\xff\r\n", "exp=1;", "007", "1e3", "9007199254740993", "-ERR no", "*", "=", "nil", "%s", "é"}
	for _, v := range specialValues {
		resultOf(bucket.GetOrLoad(ctx, time.Hour, newConstantLoader(v))).requireEqual(t, v)
		resultOf(cache.GetOrLoad(ctx, v, time.Hour, newConstantLoader(v))).requireEqual(t, v)
		resultOf(plain.PutIfAbsent(ctx, v, v)).requireEqual(t, true)
		resultOf(set.Add(ctx, v, time.Hour)).requireEqual(t, true)
		resultOf(cache.Get(ctx, v)).requireEqual(t, v)
		require.NoError(t, c.Transact(ctx, func(ctx context.Context) error {
			resultOf(bucket.CompareAndSet(ctx, v, v+v)).requireEqual(t, true)
			resultOf(plain.CompareAndSet(ctx, v, v, v+v)).requireEqual(t, true)
			resultOf(cache.CompareAndSet(ctx, v, v, v+v)).requireEqual(t, true)
			resultOf(set.Contains(ctx, v)).requireEqual(t, true)
			return nil
		}), "%q", v)
		resultOf(bucket.GetAndDelete(ctx)).requireEqual(t, v+v)
		resultOf(plain.Get(ctx, v)).requireEqual(t, v+v)
		resultOf(cache.Get(ctx, v)).requireEqual(t, v+v)
	}
	var members []text
	for v, err := range set.All(ctx) {
		members = append(members, resultOf(v, err).requireValue(t))
	}
	require.ElementsMatch(t, specialValues, members)
}

func testTypesRoundTrip(t *testing.T, c *collections.Client) {
	t.Helper()
	ctx := testutil.Context(t)
	numbers := collections.NewMapCache[uint64, *int64](c, "a}b{")
	all := map[uint64]*int64{math.MaxUint64: new(int64(math.MinInt64)), math.MaxUint64 - 1: nil}
	require.NoError(t, numbers.PutAll(ctx, all, math.MaxInt64))
	resultOf(numbers.GetAll(ctx, math.MaxUint64, math.MaxUint64-1)).requireEqual(t, all)

	// These two are one key in Go, and JSON encodes them differently.
	floats := collections.NewSet[float64](c, "floats")
	resultOf(floats.AddAll(ctx, 0, math.Copysign(0, -1))).requireEqual(t, 1)

	_, err := collections.NewSet[any](c, "any").Add(ctx, []any{"not comparable"})
	require.ErrorContains(t, err, "does not decode to an equal value")
}

func testInvalidationAcrossApps(t *testing.T, a, b *collections.Client) {
	t.Helper()
	ctx := testutil.Context(t)
	first, second := collections.NewLocalMap[int, string](a, "shared"), collections.NewLocalMap[int, string](b, "shared")
	var waiter <-chan result[string]
	resultOf(first.GetOrLoad(ctx, 1, time.Hour, func(context.Context) (string, error) {
		waiter = runAsync(func() (string, error) { return second.GetOrLoad(ctx, 1, time.Hour, newConstantLoader("second")) })
		return "first", nil
	})).requireEqual(t, "first")
	testutil.Receive(t, waiter).requireEqual(t, "first")
	resultOf(second.Get(ctx, 1)).requireEqual(t, "first")
	require.Equal(t, 1, second.LocalLen())
	require.NoError(t, first.Put(ctx, 1, "changed", time.Hour))
	testutil.WaitUntil(t, func() bool { return resultOf(second.Get(ctx, 1)).requireValue(t) == "changed" })
}

func testRemoveDuringIteration(t *testing.T, c *collections.Client) {
	t.Helper()
	ctx := testutil.Context(t)
	set := collections.NewSet[int](c, "drained")
	_, members := buildNumberedEntries(700)
	resultOf(set.AddAll(ctx, members...)).requireEqual(t, 700)
	for member, err := range set.All(ctx) {
		resultOf(set.Remove(ctx, resultOf(member, err).requireValue(t))).requireValue(t)
	}
	resultOf(set.Len(ctx)).requireEqual(t, 0)
}
