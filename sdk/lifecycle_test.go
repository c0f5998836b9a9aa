package sdk_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/sdk"
)

func TestFactoryClosesTheRuntimeBeforeItsConnections(t *testing.T) {
	t.Parallel()
	target := testutil.Embedded(t)
	ctx, f := testutil.Context(t), target.Factory(t)
	rt := newRuntime(t, f)
	increment := func(ctx context.Context) {
		assert.NoError(t, rt.RunCommand(ctx, sdk.Command{Key: "steps", Args: []any{"incr", "steps"}}).Err())
	}
	require.NoError(t, rt.StartTask(func(taskCtx context.Context) {
		<-taskCtx.Done()
		<-rt.StartCleanup(increment)
	}))
	rt.OnClose(func(ctx context.Context) error {
		increment(ctx)
		return errLost
	})
	rt.StartTaskAfter(time.Hour, increment)

	require.ErrorIs(t, f.Close(ctx), errLost)
	require.Equal(t, "2", target.DirectClient().Get(ctx, "steps").Val())
	require.ErrorIs(t, rt.CheckOpen(), factory.ErrClosed)
	require.ErrorIs(t, rt.StartTask(increment), factory.ErrClosed)
	testutil.Receive(t, rt.StartCleanup(increment))
	require.NoError(t, rt.Close(ctx))
}

func TestCloseEndsLeasesAndReleasesOnlyThoseThatAllowIt(t *testing.T) {
	t.Parallel()
	target := testutil.Embedded(t)
	ctx, f := testutil.Context(t), target.Factory(t)
	rt := newRuntime(t, f)
	leaseType := newLeaseType(rt)
	releasedType := rt.NewLeaseType(sdk.LeaseConfig{Renew: renewScript, ErrLost: errLost, ReleaseOnClose: true})
	leases := []*sdk.Lease{
		mustAcquire(t, leaseType, newLeaseRequest(rt, "kept", time.Hour)),
		mustAcquire(t, releasedType, newLeaseRequest(rt, "released", time.Hour)),
		mustStartLease(t, leaseType, "started", sdk.LeaseSpec{TTL: time.Hour}),
	}

	require.NoError(t, f.Close(ctx))
	require.Equal(t, []string{"kept"}, target.DirectClient().Keys(ctx, "*").Val())
	for _, lease := range leases {
		requireEnded(t, lease, errLost)
		require.ErrorIs(t, lease.Release(ctx), factory.ErrClosed)
	}
	_, err := leaseType.StartLease(ctx, sdk.LeaseSpec{Keys: []string{"k"}, TTL: time.Hour}, "id", time.Now())
	require.ErrorIs(t, err, factory.ErrClosed)
}

func TestCloseMeetsItsDeadlineWhenATaskIgnoresItsContext(t *testing.T) {
	t.Parallel()
	rt, finish := newEmbeddedRuntime(t), make(chan struct{})
	defer close(finish)
	require.NoError(t, rt.StartTask(func(context.Context) { <-finish }))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, rt.Close(ctx), context.DeadlineExceeded)
}
