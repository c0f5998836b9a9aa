package subs

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/router"
)

// closeTimeout bounds the wait for goroutines at shutdown. A handshake with an
// unresponsive server ends only when the router closes its socket, which happens later.
const closeTimeout = 250 * time.Millisecond

// Kind selects the commands that subscribe to a channel.
type Kind uint8

// The kinds of channel.
const (
	Plain Kind = iota
	Pattern
	Sharded
	// Signal is Sharded on a cluster that has SPUBLISH and Plain elsewhere, as in Redisson.
	// It is for wake-up messages, which may be delivered twice across a failover.
	Signal
)

// Channel is a full channel name or pattern, with the key prefix already in it.
type Channel struct {
	Name string
	Kind Kind
}

// EventKind is the type of an Event.
type EventKind uint8

// The kinds of event.
const (
	Message EventKind = iota
	// Down reports that the subscription is lost. No message is delivered before the next Up.
	Down
	// Up reports that the server has confirmed the subscription again. Messages may have been missed.
	Up
)

// Event is what a listener receives. For a pattern's message, Channel is the channel that matched.
type Event struct {
	Kind    EventKind
	Channel string
	Payload string
}

// Manager holds the subscriptions of one router.
type Manager struct {
	router *router.Router
	ctx    context.Context // canceled on close
	stop   context.CancelFunc
	wg     sync.WaitGroup
	wake   chan struct{} // wakes the assigner

	// mu guards all entries and sockets. Listeners run under it, which orders their events.
	mu              sync.Mutex
	entries         map[Channel]*entry
	sockets         map[*node.Node][]*socket
	unassigned      []*entry // to assign to a socket now
	deferred        []*entry // to assign after a retry delay
	assignerRunning bool

	// Closed subscriptions have a lock of their own, so that Close may be called
	// from a listener, or under a lock that a listener takes.
	closedMu            sync.Mutex
	closedSubscriptions []*Subscription
}

// entry is one channel with its listeners. It is either assigned to a socket or queued for one.
type entry struct {
	Channel
	listeners  []*Subscription
	socket     *socket
	generation uint32 // counts assignments, to detect the confirmation of an earlier one
	failures   uint16 // consecutive
	active     bool   // the server has confirmed it on socket

	allowsDuplicates bool // every listener has subscribed to a Signal
	// lastNode is the node of the last confirmed subscription, which was lost at lostAt.
	lastNode *node.Node
	lostAt   time.Time
}

// Subscription is one listener.
type Subscription struct {
	manager  *Manager
	entry    *entry // nil once removed
	listener func(Event)
	ready    chan error // set until the first confirmation
	index    int32      // in entry.listeners
	failures int32      // seen while waiting for the first confirmation
	closed   atomic.Bool
}

// Of returns the manager of r. Call it before registering a close hook that relies on the manager.
func Of(r *router.Router) *Manager {
	return router.Shared(r, func() *Manager {
		m := &Manager{
			router:  r,
			wake:    make(chan struct{}, 1),
			entries: map[Channel]*entry{},
			sockets: map[*node.Node][]*socket{},
		}
		m.ctx, m.stop = context.WithCancel(context.Background())
		r.OnClose(m.close)
		return m
	})
}

