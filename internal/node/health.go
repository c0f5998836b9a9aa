package node

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/rediserr"
)

// State says whether a server can be reached.
type State int32

// The states.
const (
	Connecting State = iota
	Connected
	Disconnected
	Closed
)

func (s State) String() string {
	return [...]string{"connecting", "connected", "disconnected", "closed"}[s]
}

type health struct {
	state   atomic.Int32
	cause   atomic.Pointer[error]
	latency atomic.Int64
	// minRoundTrip is the shortest round trip so far, which load does not inflate.
	minRoundTrip     atomic.Int64
	hasConnectFailed atomic.Bool
	// startedCount and endedCount count exchanges, which shows a stall without a timestamp for each.
	startedCount, endedCount atomic.Uint64

	mu             sync.Mutex
	lastEndedCount uint64
	wasPending     bool
}

// State returns what the last exchange showed.
func (n *Node) State() State { return State(n.health.state.Load()) }

// Cause returns why the node is not connected.
func (n *Node) Cause() error {
	if cause := n.health.cause.Load(); cause != nil {
		return *cause
	}
	return nil
}

// Latency returns the smoothed round trip of pings.
func (n *Node) Latency() time.Duration { return time.Duration(n.health.latency.Load()) }

// MinRoundTrip returns the shortest round trip so far, or 0.
func (n *Node) MinRoundTrip() time.Duration { return time.Duration(n.health.minRoundTrip.Load()) }

func (h *health) recordRoundTrip(roundTrip time.Duration) {
	if shortest := h.minRoundTrip.Load(); shortest == 0 || int64(roundTrip) < shortest {
		h.minRoundTrip.Store(int64(roundTrip))
	}
}

// Stalled reports whether an exchange has been waiting since the last call, with none ending.
func (n *Node) Stalled() bool {
	h := &n.health
	h.mu.Lock()
	defer h.mu.Unlock()
	ended := h.endedCount.Load()
	pending := h.startedCount.Load() != ended
	stalled := pending && h.wasPending && ended == h.lastEndedCount
	h.lastEndedCount, h.wasPending = ended, pending
	return stalled
}

// Ping checks the node on a reserved connection.
func (n *Node) Ping(ctx context.Context) error {
	start := time.Now()
	if err := n.SendControlCommands(ctx, redis.NewStatusCmd(ctx, "ping")); err != nil {
		return err
	}
	roundTrip := int64(time.Since(start))
	if last := n.health.latency.Load(); last != 0 && last < roundTrip {
		roundTrip = (3*last + roundTrip) / 4 // a ping that had to dial is an outlier
	}
	n.health.latency.Store(roundTrip)
	return nil
}

// CheckCommandConn returns an error if commands cannot get a connection.
// An open reserved connection does not show that, because it outlives a change of password.
func (n *Node) CheckCommandConn(ctx context.Context) error {
	switch {
	case n.Adopted():
	case n.health.hasConnectFailed.Load():
		c, err := n.connect(ctx)
		if err != nil {
			return err
		}
		c.close()
	case n.Stats().Active == 0:
		lease, err := n.pool.Acquire(ctx)
		if err != nil {
			return err
		}
		lease.Release()
	}
	return nil
}

// SendControlCommands sends reads on a reserved connection. It fails only if they got no replies, which may be errors.
func (n *Node) SendControlCommands(ctx context.Context, cmds ...redis.Cmder) error {
	start := time.Now()
	n.Send(ctx, cmds, &SendOptions{Route: Reserved})
	if err := cmds[len(cmds)-1].Err(); err != nil && !rediserr.IsReply(err) {
		return rediserr.AsReadError(err)
	}
	n.health.recordRoundTrip(time.Since(start))
	return nil
}

func (n *Node) setState(state State, cause error) {
	n.health.mu.Lock()
	defer n.health.mu.Unlock()
	previous := n.State()
	if previous == Closed {
		return
	}
	n.health.cause.Store(&cause)
	n.health.state.Store(int32(state))
	if previous != state && n.config.OnState != nil {
		n.config.OnState(n, state, cause)
	}
}

// recordSuccess records that the node has answered.
func (n *Node) recordSuccess() {
	if n.State() != Connected {
		n.setState(Connected, nil)
	}
}

// recordFailure records a failure to reach the node, and returns the error for callers.
func (n *Node) recordFailure(cause error, isSent bool) error {
	err := n.newTransportError(cause, isSent)
	if !n.isClosed.Load() {
		n.setState(Disconnected, n.newTransportError(cause, false))
		if err.Timeout() {
			n.resetPools() // the idle connections use the same network path
		}
	}
	return err
}

func (n *Node) newTransportError(cause error, isSent bool) *rediserr.Transport {
	if n.isClosed.Load() {
		cause = rediserr.ErrClosed
	}
	return &rediserr.Transport{Addr: n.Addr(), Sent: isSent, Cause: cause}
}
