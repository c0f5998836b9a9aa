package router

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/replication"
	"github.com/rediboot/rediboot/internal/topology"
)

// shortWaitTimeout limits a WAIT that includes a replica which is about to be excluded.
// The rest of Acks.Timeout is then spent in the client, where the exclusion can end it.
const shortWaitTimeout = 250 * time.Millisecond

// Acks says which replicas must acknowledge a write. Since Redis 7.2 it covers only commands that change data.
type Acks struct {
	// Replicas is -1 for all required replicas. A count of 0 or more replaces that.
	Replicas int
	Timeout  time.Duration
	// Property is the key that sets Replicas, for error messages. Empty means redis.lock.replicas.
	Property string
	// WaitsForExclusion extends Timeout by the time that excluding a failed replica takes. It is for a write that cannot be resent.
	WaitsForExclusion bool
}

func (a *Acks) property() string { return cmp.Or(a.Property, "redis.lock.replicas") }

// ackPlan is the replica acknowledgement of one pipeline of writes to one master.
//
// The send path calls planAcks just before it sends the writes, appends commands to them on the
// same connection, and stores the result of verifyAcks in Op.Unacked of each write.
type ackPlan struct {
	// commands follow the writes. They may be empty.
	commands []redis.Cmder
	// blockTimeout is how long the server may block on commands. It is 0 if they hold no WAIT.
	blockTimeout time.Duration

	ctx     context.Context //nolint:containedctx // a plan lives for one call
	acks    *Acks
	master  *node.Node
	tracker *shardTracker
	state   *replication.State
	count   int
	// deadline is zero if there are no commands.
	deadline time.Time

	wait *redis.IntCmd
	// list shows which replicas have acknowledged.
	list *redis.StringCmd
	// process identifies the server behind an adopted client, whose new connections cannot be inspected.
	process redis.Cmder
}

// NeedsWait reports whether a write to master would now be followed by a WAIT. acks may be nil.
func (r *Router) NeedsWait(acks *Acks, master *node.Node) bool {
	if acks == nil || acks.Replicas >= 0 {
		return acks != nil && acks.Replicas > 0
	}
	_, state := r.findState(master)
	return state == nil || len(state.Replicas()) > 0 && len(state.Required(time.Now())) > 0
}

// findState returns the tracker of the shard that master serves, and its state if that is verified.
func (r *Router) findState(master *node.Node) (*shardTracker, *replication.State) {
	if s := r.layout.Load().shardOf(master); s != nil {
		return s.tracker, s.tracker.getVerifiedState(master)
	}
	return nil, nil
}

// planAcks returns the plan for writes to master. acks may be nil. It may wait for a discovery.
// After an error the writes must not be sent, and the error is their result.
func (r *Router) planAcks(ctx context.Context, acks *Acks, master *node.Node) (plan ackPlan, err error) {
	if acks == nil || acks.Replicas == 0 && !r.IsTrackingReplicas() {
		return plan, nil
	}
	plan = ackPlan{ctx: ctx, acks: acks, master: master, count: acks.Replicas}
	if plan.tracker, plan.state = r.findState(master); plan.state == nil {
		if plan.tracker, plan.state, err = r.waitForMaster(ctx, master); err != nil {
			return ackPlan{}, err
		}
	}
	server, hasReplicas := plan.state.Master, len(plan.state.Replicas()) > 0
	if server.RefusesWait && (acks.Replicas > 0 || acks.Replicas < 0 && (hasReplicas || r.mayHideReplicas(master, server))) {
		return ackPlan{}, plan.newUnsupportedError()
	}
	if acks.Replicas <= 0 && (acks.Replicas == 0 || !hasReplicas) {
		plan.count = 0
		if !master.Adopted() {
			return plan, nil
		}
	}

	now, waitTimeout := time.Now(), acks.Timeout
	plan.deadline = now.Add(acks.Timeout)
	if acks.Replicas < 0 {
		if acks.WaitsForExclusion {
			plan.deadline = plan.deadline.Add(replication.ExclusionDelay + replication.DiscoveryInterval)
		}
		plan.count = len(plan.state.Required(now))
		if plan.state.ExpectsExclusion(now, acks.Timeout) {
			waitTimeout = min(waitTimeout, shortWaitTimeout)
		}
	}
	if plan.count > 0 {
		plan.wait, plan.blockTimeout = redis.NewIntCmd(ctx, "wait", plan.count, max(waitTimeout.Milliseconds(), 1)), waitTimeout
		plan.commands = append(plan.commands, plan.wait)
	}
	if acks.Replicas < 0 && hasReplicas && server.HasInfo {
		plan.list = redis.NewStringCmd(ctx, "info", "replication")
		plan.commands = append(plan.commands, plan.list)
	}
	if master.Adopted() && server.ProcessID != "" {
		plan.process = topology.NewProcessCheck(ctx, server)
		plan.commands = append(plan.commands, plan.process)
	}
	return plan, nil
}

// mayHideReplicas reports whether a server that refuses WAIT may have replicas that nothing lists.
// A proxy is not counted: it offers neither WAIT nor a list, and Guarantees reports that.
func (r *Router) mayHideReplicas(master *node.Node, server *topology.Server) bool {
	_, isMonitored := r.source.(topology.Monitor)
	return !server.HasLinks && !isMonitored && r.IsSingleServer(master)
}

