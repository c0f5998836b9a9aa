package sdk_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/sdk"
)

func mustStartLease(t *testing.T, leaseType *sdk.LeaseType, key string, spec sdk.LeaseSpec) *sdk.Lease {
	t.Helper()
	spec.Keys = []string{key}
	lease, err := leaseType.StartLease(context.Background(), spec, "id", time.Now())
	require.NoError(t, err)
	return lease
}

func TestRejectedRenewalAffectsNoOtherLease(t *testing.T) {
	t.Parallel()
	for _, mode := range []properties.Mode{properties.ModeStandalone, properties.ModeCluster} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			ctx, target := testutil.Context(t), testutil.Shared(t, mode)
			leaseType, name := newLeaseType(newRuntime(t, target.Factory(t))), target.Name(t)
			getKey := func(i int) string { return "{" + strconv.Itoa(i%5) + "}" + name + strconv.Itoa(i) }
			pipe := target.DirectClient().Pipeline()
			pipe.LPush(ctx, getKey(0), "the script raises an error for a list")
			for i := 2; i < 300; i++ {
				pipe.Set(ctx, getKey(i), "id", 0)
			}
			_, err := pipe.Exec(ctx)
			require.NoError(t, err)

			var leases []*sdk.Lease
			for i := range 300 {
				leases = append(leases, mustStartLease(t, leaseType, getKey(i), sdk.LeaseSpec{TTL: 3 * time.Second}))
			}
			requireEnded(t, leases[1], errLost) // its key is gone
			requireEnded(t, leases[0], errLost) // it was rejected until its deadline
			require.Equal(t, errLost, leases[0].Release(ctx))
			for _, lease := range leases[2:] {
				require.NoError(t, lease.Release(ctx))
			}
		})
	}
}

func TestLostLeaseHasADefaultCause(t *testing.T) {
	t.Parallel()
	leaseType := newEmbeddedRuntime(t).NewLeaseType(sdk.LeaseConfig{Renew: renewScript})
	lease := mustStartLease(t, leaseType, "missing", sdk.LeaseSpec{TTL: 3 * time.Second})
	requireEnded(t, lease, sdk.ErrLeaseLost)
	require.ErrorIs(t, lease.Release(t.Context()), sdk.ErrLeaseLost)
}

func TestDeadlineRunsFromWhenTheGrantWasSent(t *testing.T) {
	t.Parallel()
	leaseType := newLeaseType(newEmbeddedRuntime(t))
	spec := sdk.LeaseSpec{Keys: []string{"k"}, TTL: time.Hour, Fixed: true}
	_, err := leaseType.StartLease(t.Context(), spec, "id", time.Now().Add(-time.Hour+time.Second))
	require.ErrorIs(t, err, factory.ErrTimeout)
	_, err = leaseType.StartLease(t.Context(), spec, "id", time.Now().Add(-time.Hour+2*time.Minute))
	require.NoError(t, err)
}

func TestErrReadsTheClock(t *testing.T) {
	t.Parallel()
	// The counter of the first loss blocks the scheduler, as pausing the process would.
	resume := make(chan struct{})
	defer close(resume)
	rt := newRuntime(t, testutil.Embedded(t).FactoryWith(t, func(c *factory.Config) {
		c.Observer.Count = func(string, int64) { <-resume }
	}))
	leaseType := rt.NewLeaseType(sdk.LeaseConfig{Renew: renewScript, ErrLost: errLost, LostEvent: "lost"})
	mustStartLease(t, leaseType, "k", sdk.LeaseSpec{TTL: 300 * time.Millisecond, Fixed: true})
	ctx := mustStartLease(t, leaseType, "k", sdk.LeaseSpec{TTL: 600 * time.Millisecond, Fixed: true}).Context()
	done := ctx.Done()
	time.Sleep(600 * time.Millisecond)
	require.Equal(t, errLost, context.Cause(ctx))
	testutil.Receive(t, done)
}

func TestDerivedContextsNeedNoGoroutine(t *testing.T) {
	lease := mustStartLease(t, newLeaseType(newEmbeddedRuntime(t)), "k", sdk.LeaseSpec{TTL: time.Hour})
	newContext := func(parent context.Context, follow bool) *sdk.LeaseContext {
		ctx := new(sdk.LeaseContext)
		lease.InitContext(parent, ctx, follow)
		return ctx
	}
	parent, cancel := context.WithCancelCause(t.Context())
	detached, follower := newContext(parent, false), newContext(parent, true)
	nested := newContext(detached, true)

	initialCount := runtime.NumGoroutine()
	var derived []context.Context
	for range 1000 {
		ctx, stop := context.WithCancel(nested)
		defer stop()
		derived = append(derived, ctx)
	}
	require.Less(t, runtime.NumGoroutine(), initialCount+100)

	errCanceled, errEnded := errors.New("caller canceled"), errors.New("ended")
	cancel(errCanceled)
	require.Equal(t, errCanceled, context.Cause(follower))
	require.NoError(t, detached.Err())

	single := newContext(t.Context(), false)
	require.NoError(t, single.Cancel())
	lease.End(errEnded)
	require.Equal(t, errEnded, lease.Release(t.Context()))
	require.Equal(t, context.Canceled, context.Cause(single))
	require.Equal(t, errEnded, context.Cause(newContext(parent, false)))
	for _, ctx := range derived {
		require.Equal(t, errEnded, context.Cause(ctx))
	}
}

