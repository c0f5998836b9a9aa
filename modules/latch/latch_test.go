package latch_test

import (
	"context"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/latch"
	"github.com/rediboot/rediboot/properties"
)

func TestMain(m *testing.M) { testutil.Main(m) }

// noPolling leaves messages as the only thing that can wake a subscribed waiter.
const noPolling = "redis.latch.poll-interval=1h"

func newClient(t *testing.T, target *testutil.Target, settings ...string) *latch.Client {
	t.Helper()
	c, err := latch.New(target.Factory(t, settings...))
	require.NoError(t, err)
	return c
}

func mustSetCount(t *testing.T, l *latch.Latch, n int64) {
	t.Helper()
	ok, err := l.TrySetCount(t.Context(), n)
	require.NoError(t, err)
	require.True(t, ok)
}

func getCount(t *testing.T, l *latch.Latch) int64 {
	t.Helper()
	n, err := l.Count(t.Context())
	require.NoError(t, err)
	return n
}

// startWaiters starts n waiters, and returns once all of them are in the generation and subscribed.
func startWaiters(t *testing.T, l *latch.Latch, n int) <-chan error {
	t.Helper()
	results := make(chan error, n)
	for range n {
		go func() { results <- l.Wait(t.Context()) }()
	}
	testutil.WaitUntil(t, func() bool { return l.CountBlockedWaiters() == n })
	return results
}

// startOnlyWaiters first waits for earlier subscriptions to end, which startWaiters would take for that of its waiters.
func startOnlyWaiters(t *testing.T, l *latch.Latch, n int) <-chan error {
	t.Helper()
	testutil.WaitUntil(t, func() bool { return !l.HasSubscriber() })
	return startWaiters(t, l, n)
}

func requireReleased(t *testing.T, results <-chan error) {
	t.Helper()
	for range cap(results) {
		require.NoError(t, testutil.Receive(t, results))
	}
}

func TestWaitersOfTwoAppsLeaveAtZero(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		name := target.Name(t)
		a, b := newClient(t, target, noPolling).Latch(name), newClient(t, target, noPolling).Latch(name)
		require.NoError(t, a.Wait(t.Context()), "a latch that is not set is open")
		require.NoError(t, a.CountDown(t.Context()))
		mustSetCount(t, a, 20)
		again, err := b.TrySetCount(t.Context(), 5)
		require.NoError(t, err)
		assert.False(t, again)

		first, second := startWaiters(t, a, 25), startWaiters(t, b, 25)
		var wg sync.WaitGroup
		for i := range 19 {
			wg.Go(func() { assert.NoError(t, []*latch.Latch{a, b}[i%2].CountDown(t.Context())) })
		}
		wg.Wait()
		assert.EqualValues(t, 1, getCount(t, b))
		assert.Empty(t, first)
		assert.Empty(t, second)

		require.NoError(t, a.CountDown(t.Context()))
		requireReleased(t, first)
		requireReleased(t, second)
		assert.Zero(t, target.DirectClient().Exists(t.Context(), name).Val())
	})
}

func TestGenerationEndsEvenIfSetAgainAtOnce(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		name := target.Name(t)
		a, b := newClient(t, target, noPolling).Latch(name), newClient(t, target).Latch(name)
		mustSetCount(t, b, 1)
		for range 10 {
			results := startWaiters(t, a, 5)
			require.NoError(t, b.CountDown(t.Context()))
			mustSetCount(t, b, 1)
			requireReleased(t, results)
		}
	})
}

func TestOnlyOneRivalBeginsAGeneration(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		l := newClient(t, target).Latch(target.Name(t))
		var began atomic.Int32
		var wg sync.WaitGroup
		for range 16 {
			wg.Go(func() {
				if ok, err := l.TrySetCount(t.Context(), math.MaxInt64); assert.NoError(t, err) && ok {
					began.Add(1)
				}
			})
		}
		wg.Wait()
		assert.EqualValues(t, 1, began.Load())
		require.NoError(t, l.CountDown(t.Context()))
		assert.Equal(t, int64(math.MaxInt64-1), getCount(t, l))
	})
}

