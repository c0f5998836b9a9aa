package router

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
)

// StateChange reports a new state of one node, or of the whole deployment.
type StateChange struct {
	// Addr is empty for the whole deployment.
	Addr  string
	State node.State
	// Reconnected is set when the deployment is connected again, or has a new master.
	Reconnected bool
	// Cause says why the state is not connected.
	Cause error
}

// states tracks the overall state, and calls the listeners in order on a goroutine of its own.
type states struct {
	logged atomic.Int64

	mu            sync.Mutex
	overall       node.State
	everConnected bool
	changed       chan struct{}
	listeners     map[int]func(StateChange)
	nextListener  int
	backlog       []StateChange
	// delivering is not nil while a goroutine delivers the backlog.
	delivering chan struct{}
}

func (s *states) init() {
	s.changed, s.listeners = make(chan struct{}), map[int]func(StateChange){}
}

// OnStateChange calls fn with each change until cancel is called.
func (r *Router) OnStateChange(fn func(StateChange)) (cancel func()) {
	s := &r.states
	s.mu.Lock()
	defer s.mu.Unlock()
	id := s.nextListener
	s.nextListener++
	s.listeners[id] = fn
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.listeners, id)
	}
}

// State returns the overall state: connected when every master is.
func (r *Router) State() node.State {
	r.states.mu.Lock()
	defer r.states.mu.Unlock()
	return r.states.overall
}

// WaitConnected returns when every master is connected.
func (r *Router) WaitConnected(ctx context.Context) error {
	for {
		r.states.mu.Lock()
		state, changed := r.states.overall, r.states.changed
		r.states.mu.Unlock()
		switch state {
		case node.Connected:
			return nil
		case node.Closed:
			return rediserr.ErrClosed
		default:
			r.Refresh()
		}
		select {
		case <-changed:
		case <-ctx.Done():
			if _, cause := r.computeState(); cause != nil {
				return fmt.Errorf("%w: %w", ctx.Err(), cause)
			}
			return ctx.Err()
		}
	}
}

// ListNodes returns the masters, and the replicas that may serve reads.
func (r *Router) ListNodes() (masters, replicas []*node.Node) {
	if lay := r.layout.Load(); lay != nil {
		for _, s := range lay.shards {
			masters, replicas = append(masters, s.master), append(replicas, s.replicas...)
		}
	}
	return masters, replicas
}

func (r *Router) computeState() (node.State, error) {
	masters, _ := r.ListNodes()
	if len(masters) == 0 {
		r.refresher.mu.Lock()
		defer r.refresher.mu.Unlock()
		return node.Connecting, r.refresher.failure
	}
	state := node.Connected
	for _, master := range masters {
		switch master.State() {
		case node.Connected:
		case node.Connecting:
			state = node.Connecting
		default:
			return node.Disconnected, master.Cause()
		}
	}
	return state, nil
}

func (r *Router) nodeChanged(n *node.Node, state node.State, cause error) {
	if r.closed.Load() {
		return
	}
	r.states.mu.Lock()
	r.states.notifyListeners(StateChange{Addr: n.Addr(), State: state, Cause: cause})
	r.states.mu.Unlock()
	r.states.publishOverall(r)
	if masters, _ := r.ListNodes(); state == node.Disconnected && slices.Contains(masters, n) {
		r.Refresh()
	}
}

func (s *states) publishOverall(r *Router) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state, cause := r.computeState()
	if state == s.overall || r.closed.Load() || state == node.Connecting {
		return
	}
	change := StateChange{State: state, Cause: cause, Reconnected: state == node.Connected && s.everConnected}
	s.everConnected = s.everConnected || state == node.Connected
	s.set(change)
	if change.Reconnected {
		r.Count("reconnect", 1)
	} else if state == node.Disconnected && isLogDue(&s.logged) {
		// The caller may hold the lock of a pipeline, and the application's handler may block or use the factory.
		r.spawn(func() { r.Logger().Warn("redis connection lost", "cause", cause) })
	}
}

// publishFailover reports a change of master that no connection failure preceded.
func (s *states) publishFailover() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.overall == node.Connected {
		s.notifyListeners(StateChange{State: node.Connected, Reconnected: true})
	}
}

func (s *states) set(change StateChange) {
	s.overall = change.State
	close(s.changed)
	s.changed = make(chan struct{})
	s.notifyListeners(change)
}

func (s *states) notifyListeners(change StateChange) {
	if len(s.listeners) == 0 {
		return
	}
	s.backlog = append(s.backlog, change)
	if s.delivering == nil {
		s.delivering = make(chan struct{})
		go s.deliver()
	}
}

func (s *states) deliver() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.backlog) > 0 {
		change := s.backlog[0]
		s.backlog = s.backlog[1:]
		for _, id := range slices.Sorted(maps.Keys(s.listeners)) {
			if listener := s.listeners[id]; listener != nil {
				s.mu.Unlock()
				listener(change)
				s.mu.Lock()
			}
		}
	}
	close(s.delivering)
	s.delivering = nil
}

func (s *states) close(ctx context.Context) {
	s.mu.Lock()
	s.set(StateChange{State: node.Closed, Cause: rediserr.ErrClosed})
	delivering := s.delivering
	s.mu.Unlock()
	if delivering != nil {
		select {
		case <-delivering:
		case <-ctx.Done():
		}
	}
}