// waitForMaster waits until master has been observed. It fails if that takes too long, or master has been replaced.
func (r *Router) waitForMaster(ctx context.Context, master *node.Node) (tracker *shardTracker, state *replication.State, err error) {
	r.TrackReplicas()
	if r.isImportingMaster(master) {
		return r.observeImportingMaster(ctx, master)
	}
	previous := r.replication.summary.Load()
	r.waitForState(ctx, time.Now().Add(firstMasterProbeTimeout), func() bool {
		tracker, state = r.findState(master)
		hasFailed := r.replication.summary.Load() != previous && master.State() == node.Disconnected
		return state != nil || hasFailed || tracker == nil && !r.replication.isRedirectTarget(master)
	})
	switch {
	case state != nil:
		return tracker, state, nil
	case ctx.Err() != nil:
		return nil, nil, ctx.Err()
	case r.Closed():
		return nil, nil, rediserr.ErrClosed
	case master.Cause() != nil:
		return nil, nil, master.Cause()
	}
	return nil, nil, fmt.Errorf("%w: %s is not confirmed as a master", rediserr.ErrUnavailable, master.Addr())
}

// isImportingMaster reports whether only an ASK reply can have named n: it is a new master that has no slot yet.
func (r *Router) isImportingMaster(n *node.Node) bool {
	return r.clustered && !r.replication.isRedirectTarget(n) && !slices.ContainsFunc(r.layout.Load().shards, func(s *shard) bool {
		state := s.tracker.state.Load()
		return s.master == n || state != nil && (state.Addr == n.Addr() || slices.Contains(state.Replicas(), n.Addr()))
	})
}

// observeImportingMaster returns a tracker for one call, because no discovery covers a master without slots.
func (r *Router) observeImportingMaster(ctx context.Context, master *node.Node) (*shardTracker, *replication.State, error) {
	o, tracker := replication.Observation{StartTime: time.Now(), Addr: master.Addr()}, new(shardTracker)
	var err error
	o.Master, err = r.nodes.getProber(master).Probe(ctx, master.SendControlCommands, math.MaxInt16, !master.Adopted())
	o.EndTime = time.Now()
	tracker.update(func(t *replication.Tracker) { t.Observe(&o) })
	if state := tracker.state.Load(); state != nil {
		return tracker, state, nil
	}
	return nil, nil, cmp.Or(err, fmt.Errorf("%w: %s is not a master", rediserr.ErrUnavailable, master.Addr()))
}

// verifyAcks reads the replies to plan.commands, and returns nil if the writes are acknowledged. Call it for every
// plan, also one without commands. While the replicas or the master change it waits, within Acks.Timeout.
func (r *Router) verifyAcks(plan *ackPlan) error {
	if plan.state == nil || len(plan.commands) == 0 && plan.tracker.state.Load().IsVerified {
		return nil
	}
	return r.verifyReplies(*plan) // the copy keeps plan off the heap
}

func (r *Router) verifyReplies(plan ackPlan) error {
	ackCount := 0
	if plan.wait != nil {
		if ackCount = int(plan.wait.Val()); topology.IsRefused(plan.wait.Err()) {
			r.Refresh()
			return plan.newUnsupportedError()
		}
	}
	for _, cmd := range plan.commands {
		if err := cmd.Err(); err != nil && !topology.IsRefused(err) {
			r.Refresh()
			return fmt.Errorf("%w: %s: %w", plan.newShortfallError(ackCount), cmd.Name(), err)
		}
	}
	var list *topology.Server
	if plan.list != nil && plan.list.Err() == nil {
		list = new(topology.ParseInfo(plan.list.Val()))
	}
	if plan.process != nil && plan.process.Err() == nil {
		r.reportProcess(plan.master, r.nodes.getProber(plan.master).ReadProcessCheck(plan.process))
	}

	isAcknowledged := func() bool {
		state := plan.tracker.state.Load()
		switch {
		case !state.IsVerified:
			return false // the caller's grace check must see the result
		case list == nil && ackCount >= plan.count:
			return true
		case plan.acks.Replicas >= 0:
			return false
		case list != nil && list.ReplicationID != state.Master.ReplicationID, list == nil && state.Generation != plan.state.Generation:
			state = plan.state // a successor's replicas say nothing about a write to its predecessor
		}
		return state.IsAcknowledged(time.Now(), ackCount, list)
	}
	if isAcknowledged() {
		return nil
	}
	if list != nil && plan.wait == nil {
		// Only a WAIT that blocks makes replicas report their offsets before their next periodic report.
		_ = plan.master.SendControlCommands(plan.ctx, redis.NewIntCmd(plan.ctx, "wait", math.MaxInt16, 1)) // a failure shows as a timeout below
	}
	if plan.deadline.IsZero() {
		plan.deadline = time.Now().Add(plan.acks.Timeout)
	}
	if r.waitForState(plan.ctx, plan.deadline, isAcknowledged) {
		return nil
	}
	return plan.newShortfallError(ackCount)
}

func (p *ackPlan) newShortfallError(ackCount int) error {
	detail := fmt.Sprintf("%d of %d replicas of %s", ackCount, p.count, p.master.Addr())
	if ackCount >= p.count {
		detail = "not every required replica of the present master at " + p.master.Addr()
	}
	return fmt.Errorf("%w: %s within %v (%s sets the count)", rediserr.ErrUnacknowledged, detail, p.acks.Timeout, p.acks.property())
}

func (p *ackPlan) newUnsupportedError() error {
	return fmt.Errorf("%w: %s: allow the user +wait, or set %s to 0 if the service replicates by itself or a failover may lose writes",
		rediserr.ErrWaitUnsupported, p.master.Addr(), p.acks.property())
}