func TestExpiryAndDelete(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		l := newClient(t, target, noPolling).Latch(target.Name(t))
		timed := func(expiry time.Duration) {
			ok, err := l.TrySetCountFor(t.Context(), 2, expiry)
			require.NoError(t, err)
			require.True(t, ok)
			require.NoError(t, l.CountDown(t.Context()))
		}
		timed(2 * time.Second)
		require.ErrorIs(t, l.Wait(testutil.Context(t)), latch.ErrExpired)
		assert.Zero(t, getCount(t, l))

		timed(time.Hour)
		results := startWaiters(t, l, 2)
		for _, expected := range []bool{true, false} {
			deleted, err := l.Delete(t.Context())
			require.NoError(t, err)
			assert.Equal(t, expected, deleted)
		}
		requireReleased(t, results)
	})
}

func TestAnyNameWorksAndNoneCollides(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		c, base := newClient(t, target, noPolling), target.Name(t)
		var latches []*latch.Latch
		var results []<-chan error
		for _, form := range []string{"N", "{N}", "{N}:x", "{}N", "N{", "N}", "}N{", "N *\n\x00'"} {
			l := c.Latch(strings.ReplaceAll(form, "N", base))
			mustSetCount(t, l, 1)
			latches, results = append(latches, l), append(results, startWaiters(t, l, 1))
		}
		for i, l := range latches {
			require.Empty(t, results[i], l.Name())
			require.NoError(t, l.CountDown(t.Context()))
			requireReleased(t, results[i])
		}
	})
}

func TestAnotherKindOfObjectIsLeftAlone(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		c, ctx, client := newClient(t, target), t.Context(), target.DirectClient()
		hash, text := target.Name(t), target.Name(t)
		require.NoError(t, client.HSet(ctx, hash, "owner", 1).Err())
		require.NoError(t, client.Set(ctx, text, "hello", 0).Err())
		for _, name := range []string{hash, text} {
			l := c.Latch(name)
			_, errSet := l.TrySetCount(ctx, 1)
			_, errCount := l.Count(ctx)
			_, errDelete := l.Delete(ctx)
			for _, err := range []error{errSet, errCount, errDelete, l.CountDown(ctx), l.Wait(testutil.Context(t))} {
				assert.ErrorIs(t, err, factory.ErrWrongType)
				assert.ErrorContains(t, err, name)
			}
			assert.EqualValues(t, 1, client.Exists(ctx, name).Val())
		}
	})
}

func TestBadArguments(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeEmbedded)
	c, ctx := newClient(t, target), t.Context()
	l := c.Latch(target.Name(t))
	_, err := l.TrySetCount(ctx, -1)
	assert.ErrorContains(t, err, "negative")
	_, err = l.TrySetCountFor(ctx, 1, 0)
	assert.ErrorContains(t, err, "expiry")
	assert.ErrorContains(t, c.Latch("").Wait(ctx), "empty")
	_, err = latch.New(target.Factory(t), latch.WithPollInterval(0))
	assert.ErrorContains(t, err, "poll-interval")

	mustSetCount(t, l, 0)
	require.NoError(t, l.Wait(ctx))
	mustSetCount(t, l, 1)
}

func TestCanceledWaitersLeaveTheOthers(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	f, name := target.Factory(t, noPolling), target.Name(t)
	c, err := latch.New(f)
	require.NoError(t, err)
	l := c.Latch(name)
	mustSetCount(t, l, 1)
	var wg sync.WaitGroup
	for i := range 100 {
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*50*time.Microsecond)
			defer cancel()
			assert.ErrorIs(t, l.Wait(ctx), context.DeadlineExceeded)
		})
	}
	patient := make(chan error, 1)
	go func() { patient <- l.Wait(t.Context()) }()
	wg.Wait()
	require.NoError(t, l.CountDown(t.Context()))
	requireReleased(t, patient)
	testutil.WaitUntil(t, func() bool { return len(target.DirectClient().PubSubChannels(t.Context(), "*"+name+"*").Val()) == 0 })

	mustSetCount(t, l, 1)
	results := startWaiters(t, l, 3)
	require.NoError(t, f.Close(t.Context()))
	for range 3 {
		assert.ErrorIs(t, testutil.Receive(t, results), factory.ErrClosed)
	}
	assert.ErrorIs(t, l.CountDown(t.Context()), factory.ErrClosed)
}

