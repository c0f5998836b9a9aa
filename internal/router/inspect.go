package router

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/replication"
	"github.com/rediboot/rediboot/internal/topology"
	"github.com/rediboot/rediboot/properties"
)

const (
	// The first probe of a node has to connect. A later one must not delay the discovery of a failover.
	firstMasterProbeTimeout  = 5 * time.Second
	firstReplicaProbeTimeout = time.Second
	minProbeTimeout          = 300 * time.Millisecond
)

// prober is the probe state of one node.
type prober struct {
	topology.Prober
	// timeout follows the duration of the last successful probe. It is 0 before the first probe.
	timeout atomic.Int64
	// server is the result of the last successful probe.
	server atomic.Pointer[topology.Server]
}

// inspectConnection runs on each new connection to a data node, before any command uses it. If the
// connection leads to another process than the tracked master, writes and grants wait for an observation.
func (r *Router) inspectConnection(ctx context.Context, n *node.Node, conn *redis.Conn) error {
	if !r.IsTrackingReplicas() || r.mode == properties.ModeEmbedded {
		return nil
	}
	processID, err := r.nodes.getProber(n).IdentifyProcess(ctx, func(ctx context.Context, cmds ...redis.Cmder) error {
		for _, cmd := range cmds {
			if err := conn.Process(ctx, cmd); err != nil && !rediserr.IsReply(err) {
				return err
			}
		}
		return nil
	})
	if err != nil && !rediserr.IsReply(err) {
		return err
	}
	r.reportProcess(n, processID)
	return nil
}

// reportProcess tells the tracker whose master is n which process a connection has met.
func (r *Router) reportProcess(n *node.Node, processID string) {
	lay := r.layout.Load()
	if lay == nil {
		return
	}
	for _, s := range lay.shards {
		state := s.tracker.state.Load()
		if state == nil || state.Addr != n.Addr() {
			continue
		}
		s.tracker.update(func(t *replication.Tracker) {
			if !t.ReportProcess(n.Addr(), processID, time.Now()) {
				return
			}
			if state.IsVerified && state.HasMaster && processID != "" {
				s.tracker.needsRetire.Store(true)
			}
			r.Refresh()
		})
	}
}

// detectProxies checks the masters that are not known to be single servers.
func (r *Router) detectProxies(lay *layout) {
	for _, s := range lay.shards {
		if !r.IsSingleServer(s.master) {
			ctx, cancel := context.WithTimeout(r.life, firstMasterProbeTimeout)
			_ = r.nodes.getProber(s.master).DetectProxy(ctx, s.master.SendControlCommands) // the next discovery tries again
			cancel()
		}
	}
}

