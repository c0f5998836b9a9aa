package lock

import "context"

// Lock waits for the lock. ctx bounds the wait, not the hold. It keeps trying
// while Redis is unreachable or replicas do not acknowledge, and if ctx ends
// meanwhile the error wraps that cause too.
//
// If ctx comes from a live hold of this lock, Lock re-enters that hold.
func (m *Mutex) Lock(ctx context.Context) (*Hold, error) {
	return m.lock(ctx, acquireMode{wait: true})
}

// TryLock takes the lock if it is free, and otherwise returns ErrLocked.
func (m *Mutex) TryLock(ctx context.Context) (*Hold, error) {
	return m.lock(ctx, acquireMode{})
}

// Do runs fn under the lock and unlocks, even if fn panics. fn's context ends
// with ctx or when the lock is lost; the lock is kept until fn returns. The
// error joins fn's and Unlock's, so it is ErrLost if fn was not protected throughout.
func (m *Mutex) Do(ctx context.Context, fn func(context.Context) error) error {
	h, err := m.lock(ctx, acquireMode{wait: true, follow: true})
	if err != nil {
		return err
	}
	return m.client.runtime.RunAndRelease(ctx, h.Context(), fn, h.Unlock)
}

type acquireMode struct {
	wait   bool
	follow bool // the hold's context ends with the caller's
}

func (m *Mutex) lock(ctx context.Context, mode acquireMode) (*Hold, error) {
	if m.err != nil {
		return nil, m.err
	}
	observedCtx, end := m.client.runtime.ObserveOperation(ctx, "lock.acquire")
	h, err := m.lockAll(observedCtx, ctx, mode)
	for mode.wait && err == ErrLost { //nolint:errorlint // only lockAll's own
		h, err = m.lockAll(observedCtx, ctx, mode)
	}
	if err == ErrLocked { //nolint:errorlint // it is never wrapped
		end(nil) // a result, not a failure
	} else {
		end(err)
	}
	return h, err
}

// lockAll takes each name in turn. Each hold's context follows the one before,
// so the last stands for all. It returns ErrLost if an early name was lost
// while it waited for a later one.
func (m *Mutex) lockAll(ctx, parent context.Context, mode acquireMode) (*Hold, error) {
	outer, _ := parent.Value(holdKey{}).(*Hold)
	var last *Hold
	for _, key := range m.keys {
		h, err := m.lockKey(ctx, key, outer, mode.wait)
		if err != nil {
			if last != nil {
				_ = last.Unlock(ctx)
			}
			return nil, wrapError("acquire", key, err)
		}
		h.ctx.hold = h
		if last == nil {
			h.outer = outer
			h.grant.lease.InitContext(parent, &h.ctx.LeaseContext, mode.follow)
		} else {
			h.outer, h.joined = last, true
			h.grant.lease.InitContext(&last.ctx, &h.ctx.LeaseContext, true)
		}
		last = h
	}
	if last.joined && last.ctx.Err() != nil && parent.Err() == nil {
		_ = last.Unlock(ctx)
		return nil, ErrLost
	}
	if last.joined && m.options.fixed { // the fixed lease counts from now, however long the later names took
		for part := range last.iterateParts {
			if !part.reentered {
				part.grant.lease.StopRenewal()
			}
		}
	}
	return last, nil
}

// lockKey re-enters the nearest live hold of key among outer and the holds around it, or else acquires key.
func (m *Mutex) lockKey(ctx context.Context, key string, outer *Hold, wait bool) (*Hold, error) {
	if err := m.client.checkOpen(ctx); err != nil {
		return nil, err
	}
	for outer != nil && !outer.grant.covers(m, key) {
		outer = outer.outer
	}
	if outer != nil {
		if h, err := m.reenter(ctx, outer, wait); h != nil || err != nil {
			return h, err
		}
	}
	g, err := m.acquire(ctx, key, "", wait)
	if err != nil {
		return nil, err
	}
	return &Hold{grant: g}, nil
}

// checkOpen returns an error if the client is closed or ctx has ended.
func (c *Client) checkOpen(ctx context.Context) error {
	if err := c.runtime.CheckOpen(); err != nil {
		return err
	}
	return ctx.Err()
}