// java plays Redisson's side of one latch.
type java struct {
	client       redis.UniversalClient
	key, channel string
	sharded      bool
}

func newJava(target *testutil.Target, key string) java {
	return java{
		client: target.DirectClient(), key: key, channel: "redisson_countdownlatch__channel__{" + key + "}",
		sharded: target.Mode == properties.ModeCluster && target.Deployment.Version().AtLeast(7, 0),
	}
}

// finish ends the generation and, in the same instant, begins one of next if that is positive.
func (j java) finish(t *testing.T, next int) {
	t.Helper()
	publish := "PUBLISH"
	if j.sharded {
		publish = "SPUBLISH"
	}
	require.NoError(t, j.client.Eval(t.Context(), `
		redis.call('DEL', KEYS[1])
		redis.call(ARGV[1], ARGV[2], 0)
		if ARGV[3] ~= '0' then
			redis.call('SET', KEYS[1], ARGV[3])
			redis.call(ARGV[1], ARGV[2], 1)
		end
		return 1`, []string{j.key}, publish, j.channel, next).Err())
}

func TestSharedWithJava(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		c, ctx := newClient(t, target, noPolling, "redis.key-prefix=app:"), testutil.Context(t)
		names := []string{target.Name(t)}
		if target.Mode != properties.ModeCluster { // where Redisson cannot use a tagged name
			names = append(names, "{tag}"+target.Name(t))
		}
		for _, name := range names {
			l, j := c.Latch(name), newJava(target, "app:"+name)
			subscribe := j.client.Subscribe
			if j.sharded {
				subscribe = j.client.SSubscribe
			}
			listener := subscribe(ctx, j.channel)
			t.Cleanup(func() { _ = listener.Close() })
			_, err := listener.Receive(ctx)
			require.NoError(t, err)

			mustSetCount(t, l, 2)
			assert.Equal(t, "2", j.client.Get(ctx, j.key).Val())
			assert.EqualValues(t, -1, j.client.PTTL(ctx, j.key).Val())
			require.NoError(t, l.CountDown(ctx))
			require.NoError(t, l.CountDown(ctx))
			for _, expected := range []string{"1", "0"} {
				message, err := listener.ReceiveMessage(ctx)
				require.NoError(t, err)
				assert.Equal(t, expected, message.Payload)
			}

			require.NoError(t, listener.Close())
			require.NoError(t, j.client.Set(ctx, j.key, 1, 0).Err())
			for _, next := range []int{1, 3, 0} {
				results := startOnlyWaiters(t, l, 3)
				j.finish(t, next)
				requireReleased(t, results)
				assert.EqualValues(t, next, getCount(t, l))
			}
		}
	})
}

func TestJavasZeroReleasesHoweverTheLatchIsSetAgain(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		c := newClient(t, target, noPolling)
		for _, order := range []string{"del 0 set 1", "del 0 set", "del set 0", "del set 1 0", "del set 0 1"} {
			for _, next := range []int{2, 3, 4} {
				l := c.Latch(target.Name(t))
				j := newJava(target, l.Name())
				publish := "PUBLISH"
				if j.sharded {
					publish = "SPUBLISH"
				}
				steps := map[string]string{
					"del": "redis.call('DEL', KEYS[1])", "set": "redis.call('SET', KEYS[1], ARGV[3])",
					"0": "redis.call(ARGV[1], ARGV[2], 0)", "1": "redis.call(ARGV[1], ARGV[2], 1)",
				}
				var script strings.Builder
				for step := range strings.FieldsSeq(order) {
					script.WriteString(steps[step] + "\n")
				}

				mustSetCount(t, l, 3)
				results := startOnlyWaiters(t, l, 2)
				t.Log(order, next)
				require.NoError(t, j.client.Eval(t.Context(), script.String()+"return 1", []string{j.key}, publish, j.channel, next).Err())
				requireReleased(t, results)
				assert.EqualValues(t, next, getCount(t, l))
			}
		}
	})
}
