package semaphore

import (
	"context"
	"errors"

	"github.com/rediboot/rediboot/sdk"
)

// Permit is one held permit. Any goroutine may release it.
type Permit struct {
	semaphore *Semaphore
	lease     *sdk.Lease
}

// ID returns the permit's unique name on the server.
func (p *Permit) ID() string { return p.lease.ID() }

// Context has the values of the acquiring context, but not its deadline. It ends
// on release, or with the cause [ErrLost] before the permit can go to another.
func (p *Permit) Context() context.Context { return p.lease.Context() }

// Release ends the permit's context and returns the permit, also when ctx has
// already ended. It returns [ErrLost] if the permit was lost, and [ErrNotHeld] the
// second time. After any other error the permit is free within its lease.
func (p *Permit) Release(ctx context.Context) error {
	ctx, end := p.semaphore.runtime.ObserveOperation(ctx, "semaphore.release")
	err := p.lease.Release(ctx)
	switch {
	case errors.Is(err, sdk.ErrReleased):
		err = ErrNotHeld
	case err != nil && !errors.Is(err, ErrLost):
		err = p.semaphore.wrapError("release", err)
	}
	end(err)
	return err
}
