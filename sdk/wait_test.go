package sdk_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/sdk"
)

// returnErrors returns an attempt that fails with each of errs in turn, and repeats the last. Nil is success.
func returnErrors(errs ...error) func(context.Context) (sdk.Attempt, error) {
	return func(context.Context) (sdk.Attempt, error) {
		err := errs[0]
		if len(errs) > 1 {
			errs = errs[1:]
		}
		return sdk.Attempt{Done: err == nil}, err
	}
}

func TestWaiterAttemptsAfterSubscribingAndOnEachMessage(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), testutil.Embedded(t)
	options := sdk.WaitOptions{Channel: "news", PollInterval: time.Hour}
	var subscriberCounts []int64
	require.NoError(t, newRuntime(t, target.Factory(t)).WaitUntil(ctx, options, func(context.Context) (sdk.Attempt, error) {
		subscriberCounts = append(subscriberCounts, target.DirectClient().Publish(ctx, "news", "0").Val())
		return sdk.Attempt{Done: len(subscriberCounts) == 4}, nil
	}))
	require.Equal(t, []int64{0, 1, 1, 1}, subscriberCounts)
}

func TestWaiterAttemptsWhenTheObstacleExpires(t *testing.T) {
	t.Parallel()
	attemptCount := 0
	options := sdk.WaitOptions{Channel: "idle", PollInterval: time.Hour}
	require.NoError(t, newEmbeddedRuntime(t).WaitUntil(testutil.Context(t), options, func(context.Context) (sdk.Attempt, error) {
		attemptCount++
		return sdk.Attempt{Done: attemptCount == 100, RetryAfter: time.Millisecond}, nil
	}))
}

func TestOnlyTransientErrorsAreRetried(t *testing.T) {
	t.Parallel()
	ctx, rt := testutil.Context(t), newEmbeddedRuntime(t)
	require.NoError(t, rt.WaitUntil(ctx, sdk.WaitOptions{}, returnErrors(factory.ErrUnavailable, nil)))
	require.ErrorIs(t, rt.WaitUntil(ctx, sdk.WaitOptions{}, returnErrors(factory.ErrUnavailable, factory.ErrDenied)), factory.ErrDenied)

	canceledCtx, cancel := context.WithCancel(ctx)
	err := rt.WaitUntil(canceledCtx, sdk.WaitOptions{}, func(context.Context) (sdk.Attempt, error) {
		cancel()
		return sdk.Attempt{}, factory.ErrUnavailable
	})
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, err, factory.ErrUnavailable)
}

func TestWaitersAreServedByRankAndOnlyTheFirstIsWoken(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), testutil.Embedded(t)
	rt := newRuntime(t, target.Factory(t))
	options := sdk.WaitOptions{Queue: "q", Order: sdk.OrderServer, Channel: "turn", PollInterval: time.Hour}
	var nextRank, blockedCount atomic.Int64
	var waiters sync.WaitGroup
	ranks := []int64{4, 2, 5, 1, 3}
	for _, rank := range ranks {
		waiters.Go(func() {
			countBlocked := sync.OnceFunc(func() { blockedCount.Add(1) })
			assert.NoError(t, rt.WaitUntil(ctx, options, func(context.Context) (sdk.Attempt, error) {
				if nextRank.CompareAndSwap(rank, rank+1) {
					return sdk.Attempt{Done: true}, nil
				}
				countBlocked()
				return sdk.Attempt{Rank: rank}, nil
			}))
		})
	}
	testutil.WaitUntil(t, func() bool { return blockedCount.Load() == int64(len(ranks)) })
	nextRank.Store(1)
	require.NoError(t, target.DirectClient().Publish(ctx, "turn", "0").Err())
	waiters.Wait()
	require.EqualValues(t, len(ranks)+1, nextRank.Load())
	testutil.WaitUntil(t, func() bool { return len(target.DirectClient().PubSubChannels(ctx, "*").Val()) == 0 })
}

func TestCloseFailsEveryWaiter(t *testing.T) {
	t.Parallel()
	rt := newEmbeddedRuntime(t)
	errs, attempted := make(chan error), make(chan struct{}, 100)
	orders := []sdk.WaitOrder{sdk.OrderLocal, sdk.OrderLocal, sdk.OrderExclusive, sdk.OrderServer}
	for _, order := range orders {
		go func() {
			options := sdk.WaitOptions{Queue: "q", Order: order, Channel: "idle", PollInterval: time.Hour}
			errs <- rt.WaitUntil(t.Context(), options, func(context.Context) (sdk.Attempt, error) {
				attempted <- struct{}{}
				return sdk.Attempt{}, nil
			})
		}()
	}
	testutil.Receive(t, attempted)
	require.NoError(t, rt.Close(t.Context()))
	for range orders {
		require.ErrorIs(t, testutil.Receive(t, errs), factory.ErrClosed)
	}
}

func TestFailFastReturnsTransientError(t *testing.T) {
	t.Parallel()
	err := newEmbeddedRuntime(t).WaitUntil(testutil.Context(t), sdk.WaitOptions{FailFast: true}, returnErrors(factory.ErrUnavailable, nil))
	require.ErrorIs(t, err, factory.ErrUnavailable)
}

func TestErrNotNeededEndsEveryLocalWait(t *testing.T) {
	t.Parallel()
	ctx, rt := testutil.Context(t), newEmbeddedRuntime(t)
	options := sdk.WaitOptions{Queue: "q", Order: sdk.OrderServer, PollInterval: time.Hour}
	errs := make(chan error, 3)
	for range cap(errs) {
		go func() {
			errs <- rt.WaitUntil(ctx, options, func(context.Context) (sdk.Attempt, error) { return sdk.Attempt{}, nil })
		}()
	}
	testutil.WaitUntil(t, func() bool { // it reaches only those that have joined the queue
		assert.ErrorIs(t, rt.WaitUntil(ctx, options, returnErrors(sdk.ErrNotNeeded)), sdk.ErrNotNeeded)
		return len(errs) == cap(errs)
	})
	for range cap(errs) {
		require.ErrorIs(t, <-errs, sdk.ErrNotNeeded)
	}
}
