package subs

import (
	"errors"
	"time"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/router"
)

// The retry delay is the router's backoff within these bounds, because a
// subscription is retried indefinitely and loses messages while it waits.
const (
	minRetryDelay = 5 * time.Millisecond
	maxRetryDelay = 500 * time.Millisecond
)

// broadcastDelay is the time allowed for a message to reach every node of a cluster.
// The node that receives a PUBLISH delivers it at once, and the others when it arrives
// over the cluster bus, which stalls during a failover. A channel that moved to
// another node sooner could receive messages that it has already delivered.
const broadcastDelay = time.Second

// runAssigner assigns channels to sockets, and returns when there is no channel left.
// Deferred channels share one timer, so an outage costs one dial per retry.
func (m *Manager) runAssigner() {
	var retry <-chan time.Time
	changed := m.router.Changed()
	for {
		m.mu.Lock()
		m.removeClosedSubscriptions()
		if len(m.entries) == 0 {
			m.assignerRunning, m.unassigned, m.deferred = false, nil, nil
			m.mu.Unlock()
			return
		}
		batch := m.unassigned
		m.unassigned = nil
		if retry == nil && len(m.deferred) > 0 {
			retry = time.After(min(max(m.router.Backoff(int(m.deferred[0].failures)), minRetryDelay), maxRetryDelay))
		}
		m.mu.Unlock()

		m.assignChannels(batch)

		select {
		case <-m.ctx.Done():
			return
		case <-m.wake:
			continue
		case <-changed:
			changed = m.router.Changed()
			m.reassignChannels()
		case <-retry:
		}
		retry = nil
		m.mu.Lock()
		m.unassigned, m.deferred = append(m.unassigned, m.deferred...), nil
		m.mu.Unlock()
	}
}

func (m *Manager) removeClosedSubscriptions() {
	m.closedMu.Lock()
	closed := m.closedSubscriptions
	m.closedSubscriptions = nil
	m.closedMu.Unlock()
	for _, s := range closed {
		m.removeListener(s)
	}
}

func (m *Manager) assignChannels(batch []*entry) {
	var (
		master *node.Node
		err    error
		slow   bool
	)
	for _, e := range batch {
		// If a lookup waited for Redis and failed, its error applies to the rest of the batch.
		if err == nil || !slow {
			start := time.Now()
			master, err = m.router.Master(m.ctx, e.Name)
			slow = time.Since(start) > minRetryDelay
			if err != nil {
				m.router.Refresh()
			}
		}
		m.mu.Lock()
		switch {
		case len(e.listeners) == 0 || m.ctx.Err() != nil:
		case err != nil:
			m.failEntry(e, err, isFinal(err))
		case m.mayReceiveDuplicates(e, master):
			m.deferred = append(m.deferred, e)
			signalWakeup(m.wake)
		default:
			m.selectSocket(master, e.Channel).attach(e)
		}
		m.mu.Unlock()
	}
}

// mayReceiveDuplicates reports whether target may still deliver messages that e has
// received from its previous node.
func (m *Manager) mayReceiveDuplicates(e *entry, target *node.Node) bool {
	isBroadcast := m.router.Clustered() && e.Kind != Sharded
	return isBroadcast && !e.allowsDuplicates && e.lastNode != target && time.Since(e.lostAt) < broadcastDelay
}

// isFinal reports whether an immediate retry cannot succeed.
func isFinal(err error) bool {
	return router.Permanent(err) || errors.Is(err, rediserr.ErrClosed)
}

// selectSocket returns the first socket below its channel limit, or else a new one,
// or else, if the pool is full, the one with the fewest channels.
func (m *Manager) selectSocket(master *node.Node, ch Channel) *socket {
	// go-redis reports plain and sharded messages alike, so a plain and a sharded
	// channel of one name must not share a socket.
	var excluded *socket
	if counterpart := m.entries[ch.getCounterpart()]; counterpart != nil {
		excluded = counterpart.socket
	}
	limits := m.router.Config().Subscriptions
	var leastLoaded *socket
	for _, s := range m.sockets[master] {
		switch {
		case s == excluded:
		case s.channelCount < limits.PerConnection:
			return s
		case leastLoaded == nil || s.channelCount < leastLoaded.channelCount:
			leastLoaded = s
		}
	}
	if leastLoaded != nil && len(m.sockets[master]) >= limits.PoolSize {
		return leastLoaded
	}
	return m.openSocket(master)
}

// getCounterpart returns the sharded channel with the name of a plain one, and the reverse.
func (ch Channel) getCounterpart() Channel {
	switch ch.Kind {
	case Plain:
		ch.Kind = Sharded
	case Sharded:
		ch.Kind = Plain
	default:
	}
	return ch
}

// reassignChannels moves the channels whose master has changed. A cluster broadcasts plain
// messages to every node, so there only sharded channels follow their slot.
func (m *Manager) reassignChannels() {
	var assigned []*entry
	clustered := m.router.Clustered()
	m.mu.Lock()
	for _, e := range m.entries {
		if e.socket != nil && (e.Kind == Sharded || !clustered) {
			assigned = append(assigned, e)
		}
	}
	m.mu.Unlock()

	for _, e := range assigned {
		master, err := m.router.Master(m.ctx, e.Name)
		if err != nil {
			return // the next topology change repeats the check
		}
		m.mu.Lock()
		if e.socket != nil && e.socket.node != master {
			e.socket.send(request{verb: unsubscribe, Channel: e.Channel})
			e.detach()
			m.unassigned = append(m.unassigned, e)
		}
		m.mu.Unlock()
	}
}
