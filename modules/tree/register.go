package tree

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
)

// Registration keeps a set of ephemeral nodes in a tree, across sessions.
type Registration struct {
	tree     *Tree
	register func(context.Context) error
	cancel   context.CancelFunc
	done     chan struct{}

	// Owned by maintainRegistration until done is closed.
	session  *Session
	closeErr error
}

// Register runs fn in a new session, and again in another whenever that one has
// ended and Redis can be reached: it is the callback for registering after a reconnect.
//
// fn gets the session's context, so the [Ephemeral] nodes that it creates with it
// belong to the session, and it may keep the context to detect the end. fn must return.
// If it fails, the session is closed, so that the next run starts without its nodes.
//
// The first run is on the caller's goroutine and is bounded by ctx, and Register returns its
// error. A later run that fails or panics is logged, and repeated with backoff.
func (t *Tree) Register(ctx context.Context, fn func(ctx context.Context) error) (_ *Registration, err error) {
	defer wrapError(&err, "register in", t.name)
	if fn == nil {
		return nil, errors.New("fn is nil")
	}
	r := &Registration{tree: t, register: fn, done: make(chan struct{})}
	if err := r.runInNewSession(ctx); err != nil {
		return nil, err
	}

	ctx, r.cancel = context.WithCancel(context.WithoutCancel(ctx))
	err = t.client.runtime.StartTask(func(taskCtx context.Context) {
		defer close(r.done)
		defer context.AfterFunc(taskCtx, r.cancel)()
		defer func() { r.closeErr = r.session.Close(context.WithoutCancel(ctx)) }()
		r.maintainRegistration(ctx)
	})
	if err != nil {
		return nil, err // the client is closing, and removes the session
	}
	return r, nil
}

// Close stops registering, ends the session and removes its nodes. It waits for a
// running fn, so fn must not call it. It may be called again.
func (r *Registration) Close(ctx context.Context) (err error) {
	r.cancel()
	select {
	case <-r.done:
		return r.closeErr
	case <-ctx.Done():
		return fmt.Errorf("tree: stop registering in %.200q: %w", r.tree.name, ctx.Err())
	}
}

// runInNewSession calls register in a new session, which it closes unless register succeeds before ctx ends.
func (r *Registration) runInNewSession(ctx context.Context) error {
	s, err := r.tree.openSession(ctx, ctx, r.session)
	if err != nil {
		return err
	}
	r.session = s
	succeeded := false
	defer func() { // also when register panics
		if !succeeded {
			_ = s.Close(s.Context())
		}
	}()
	stop := context.AfterFunc(ctx, func() { s.lease.End(ErrSessionClosed) })
	err = r.register(s.Context())
	if !stop() {
		return errors.Join(ctx.Err(), err)
	}
	succeeded = err == nil
	return err
}

// maintainRegistration registers again each time the session ends, until ctx ends.
func (r *Registration) maintainRegistration(ctx context.Context) {
	rt := r.tree.client.runtime
	for ctx.Err() == nil {
		select {
		case <-r.session.Context().Done():
		case <-ctx.Done():
		}
		for attempt := range rt.Attempts(ctx) {
			if attempt == 0 {
				continue // back off first, in case every session ends at once
			}
			err := r.runWithRecover(ctx)
			if err == nil || ctx.Err() != nil {
				break
			}
			if attempt&(attempt-1) == 0 { // the 1st, 2nd, 4th failure and so on
				rt.Logger().Warn("tree: could not register again", "tree", r.tree.name, "failures", attempt, "error", err)
			}
		}
	}
}

func (r *Registration) runWithRecover(ctx context.Context) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("fn panicked: %v\n%s", value, debug.Stack())
		}
	}()
	return r.runInNewSession(ctx)
}
