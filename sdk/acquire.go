package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/rediboot/rediboot/factory"
)

// ErrBusy is returned by [LeaseType.TryAcquireLease] when the attempt was blocked.
var ErrBusy = errors.New("the lease is held by another")

var errSlowGrant = fmt.Errorf("the grant took longer than its lease: %w", factory.ErrTimeout)

const (
	// rollbackTimeout is how long a failed call waits for its rollback, which then continues in the background.
	rollbackTimeout = 50 * time.Millisecond
	// detachedReleaseTimeout is how long a caller waits for a release that its context does not bound.
	detachedReleaseTimeout = time.Second
)

// LeaseSpec describes one lease on the server.
type LeaseSpec struct {
	// Keys are the lease's keys for the Renew script. They share a cluster slot, and there is at least one.
	Keys []string
	// GetRenewArgs, if set, returns further arguments for each run of the Renew script. It must not block.
	GetRenewArgs func() []string
	// TTL is the time that the grant and each renewal give, at least [MinLease].
	TTL time.Duration
	// Fixed leases are never extended.
	Fixed bool
	// Release, if set, removes from the server whatever id has there: a grant or a queue
	// entry. It must be idempotent. It can be called concurrently, and for an id that has nothing.
	Release func(ctx context.Context, id string) (ReleaseResult, error)
}

// ReleaseResult is the result of [LeaseSpec.Release].
type ReleaseResult struct {
	// WasHeld says that the server had the grant.
	WasHeld bool
	// SubscriberCount is the number of subscribers that the release's message reached. [OrderExclusive] uses it.
	SubscriberCount int
}

// LeaseRequest describes how to acquire a lease.
type LeaseRequest struct {
	LeaseSpec
	// Acquire asks the server once to grant the lease to id. It must be idempotent: after
	// a lost reply it is called with the same id, and must find that id's grant.
	Acquire func(ctx context.Context, id string) (Attempt, error)
	// Wait says how the caller waits while it is blocked.
	Wait WaitOptions
	// IDSuffix is appended to the id, which is "<runtime id>:<number>".
	IDSuffix string
	// Transferable lets a holder pass an [OrderExclusive] lease to the next local waiter with no
	// round trip, if that is Transferable too and has the same type, TTL and IDSuffix. One grant
	// serves at most 16 holders, and passes on only within 10 ms of its last acknowledged write.
	Transferable bool
}

// AcquireLease waits until the lease is granted, as [Runtime.WaitUntil] does. ctx
// bounds the wait, not the lease. If it fails, whatever it may have left on the server is rolled back.
func (t *LeaseType) AcquireLease(ctx context.Context, request LeaseRequest) (*Lease, error) {
	a := t.newAcquisition(&request)
	return a.finish(ctx, a.waiter.wait(ctx, &request.Wait, a.attempt))
}

// TryAcquireLease makes one attempt, and returns [ErrBusy] if it is blocked.
func (t *LeaseType) TryAcquireLease(ctx context.Context, request LeaseRequest) (*Lease, error) {
	a := t.newAcquisition(&request)
	if err := cmp.Or(t.rt.CheckOpen(), ctx.Err(), a.enterWithoutWaiting()); err != nil {
		return a.finish(ctx, err)
	}
	result, err := a.attempt(ctx)
	if err == nil && !result.Done {
		err = ErrBusy
	}
	return a.finish(ctx, err)
}

// acquisition is one call of AcquireLease or TryAcquireLease.
type acquisition struct {
	leaseType *LeaseType
	request   *LeaseRequest
	waiter    *waiter
	claim     *claim // once granted

	id               string
	mayExistOnServer bool // id may have a grant or a queue entry
	mayBeInTransit   bool // a request for id may still reach the server
}

func (t *LeaseType) newAcquisition(request *LeaseRequest) acquisition {
	t.rt.pendingCount.Add(1)
	a := acquisition{leaseType: t, request: request, waiter: newWaiter(t.rt, &request.Wait)}
	if request.Transferable && !request.Fixed {
		a.waiter.transferKey = transferKey{t, request.TTL, request.IDSuffix}
	}
	return a
}

// enterWithoutWaiting becomes first in an exclusive queue that is empty. It returns ErrBusy if the first is a live holder.
func (a *acquisition) enterWithoutWaiting() error {
	w := a.waiter
	if w.order != OrderExclusive {
		return nil
	}
	w.rt.mu.Lock()
	defer w.rt.mu.Unlock()
	switch first := w.rt.getFirstWaiter(w.queueName); {
	case first == nil:
		w.insert()
	case first.held != nil && first.held.state.Err() == nil:
		return ErrBusy
	}
	return nil
}

