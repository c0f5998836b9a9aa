package semaphore_test

import (
	"context"
	"errors"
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
	"github.com/rediboot/rediboot/modules/semaphore"
	"github.com/rediboot/rediboot/properties"
)

func TestMain(m *testing.M) { testutil.Main(m) }

func newClient(tb testing.TB, target *testutil.Target, settings ...string) *semaphore.Client {
	tb.Helper()
	c, err := semaphore.New(target.Factory(tb, settings...))
	require.NoError(tb, err)
	return c
}

func mustAcquire(t *testing.T, s *semaphore.Semaphore) *semaphore.Permit {
	t.Helper()
	p, err := s.Acquire(testutil.Context(t))
	require.NoError(t, err)
	return p
}

func getStatus(t *testing.T, s *semaphore.Semaphore) semaphore.Status {
	t.Helper()
	actual, err := s.Status(t.Context())
	require.NoError(t, err)
	return actual
}

func requireNoPermit(t *testing.T, s *semaphore.Semaphore) {
	t.Helper()
	_, err := s.TryAcquire(t.Context())
	require.ErrorIs(t, err, semaphore.ErrNoPermit)
}

// acquireAsync acquires in the background. The permit is nil if that fails.
func acquireAsync(t *testing.T, s *semaphore.Semaphore) <-chan *semaphore.Permit {
	t.Helper()
	granted := make(chan *semaphore.Permit, 1)
	go func() {
		p, _ := s.Acquire(t.Context())
		granted <- p
	}()
	return granted
}

func TestHeldPlusFreeIsTheLimit(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		name, ctx := target.Name(t), t.Context()
		a, b := newClient(t, target).Semaphore(name, 2), newClient(t, target).Semaphore(name, 2)
		assert.Equal(t, semaphore.Status{Limit: 2, Free: 2}, getStatus(t, a))
		first, second := mustAcquire(t, a), mustAcquire(t, b)
		assert.Equal(t, semaphore.Status{Limit: 2, Held: 2}, getStatus(t, b))
		requireNoPermit(t, a)

		waiter := acquireAsync(t, b)
		require.NoError(t, first.Release(ctx))
		assert.ErrorIs(t, first.Context().Err(), context.Canceled)
		third := testutil.Receive(t, waiter)
		require.NotNil(t, third)
		require.ErrorIs(t, first.Release(ctx), semaphore.ErrNotHeld)
		requireNoPermit(t, a)

		require.NoError(t, second.Release(ctx))
		assert.Equal(t, semaphore.Status{Limit: 2, Held: 1, Free: 1}, getStatus(t, a))
		require.NoError(t, third.Release(ctx))
		assert.Zero(t, target.DirectClient().Exists(ctx, name).Val(), "an idle semaphore stores nothing")
	})
}

func TestTwoAppsNeverExceedTheLimit(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		const limit = 3
		name, ctx := target.Name(t), testutil.Context(t)
		var inside, runs atomic.Int32
		var wg sync.WaitGroup
		for range 2 {
			s := newClient(t, target).Semaphore(name, limit)
			for range 8 {
				wg.Go(func() {
					for range 10 {
						assert.NoError(t, s.Do(ctx, func(context.Context) error {
							assert.LessOrEqual(t, inside.Add(1), int32(limit))
							defer inside.Add(-1)
							runs.Add(1)
							time.Sleep(time.Millisecond)
							return nil
						}))
					}
				})
			}
		}
		wg.Wait()
		assert.EqualValues(t, 160, runs.Load())
		assert.Zero(t, target.DirectClient().Exists(ctx, name).Val())
	})
}

func TestLowestLimitApplies(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		c, name := newClient(t, target), target.Name(t)
		low, high := c.Semaphore(name, 1), c.Semaphore(name, math.MaxInt)
		strict := mustAcquire(t, low)
		requireNoPermit(t, high)
		assert.Equal(t, semaphore.Status{Limit: 1, Held: 1}, getStatus(t, high))
		require.NoError(t, strict.Release(t.Context()))

		mustAcquire(t, high)
		mustAcquire(t, high)
		requireNoPermit(t, low)
		assert.Equal(t, semaphore.Status{Limit: math.MaxInt, Held: 2, Free: math.MaxInt - 2}, getStatus(t, high))
	})
}

func TestPermitIsRenewedAndItsLossReported(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		name, raw := target.Name(t), target.DirectClient()
		s := newClient(t, target, "redis.lock.lease=3s").Semaphore(name, 1)
		ctx, cancel := context.WithCancel(t.Context())
		p, err := s.Acquire(ctx)
		require.NoError(t, err)
		cancel()

		granted := raw.ZScore(t.Context(), name, p.ID()).Val()
		testutil.WaitUntil(t, func() bool { return raw.ZScore(t.Context(), name, p.ID()).Val() > granted })
		require.NoError(t, p.Context().Err())
		assert.Positive(t, raw.PTTL(t.Context(), name).Val())

		require.NoError(t, raw.Del(t.Context(), name).Err())
		rival := mustAcquire(t, s)
		testutil.Receive(t, p.Context().Done())
		assert.ErrorIs(t, context.Cause(p.Context()), semaphore.ErrLost)
		assert.ErrorIs(t, p.Release(t.Context()), semaphore.ErrLost)
		requireNoPermit(t, s)
		require.NoError(t, rival.Release(ctx), "a dead context still releases")
		assert.Zero(t, getStatus(t, s).Held)
	})
}

