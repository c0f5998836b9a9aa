package lease

import (
	"context"
	"sync/atomic"
	"time"
)

// Context is a context.Context that ends with a lease, or earlier by Cancel.
// context.Cause returns the lease's cause. A lease can have any number of them.
//
// It allocates nothing until someone calls Done or sees that it has ended. Then it
// creates a standard context, to which derived contexts attach with no goroutine.
type Context struct {
	parent   context.Context
	lease    *Lease
	standard atomic.Pointer[standardContext]
	cause    error // set by Cancel, under the lease's mutex
	canceled atomic.Bool
	follow   bool
}

type standardContext struct {
	context.Context
	cancel context.CancelCauseFunc
}

// InitContext ties a zero Context to a started lease. c has parent's values. With
// follow it also has parent's deadline and ends when parent does.
func InitContext(parent context.Context, c *Context, l *Lease, follow bool) {
	c.parent, c.lease, c.follow = parent, l, follow
}

// Cancel ends c with context.Canceled and leaves the lease alone. If the lease
// has already ended, c keeps the lease's cause, and Cancel returns it.
func (c *Context) Cancel() error {
	l := c.lease
	err := l.Err()
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.cause != nil {
		return err
	}
	c.cause = l.cause
	if c.cause == nil {
		c.cause = context.Canceled
	}
	c.canceled.Store(true)
	if s := c.standard.Load(); s != nil {
		s.cancel(c.cause)
		delete(l.contexts, c)
	}
	return l.cause
}

// Deadline implements context.Context. The lease's own deadline moves, so it is not reported.
func (c *Context) Deadline() (time.Time, bool) {
	if c.follow {
		return c.parent.Deadline()
	}
	return time.Time{}, false
}

// Done implements context.Context.
func (c *Context) Done() <-chan struct{} { return c.getStandard().Done() }

// Err implements context.Context. It also reads the clock.
func (c *Context) Err() error {
	if !c.canceled.Load() && c.lease.Err() == nil && (!c.follow || c.parent.Err() == nil) {
		return nil
	}
	s := c.getStandard()
	<-s.Done() // the cancellation may still be propagating
	return s.Err()
}

// Value implements context.Context. The context package looks for a cause or a
// parent to attach to only after Err or Done, so it finds the standard context.
func (c *Context) Value(key any) any {
	if s := c.standard.Load(); s != nil {
		return s.Value(key)
	}
	return c.parent.Value(key)
}

// String keeps fmt from reading fields that other goroutines write.
func (c *Context) String() string { return "sdk.LeaseContext" }

// getStandard takes no lock once it has created the context: canceling a child,
// which happens under the lease's mutex, calls its parent's Done.
func (c *Context) getStandard() *standardContext {
	if s := c.standard.Load(); s != nil {
		return s
	}
	l := c.lease
	_ = l.Err() // a lease that is past its deadline ends now

	// Created outside the mutex: the parent may be a Context on the same lease.
	parent := c.parent
	if !c.follow {
		parent = context.WithoutCancel(parent)
	}
	created := new(standardContext)
	created.Context, created.cancel = context.WithCancelCause(parent)

	l.mu.Lock()
	defer l.mu.Unlock()
	if s := c.standard.Load(); s != nil {
		created.cancel(nil)
		return s
	}
	switch {
	case c.cause != nil:
		created.cancel(c.cause)
	case l.cause != nil:
		created.cancel(l.cause)
	default:
		if l.contexts == nil {
			l.contexts = make(map[*Context]struct{})
		}
		l.contexts[c] = struct{}{}
	}
	c.standard.Store(created)
	return created
}

// RemainingTTL returns how long c stays live if no further renewal is acknowledged
// and nobody ends it, and 0 once it has ended.
func (c *Context) RemainingTTL() time.Duration {
	remaining := c.lease.getDeadline() - c.lease.engine.now()
	if parent, ok := c.parent.(interface{ RemainingTTL() time.Duration }); ok && c.follow {
		remaining = min(remaining, parent.RemainingTTL())
	}
	if c.Err() != nil {
		return 0
	}
	return remaining
}
