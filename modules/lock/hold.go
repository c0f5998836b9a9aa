package lock

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/rediboot/rediboot/sdk"
)

// Hold is the handle of a held lock. Any goroutine may unlock it.
type Hold struct {
	grant *grant
	ctx   holdContext
	// outer is the nearest hold, of any lock, in the context that this one came from.
	outer *Hold
	// joined says that outer is an earlier name of the same Multi.
	joined    bool
	reentered bool
	parent    *Hold // the exclusive hold whose one child it is

	// Guarded by the client's mutex.
	ended            bool
	hasDescendant    bool
	reentrySemaphore chan struct{} // full while it has a descendant; created at the first re-entry
}

// holdKey finds the nearest hold in a context.
type holdKey struct{}

type holdContext struct {
	sdk.LeaseContext
	hold *Hold
}

func (c *holdContext) Value(key any) any {
	if key == (holdKey{}) {
		return c.hold
	}
	return c.LeaseContext.Value(key)
}

// Context returns a context with the values of the one that locked, but not its
// deadline. It ends on Unlock, or with cause ErrLost. Its Err also reads the
// clock, so it is right even just after the process was paused. Locking with it
// re-enters this hold.
func (h *Hold) Context() context.Context { return &h.ctx }

// Token returns the fencing token of a fenced lock, and otherwise 0. Tokens
// rise from one holder to the next, with gaps. Re-entry keeps the token.
func (h *Hold) Token() int64 { return h.grant.token }

// Unlock ends the hold's context and, unless the lock has been re-entered and
// is still held, releases it. It returns ErrLost if the lock was lost, and
// ErrNotHeld the second time.
//
// Whatever it returns, the hold is over and is never renewed again. It works
// with a context that has ended, and a release that fails continues in the background.
func (h *Hold) Unlock(ctx context.Context) error {
	var lostErr error
	unused := make([]*grant, 0, 1)
	for part := range h.iterateParts {
		isLastHold, err := part.end()
		if errors.Is(err, ErrNotHeld) {
			return err
		}
		if lostErr = cmp.Or(lostErr, err); isLastHold {
			unused = append(unused, part.grant)
		}
	}
	if len(unused) == 0 {
		return lostErr
	}
	ctx, end := h.grant.mutex.client.runtime.ObserveOperation(ctx, "lock.release")
	err := cmp.Or(lostErr, releaseGrants(ctx, unused))
	end(err)
	return err
}

// iterateParts yields the hold of each name of a Multi, and otherwise only h.
func (h *Hold) iterateParts(yield func(*Hold) bool) {
	for part := h; yield(part) && part.joined; {
		part = part.outer
	}
}

// end ends one name's hold, and reports whether its grant has no other.
func (h *Hold) end() (isLastHold bool, _ error) {
	lostErr := h.ctx.Cancel()
	c := h.grant.mutex.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if h.ended {
		return false, ErrNotHeld
	}
	h.ended = true
	for child := h; child.ended && !child.hasDescendant && child.parent != nil; child = child.parent {
		child.parent.hasDescendant = false
		<-child.parent.reentrySemaphore
	}
	h.grant.holdCount--
	return h.grant.holdCount == 0, lostErr
}

// releaseGrants releases concurrently, so that the calls are coalesced. It returns a loss in preference to any other error.
func releaseGrants(ctx context.Context, grants []*grant) error {
	if len(grants) == 1 {
		return grants[0].release(ctx)
	}
	errs := make([]error, len(grants))
	var releases sync.WaitGroup
	for i, g := range grants {
		releases.Go(func() { errs[i] = g.release(ctx) })
	}
	releases.Wait()
	if index := slices.IndexFunc(errs, func(err error) bool { return errors.Is(err, ErrLost) }); index >= 0 {
		return errs[index]
	}
	return cmp.Or(errs...)
}

func (g *grant) release(ctx context.Context) error {
	return wrapError("release", g.key[0], g.lease.Release(ctx))
}
