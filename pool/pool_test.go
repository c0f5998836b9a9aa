package pool_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rediboot/rediboot/pool"
	"github.com/rediboot/rediboot/properties"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixture struct {
	*pool.Pool[int64]
	open atomic.Int64
}

// runWithPool gives body a pool of two numbered connections, on a clock that moves only when all is idle.
func runWithPool(t *testing.T, adjust func(*pool.Config[int64]), body func(*testing.T, *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{}
		var serial atomic.Int64
		config := pool.Config[int64]{
			Pool: properties.DefaultRedis().Pool,
			Dial: func(context.Context) (int64, error) {
				time.Sleep(10 * time.Millisecond)
				f.open.Add(1)
				return serial.Add(1), nil
			},
			Close: func(int64) { f.open.Add(-1) },
		}
		config.MaxActive = 2
		if adjust != nil {
			adjust(&config)
		}
		var err error
		f.Pool, err = pool.New(config)
		require.NoError(t, err)
		body(t, f)
		require.NoError(t, f.Close(t.Context()))
		assert.Zero(t, f.open.Load())
	})
}

func (f *fixture) mustAcquire(t *testing.T) pool.Lease[int64] {
	t.Helper()
	lease, err := f.Acquire(t.Context())
	require.NoError(t, err)
	return lease
}

func (f *fixture) getOpenCount() int {
	synctest.Wait()
	return int(f.open.Load())
}

func TestExhaustionIsTimelyAndHasTheCounts(t *testing.T) {
	for _, wait := range []time.Duration{0, time.Second} {
		runWithPool(t, func(c *pool.Config[int64]) { c.MaxWait = wait }, func(t *testing.T, f *fixture) {
			defer f.mustAcquire(t).Release()
			defer f.mustAcquire(t).Release()
			start := time.Now()
			_, err := f.Acquire(t.Context())
			require.ErrorIs(t, err, pool.ErrExhausted)
			require.ErrorContains(t, err, "active 2, idle 0")
			assert.Equal(t, wait, time.Since(start))
		})
	}
}

func TestNegativeMaxWaitHasNoLimit(t *testing.T) {
	runWithPool(t, func(c *pool.Config[int64]) { c.MaxWait, c.MaxActive = -1, 1 }, func(t *testing.T, f *fixture) {
		time.AfterFunc(time.Hour, f.mustAcquire(t).Release)
		f.mustAcquire(t).Release()
		assert.Equal(t, int64(1), f.Stats().Waits)
	})
}

func TestLongBorrowersLeaveOneConnection(t *testing.T) {
	runWithPool(t, nil, func(t *testing.T, f *fixture) {
		long, err := f.AcquireLong(t.Context())
		require.NoError(t, err)
		defer long.Release()
		_, err = f.AcquireLong(t.Context())
		require.ErrorIs(t, err, pool.ErrExhausted)
		f.mustAcquire(t).Release()
	})
}

func TestAStaleLeaseReleasesNothing(t *testing.T) {
	runWithPool(t, nil, func(t *testing.T, f *fixture) {
		first := f.mustAcquire(t)
		first.Release()
		second := f.mustAcquire(t)
		first.Release()
		first.Destroy()
		assert.Equal(t, 1, f.Stats().Active)
		assert.Equal(t, 1, f.getOpenCount())
		second.Release()
	})
}

func TestIdleLimits(t *testing.T) {
	runWithPool(t, func(c *pool.Config[int64]) { c.MaxActive, c.MaxIdle, c.MinIdle = -1, 3, 2 }, func(t *testing.T, f *fixture) {
		require.NoError(t, f.Fill(t.Context()))
		assert.Equal(t, 2, f.getOpenCount())
		for _, lease := range []pool.Lease[int64]{f.mustAcquire(t), f.mustAcquire(t), f.mustAcquire(t), f.mustAcquire(t), f.mustAcquire(t)} {
			lease.Release()
		}
		time.Sleep(time.Second)
		assert.Equal(t, 3, f.getOpenCount())
		time.Sleep(5 * time.Minute)
		assert.Equal(t, 2, f.getOpenCount())
		assert.Equal(t, 2, f.Stats().Idle)
	})
}

func TestDisabledKeepsNothing(t *testing.T) {
	runWithPool(t, func(c *pool.Config[int64]) { c.Enabled = false }, func(t *testing.T, f *fixture) {
		f.mustAcquire(t).Release()
		assert.Zero(t, f.getOpenCount())
	})
}

func TestAFailedCheckGetsAnotherConnection(t *testing.T) {
	check := func(context.Context, int64, time.Duration) error { return errors.New("dead") }
	runWithPool(t, func(c *pool.Config[int64]) { c.Check = check }, func(t *testing.T, f *fixture) {
		f.mustAcquire(t).Release()
		lease := f.mustAcquire(t)
		defer lease.Release()
		assert.Equal(t, int64(2), lease.Conn())
	})
}

func TestShortDeadlinesStillFillThePool(t *testing.T) {
	runWithPool(t, nil, func(t *testing.T, f *fixture) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := f.Acquire(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		time.Sleep(time.Second)
		assert.Equal(t, 1, f.Stats().Idle)
	})
}

func TestCloseWakesWaitersAndMeetsItsDeadline(t *testing.T) {
	runWithPool(t, func(c *pool.Config[int64]) { c.MaxWait, c.MaxActive = -1, 1 }, func(t *testing.T, f *fixture) {
		defer f.mustAcquire(t).Release()
		waited := make(chan error)
		go func() {
			_, err := f.Acquire(t.Context())
			waited <- err
		}()
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorContains(t, f.Close(ctx), "1 connections are still borrowed")
		require.ErrorIs(t, <-waited, pool.ErrClosed)
	})
}
