package router

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/replication"
	"github.com/rediboot/rediboot/internal/timeutil"
	"github.com/rediboot/rediboot/internal/topology"
)

const (
	// failureRefreshInterval is the time between discoveries while anything is failing or changing.
	failureRefreshInterval = 250 * time.Millisecond
	// minRefreshInterval is the least time between discoveries, however many callers request one.
	minRefreshInterval = 25 * time.Millisecond
	// logInterval limits each kind of log line that can repeat quickly.
	logInterval = 5 * time.Second
)

// refresher is the state of the goroutine that discovers the topology.
type refresher struct {
	start     sync.Once
	requested chan struct{}
	pinging   sync.Map // of *node.Node
	logged    atomic.Int64

	mu        sync.Mutex
	discovery *discovery
	changed   chan struct{}
	failure   error
	onChange  func()
}

// discovery is the result that callers of Discover wait for.
type discovery struct {
	done chan struct{}
	err  error
}

func (f *refresher) init() {
	f.requested = make(chan struct{}, 1)
	f.discovery = &discovery{done: make(chan struct{})}
	f.changed = make(chan struct{})
}

// finishDiscovery wakes the callers of Discover with err, which is nil for success.
func (f *refresher) finishDiscovery(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.discovery.err, f.failure = err, err
	close(f.discovery.done)
	f.discovery = &discovery{done: make(chan struct{})}
}

// Refresh requests a discovery now.
func (r *Router) Refresh() {
	r.refresher.start.Do(func() {
		r.spawn(r.refreshUntilClosed)
		if notifier, ok := r.source.(topology.Notifier); ok {
			r.spawn(func() { notifier.Notify(r.life, r.Refresh) })
		}
	})
	select {
	case r.refresher.requested <- struct{}{}:
	default:
	}
}

// Discover waits for a discovery and returns its error.
func (r *Router) Discover(ctx context.Context) error {
	r.refresher.mu.Lock()
	discovery := r.refresher.discovery
	r.refresher.mu.Unlock()
	r.Refresh()
	select {
	case <-discovery.done:
		return discovery.err
	case <-r.life.Done():
		return rediserr.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Changed returns a channel that closes at the next change of topology.
func (r *Router) Changed() <-chan struct{} {
	r.refresher.mu.Lock()
	defer r.refresher.mu.Unlock()
	return r.refresher.changed
}

// OnChange sets the one function that is called at each change of topology. It must not block.
func (r *Router) OnChange(fn func()) {
	r.refresher.mu.Lock()
	defer r.refresher.mu.Unlock()
	r.refresher.onChange = fn
}

func (r *Router) refreshUntilClosed() {
	ticker := time.NewTicker(failureRefreshInterval)
	defer ticker.Stop()
	var last time.Time
	var err error
	for {
		select {
		case <-r.life.Done():
			return
		case <-r.refresher.requested:
		case <-ticker.C:
			isDue := time.Since(last) >= r.getRefreshPeriod()-failureRefreshInterval/2
			if !r.hasUnhealthyNode() && err == nil && !isDue && !r.isReplicationChanging() {
				continue
			}
		}
		last = time.Now()
		var inspected []*inspection
		inspected, err = r.discoverLayout()
		// Replicas are observed even if the discovery failed: a failover may be about to promote one.
		if lay := r.layout.Load(); lay != nil {
			r.inspectLayout(lay, inspected)
		}
		r.refresher.finishDiscovery(err)
		r.states.publishOverall(r)
		r.pingNodes(err != nil || r.reads.timed())
		_ = timeutil.SleepContext(r.life, minRefreshInterval)
	}
}

func (r *Router) getRefreshPeriod() time.Duration {
	if r.IsTrackingReplicas() {
		return min(r.source.Period(), replication.DiscoveryInterval)
	}
	return r.source.Period()
}

func (r *Router) listAllNodes() []*node.Node {
	masters, replicas := r.ListNodes()
	return slices.Concat(masters, replicas)
}

func (r *Router) hasUnhealthyNode() (isUnhealthy bool) {
	for _, n := range r.listAllNodes() { // Stalled measures from its last call, so every node is asked
		isUnhealthy = n.Stalled() || n.State() != node.Connected || isUnhealthy
	}
	return isUnhealthy
}

// pingNodes pings the nodes that are not connected, or all of them.
func (r *Router) pingNodes(all bool) {
	for _, n := range r.listAllNodes() {
		if n.State() == node.Connected && !all {
			continue
		}
		if _, isPinging := r.refresher.pinging.LoadOrStore(n, true); !isPinging {
			r.spawn(func() {
				defer r.refresher.pinging.Delete(n)
				_ = n.Ping(r.life) // the node records the outcome
			})
		}
	}
}

// discoverLayout publishes the source's layout if it has changed. It inspects each promoted
// master first, so that the first grant on it finds its grace period decided, and returns those inspections.
func (r *Router) discoverLayout() (inspected []*inspection, err error) {
	found, err := r.source.Discover(r.life)
	if err != nil {
		return nil, err
	}
	next, err := r.newLayout(found)
	if err != nil {
		return nil, err
	}
	defer r.nodes.closeUnused()
	defer r.sentinels.closeUnused()
	r.detectProxies(next)

	old := r.layout.Load()
	isSame := old != nil && reflect.DeepEqual(old.found, found)
	if isSame && !old.hasMovedSlot.Load() {
		return nil, nil
	}
	if r.clustered {
		next.assignSlots()
	}
	next.inheritTrackers(old)
	inspected = r.inspectShards(next, func(s *shard) bool {
		state := s.tracker.state.Load()
		return state != nil && state.Addr != s.master.Addr()
	})
	r.layout.Store(next)
	r.replication.notifyUpdate()
	if old != nil && !isSame {
		r.retireFormerMasters(old, next)
	}

	r.refresher.mu.Lock()
	defer r.refresher.mu.Unlock()
	close(r.refresher.changed)
	r.refresher.changed = make(chan struct{})
	if r.refresher.onChange != nil && old != nil && !isSame {
		r.refresher.onChange()
	}
	return inspected, nil
}

// retireFormerMasters replaces the sockets to the masters of old that are not masters in next, and reports the change.
func (r *Router) retireFormerMasters(old, next *layout) {
	var former, masters []string
	for _, s := range old.shards {
		if next.shardOf(s.master) == nil {
			s.master.Retire()
			former = append(former, s.master.Addr())
		}
	}
	for _, s := range next.shards {
		masters = append(masters, s.master.Addr())
	}
	r.Count("topology.change", 1)
	if len(former) > 0 {
		r.states.publishFailover()
		r.Logger().Warn("redis master changed", "was", former, "masters", masters)
	} else if isLogDue(&r.refresher.logged) {
		_, replicas := r.ListNodes()
		r.Logger().Info("redis topology changed", "masters", masters, "readable_replicas", len(replicas))
	}
}

// isLogDue reports whether a rate-limited log line may be written now.
func isLogDue(last *atomic.Int64) bool {
	previous, now := last.Load(), time.Now().UnixNano()
	return now-previous > int64(logInterval) && last.CompareAndSwap(previous, now)
}
