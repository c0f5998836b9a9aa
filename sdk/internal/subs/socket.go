package subs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/node"
)

var errNodeDemoted = errors.New("the node is no longer a master")

type verb uint8

const (
	subscribe verb = iota
	unsubscribe
	// clearRejected is an unsubscribe that only clears go-redis's record of a rejected channel.
	clearRejected
	ping
)

// request is one command. Each names one channel, so that it has exactly one
// reply, a rejection concerns one channel, and no SSUBSCRIBE mixes slots.
type request struct {
	Channel
	verb       verb
	generation uint32
	entry      *entry // for subscribe
	onComplete func() // for ping: runs on its reply, or when the socket is dropped
}

// socket is one subscriber connection.
type socket struct {
	manager *Manager
	node    *node.Node
	ctx     context.Context // canceled when the socket is dropped
	stop    context.CancelFunc
	wake    chan struct{} // wakes the writer
	conn    *redis.PubSub // set by the reader's dial, if that succeeds

	// Guarded by the manager's lock.
	channelCount      int
	unsent            []request
	pending           []request // not yet answered, oldest first; includes unsent
	receivedSinceTick bool      // a reply or message arrived since the last heartbeat
}

func (m *Manager) openSocket(n *node.Node) *socket {
	s := &socket{manager: m, node: n, wake: make(chan struct{}, 1), pending: []request{{verb: ping}}}
	s.ctx, s.stop = context.WithCancel(m.ctx)
	m.sockets[n] = append(m.sockets[n], s)
	retired := n.Retired()
	dialed := make(chan struct{})
	m.wg.Go(func() { s.runReader(dialed) })
	m.wg.Go(func() {
		select {
		case <-retired:
			s.drop(errNodeDemoted)
		case <-s.ctx.Done():
		case <-dialed:
			s.drop(s.runWriter(retired))
		}
		if <-dialed; s.conn != nil {
			_ = s.conn.Close()
		}
	})
	return s
}

func (s *socket) attach(e *entry) {
	e.socket = s
	e.generation++
	s.channelCount++
	s.send(request{verb: subscribe, Channel: e.Channel, entry: e, generation: e.generation})
}

func (s *socket) send(r request) {
	s.unsent = append(s.unsent, r)
	s.pending = append(s.pending, r)
	signalWakeup(s.wake)
}

// drop closes the socket and queues its channels for reassignment.
func (s *socket) drop(cause error) {
	s.manager.mu.Lock()
	defer s.manager.mu.Unlock()
	s.dropLocked(cause)
}

// dropLocked is drop for a caller that holds the manager's lock.
func (s *socket) dropLocked(cause error) {
	if s.ctx.Err() != nil {
		return
	}
	s.stop()
	for len(s.pending) > 0 {
		s.completeOldestRequest()
	}
	m := s.manager
	m.sockets[s.node] = slices.DeleteFunc(m.sockets[s.node], func(other *socket) bool { return other == s })
	if len(m.sockets[s.node]) == 0 {
		delete(m.sockets, s.node)
	}
	if s.channelCount == 0 {
		return
	}
	err := fmt.Errorf("subscriber connection to %s: %w", s.node.Addr(), classifyError(cause))
	lost, final := 0, isFinal(err)
	for _, e := range m.entries {
		if e.socket == s {
			if e.active {
				lost++
			}
			m.failEntry(e, err, final)
		}
	}
	m.wg.Go(func() { // not under the lock: these may run the app's code
		m.router.Refresh()
		if lost > 0 {
			m.router.Count("subscription.lost", int64(lost))
			m.router.Logger().Warn("redis subscriptions lost, subscribing again", "channels", lost, "error", err)
		}
	})
}

// newCanceledContext returns a canceled context. After an error, go-redis redials
// with the caller's context and resubscribes in a way that mixes slots and hides
// the gap. With this one the dial fails, while I/O on the open socket still works.
func newCanceledContext(timeout time.Duration) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	if timeout > 0 {
		ctx, cancel = context.WithTimeout(ctx, timeout)
		cancel()
	}
	return ctx
}

// runWriter sends requests and heartbeats until the socket must be closed, and returns the cause.
func (s *socket) runWriter(retired <-chan struct{}) error {
	if s.conn == nil {
		return nil // the reader has dropped the socket
	}
	beat := newHeartbeat(s.manager)
	ticker := time.NewTicker(beat.interval)
	defer ticker.Stop()
	for {
		select {
		case <-s.wake:
			if err := s.flush(beat.replyTimeout); err != nil {
				return err
			}
		case <-ticker.C:
			s.manager.mu.Lock()
			beat.checkSocket(s)
			s.manager.mu.Unlock()
		case <-retired:
			return errNodeDemoted
		case <-s.ctx.Done():
			return nil
		}
	}
}

func (s *socket) flush(timeout time.Duration) error {
	s.manager.mu.Lock()
	batch := s.unsent
	s.unsent = nil
	s.manager.mu.Unlock()
	for _, r := range batch {
		if err := r.write(newCanceledContext(timeout), s.conn); err != nil {
			return err
		}
	}
	return nil
}

func (r request) write(ctx context.Context, conn *redis.PubSub) error {
	switch {
	case r.verb == ping:
		return conn.Ping(ctx)
	case r.verb == subscribe && r.Kind == Pattern:
		return conn.PSubscribe(ctx, r.Name)
	case r.verb == subscribe && r.Kind == Sharded:
		return conn.SSubscribe(ctx, r.Name)
	case r.verb == subscribe:
		return conn.Subscribe(ctx, r.Name)
	case r.Kind == Pattern:
		return conn.PUnsubscribe(ctx, r.Name)
	case r.Kind == Sharded:
		return conn.SUnsubscribe(ctx, r.Name)
	default:
		return conn.Unsubscribe(ctx, r.Name)
	}
}
