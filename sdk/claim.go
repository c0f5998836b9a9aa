package sdk

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/sdk/internal/lease"
)

const (
	// maxLocalTransfers bounds the holders that one grant serves before other processes get their turn.
	maxLocalTransfers = 15
	// transferWindow is how recent the last acknowledged write of a lease must be for a transfer.
	transferWindow = 10 * time.Millisecond
	// firstRepeatDelay is when a release is first repeated, if it failed or may have overtaken an acquire.
	firstRepeatDelay = 200 * time.Millisecond
)

type releaseFunc = func(ctx context.Context, id string) (ReleaseResult, error)

// claim is a grant as the server sees it: one id with one TTL. Transfers give it several Leases in turn.
type claim struct {
	state           lease.Lease
	leaseType       *LeaseType
	releaseOnServer releaseFunc

	// Guarded by the Runtime's mutex.
	holder        *waiter // first in an exclusive queue, or nil
	transferCount uint8
	released      bool

	mayBeInTransit bool // a copy of its acquire may still reach the server
}

// transferKey is equal for waiters that can share a grant. The zero value accepts no transfer.
type transferKey struct {
	leaseType *LeaseType
	ttl       time.Duration
	idSuffix  string
}

// start begins the renewals and registers c. If w is in an exclusive queue, it stays there as the holder.
func (c *claim) start(spec LeaseSpec, id string, sendTime time.Time, w *waiter) error {
	t, rt := c.leaseType, c.leaseType.rt
	// Under the mutex, so that neither Close nor a loss can miss the claim.
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if err := rt.CheckOpen(); err != nil {
		return err
	}
	err := rt.engine.Start(&c.state, lease.Spec{
		Kind: &t.kind, Keys: spec.Keys, ID: id, GetArgs: spec.GetRenewArgs, TTL: spec.TTL, Fixed: spec.Fixed, Owner: c,
	}, sendTime)
	switch {
	case errors.Is(err, factory.ErrClosed):
		return factory.ErrClosed
	case err != nil:
		return errSlowGrant
	}
	if spec.Release != nil {
		rt.claims[c] = struct{}{}
	}
	if w == nil || w.element == nil {
		return nil
	}
	if w.queue.contention != nil {
		w.queue.lastErr = nil
	}
	if w.order == OrderExclusive {
		c.holder, w.held = w, c
	}
	return nil
}

// unregister lets the next local waiter attempt. It needs the Runtime's mutex.
func (c *claim) unregister() {
	rt := c.leaseType.rt
	delete(rt.claims, c)
	if c.holder != nil {
		c.holder.leaveLocked()
		c.holder = nil
	}
	rt.reportProgress()
}

// OnLeaseLost implements lease.Owner. Local waiters move on even if the holder never releases.
func (c *claim) OnLeaseLost() {
	rt := c.leaseType.rt
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if c.released {
		return
	}
	c.unregister()
	if spec := c.state.Spec(); !c.state.IsRenewed() && c.releaseOnServer != nil && rt.mayEvict.Load() {
		// Its key may have no TTL, and the holder of a fixed lease often never releases it.
		rt.StartTaskAfter(2*lease.GetSafetyMargin(spec.TTL), func(ctx context.Context) { _, _ = c.releaseOnServer(ctx, spec.ID) })
	}
}

// transfer gives the grant to the next local waiter, if that is allowed.
func (c *claim) transfer() bool {
	rt := c.leaseType.rt
	rt.mu.Lock()
	defer rt.mu.Unlock()
	holder := c.holder
	if holder == nil || holder.element.Next() == nil || holder.transferKey == (transferKey{}) || rt.CheckOpen() != nil {
		return false
	}
	next := holder.element.Next().Value.(*waiter)
	if next.transferKey != holder.transferKey || c.transferCount == maxLocalTransfers ||
		!c.state.IsRenewed() || c.state.Age() > min(transferWindow, c.state.Spec().TTL/2) {
		return false
	}
	c.transferCount++
	c.holder, next.held = next, c
	holder.leaveLocked()
	return true
}

