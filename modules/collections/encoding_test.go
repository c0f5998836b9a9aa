package collections_test

import (
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/collections"
	"github.com/rediboot/rediboot/properties"
)

type account struct {
	ID   int
	Name string
}

// runInAndOutsideTransaction calls body once with a plain context and once in a transaction.
func runInAndOutsideTransaction(t *testing.T, c *collections.Client, body func(context.Context)) {
	t.Helper()
	body(testutil.Context(t))
	require.NoError(t, c.Transact(testutil.Context(t), func(ctx context.Context) error {
		body(ctx)
		return nil
	}))
}

func TestComparisonAcceptsResultOfGet(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		c, name := newClient(t, target), newHashTag(t, target)
		rawBucket, bucket := collections.NewBucket[string](c, name), collections.NewBucket[account](c, name)
		rawCache, cache := collections.NewMapCache[int, string](c, name+"c"), collections.NewLocalMap[int, account](c, name+"c")
		updated := account{ID: 2}
		for _, stored := range []string{`{"ID":1,"Name":"R&D"}`, `{"Name":"a", "ID":1}`, `{"ID":1}`, `{"id":1,"Removed":true}`} {
			runInAndOutsideTransaction(t, c, func(ctx context.Context) {
				require.NoError(t, errors.Join(rawBucket.Set(ctx, stored), rawCache.Put(ctx, 1, stored, time.Hour)))
				old := resultOf(bucket.Get(ctx)).requireValue(t)
				resultOf(bucket.CompareAndSet(ctx, account{ID: 9}, updated)).requireEqual(t, false)
				resultOf(bucket.CompareAndSet(ctx, old, updated)).requireEqual(t, true)
				resultOf(bucket.Get(ctx)).requireEqual(t, updated)
				resultOf(cache.CompareAndSet(ctx, 1, old, updated)).requireEqual(t, true)
				resultOf(cache.Get(ctx, 1)).requireEqual(t, updated)

				require.NoError(t, errors.Join(rawBucket.Set(ctx, stored), rawCache.Put(ctx, 1, stored, time.Hour)))
				resultOf(cache.CompareAndRemove(ctx, 1, updated)).requireEqual(t, false)
				resultOf(cache.CompareAndRemove(ctx, 1, old)).requireEqual(t, true)
				resultOf(bucket.CompareAndDelete(ctx, old)).requireEqual(t, true)
			})
		}
		require.NoError(t, rawBucket.Set(t.Context(), "not JSON"))
		resultOf(bucket.CompareAndSet(t.Context(), account{}, updated)).requireEqual(t, false)
	})
}

// nonceCodec encodes a float64 with a different prefix each time, as an encrypting codec does.
type nonceCodec struct{ nonce atomic.Int64 }

func (c *nonceCodec) Marshal(v any) ([]byte, error) {
	return strconv.AppendFloat(append(strconv.AppendInt(nil, c.nonce.Add(1), 10), ':'), v.(float64), 'g', -1, 64), nil
}

func (*nonceCodec) Unmarshal(data []byte, into any) (err error) {
	_, text, _ := strings.Cut(string(data), ":")
	*into.(*float64), err = strconv.ParseFloat(text, 64)
	return err
}

func TestCompareAndSetWithNondeterministicCodecLosesNoUpdate(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	ctx := testutil.Context(t)
	counter := collections.NewBucket[float64](newClient(t, target), target.Name(t), collections.WithCodec(new(nonceCodec)))
	require.NoError(t, counter.Set(ctx, 0))
	var writers sync.WaitGroup
	for range 20 {
		writers.Go(func() {
			for swapped := false; !swapped; {
				old, err := counter.Get(ctx)
				if err == nil {
					swapped, err = counter.CompareAndSet(ctx, old, old+1)
				}
				if !assert.NoError(t, err) {
					return
				}
			}
		})
	}
	writers.Wait()
	resultOf(counter.Get(ctx)).requireEqual(t, 20)
}

func TestIterationReportsUnaddressableKeysAndContinues(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, c, name := testutil.Context(t), newClient(t, target), target.Name(t)
		rawSet, set := collections.NewSet[string](c, name), collections.NewSet[account](c, name)
		resultOf(rawSet.AddAll(ctx, `{"ID":1,"Name":""}`, `{"ID":2}`, `not JSON`)).requireEqual(t, 3)
		errorsByID := map[int]error{}
		for member, err := range set.All(ctx) {
			if errorsByID[member.ID] = err; err == nil {
				resultOf(set.Remove(ctx, member)).requireEqual(t, true)
			}
		}
		require.Len(t, errorsByID, 3)
		require.NoError(t, errorsByID[1])
		require.ErrorIs(t, errorsByID[2], collections.ErrKeyEncoding)
		require.ErrorIs(t, errorsByID[0], collections.ErrUndecodable)

		require.NoError(t, collections.NewMap[string, string](c, name+"m").PutAll(ctx, map[string]string{"1": "1", " 2": "2", "3": "x"}))
		errorsByEntry := map[collections.Entry[int, int]]error{}
		for entry, err := range collections.NewMap[int, int](c, name+"m").All(ctx) {
			errorsByEntry[entry] = err
		}
		require.Len(t, errorsByEntry, 3)
		require.NoError(t, errorsByEntry[collections.Entry[int, int]{Key: 1, Value: 1}])
		require.ErrorIs(t, errorsByEntry[collections.Entry[int, int]{Key: 2, Value: 2}], collections.ErrKeyEncoding)
		require.ErrorIs(t, errorsByEntry[collections.Entry[int, int]{Key: 3}], collections.ErrUndecodable)
	})
}