// probe queries n. Only the first probe of a node may take firstTimeout.
func (r *Router) probe(ctx context.Context, n *node.Node, expectedAcks int, firstTimeout time.Duration) (*topology.Server, error) {
	if r.mode == properties.ModeEmbedded {
		return &topology.Server{HasInfo: true, HasLinks: true, IsMaster: true, ProcessID: "embedded", EvictionPolicy: "noeviction"}, nil
	}
	p, start := r.nodes.getProber(n), time.Now()
	timeout := time.Duration(p.timeout.Load())
	if timeout == 0 {
		timeout = firstTimeout
		p.timeout.Store(int64(minProbeTimeout))
	}
	if expectedAcks > 0 {
		timeout += 2 * topology.AckCountTimeout // an idle server checks timeouts every 100 ms
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	server, err := p.Probe(ctx, n.SendControlCommands, expectedAcks, !n.Adopted())
	switch {
	case err == nil:
		p.timeout.Store(int64(minProbeTimeout + min(2*time.Since(start), 2*minProbeTimeout) + 4*n.Latency()))
		if server.HasInfo || !server.IsLoading {
			p.server.Store(server)
		}
	case ctx.Err() != nil && p.server.Load() == nil && n.State() == node.Connected:
		p.timeout.Store(int64(min(2*timeout, firstMasterProbeTimeout))) // it is far away rather than unresponsive
	}
	return server, err
}

// inspection is the observation of one shard.
type inspection struct {
	shard   *shard
	tracker *shardTracker
	// isChanged says that the master is another server or process than before.
	isChanged bool
	replication.Observation
}

// inspectShards observes the shards of lay that isSelected accepts, and updates their trackers.
func (r *Router) inspectShards(lay *layout, isSelected func(*shard) bool) (inspections []*inspection) {
	isTracking := r.IsTrackingReplicas()
	for i, s := range lay.shards {
		if !isSelected(s) {
			continue
		}
		in := &inspection{shard: s, tracker: s.tracker}
		if !isTracking {
			in.tracker = new(shardTracker) // a state that no discovery keeps current must not be used for writes
		}
		in.StartTime, in.Addr = time.Now(), s.master.Addr()
		r.assessShard(in, lay.found[i])
		inspections = append(inspections, in)
	}

	var observers sync.WaitGroup
	for _, in := range inspections {
		observers.Go(func() {
			in.isChanged = r.observeShard(in)
			r.replication.notifyUpdate()
		})
	}
	observers.Wait()
	return inspections
}

func (r *Router) assessShard(in *inspection, found topology.Shard) {
	if monitor, ok := r.source.(topology.Monitor); ok {
		state := in.tracker.getVerifiedState(in.shard.master)
		in.IsMonitored, in.Assessment = true, monitor.Assess(r.life, in.Addr, state == nil || state.HasUnavailableReplica())
		return
	}
	for _, addr := range found.AllReplicas {
		in.Replicas = append(in.Replicas, topology.MonitoredReplica{Addr: addr})
	}
}

// observeShard probes the master and the replicas, and returns true if the master has changed.
func (r *Router) observeShard(in *inspection) (isChanged bool) {
	master, previous := in.shard.master, in.tracker.state.Load()
	if in.tracker.needsRetire.Swap(false) {
		master.Retire()
	}

	var probes sync.WaitGroup
	probes.Go(func() {
		in.Master, _ = r.probe(r.life, master, in.countExpectedAcks(previous), firstMasterProbeTimeout)
	})
	addrs := in.listReplicaAddrs(previous)
	results := make([]replication.Probe, len(addrs))
	for i, addr := range addrs {
		probes.Go(func() { results[i] = r.probeReplica(addr) })
	}
	probes.Wait()
	in.EndTime, in.Probes = time.Now(), make(map[string]replication.Probe, len(addrs))
	for i, result := range results {
		if result.Server != nil && in.Master != nil && result.Server.HasInfo && result.Server.ProcessID == in.Master.ProcessID {
			// A custom dialer has led to the master. It may lead elsewhere after a failover.
			if n, err := r.nodes.get(addrs[i]); err == nil {
				n.Retire()
			}
			result.Server = nil
		}
		in.Probes[addrs[i]] = result
	}

	in.tracker.update(func(t *replication.Tracker) {
		t.Lease = time.Duration(r.replication.longestGrace.Load())
		isChanged = t.Observe(&in.Observation)
	})
	if in.tracker.needsRetire.Swap(false) {
		master.Retire()
	}
	if previous != nil {
		r.logTransition(previous, in.tracker.state.Load())
		r.redialIfReplicaLeft(in)
	}
	return isChanged
}

// redialIfReplicaLeft makes the next probe of a single address open a new connection. The address may
// be a name that by now resolves to the promoted replica, while the old master keeps its connections.
func (r *Router) redialIfReplicaLeft(in *inspection) {
	master := in.shard.master
	if r.mode != properties.ModeStandalone || master.Adopted() || in.Master == nil ||
		!in.tracker.state.Load().HasUnavailableReplica() || time.Since(in.tracker.redialTime) < replication.DiscoveryInterval {
		return
	}
	in.tracker.redialTime = time.Now()
	ctx, cancel := context.WithTimeout(r.life, minProbeTimeout)
	defer cancel()
	master.Send(ctx, []redis.Cmder{redis.NewStatusCmd(ctx, "ping")}, &node.SendOptions{Route: node.Reserved, DiscardConn: true})
}

// countExpectedAcks returns the count for the WAIT that reveals the replicas to a user without INFO.
func (in *inspection) countExpectedAcks(previous *replication.State) int {
	count := len(in.Replicas)
	switch {
	case previous != nil && previous.Master.HasInfo:
		return 0
	case in.IsMonitored:
		return count
	case previous != nil:
		count = max(count, len(previous.Replicas()))
	}
	return count + 1 // WAIT returns as soon as it reaches its count, which would hide further replicas
}

// listReplicaAddrs returns the replicas to probe. An address that only the master announces is
// dialed only when that replica has left the master's list, to see whether it was promoted.
func (in *inspection) listReplicaAddrs(previous *replication.State) (addrs []string) {
	isFailover := previous != nil && previous.Addr != in.Addr
	var monitored []string
	for _, replica := range in.Replicas {
		monitored = append(monitored, replica.Addr, replica.ListedAddr)
		// An unresponsive former master would delay the first write to its successor.
		if !replica.Failed && (!isFailover || !replica.Suspected) {
			addrs = append(addrs, replica.Addr)
		}
	}
	if previous != nil && !isFailover {
		for _, addr := range previous.Missing {
			if !slices.Contains(monitored, addr) {
				addrs = append(addrs, addr)
			}
		}
	}
	return addrs
}

func (r *Router) probeReplica(addr string) (probe replication.Probe) {
	n, err := r.nodes.get(addr)
	if err == nil {
		probe.Server, err = r.probe(r.life, n, 0, firstReplicaProbeTimeout)
	}
	probe.IsDown = errors.Is(err, rediserr.ErrUnavailable) && !errors.Is(err, rediserr.ErrTimeout)
	return probe
}

func (r *Router) logTransition(previous, state *replication.State) {
	if !state.GraceStart.Equal(previous.GraceStart) {
		r.Count("grace.start", 1)
		r.Logger().Warn("redis master may lack acknowledged writes, so a grace period starts (redis.lock.grace-period)", "master", state.Addr)
	}
	if previous.Generation == state.Generation && previous.ExcludedCount() != state.ExcludedCount() {
		r.Logger().Info("redis required replicas changed", "master", state.Addr,
			"required", state.Required(time.Now()), "excluded", state.ExcludedCount())
	}
}

// inspectLayout observes the shards that have not been inspected yet, and publishes the results.
func (r *Router) inspectLayout(lay *layout, inspected []*inspection) {
	if !r.IsTrackingReplicas() && r.replication.summaryRequests.Load() == 0 {
		return
	}
	inspected = append(inspected, r.inspectShards(lay, func(s *shard) bool {
		return !slices.ContainsFunc(inspected, func(in *inspection) bool { return in.shard == s })
	})...)
	r.publishSummary(inspected)
	if slices.ContainsFunc(inspected, func(in *inspection) bool { return in.isChanged }) {
		r.replication.notifyMasterChange()
	}
}

// isReplicationChanging reports whether some shard needs more frequent discoveries.
func (r *Router) isReplicationChanging() bool {
	lay := r.layout.Load()
	return r.IsTrackingReplicas() && lay != nil && slices.ContainsFunc(lay.shards, func(s *shard) bool {
		state := s.tracker.getVerifiedState(s.master)
		return state == nil || state.IsChanging(time.Now())
	})
}
