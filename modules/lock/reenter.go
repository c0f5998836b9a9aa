package lock

import (
	"context"
	"fmt"
)

// covers reports whether m on key would re-enter g.
func (g *grant) covers(m *Mutex, key string) bool {
	return g.key[0] == key && g.mutex.kind.layout == m.kind.layout // each client has its own layouts
}

// isLive needs the client's mutex.
func (h *Hold) isLive() bool { return !h.ended && h.grant.lease.Err() == nil }

// reenter returns a child of parent, or nil if parent has ended.
func (m *Mutex) reenter(ctx context.Context, parent *Hold, wait bool) (_ *Hold, err error) {
	c, g, heldKind := m.client, parent.grant, parent.grant.mutex.kind
	c.mu.Lock()
	live := parent.isLive()
	if parent.reentrySemaphore == nil {
		parent.reentrySemaphore = make(chan struct{}, 1)
	}
	c.mu.Unlock()
	switch {
	case !live:
		return nil, nil
	case heldKind.shared && !m.kind.shared:
		return nil, fmt.Errorf("%w: unlock the read hold before asking to write", ErrUpgrade)
	case m.kind.fenced && !heldKind.fenced:
		return nil, fmt.Errorf("%w: the outer hold has no token, so take it with Fenced", ErrUpgrade)
	}

	// Goroutines that share an exclusive hold's context exclude each other. Readers need not.
	exclusive := !heldKind.shared
	if exclusive {
		if ok, err := parent.acquireReentry(ctx, wait); !ok {
			return nil, err
		}
	}
	child := &Hold{grant: g, reentered: true}
	downgrade := exclusive && m.kind.shared
	if downgrade {
		// The read hold needs a grant of its own, to outlive the write hold.
		if child.grant, err = m.acquire(ctx, g.key[0], g.lease.ID(), wait); err != nil {
			<-parent.reentrySemaphore
			return nil, err
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if !downgrade && !parent.isLive() {
		if exclusive {
			<-parent.reentrySemaphore
		}
		return nil, nil
	}
	// A hold that has ended may have released its own parent's semaphore, and cannot be a parent.
	if exclusive && parent.ended {
		<-parent.reentrySemaphore
	} else if exclusive {
		child.parent, parent.hasDescendant = parent, true
	}
	if !downgrade {
		g.holdCount++
	}
	return child, nil
}

// acquireReentry takes the right to be the one child of h. It returns false and no error if h ends first.
func (h *Hold) acquireReentry(ctx context.Context, wait bool) (bool, error) {
	select {
	case h.reentrySemaphore <- struct{}{}:
		return true, nil
	default:
	}
	if !wait {
		return false, ErrLocked
	}
	select {
	case h.reentrySemaphore <- struct{}{}:
		return true, nil
	case <-h.ctx.Done():
	case <-ctx.Done():
	}
	return false, h.grant.mutex.client.checkOpen(ctx)
}
