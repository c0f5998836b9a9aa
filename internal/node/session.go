package node

import (
	"context"
	"errors"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/command"
	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/pool"
)

// Session is one borrower's exclusive use of a pooled connection.
// As a hook on that connection it makes cancellation work, and tracks the connection state that commands change.
type Session struct {
	node  *Node
	lease pool.Lease[*conn]
	conn  *redis.Conn

	mu                             sync.Mutex
	isDirty, isInMulti, isWatching bool
	isEnded, isRedirected          bool
}

// Borrow takes a connection out of the pool until End.
func (n *Node) Borrow(ctx context.Context) (*Session, error) {
	lease, err := n.borrowConn(ctx, Blocking)
	if err != nil {
		return nil, err
	}
	_ = lease.Conn().pinned.Close() // returns the socket to its client, for a handle that ends with the session
	return &Session{node: n, lease: lease}, nil
}

// Conn returns the session's handle, with hooks ahead of the session's own. Call it or Watch once.
func (s *Session) Conn(hooks []redis.Hook) *redis.Conn {
	s.conn = s.lease.Conn().client.Conn()
	s.addHooks(s.conn, hooks)
	return s.conn
}

// Watch runs fn in a go-redis transaction on the session's socket.
func (s *Session) Watch(ctx context.Context, hooks []redis.Hook, fn func(*redis.Tx) error) error {
	return s.lease.Conn().client.Watch(ctx, func(tx *redis.Tx) error {
		s.addHooks(tx, hooks)
		return fn(tx)
	})
}

func (s *Session) addHooks(handle interface{ AddHook(redis.Hook) }, hooks []redis.Hook) {
	for _, hook := range hooks {
		handle.AddHook(hook)
	}
	handle.AddHook(s)
}

// End returns the connection to the pool, or closes it if it has changed state or discard is set. It can be repeated.
func (s *Session) End(discard bool) {
	if s.mu.TryLock() {
		defer s.mu.Unlock()
	} else { // a command is still running
		s.lease.Destroy()
		return
	}
	if s.isEnded {
		return
	}
	s.isEnded = true
	if s.conn != nil {
		_ = s.conn.Close()
	}
	c := s.lease.Conn()
	if discard || s.isDirty || s.isInMulti || s.isWatching || c.socket.isClosed.Load() {
		s.lease.Destroy()
		return
	}
	c.pinned = c.client.Conn()
	s.lease.Release()
}

// Redirected reports whether a command was rejected because its slot has moved or is moving.
func (s *Session) Redirected() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.isRedirected
}

// DialHook changes nothing.
func (s *Session) DialHook(next redis.DialHook) redis.DialHook { return next }

// ProcessHook wraps one command in runCommands.
func (s *Session) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		s.runCommands(ctx, []redis.Cmder{cmd}, func() { cmd.SetErr(next(ctx, cmd)) })
		return cmd.Err()
	}
}

// ProcessPipelineHook wraps a pipeline in runCommands.
func (s *Session) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		var err error
		s.runCommands(ctx, cmds, func() { err = next(ctx, cmds) })
		if rediserr.IsReply(err) {
			return err
		}
		return PipelineError(cmds)
	}
}

func (s *Session) runCommands(ctx context.Context, cmds []redis.Cmder, run func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isEnded {
		Fail(cmds, rediserr.ErrClosed)
		return
	}
	if err := ctx.Err(); err != nil {
		Fail(cmds, err)
		return
	}
	socket := s.lease.Conn().socket
	for _, cmd := range cmds {
		if s.trackState(cmd).Has(command.Blocking) {
			socket.isBlocked.Store(true)
			defer socket.isBlocked.Store(false)
		}
	}
	wasDirty := s.isDirty
	s.isDirty = true // stays set after a panic, which may leave a command half written
	if s.node.runExchange(ctx, socket, cmds, run) {
		s.isDirty = wasDirty
	} else {
		socket.abort()
		if len(cmds) == 1 && command.Of(cmds[0]).Has(command.Read) {
			cmds[0].SetErr(rediserr.AsReadError(cmds[0].Err()))
		}
	}
	for _, cmd := range cmds {
		s.isRedirected = s.isRedirected || cmd.Err() != nil && ClassifyRejection(cmd.Err()) >= Migrating
	}
	if last := cmds[len(cmds)-1]; !s.isInMulti && command.Of(last).Has(command.Stateful) && redis.IsPermissionError(last.Err()) {
		s.isDirty = true // a denied EXEC or UNWATCH does not clear the state
	}
}

func (s *Session) trackState(cmd redis.Cmder) command.Traits {
	traits := command.Of(cmd)
	if !traits.Has(command.Stateful) {
		return traits
	}
	switch cmd.Name() {
	case "multi":
		s.isInMulti = true
	case "watch":
		s.isWatching = true
	case "unwatch":
		s.isWatching = false
	case "exec", "discard":
		s.isInMulti, s.isWatching = false, s.isWatching && !s.isInMulti
	default:
		s.isDirty = true
	}
	return traits
}

// PipelineError returns the error that a pipeline of cmds reports: a write of unknown
// outcome before a missing reply, that before an aborted transaction, and else the first.
func PipelineError(cmds []redis.Cmder) (worst error) {
	rank := 0
	for _, cmd := range cmds {
		err, errRank := cmd.Err(), 1
		switch {
		case err == nil:
			continue
		case err == redis.Nil: //nolint:errorlint // go-redis never wraps it
		case errors.Is(err, rediserr.ErrOutcomeUnknown):
			return err
		case !rediserr.IsReply(err):
			errRank = 3
		case redis.IsExecAbortError(err):
			errRank = 2
		}
		if errRank > rank {
			worst, rank = err, errRank
		}
	}
	return worst
}
