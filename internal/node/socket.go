package node

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rediboot/rediboot/internal/rediserr"
)

// noReadDeadline is the extraTimeout of a blocking command whose timeout is unknown.
const noReadDeadline time.Duration = -1

// socket is a connection that records whether it was written to, and that its node can close.
// It hides the system socket from go-redis, which would peek at it with a system call before each command.
type socket struct {
	net.Conn
	owner    *socketSet
	isClosed atomic.Bool
	// isBlocked marks a subscriber or a blocking command, which does not finish by itself.
	isBlocked  atomic.Bool
	hasWritten atomic.Bool
	// extraTimeout extends the read deadline for a command that blocks on the server.
	extraTimeout time.Duration
	// isReadable is nil if the connection is not a system socket.
	isReadable func() bool
	// interruptRead expires the read deadline, and then signals interrupted.
	interruptRead func()
	interrupted   chan struct{}
}

func (s *socket) isSystemSocket() bool { return s.isReadable != nil }

// Read and Write recover, because the connection may be a type of the application's.
func (s *socket) Read(p []byte) (_ int, err error) {
	defer rediserr.RecoverPanic(&err)
	return s.Conn.Read(p)
}

func (s *socket) Write(p []byte) (n int, err error) {
	defer rediserr.RecoverPanic(&err)
	n = len(p) // after a panic, any part may have been written
	defer func() { s.hasWritten.CompareAndSwap(false, n > 0) }()
	return s.Conn.Write(p)
}

func (s *socket) SetReadDeadline(t time.Time) error {
	if s.extraTimeout == noReadDeadline {
		t = time.Time{}
	} else if !t.IsZero() {
		t = t.Add(s.extraTimeout)
	}
	return s.Conn.SetReadDeadline(t)
}

// clearDeadlines removes the deadlines that go-redis left.
func (s *socket) clearDeadlines() { _ = s.SetDeadline(time.Time{}) }

// runInterruptibleRead calls read, and interrupts it through the read deadline when ctx ends. The socket stays usable.
func (s *socket) runInterruptibleRead(ctx context.Context, read func() error) (isInterrupted bool, err error) {
	if ctx.Done() == nil {
		return false, read()
	}
	stop := context.AfterFunc(ctx, s.interruptRead)
	if err = read(); stop() {
		return false, err
	}
	<-s.interrupted
	s.clearDeadlines()
	return true, err
}

func (s *socket) Close() (err error) {
	defer rediserr.RecoverPanic(&err)
	if !s.isClosed.Swap(true) {
		s.owner.remove(s)
		// No TLS close_notify: writing it can block on an unresponsive peer.
		_ = unwrapTLS(s.Conn).Close()
	}
	return nil
}

func (s *socket) abort() { _ = s.Close() }

func unwrapTLS(conn net.Conn) net.Conn {
	if tlsConn, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return tlsConn.NetConn()
	}
	return conn
}

// socketSet is the open sockets of a node.
type socketSet struct {
	mu       sync.Mutex
	open     map[*socket]struct{}
	isClosed bool
}

func (set *socketSet) add(conn net.Conn) *socket {
	s := &socket{Conn: conn, owner: set, isReadable: newPeekFunc(conn), interrupted: make(chan struct{}, 1)}
	s.interruptRead = func() {
		_ = conn.SetReadDeadline(time.Unix(1, 0))
		s.interrupted <- struct{}{}
	}
	set.mu.Lock()
	if set.open == nil {
		set.open = map[*socket]struct{}{}
	}
	set.open[s] = struct{}{}
	isClosed := set.isClosed
	set.mu.Unlock()
	if isClosed {
		s.abort()
	}
	return s
}

func (set *socketSet) remove(s *socket) {
	set.mu.Lock()
	defer set.mu.Unlock()
	delete(set.open, s)
}

func (set *socketSet) list() []*socket {
	set.mu.Lock()
	defer set.mu.Unlock()
	return slices.Collect(maps.Keys(set.open))
}

func (set *socketSet) abortBlocked() {
	for _, s := range set.list() {
		if s.isBlocked.Load() {
			s.abort()
		}
	}
}

// close closes every socket, and each one that is added later.
func (set *socketSet) close() {
	set.mu.Lock()
	set.isClosed = true
	set.mu.Unlock()
	for _, s := range set.list() {
		s.abort()
	}
}