func TestAcquireAndRelease(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, key := testutil.Context(t), target.Name(t)
		rt, otherRT := newRuntime(t, target.Factory(t)), newRuntime(t, target.Factory(t))
		lease := mustAcquire(t, newLeaseType(rt), newLeaseRequest(rt, key, time.Hour))
		require.Equal(t, lease.ID(), target.DirectClient().Get(ctx, key).Val())
		_, err := newLeaseType(otherRT).TryAcquireLease(ctx, newLeaseRequest(otherRT, key, time.Hour))
		require.ErrorIs(t, err, sdk.ErrBusy)

		require.NoError(t, lease.Release(ctx))
		require.ErrorIs(t, lease.Release(ctx), sdk.ErrReleased)
		requireEnded(t, lease, context.Canceled)

		lease = mustAcquire(t, newLeaseType(otherRT), newLeaseRequest(otherRT, key, time.Hour))
		require.NoError(t, target.DirectClient().Del(ctx, key).Err())
		require.Equal(t, errLost, lease.Release(ctx))
	})
}

// The first copy of the acquire is delayed on a connection that the client has given up.
func TestAcquireThatArrivesAfterItsReleaseIsReleasedAgain(t *testing.T) {
	t.Parallel()
	ctx := testutil.Context(t)
	server, rt := startProxiedServer(t, nil, "redis.timeout=500ms")
	leaseType, request := newLeaseType(rt), newLeaseRequest(rt, "job", time.Hour)
	require.NoError(t, mustAcquire(t, leaseType, request).Release(ctx)) // loads the scripts

	delayed := server.Relay().HoldRequest("job")
	lease := mustAcquire(t, leaseType, request)
	testutil.Receive(t, delayed.Intercepted())
	require.NoError(t, lease.Release(ctx))
	require.NoError(t, server.Client().Set(ctx, "job", lease.ID(), time.Hour).Err()) // its effect, whether or not the relay still delivers it
	delayed.Release()
	testutil.WaitUntil(t, func() bool { return server.Client().Exists(ctx, "job").Val() == 0 })
}

func TestRestartedMasterEndsLeasesAndGrantsNothingForTheGracePeriod(t *testing.T) {
	t.Parallel()
	ctx := testutil.Context(t)
	server, rt := startProxiedServer(t, nil, "redis.lock.grace-period=2s")
	leaseType := rt.NewLeaseType(sdk.LeaseConfig{Renew: renewScript, ErrLost: errLost, Replication: rt.DefaultReplication()})
	fixedRequest := newLeaseRequest(rt, "fixed", time.Hour)
	fixedRequest.Fixed = true
	renewed, fixed := mustAcquire(t, leaseType, newLeaseRequest(rt, "renewed", time.Hour)), mustAcquire(t, leaseType, fixedRequest)

	server.Kill()
	restartTime := time.Now()
	require.NoError(t, server.Restart())
	requireEnded(t, renewed, errLost)
	requireEnded(t, fixed, errLost)
	lease := mustAcquire(t, leaseType, newLeaseRequest(rt, "renewed", time.Hour))
	require.Greater(t, time.Since(restartTime), time.Second)
	require.NoError(t, lease.Release(ctx))
}

func TestReleaseIsRepeatedUntilAnOutageEnds(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), testutil.Embedded(t)
	rt := newRuntime(t, target.Factory(t))
	request := newLeaseRequest(rt, "job", time.Hour)
	release := request.Release
	var callCount atomic.Int64
	request.Release = func(ctx context.Context, id string) (sdk.ReleaseResult, error) {
		if callCount.Add(1) <= 3 {
			return sdk.ReleaseResult{}, factory.ErrUnavailable
		}
		return release(ctx, id)
	}
	require.ErrorIs(t, mustAcquire(t, newLeaseType(rt), request).Release(ctx), factory.ErrUnavailable)
	testutil.WaitUntil(t, func() bool { return target.DirectClient().Exists(ctx, "job").Val() == 0 })
}

func TestQueuedWaiterReportsTheFailureOfTheFirst(t *testing.T) {
	t.Parallel()
	ctx, rt := testutil.Context(t), newEmbeddedRuntime(t)
	leaseType, request := newLeaseType(rt), newLeaseRequest(rt, "job", time.Hour)
	acquireWithTimeout := func() error {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
		defer cancel()
		_, err := leaseType.AcquireLease(ctx, request)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		return err
	}

	var attemptCount atomic.Int64
	var isAvailable atomic.Bool
	failingRequest, granted := request, make(chan *sdk.Lease, 1)
	failingRequest.Acquire = func(ctx context.Context, id string) (sdk.Attempt, error) {
		if attemptCount.Add(1); !isAvailable.Load() {
			return sdk.Attempt{}, factory.ErrUnavailable
		}
		return request.Acquire(ctx, id)
	}
	go func() {
		lease, _ := leaseType.AcquireLease(ctx, failingRequest) // an error leaves lease nil
		granted <- lease
	}()
	testutil.WaitUntil(t, func() bool { return attemptCount.Load() > 1 })
	require.ErrorIs(t, acquireWithTimeout(), factory.ErrUnavailable)

	isAvailable.Store(true)
	lease := testutil.Receive(t, granted)
	require.NotNil(t, lease)
	require.NotErrorIs(t, acquireWithTimeout(), factory.ErrUnavailable)
	require.NoError(t, lease.Release(ctx))
}
