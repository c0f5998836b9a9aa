package tree

import (
	"context"
	"errors"
	"strconv"
	"sync"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/sdk"
)

// Session owns ephemeral nodes in one tree. It is renewed in the background
// until it is closed or expires, and it cannot be resumed after that.
type Session struct {
	tree  *Tree
	lease *sdk.Lease
	ctx   sdk.LeaseContext

	mu sync.Mutex
	// lastCreated is the revision of the newest node created in the session. A server
	// that has the session but not that revision has lost nodes, so the session expires.
	lastCreated int64
}

// sessionContextKey finds the session of one tree in a context.
type sessionContextKey struct {
	factory  *factory.Factory
	treeName string
}

type defaultSessionKey struct {
	treeName string
	policy   *writePolicy
}

// Session returns the session in which this client creates the tree's ephemeral
// nodes by default. It opens one on first use, and a new one after that has ended.
func (t *Tree) Session(ctx context.Context) (_ *Session, err error) {
	defer wrapError(&err, "open a session in", t.name)
	return t.getDefaultSession(ctx)
}

// NewSession opens a session of the caller's own, which the caller must close.
// ctx bounds only the opening.
func (t *Tree) NewSession(ctx context.Context) (_ *Session, err error) {
	defer wrapError(&err, "open a session in", t.name)
	return t.openSession(ctx, ctx, nil)
}

// ID returns the id that the session's nodes carry in [Node.Session].
func (s *Session) ID() string { return s.lease.ID() }

// Context returns a context that ends with the session, with the cause
// [ErrSessionExpired] or [ErrSessionClosed]. When renewals fail, it ends before the
// server removes the session's nodes. [Ephemeral] nodes that are created with it,
// or with a context derived from it, belong to this session.
func (s *Session) Context() context.Context { return &s.ctx }

// Create is [Tree.Create] for an ephemeral node of this session.
func (s *Session) Create(ctx context.Context, path string, data []byte, opts ...CreateOption) (string, error) {
	return s.tree.Create(s.addToContext(ctx), path, data, append([]CreateOption{Ephemeral()}, opts...)...)
}

// Close ends the session and removes its nodes. It may be called again, and with
// the session's own context. If it fails, the nodes are removed when the lease expires.
func (s *Session) Close(ctx context.Context) (err error) {
	defer wrapError(&err, "close a session in", s.tree.name)
	s.lease.End(ErrSessionClosed)
	err = s.lease.Release(ctx)
	if err == s.lease.Err() || errors.Is(err, sdk.ErrReleased) { //nolint:errorlint // a failed removal wraps the cause
		return nil
	}
	return err
}

func (s *Session) addToContext(ctx context.Context) context.Context {
	return context.WithValue(ctx, sessionContextKey{s.tree.client.factory, s.tree.name}, s)
}

func (s *Session) getLastCreated() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strconv.FormatInt(s.lastCreated, 10)
}

// createEphemeral creates a node in the session that ctx carries, or else in the default session.
func (t *Tree) createEphemeral(ctx context.Context, path, data, flags string) (_ string, err error) {
	s, ok := ctx.Value(sessionContextKey{t.client.factory, t.name}).(*Session)
	if !ok {
		if s, err = t.getDefaultSession(ctx); err != nil {
			return "", err
		}
	}
	if err := s.lease.Err(); err != nil {
		return "", err
	}
	// The node is a grant: on a master that has lost data, its path may still have an owner.
	if err := s.lease.CheckMaster(ctx); err != nil {
		return "", err
	}
	results, err := t.runScript(ctx, createScript, path, data, flags, s.ID(), s.getLastCreated())
	if err == nil {
		if masterErr := s.lease.CheckMaster(context.WithoutCancel(ctx)); masterErr != nil { // the master changed during the call
			err = errors.Join(ErrSessionExpired, masterErr)
		}
	}
	if errors.Is(err, ErrSessionExpired) {
		t.client.runtime.RevokeLease(s.ID())
		_ = s.Close(ctx) // continues in the background
	}
	if err != nil {
		return "", err
	}
	revision, _ := strconv.ParseInt(results[1], 10, 64)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastCreated = max(s.lastCreated, revision)
	return results[0], nil
}

func (t *Tree) getDefaultSession(ctx context.Context) (s *Session, err error) {
	c, key := t.client, defaultSessionKey{t.name, t.policy}
	// The exclusive queue lets one caller at a time open the session.
	queue := sdk.WaitOptions{Queue: t.keys.sessions, Order: sdk.OrderExclusive}
	waitErr := c.runtime.WaitUntil(ctx, queue, func(ctx context.Context) (sdk.Attempt, error) {
		c.mu.Lock()
		s = c.defaultSessions[key]
		c.mu.Unlock()
		if s == nil || s.lease.Err() != nil {
			if s, err = t.openSession(ctx, context.Background(), s); err == nil {
				c.mu.Lock()
				c.defaultSessions[key] = s
				c.mu.Unlock()
			}
		}
		return sdk.Attempt{Done: true}, nil
	})
	return s, errors.Join(waitErr, err)
}

// openSession starts a session whose context has the values of parent. If replaced is
// not nil, it must have ended, and the server removes its nodes in the same step.
func (t *Tree) openSession(ctx, parent context.Context, replaced *Session) (*Session, error) {
	if t.err != nil {
		return nil, t.err
	}
	s, ttl, replacedID := &Session{tree: t}, t.client.runtime.LeaseProperties().Lease, ""
	if replaced != nil {
		replacedID = replaced.ID()
	}
	request := sdk.LeaseRequest{
		Keys:         []string{t.keys.sessions, t.keys.nodes},
		TTL:          ttl,
		GetRenewArgs: func() []string { return []string{s.getLastCreated()} },
		Acquire: func(ctx context.Context, id string) (sdk.Attempt, error) {
			_, err := t.runScript(ctx, openScript, id, sdk.FormatMillis(ttl), replacedID)
			return sdk.Attempt{Done: err == nil}, err
		},
		Release: func(ctx context.Context, id string) (sdk.ReleaseResult, error) {
			_, err := t.runScript(ctx, closeScript, id)
			return sdk.ReleaseResult{WasHeld: true}, err
		},
	}
	var err error
	if s.lease, err = t.policy.sessions.TryAcquireLease(ctx, request); err != nil {
		return nil, err
	}
	s.lease.InitContext(s.addToContext(parent), &s.ctx, false)
	return s, nil
}
