package lock_test

import (
	"context"
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/lock"
)

func TestClosingTheFactoryFailsWaitersAndWaitsForHolders(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, other := testutil.Context(t), newClient(t, target)
		runForEachKind(t, func(t *testing.T, k kind) {
			f := target.Factory(t, "redis.lock.lease=1h", "redis.lock.replica-timeout=10s")
			c, err := lock.New(f)
			require.NoError(t, err)
			held, contended := target.Name(t), target.Name(t)

			h, otherHold := mustLock(ctx, t, k.holder(c, held)), mustLock(ctx, t, k.holder(other, contended))
			rival := lockAsync(ctx, k.rival(other, held))
			waiters := []<-chan result{lockAsync(ctx, k.rival(c, contended)), lockAsync(ctx, k.rival(c, contended))}
			waitForSubscribers(ctx, t, target, contended, 1)

			unlocked := make(chan error, 1)
			context.AfterFunc(h.Context(), func() { unlocked <- h.Unlock(ctx) })
			require.NoError(t, f.Close(ctx))
			require.NoError(t, c.Close(ctx))
			require.NoError(t, requireGranted(t, rival).Unlock(ctx))
			requireLost(t, h)
			require.ErrorIs(t, testutil.Receive(t, unlocked), factory.ErrClosed)
			for _, waiter := range waiters {
				require.ErrorIs(t, testutil.Receive(t, waiter).err, factory.ErrClosed)
			}
			_, err = k.holder(c, held).TryLock(ctx)
			require.ErrorIs(t, err, factory.ErrClosed)

			require.NoError(t, otherHold.Unlock(ctx))
			waitForNoKeys(ctx, t, target, contended)
		})
	})
}

func TestCloseLetsARunningFunctionFinishUnderItsLock(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), getStandaloneTarget(t)
	c, name := newClient(t, target), target.Name(t)
	started, done := make(chan struct{}), make(chan error)
	go func() {
		done <- c.Mutex(name).Do(ctx, func(held context.Context) error {
			close(started)
			<-held.Done()
			time.Sleep(200 * time.Millisecond) // winding down
			assert.EqualValues(t, 1, target.DirectClient().Exists(ctx, name).Val())
			return nil
		})
	}()
	testutil.Receive(t, started)
	require.NoError(t, c.Close(ctx))
	require.Zero(t, target.DirectClient().Exists(ctx, name).Val())
	require.ErrorIs(t, testutil.Receive(t, done), factory.ErrClosed)
}

func TestCloseLeavesTheLockOfAWorkingHolderToExpire(t *testing.T) {
	t.Parallel()
	runForEachKind(t, func(t *testing.T, k kind) {
		ctx, target := testutil.Context(t), getStandaloneTarget(t)
		f, name := target.Factory(t, "redis.shutdown-timeout=200ms"), target.Name(t)
		c, err := lock.New(f)
		require.NoError(t, err)
		started, finish, done := make(chan struct{}), make(chan struct{}), make(chan error)
		go func() {
			done <- k.holder(c, name).Do(ctx, func(context.Context) error {
				close(started)
				<-finish
				return nil
			})
		}()
		testutil.Receive(t, started)
		h := mustLock(ctx, t, k.holder(c, name+"-handle"))

		require.NoError(t, f.Close(context.Background()))
		requireLost(t, h)
		other := newClient(t, target)
		requireLocked(ctx, t, k.rival(other, name))
		requireLocked(ctx, t, k.rival(other, name+"-handle"))
		close(finish)
		require.ErrorIs(t, testutil.Receive(t, done), factory.ErrClosed)
	})
}

func TestClosedClientIsFreed(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), getStandaloneTarget(t)
	f := target.Factory(t)
	c, err := lock.New(f)
	require.NoError(t, err)
	lockAndUnlock(ctx, t, c.Mutex(target.Name(t)))
	require.NoError(t, c.Close(ctx))
	reference := weak.Make(c)
	testutil.WaitUntil(t, func() bool {
		runtime.GC()
		return reference.Value() == nil
	})
}

func TestCloseMeetsItsDeadlineWhenRedisIsSilent(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), getStandaloneTarget(t)
	c, relay := newProxiedClient(t, target, "redis.timeout=1h")
	h := mustLock(ctx, t, c.Mutex(target.Name(t)))
	relay.DropAll()

	stop, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	closed := make(chan error)
	go func() { closed <- c.Close(stop) }()
	require.NoError(t, testutil.Receive(t, closed))
	requireLost(t, h)
}

func TestModuleStopsAfterItsUsers(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), getStandaloneTarget(t)
	name := target.Name(t)
	var h *lock.Hold
	service := fxtest.New(t, autoconfig.Options(
		fx.Supply(target.Environment(t)), autoconfig.Redis, lock.Module,
		fx.Invoke(func(lifecycle fx.Lifecycle, locks *lock.Client) {
			lifecycle.Append(fx.StartStopHook(
				func(ctx context.Context) (err error) {
					h, err = locks.Mutex(name).Lock(ctx)
					return err
				},
				func(ctx context.Context) error { return h.Unlock(ctx) },
			))
		}),
	))
	service.RequireStart()
	require.NoError(t, h.Context().Err(), "the hold outlives the start context")
	require.EqualValues(t, 1, target.DirectClient().Exists(ctx, name).Val())
	service.RequireStop()
	require.Zero(t, target.DirectClient().Exists(ctx, name).Val())
}
