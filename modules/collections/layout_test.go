package collections_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/collections"
	"github.com/rediboot/rediboot/properties"
)

// These tests fix the keys and messages that processes of different versions share in a rolling deploy.

func TestCacheLayoutIsTheSameInAndOutsideTransactions(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	ctx, raw, c := testutil.Context(t), target.DirectClient(), newClient(t, target)
	for _, run := range []func(context.Context, func(context.Context) error) error{
		func(ctx context.Context, fn func(context.Context) error) error { return fn(ctx) }, c.Transact,
	} {
		name := target.Name(t)
		indexKey, cache := buildIndexKey(name), collections.NewMapCache[string, string](c, name)
		deadline := raw.Time(ctx).Val().Add(time.Hour).UnixMilli()
		prefix := "exp=" + strconv.FormatInt(deadline, 10) + ";"
		require.NoError(t, raw.HSet(ctx, name, "live", prefix+"a", "forever", "exp=0;b").Err())
		require.NoError(t, raw.Do(ctx, "ZADD", indexKey, deadline, "live", "inf", "forever").Err())
		resultOf(cache.GetAll(ctx, "live", "forever")).requireEqual(t, map[string]string{"live": "a", "forever": "b"})

		changes := raw.Subscribe(ctx, "rediboot:changes:{"+name+"}")
		t.Cleanup(func() { _ = changes.Close() })
		resultOf(changes.Receive(ctx)).requireValue(t)
		requireWrite := func(expectedMessage string, write func(context.Context) error) {
			t.Helper()
			require.NoError(t, run(ctx, write))
			assert.Equal(t, expectedMessage, resultOf(changes.ReceiveMessage(ctx)).requireValue(t).Payload)
		}

		requireWrite("=live", func(ctx context.Context) error { return resultOf(cache.CompareAndSet(ctx, "live", "a", "c")).err })
		assert.Equal(t, prefix+"c", raw.HGet(ctx, name, "live").Val())
		assert.Negative(t, raw.PTTL(ctx, name).Val())
		requireWrite("=forever", func(ctx context.Context) error { return resultOf(cache.Remove(ctx, "forever")).err })
		assert.Equal(t, []redis.Z{{Score: float64(deadline), Member: "live"}}, raw.ZRangeWithScores(ctx, indexKey, 0, -1).Val())
		requireWrite("=new", func(ctx context.Context) error { return cache.Put(ctx, "new", "d;", 2*time.Hour) })
		newDeadline := int64(raw.ZScore(ctx, indexKey, "new").Val())
		assert.InDelta(t, deadline+time.Hour.Milliseconds(), newDeadline, 60_000)
		assert.Equal(t, "exp="+strconv.FormatInt(newDeadline, 10)+";d;", raw.HGet(ctx, name, "new").Val())
		for _, key := range []string{name, indexKey} {
			assert.InDelta(t, 2*time.Hour, raw.PTTL(ctx, key).Val(), float64(time.Minute))
		}
		requireWrite("*", cache.Clear)
		assert.Zero(t, raw.Exists(ctx, name, indexKey).Val())
	}
}

func TestClaimLayout(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	ctx, raw, name := testutil.Context(t), target.DirectClient(), target.Name(t)
	m, claimsKey, loader := collections.NewMap[string, string](newClient(t, target), name), "rediboot:loads:{"+name+"}", newBlockingLoader()
	now := raw.Time(ctx).Val().UnixMilli()
	require.NoError(t, raw.HSet(ctx, claimsKey, "k", strconv.FormatInt(now+time.Hour.Milliseconds(), 10)+";OTHER").Err())

	done := runAsync(func() (string, error) { return m.GetOrLoad(ctx, "k", loader.load) })
	waitForWaiterCount(t, target, name, "k", 1)
	assert.Empty(t, loader.entered)
	require.NoError(t, errors.Join(raw.HDel(ctx, claimsKey, "k").Err(), raw.Publish(ctx, claimsKey+":k", "").Err()))
	testutil.Receive(t, loader.entered)

	deadline, owner, _ := strings.Cut(raw.HGet(ctx, claimsKey, "k").Val(), ";")
	assert.Greater(t, resultOf(strconv.ParseInt(deadline, 10, 64)).requireValue(t), now)
	assert.NotEmpty(t, owner)
	assert.Positive(t, raw.PTTL(ctx, claimsKey).Val())
	loader.result <- resultOf("v", nil)
	testutil.Receive(t, done).requireEqual(t, "v")
	assert.Equal(t, "v", raw.HGet(ctx, name, "k").Val())
}