func TestCrashedHoldersPermitComesBackBesideALiveOne(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		name, ctx, raw := target.Name(t), t.Context(), target.DirectClient()
		s := newClient(t, target).Semaphore(name, 3)
		alive := mustAcquire(t, s)
		deadline := time.Now().Add(500 * time.Millisecond) // the server runs on this machine's clock
		require.NoError(t, raw.ZAdd(ctx, name,
			redis.Z{Member: "dead", Score: float64(deadline.UnixMilli())}, redis.Z{Member: "limit:dead", Score: -2}).Err())

		mustAcquire(t, s)
		assert.False(t, time.Now().Before(deadline))
		assert.Equal(t, semaphore.Status{Limit: 3, Held: 2, Free: 1}, getStatus(t, s))
		assert.EqualValues(t, 4, raw.ZCard(ctx, name).Val())
		assert.NoError(t, alive.Context().Err())
	})
}

func TestAnyNameWorksAndNoneCollides(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		c, base := newClient(t, target, "redis.key-prefix=app:"), target.Name(t)
		for _, form := range []string{"N", "{N}", "{}N", "N{", "}N{", "N *\n\x00'"} {
			s := c.Semaphore(strings.ReplaceAll(form, "N", base), 1)
			first := mustAcquire(t, s)
			assert.Equal(t, "zset", target.DirectClient().Type(t.Context(), "app:"+s.Name()).Val())
			waiter := acquireAsync(t, s)
			require.NoError(t, first.Release(t.Context()))
			require.NotNil(t, testutil.Receive(t, waiter))
		}
	})
}

func TestAnotherKindOfObjectIsLeftAlone(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		c, ctx, raw := newClient(t, target), testutil.Context(t), target.DirectClient()
		counter, scores, debts := target.Name(t), target.Name(t), target.Name(t)
		require.NoError(t, raw.Set(ctx, counter, 5, 0).Err())
		require.NoError(t, raw.ZAdd(ctx, scores, redis.Z{Member: "ann", Score: 10}).Err())
		require.NoError(t, raw.ZAdd(ctx, debts, redis.Z{Member: "ann", Score: 10}, redis.Z{Member: "bo", Score: -3}).Err())
		for _, name := range []string{counter, scores, debts} {
			_, err := c.Semaphore(name, 5).Acquire(ctx)
			assert.ErrorIs(t, err, factory.ErrWrongType)
			_, err = c.Semaphore(name, 5).Status(ctx)
			assert.ErrorIs(t, err, factory.ErrWrongType)
			assert.EqualValues(t, -1, raw.PTTL(ctx, name).Val())
		}
		assert.Equal(t, []string{"bo", "ann"}, raw.ZRange(ctx, debts, 0, -1).Val())
	})
}

func TestDo(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	name := target.Name(t)
	s, failure := newClient(t, target).Semaphore(name, 1), errors.New("failure")

	assert.Equal(t, failure, s.Do(t.Context(), func(context.Context) error { return failure }))
	assert.Panics(t, func() { _ = s.Do(t.Context(), func(context.Context) error { panic("boom") }) })
	assert.Zero(t, getStatus(t, s).Held)

	ctx, cancel := context.WithCancel(t.Context())
	require.NoError(t, s.Do(ctx, func(ctx context.Context) error {
		cancel()
		<-ctx.Done()
		requireNoPermit(t, s)
		return nil
	}))
	assert.ErrorIs(t, s.Do(t.Context(), func(ctx context.Context) error { return target.DirectClient().Del(ctx, name).Err() }), semaphore.ErrLost)
}

func TestBadArguments(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeEmbedded)
	c := newClient(t, target)
	for expected, s := range map[string]*semaphore.Semaphore{
		"empty": c.Semaphore("", 1),
		"limit": c.Semaphore("s", 0),
		"lease": c.Semaphore("s", 1, semaphore.WithLease(0)),
	} {
		_, err := s.Acquire(t.Context())
		assert.ErrorContains(t, err, expected)
		_, err = s.Status(t.Context())
		assert.ErrorContains(t, err, expected)
	}
	_, err := semaphore.New(target.Factory(t, "redis.semaphore.lease=1ms"))
	assert.ErrorContains(t, err, "lease")
}

func TestShutdownFailsWaitersAndReleasesOnlyFinishedPermits(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	f, name := target.Factory(t), target.Name(t)
	c, err := semaphore.New(f)
	require.NoError(t, err)
	s, observer := c.Semaphore(name, 2), newClient(t, target).Semaphore(name, 2)
	unreleased := mustAcquire(t, s)
	running, results := make(chan struct{}), make(chan error, 4)
	go func() {
		results <- s.Do(t.Context(), func(ctx context.Context) error {
			close(running)
			<-ctx.Done()
			time.Sleep(200 * time.Millisecond) // winding down
			assert.Positive(t, getStatus(t, observer).Held)
			return nil
		})
	}()
	testutil.Receive(t, running)
	for range 3 {
		go func() { results <- s.Do(t.Context(), nil) }()
	}
	testutil.WaitUntil(t, func() bool { return len(target.DirectClient().PubSubChannels(t.Context(), "*"+name+"*").Val()) == 1 })

	require.NoError(t, f.Close(testutil.Context(t)))
	for range 4 {
		assert.ErrorIs(t, testutil.Receive(t, results), factory.ErrClosed)
	}
	assert.ErrorIs(t, context.Cause(unreleased.Context()), semaphore.ErrLost)
	assert.Equal(t, 1, getStatus(t, observer).Held, "its holder may still be working")
	assert.ErrorIs(t, unreleased.Release(t.Context()), semaphore.ErrLost)
	assert.NoError(t, c.Close(t.Context()))
}

func BenchmarkAcquireRelease(b *testing.B) {
	target := testutil.Shared(b, properties.ModeStandalone)
	s := newClient(b, target).Semaphore(target.Name(b), 1000)
	b.SetParallelism(32)
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if err := s.Do(b.Context(), func(context.Context) error { return nil }); err != nil {
				b.Error(err)
			}
		}
	})
}
