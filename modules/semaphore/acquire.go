package semaphore

import (
	"context"
	"errors"
	"time"

	"github.com/rediboot/rediboot/sdk"
)

// A waiter's entry on the server lasts for the lease, within these bounds. A crashed waiter reserves a permit for that long.
const (
	minWaiterTTL = time.Second
	maxWaiterTTL = 3 * time.Second
)

// Acquire waits for a permit, through outages too. ctx bounds the wait, not the lease.
func (s *Semaphore) Acquire(ctx context.Context) (*Permit, error) { return s.acquire(ctx, true) }

// TryAcquire takes a permit if one is free, ahead of any waiter, and otherwise returns
// [ErrNoPermit]. If too few replicas acknowledge the grant, it is rolled back and the
// error is [factory.ErrUnacknowledged].
func (s *Semaphore) TryAcquire(ctx context.Context) (*Permit, error) { return s.acquire(ctx, false) }

// Do runs fn with a permit, and releases it even if fn panics. fn's context ends
// with ctx, or when the permit is lost. The error joins fn's and the release's.
func (s *Semaphore) Do(ctx context.Context, fn func(context.Context) error) error {
	p, err := s.acquire(ctx, true)
	if err != nil {
		return err
	}
	var heldCtx sdk.LeaseContext
	p.lease.InitContext(ctx, &heldCtx, true)
	return s.runtime.RunAndRelease(ctx, &heldCtx, fn, p.Release)
}

func (s *Semaphore) acquire(ctx context.Context, wait bool) (*Permit, error) {
	if err := errors.Join(s.checkUsable(), ctx.Err()); err != nil {
		return nil, s.wrapError("acquire", err)
	}
	a := &acquisition{semaphore: s, wait: wait}
	request := sdk.LeaseRequest{
		LeaseSpec: sdk.LeaseSpec{Keys: s.key[:], TTL: s.lease, Release: s.sendRelease},
		Acquire:   a.sendAcquire,
		// Each attempt of the first waiter extends its entry.
		Wait: sdk.WaitOptions{Queue: s.queue, Channel: s.channel, PollInterval: s.getWaiterTTL() / 2},
	}
	acquireLease := s.store.leaseType.TryAcquireLease
	if wait {
		acquireLease = s.store.leaseType.AcquireLease
	}

	ctx, end := s.runtime.ObserveOperation(ctx, "semaphore.acquire")
	lease, err := acquireLease(ctx, request)
	if errors.Is(err, sdk.ErrBusy) {
		end(nil) // a result, not a failure
		return nil, ErrNoPermit
	}
	end(err)
	if err != nil {
		return nil, s.wrapError("acquire", err)
	}
	return &Permit{semaphore: s, lease: lease}, nil
}

func (s *Semaphore) getWaiterTTL() time.Duration {
	return min(max(s.lease, minWaiterTTL), maxWaiterTTL)
}

// acquisition is one call's attempts to get a permit.
type acquisition struct {
	semaphore *Semaphore
	wait      bool
	// wasBlocked says that the caller has joined the local queue, so it attempts only as the first there.
	wasBlocked bool
}

// sendAcquire asks the server once. Only the first local waiter takes an entry on
// the server, which keeps a free permit for it however far away it is.
func (a *acquisition) sendAcquire(ctx context.Context, id string) (sdk.Attempt, error) {
	r := request{action: actionAcquire, id: id}
	if a.wasBlocked {
		r.waiterTTL = sdk.FormatMillis(a.semaphore.getWaiterTTL())
	} else if a.wait {
		r.waiterTTL = "0"
	}
	response, err := a.semaphore.send(ctx, r)
	switch {
	case err != nil || response.status == statusYes:
		return sdk.Attempt{Done: err == nil}, err
	case !a.wasBlocked:
		a.wasBlocked = true
		return sdk.Attempt{RetryAfter: time.Nanosecond}, nil // it takes its entry as soon as it is first
	}
	return sdk.Attempt{RetryAfter: time.Duration(response.value) * time.Millisecond, Rank: 1}, nil
}

// sendRelease removes the permit or the waiter entry of id.
func (s *Semaphore) sendRelease(ctx context.Context, id string) (sdk.ReleaseResult, error) {
	response, err := s.send(ctx, request{action: actionRelease, id: id})
	return sdk.ReleaseResult{WasHeld: response.status == statusYes}, err
}