func TestGetOrLoadReplacesUndecodableEntry(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, name := testutil.Context(t), target.Name(t)
		var missCount atomic.Int64
		f := target.FactoryWith(t, func(config *factory.Config) {
			config.Observer.Count = func(event string, n int64) {
				if event == "collections.loads.undecodable" {
					missCount.Add(n)
				}
			}
		})
		c := resultOf(collections.New(f)).requireValue(t)
		oldType, newType := collections.NewLocalMap[int, string](newClient(t, target), name), collections.NewLocalMap[int, int](c, name)
		require.NoError(t, oldType.Put(ctx, 1, "twelve", time.Hour))
		warmLocalCache(ctx, t, oldType, 1)
		resultOf(newType.Get(ctx, 1)).requireError(t, collections.ErrUndecodable)

		resultOf(newType.GetOrLoad(ctx, 1, time.Hour, func(context.Context) (int, error) { return 0, errRollBack })).requireError(t, errRollBack)
		resultOf(oldType.MapCache.Get(ctx, 1)).requireEqual(t, "twelve")

		resultOf(newType.GetOrLoad(ctx, 1, time.Hour, newConstantLoader(12))).requireEqual(t, 12)
		resultOf(newType.Get(ctx, 1)).requireEqual(t, 12)
		assert.EqualValues(t, 2, missCount.Load())
		testutil.WaitUntil(t, func() bool { return resultOf(oldType.Get(ctx, 1)).value == "12" })

		// An undecodable value that is written during the load stays, and the caller gets the loaded one.
		resultOf(newType.GetOrLoad(ctx, 2, time.Hour, func(context.Context) (int, error) { return 2, oldType.Put(ctx, 2, "two", 0) })).requireEqual(t, 2)
		resultOf(oldType.Get(ctx, 2)).requireEqual(t, "two")

		rawBucket, bucket := collections.NewBucket[string](c, name+"b"), collections.NewBucket[int](c, name+"b")
		runInAndOutsideTransaction(t, c, func(ctx context.Context) {
			require.NoError(t, rawBucket.Set(ctx, ""))
			resultOf(bucket.GetOrLoad(ctx, 0, newConstantLoader(3))).requireEqual(t, 3)
			resultOf(bucket.Get(ctx)).requireEqual(t, 3)
		})
	})
}

// panickingCodec is JSON until enabled is set.
type panickingCodec struct{ enabled atomic.Bool }

func (c *panickingCodec) panicIfEnabled() {
	if c.enabled.Load() {
		panic("codec")
	}
}

func (c *panickingCodec) Marshal(v any) ([]byte, error) {
	c.panicIfEnabled()
	return json.Marshal(v)
}

func (c *panickingCodec) Unmarshal(data []byte, into any) error {
	c.panicIfEnabled()
	return json.Unmarshal(data, into)
}

func TestCodecPanicReachesOnlyTheCaller(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	ctx, c, name, codec := testutil.Context(t), newClient(t, target), target.Name(t), new(panickingCodec)
	local := collections.NewLocalMap[int, int](c, name, collections.WithKeyCodec(codec), collections.WithCodec(codec))
	remote := collections.NewMapCache[int, int](newClient(t, target), name)
	require.NoError(t, remote.Put(ctx, 1, 1, time.Hour))
	warmLocalCache(ctx, t, local, 1)

	require.PanicsWithValue(t, "codec", func() {
		_, _ = local.GetOrLoad(ctx, 2, time.Hour, func(context.Context) (int, error) {
			codec.enabled.Store(true)
			return 2, nil
		})
	})
	assert.Zero(t, target.DirectClient().Exists(ctx, "rediboot:loads:{"+name+"}").Val())

	require.NoError(t, remote.Put(ctx, 1, 2, time.Hour))
	testutil.WaitUntil(t, func() bool { return local.LocalLen() == 0 })
	require.PanicsWithValue(t, "codec", func() {
		_ = c.Transact(ctx, func(ctx context.Context) error { return local.Put(ctx, 1, 3, time.Hour) })
	})
	codec.enabled.Store(false)
	resultOf(local.Get(ctx, 1)).requireEqual(t, 2)
}

func TestUnreferencedClientIsFreedWhileFactoryIsOpen(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	ctx, f := testutil.Context(t), target.Factory(t)
	useClient := func() weak.Pointer[collections.Client] {
		c := resultOf(collections.New(f)).requireValue(t)
		m := collections.NewLocalMap[int, int](c, target.Name(t))
		resultOf(m.GetOrLoad(ctx, 1, time.Hour, newConstantLoader(1))).requireEqual(t, 1)
		return weak.Make(c)
	}
	client := useClient()
	testutil.WaitUntil(t, func() bool {
		runtime.GC()
		return client.Value() == nil
	})
}