// release ends the lease and removes it from the server, once. It returns the cause if the lease had ended before.
func (c *claim) release(ctx context.Context) error {
	rt, errLost, spec := c.leaseType.rt, c.leaseType.config.ErrLost, c.state.Spec()
	cause := c.state.End(nil)
	lost := cause == errLost //nolint:errorlint // a shutdown wraps it, and the server still has that lease

	rt.mu.Lock()
	repeated := c.released
	c.released = true
	if !repeated && (lost || c.releaseOnServer == nil) {
		c.unregister()
	}
	var pending pendingRelease
	if !repeated && c.holder != nil {
		pending = c.holder.queue.beginRelease(c.state.Age())
	}
	rt.mu.Unlock()
	switch {
	case repeated || c.releaseOnServer == nil:
		return cause
	case lost: // the server may be unreachable, or may still have it
		waitForClose(ctx, rt.releaseInBackground(c.releaseOnServer, spec.ID, spec.TTL, c.mayBeInTransit), rollbackTimeout)
		return cause
	}

	resendCount := rt.resendCount.Load()
	result, err := c.releaseOnServer(ctx, spec.ID)
	if err != nil {
		rt.releaseInBackground(c.releaseOnServer, spec.ID, spec.TTL, c.mayBeInTransit)
	} else if c.mayBeInTransit {
		rt.repeatRelease(c.releaseOnServer, spec.ID, spec.TTL, true, firstRepeatDelay)
	}

	rt.mu.Lock()
	pending.finish(result.SubscriberCount, c.state.Age())
	c.unregister()
	rt.mu.Unlock()

	if cause != nil && err != nil {
		return errors.Join(cause, err)
	}
	if cause != nil {
		return cause
	}
	if err == nil && !result.WasHeld && rt.resendCount.Load() == resendCount { // a resend also finds it gone
		c.leaseType.countLoss()
		return errLost
	}
	return err
}

// releaseInBackground returns a channel that is closed after the first try.
func (rt *Runtime) releaseInBackground(release releaseFunc, id string, ttl time.Duration, mayBeInTransit bool) <-chan struct{} {
	return rt.StartCleanup(func(ctx context.Context) {
		if release == nil {
			return
		}
		_, err := release(ctx, id)
		if err != nil {
			rt.Logger().Debug("redis lease release failed", "error", err)
		}
		if mayBeInTransit || IsTransient(err) {
			rt.repeatRelease(release, id, ttl, mayBeInTransit, firstRepeatDelay)
		}
	})
}

// repeatRelease releases id again after delay, and then at doubling intervals for about one TTL,
// until it succeeds. With mayBeInTransit it continues after that: an acquire that the network has
// delayed can arrive after its release, and its grant has no holder.
func (rt *Runtime) repeatRelease(release releaseFunc, id string, ttl time.Duration, mayBeInTransit bool, delay time.Duration) {
	rt.StartTaskAfter(delay, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, detachedReleaseTimeout)
		defer cancel()
		if _, err := release(ctx, id); (err != nil || mayBeInTransit) && 2*delay < min(ttl, resendWindow) {
			rt.repeatRelease(release, id, ttl, mayBeInTransit, 2*delay)
		}
	})
}

// RevokeLease ends the lease with the given id as lost, if this Runtime holds it.
// It is for a module that removes other holders' leases from the server by force.
func (rt *Runtime) RevokeLease(id string) {
	for _, c := range rt.listClaims() {
		if c.state.Spec().ID == id && c.state.End(c.leaseType.config.ErrLost) == nil {
			c.leaseType.countLoss()
			c.OnLeaseLost()
		}
	}
}

func (t *LeaseType) countLoss() {
	if t.config.LostEvent != "" {
		t.rt.CountEvent(t.config.LostEvent, 1)
	}
}

func (rt *Runtime) listClaims() []*claim {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	return slices.Collect(maps.Keys(rt.claims))
}

func (rt *Runtime) countClaims() int {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	return len(rt.claims)
}