// Subscribe adds a listener and returns once the server has confirmed the
// channel. ctx bounds only that wait. While Redis is unreachable it makes
// retry.attempts retries, then returns rediserr.ErrUnavailable.
//
// listener receives one event at a time, possibly before Subscribe returns. It must
// not block or call Subscribe. A panic in it is recovered and logged.
func (m *Manager) Subscribe(ctx context.Context, ch Channel, listener func(Event)) (*Subscription, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	isSignal := ch.Kind == Signal
	if isSignal {
		sharded, err := m.router.Sharded(ctx)
		if err != nil {
			return nil, err
		}
		ch.Kind = Plain
		if sharded {
			ch.Kind = Sharded
		}
	}
	s := &Subscription{manager: m, listener: listener}
	ready, err := m.addListener(ch, s, isSignal)
	if ready != nil {
		select {
		case err = <-ready:
		case <-ctx.Done():
			s.Close()
			err = ctx.Err()
		}
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Close removes the listener. It never blocks and may be called again, also from
// the listener. An event that is already being delivered may still arrive.
func (s *Subscription) Close() {
	if s.closed.Swap(true) {
		return
	}
	m := s.manager
	m.closedMu.Lock()
	m.closedSubscriptions = append(m.closedSubscriptions, s)
	m.closedMu.Unlock()
	signalWakeup(m.wake)
}

// Sync calls fn once every message published on ch so far has been delivered or
// lost, so that any later message is known to be newer than this call. fn runs like
// a listener, possibly before Sync returns. ch must not be a Signal.
func (m *Manager) Sync(ch Channel, fn func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e := m.entries[ch]; e != nil && e.socket != nil {
		e.socket.send(request{verb: ping, Channel: ch, onComplete: fn})
	} else {
		defer m.recoverListenerPanic(ch)
		fn()
	}
}

// addListener returns a Go channel that receives the result of the subscription,
// or nil if the server has already confirmed ch.
func (m *Manager) addListener(ch Channel, s *Subscription, isSignal bool) (<-chan error, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return nil, rediserr.ErrClosed
	}
	e := m.entries[ch]
	if e == nil {
		e = &entry{Channel: ch, allowsDuplicates: true}
		m.entries[ch] = e
		m.unassigned = append(m.unassigned, e)
		signalWakeup(m.wake)
		if !m.assignerRunning {
			m.assignerRunning = true
			m.wg.Go(m.runAssigner)
		}
	}
	e.allowsDuplicates = e.allowsDuplicates && isSignal
	s.entry, s.index = e, int32(len(e.listeners))
	e.listeners = append(e.listeners, s)
	if !e.active {
		s.ready = make(chan error, 1)
	}
	return s.ready, nil
}

// removeListener removes s, and unsubscribes from its channel if s was the last listener.
func (m *Manager) removeListener(s *Subscription) {
	e := s.entry
	if e == nil {
		return
	}
	s.entry, s.listener = nil, nil
	last := len(e.listeners) - 1
	e.listeners[s.index] = e.listeners[last]
	e.listeners[s.index].index = s.index
	e.listeners[last] = nil
	e.listeners = e.listeners[:last]
	if last > 0 {
		return
	}
	delete(m.entries, e.Channel)
	if e.socket != nil {
		e.socket.send(request{verb: unsubscribe, Channel: e.Channel})
		e.detach()
	}
	signalWakeup(m.wake)
}

// failEntry queues e for a retry. It returns err to the pending Subscribe calls if
// err is final or they have exhausted retry.attempts.
func (m *Manager) failEntry(e *entry, err error, final bool) {
	e.detach()
	e.failures = min(e.failures+1, 1000)
	for _, s := range slices.Backward(e.listeners) {
		if s.ready == nil {
			continue
		}
		s.failures++
		switch {
		case final:
			s.ready <- err
		case int(s.failures) > m.router.Config().Retry.Attempts:
			s.ready <- fmt.Errorf("%w: %w", rediserr.ErrUnavailable, err)
		default:
			continue
		}
		m.removeListener(s)
	}
	if len(e.listeners) > 0 {
		m.deferred = append(m.deferred, e)
		signalWakeup(m.wake)
	}
}

// detach removes the entry from its socket, if it has one.
func (e *entry) detach() {
	if e.socket == nil {
		return
	}
	e.socket.channelCount--
	if e.active {
		e.active, e.lastNode, e.lostAt = false, e.socket.node, time.Now()
		e.notifyListeners(Event{Kind: Down, Channel: e.Name})
	}
	e.socket = nil
}

// confirm records that the server has confirmed the subscription.
func (e *entry) confirm() {
	e.active, e.failures = true, 0
	e.notifyListeners(Event{Kind: Up, Channel: e.Name})
	for _, s := range e.listeners {
		if s.ready != nil {
			s.ready <- nil
			s.ready = nil
		}
	}
}

// notifyListeners delivers event to the listeners whose Subscribe has succeeded.
func (e *entry) notifyListeners(event Event) {
	for _, s := range e.listeners {
		if s.ready == nil && !s.closed.Load() {
			s.callListener(event)
		}
	}
}

func (s *Subscription) callListener(event Event) {
	defer s.manager.recoverListenerPanic(s.entry.Channel)
	s.listener(event)
}

// recoverListenerPanic must be deferred. Listeners run on the manager's goroutines,
// where a panic would terminate the process.
func (m *Manager) recoverListenerPanic(ch Channel) {
	if value := recover(); value != nil {
		stack := string(debug.Stack())
		m.wg.Go(func() { // outside the lock, because the log handler is the app's code
			m.router.Logger().Error("redis subscription listener panicked", "channel", ch.Name, "panic", value, "stack", stack)
		})
	}
}

func (m *Manager) close(ctx context.Context) error {
	m.mu.Lock()
	m.stop()
	for _, e := range m.entries {
		m.failEntry(e, rediserr.ErrClosed, true)
	}
	m.mu.Unlock()

	done := make(chan struct{})
	go func() {
		m.wg.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done():
	case <-time.After(closeTimeout):
	}
	return nil
}

func signalWakeup(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