// attempt asks the server once, and starts to renew a grant that is safe to use.
func (a *acquisition) attempt(ctx context.Context) (Attempt, error) {
	t, rt := a.leaseType, a.leaseType.rt
	if err := t.checkMaster(ctx, a.request.Keys[0], a.request.TTL); err != nil {
		return Attempt{}, err
	}
	if a.id == "" {
		a.id = rt.idPrefix + strconv.FormatUint(rt.lastID.Add(1), 10) + a.request.IDSuffix
	}
	sendTime, resendCount := time.Now(), rt.resendCount.Load()
	result, err := a.request.Acquire(ctx, a.id)
	unacknowledged := errors.Is(err, factory.ErrUnacknowledged)
	if rt.resendCount.Load() != resendCount || errors.Is(err, factory.ErrOutcomeUnknown) && !unacknowledged {
		a.mayBeInTransit = true
	}
	// A script can fail after its first write, so only an error from before the send proves that nothing is there.
	a.mayExistOnServer = a.mayExistOnServer || a.mayBeInTransit || result.Done || result.Rank > 0 ||
		err != nil && !errors.Is(err, factory.ErrUnavailable) && !errors.Is(err, ErrNotNeeded)
	if !unacknowledged && (err != nil || !result.Done) {
		return result, err
	}

	if err == nil {
		err = t.checkMaster(ctx, a.request.Keys[0], a.request.TTL) // the reply may be the first from a new master
	}
	if err == nil {
		c := &claim{leaseType: t, releaseOnServer: a.request.Release, mayBeInTransit: a.mayBeInTransit}
		if err = c.start(a.request.LeaseSpec, a.id, sendTime, a.waiter); err == nil {
			a.claim = c
			return result, nil
		}
	}
	// The server has granted what cannot be used. The rollback should arrive before the next attempt.
	a.rollBack(ctx, detachedReleaseTimeout)
	return Attempt{}, err
}

// checkMaster returns an error if a grant by the present master would not be exclusive.
func (t *LeaseType) checkMaster(ctx context.Context, key string, ttl time.Duration) error {
	rt := t.rt
	if t.config.BestEffort {
		return nil
	}
	if err := rt.CheckDurability(ctx); err != nil {
		return err
	}
	period := rt.options.leases.GracePeriod
	if period < 0 {
		period = max(rt.options.leases.Lease, ttl)
	}
	if remaining := rt.router.GraceRemaining(key, period); remaining > 0 {
		return fmt.Errorf("%w: the master may lack earlier grants, so it grants nothing for another %v (redis.lock.grace-period)",
			factory.ErrUnavailable, remaining.Round(time.Millisecond))
	}
	return nil
}

// rollBack removes what the id may have on the server. It can arrive late, so the id is never used again.
func (a *acquisition) rollBack(ctx context.Context, timeout time.Duration) {
	if a.mayExistOnServer {
		done := a.leaseType.rt.releaseInBackground(a.request.Release, a.id, a.request.TTL, a.mayBeInTransit)
		waitForClose(ctx, done, timeout)
	}
	a.id, a.mayExistOnServer, a.mayBeInTransit = "", false, false
}

// finish returns the lease, or cleans up after err.
func (a *acquisition) finish(ctx context.Context, err error) (*Lease, error) {
	rt, w := a.leaseType.rt, a.waiter
	defer rt.decrement(&rt.pendingCount)
	// A holder can transfer its lease to the waiter until that leaves, even as it gives up.
	if held := w.leaveUnlessHolding(); held != nil {
		a.claim = held
	} else if err != nil {
		a.rollBack(context.Background(), rollbackTimeout)
		return nil, err
	}
	return newLease(ctx, a.claim), nil
}

// leaveUnlessHolding removes w from its queue, unless it is first there as the holder of the returned claim.
func (w *waiter) leaveUnlessHolding() *claim {
	w.rt.mu.Lock()
	defer w.rt.mu.Unlock()
	if w.held == nil {
		w.leaveLocked()
	}
	return w.held
}

// waitForClose reports whether done is closed within timeout and before ctx ends.
func waitForClose(ctx context.Context, done <-chan struct{}, timeout time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(timeout):
	case <-ctx.Done():
	}
	return false
}
