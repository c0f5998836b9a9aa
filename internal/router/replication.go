package router

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/replication"
	"github.com/rediboot/rediboot/properties"
)

// replicationStatus is the router's replication state that belongs to no single shard.
type replicationStatus struct {
	isTracking atomic.Bool
	// longestGrace is the longest period that GraceRemaining was given. It stands for the lease.
	longestGrace atomic.Int64
	// summary is from the last inspection. summaryRequests counts the callers that wait for a new one.
	summary         atomic.Pointer[summary]
	summaryRequests atomic.Int32
	hasLogged       bool

	mu sync.Mutex
	// updated is closed and cleared by each observation and each new layout.
	updated   chan struct{}
	listeners map[*func()]bool
	// redirectTimes holds when a MOVED reply last named each node that is not a master in the layout.
	redirectTimes map[*node.Node]time.Time
}

// shardTracker is the replication state of one shard. It outlives changes of the shard's master.
type shardTracker struct {
	// state is nil until the master has replied to a probe.
	state atomic.Pointer[replication.State]
	// needsRetire says that the master's address has led to a second server, so older connections must go.
	needsRetire atomic.Bool
	redialTime  time.Time

	mu      sync.Mutex
	tracker replication.Tracker
}

// update runs fn on the tracker and publishes the resulting state.
func (t *shardTracker) update(fn func(*replication.Tracker)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fn(&t.tracker)
	t.state.Store(t.tracker.State())
}

// getVerifiedState returns the state if it describes the process that master now is, and otherwise nil.
func (t *shardTracker) getVerifiedState(master *node.Node) *replication.State {
	if state := t.state.Load(); state != nil && state.IsVerified && state.Addr == master.Addr() {
		return state
	}
	return nil
}

// TrackReplicas declares that a module which needs acknowledgement is in use, so masters and
// replicas are observed each second. It is idempotent and does no I/O.
func (r *Router) TrackReplicas() {
	if !r.replication.isTracking.Load() && !r.replication.isTracking.Swap(true) && r.layout.Load() != nil {
		r.Refresh()
	}
}

// IsTrackingReplicas reports whether TrackReplicas has been called.
func (r *Router) IsTrackingReplicas() bool { return r.replication.isTracking.Load() }

// GraceRemaining is positive while the master of key may lack earlier grants: for period after it restarted, or was
// promoted without being a required replica, and for the moment in which a new master has not been observed yet.
// Call it before a grant is sent, with Acks, and again after its reply.
func (r *Router) GraceRemaining(key string, period time.Duration) time.Duration {
	if longest := &r.replication.longestGrace; int64(period) > longest.Load() {
		longest.Store(int64(period))
	}
	lay := r.layout.Load()
	if lay == nil || period <= 0 {
		return 0
	}
	s := lay.shardFor(key)
	if s == nil {
		return 0
	}
	state := s.tracker.state.Load()
	if state == nil {
		return 0
	}
	var remaining time.Duration
	if !state.GraceStart.IsZero() {
		remaining = max(period-time.Since(state.GraceStart), 0)
	}
	if !state.IsVerified || state.Addr != s.master.Addr() {
		return max(remaining, min(period, minRefreshInterval))
	}
	return remaining
}

// OnMasterChange calls fn after any change or restart of a master, until cancel is called.
// fn must not block. It implies TrackReplicas.
func (r *Router) OnMasterChange(fn func()) (cancel func()) {
	r.TrackReplicas()
	status := &r.replication
	status.mu.Lock()
	defer status.mu.Unlock()
	if status.listeners == nil {
		status.listeners = map[*func()]bool{}
	}
	status.listeners[&fn] = true
	return func() {
		status.mu.Lock()
		defer status.mu.Unlock()
		delete(status.listeners, &fn)
	}
}

func (s *replicationStatus) notifyMasterChange() {
	s.mu.Lock()
	listeners := slices.Collect(maps.Keys(s.listeners))
	s.mu.Unlock()
	for _, listener := range listeners {
		(*listener)()
	}
}

func (s *replicationStatus) notifyUpdate() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.updated != nil {
		close(s.updated)
		s.updated = nil
	}
}

func (s *replicationStatus) getUpdateSignal() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.updated == nil {
		s.updated = make(chan struct{})
	}
	return s.updated
}

// waitForState requests discoveries until condition holds. It returns false if deadline, ctx or the router ends first.
func (r *Router) waitForState(ctx context.Context, deadline time.Time, condition func() bool) bool {
	timeout, refresh := time.NewTimer(time.Until(deadline)), time.NewTicker(4*minRefreshInterval)
	defer timeout.Stop()
	defer refresh.Stop()
	r.Refresh()
	for {
		updated := r.replication.getUpdateSignal()
		if condition() {
			return true
		}
		select {
		case <-updated:
		case <-refresh.C:
			r.Refresh()
		case <-timeout.C:
			return false
		case <-ctx.Done():
			return false
		case <-r.life.Done():
			return false
		}
	}
}

// recordRedirect notes that a MOVED reply named n, which the layout does not have as a master.
func (s *replicationStatus) recordRedirect(n *node.Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.redirectTimes == nil {
		s.redirectTimes = map[*node.Node]time.Time{}
	}
	maps.DeleteFunc(s.redirectTimes, func(_ *node.Node, at time.Time) bool { return time.Since(at) > nodeRetention })
	s.redirectTimes[n] = time.Now()
}

func (s *replicationStatus) isRedirectTarget(n *node.Node) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.redirectTimes[n]) < replication.ExclusionDelay
}

// IsSingleServer reports whether n is known to be one Redis server, and not a sharding proxy.
// A cluster node counts as one, because it rejects keys of other slots.
func (r *Router) IsSingleServer(n *node.Node) bool {
	return r.clustered || r.mode == properties.ModeEmbedded || r.nodes.getProber(n).IsSingleServer()
}
