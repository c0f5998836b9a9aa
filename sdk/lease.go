package sdk

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/rediboot/rediboot/sdk/internal/lease"
)

// ErrReleased is returned by a second [Lease.Release].
var ErrReleased = errors.New("the lease is already released")

// Lease is one holder's handle of a grant. Any goroutine may release it.
//
// It ends locally before the server can grant it to another: its deadline runs on
// the monotonic clock from when the last acknowledged grant or renewal was sent, less 1%
// of the TTL and a further tenth of it, at most 100 ms. It needs no goroutine and no timer of its own.
type Lease struct {
	claim    *claim
	ctx      LeaseContext
	released atomic.Bool
}

// StartLease starts to renew a lease that the module has obtained by itself, with
// a request for id that was first sent at sendTime. If it returns an error, the caller must remove
// the lease from the server or leave it to expire. The lease's context has the values of ctx.
func (t *LeaseType) StartLease(ctx context.Context, spec LeaseSpec, id string, sendTime time.Time) (*Lease, error) {
	c := &claim{leaseType: t, releaseOnServer: spec.Release}
	if err := c.start(spec, id, sendTime, nil); err != nil {
		return nil, err
	}
	return newLease(ctx, c), nil
}

func newLease(ctx context.Context, c *claim) *Lease {
	l := &Lease{claim: c}
	l.InitContext(ctx, &l.ctx, false)
	return l
}

// ID returns the id under which the server has the lease.
func (l *Lease) ID() string { return l.claim.state.Spec().ID }

// Context returns a context with the values of the one that acquired the lease, but not
// its deadline. It ends on Release, or when the lease is lost, with the cause ErrLost of its type.
func (l *Lease) Context() context.Context { return &l.ctx }

// Err returns nil while the lease is live, and then the cause of its end. It
// reads the clock, so it is right even in a process that has just been resumed.
func (l *Lease) Err() error {
	if l.ctx.Err() == nil {
		return nil
	}
	return context.Cause(&l.ctx)
}

// CheckMaster returns an error while no lease of this type would be granted, as in a grace
// period. It is for a further grant that lasts as long as this lease: call it before and after.
func (l *Lease) CheckMaster(ctx context.Context) error {
	spec := l.claim.state.Spec()
	return l.claim.leaseType.checkMaster(ctx, spec.Keys[0], spec.TTL)
}

// StopRenewal turns the lease into a fixed one that ends one TTL from now.
func (l *Lease) StopRenewal() { l.claim.state.RenewOnce() }

// End ends the lease and its contexts with cause, unless it has ended. It sends
// nothing, and Release must still be called to remove the lease from the server.
func (l *Lease) End(cause error) { _ = l.claim.state.End(cause) }

// Release ends the lease's context and removes the lease from the server. It returns
// the cause if the lease had been lost or ended, joined with the error if the removal
// fails, and [ErrReleased] the second time.
//
// Whatever it returns, the lease is never renewed for this holder again. It works with
// a context that has ended, and a release that fails continues in the background.
func (l *Lease) Release(ctx context.Context) error {
	if l.released.Swap(true) {
		return ErrReleased
	}
	c := l.claim
	if l.ctx.Cancel() == nil && c.transfer() {
		return nil
	}
	if ctx.Err() == nil {
		return c.release(ctx)
	}
	detachedCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), detachedReleaseTimeout)
	defer cancel()
	err := c.release(detachedCtx)
	if errors.Is(err, context.DeadlineExceeded) {
		return ctx.Err()
	}
	return err
}

// LeaseContext is a context that ends with a lease, or earlier by Cancel. Its Err
// also reads the clock. Initialize it with [Lease.InitContext], and do not copy it.
//
// Its method Cancel() error ends it with context.Canceled and leaves the lease alone.
// If the lease has already ended, it keeps the lease's cause, and Cancel returns that.
type LeaseContext struct{ leaseContext }

type leaseContext = lease.Context

// InitContext ties c to the lease. c has the values of parent. With follow, it also has
// parent's deadline and ends when parent does, which leaves the lease alone.
// The holder of a Transferable lease must cancel c before it calls Release.
func (l *Lease) InitContext(parent context.Context, c *LeaseContext, follow bool) {
	lease.InitContext(parent, &c.leaseContext, &l.claim.state, follow)
}

// RunAndRelease calls run with heldCtx and then release with ctx, even if run panics.
// [Runtime.Close] waits for it. The error joins the two. It is no error if ctx
// interrupts release, which continues in the background.
func (rt *Runtime) RunAndRelease(ctx, heldCtx context.Context, run, release func(context.Context) error) (err error) {
	rt.runningCount.Add(1)
	defer rt.decrement(&rt.runningCount)
	defer func() {
		switch releaseErr := release(ctx); {
		case releaseErr == nil, errors.Is(err, releaseErr), ctx.Err() != nil && errors.Is(releaseErr, ctx.Err()):
		case err == nil:
			err = releaseErr
		default:
			err = errors.Join(err, releaseErr)
		}
	}()
	return run(heldCtx)
}
