package factory

import (
	"context"
	"slices"
	"time"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/router"
	"github.com/rediboot/rediboot/pool"
)

// State says whether a node, or every master, can be reached.
type State = node.State

// The states.
const (
	Connecting   = node.Connecting
	Connected    = node.Connected
	Disconnected = node.Disconnected
	Closed       = node.Closed
)

// StateChange has the new State of the node at Addr, or of the whole deployment if Addr is empty, and its Cause.
type StateChange = router.StateChange

// NodeStatus is a snapshot of one node.
type NodeStatus struct {
	Addr   string
	Master bool
	State  State
	// Latency is the smoothed round trip of the node's pings.
	Latency time.Duration
	Pool    pool.Stats
}

// State returns Connected when every master is.
func (f *Factory) State() State { return f.router.State() }

// Nodes returns the masters, and the replicas that may serve reads.
func (f *Factory) Nodes() []NodeStatus {
	masters, replicas := f.router.ListNodes()
	var nodes []NodeStatus
	for i, n := range slices.Concat(masters, replicas) {
		nodes = append(nodes, NodeStatus{
			Addr: n.Addr(), Master: i < len(masters), State: n.State(), Latency: n.Latency(), Pool: n.Stats(),
		})
	}
	return nodes
}

// OnStateChange calls fn with each change until cancel is called.
// Listeners run one at a time, in order, and never delay a command. A panic in one is logged.
func (f *Factory) OnStateChange(fn func(StateChange)) (cancel func()) {
	return f.router.OnStateChange(func(change StateChange) {
		defer f.router.LogPanic("state listener")
		fn(change)
	})
}

// OnReconnect calls fn, as a listener, each time the deployment is connected again or has a new master.
func (f *Factory) OnReconnect(fn func()) (cancel func()) {
	return f.OnStateChange(func(change StateChange) {
		if change.Reconnected {
			fn()
		}
	})
}

// WaitConnected returns when every master is connected.
func (f *Factory) WaitConnected(ctx context.Context) error { return f.router.WaitConnected(ctx) }
