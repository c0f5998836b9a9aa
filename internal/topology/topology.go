// Package topology is the interface between the ways to deploy Redis and the code that routes commands.
package topology

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
)

// Source discovers which nodes serve which keys. One goroutine calls its methods.
type Source interface {
	Discover(ctx context.Context) ([]Shard, error)
	// Period is the time between discoveries while no node is failing.
	Period() time.Duration
}

// Notifier is a Source that receives change events.
type Notifier interface {
	// Notify calls onChange for each event that may mean a change, until ctx ends.
	Notify(ctx context.Context, onChange func())
}

// Monitor is a Source whose failovers are decided by a majority: of sentinels, or of a cluster's masters.
type Monitor interface {
	// Assess returns what the last Discover, successful or not, learned about the master at addr.
	// With needsQuorum it queries more nodes if those were too few for a majority.
	Assess(ctx context.Context, addr string, needsQuorum bool) Assessment
}

// Assessment is the view that a Monitor's voters have of one master.
type Assessment struct {
	// Replicas are those that a failover could promote, now or after they return.
	Replicas []MonitoredReplica
	// Confirmed says that a majority names this master and does not suspect it.
	Confirmed bool
	// LastContact is the latest time by which a majority had a reply from the master. It is set only with Confirmed.
	LastContact time.Time
}

// SetVotes sets Confirmed and LastContact. replyTimes has, for each voter that confirms the master, the time of its last reply.
func (a *Assessment) SetVotes(replyTimes []time.Time, majority int) {
	if a.Confirmed = len(replyTimes) >= majority; a.Confirmed {
		slices.SortFunc(replyTimes, time.Time.Compare)
		a.LastContact = replyTimes[len(replyTimes)-majority]
	}
}

// MonitoredReplica is a replica as the voters see it.
type MonitoredReplica struct {
	// Addr is the address to dial. ListedAddr is the one that the master's own list most likely shows.
	Addr, ListedAddr string
	// Suspected says that it is disconnected or leaves pings unanswered, and Failed that its failure timeout has passed.
	Suspected, Failed bool
	// ChangingRole says that it is a former master which is about to become a replica.
	ChangingRole bool
}

// PingTimeout is how long a voter's ping may be unanswered before its target counts as suspected.
const PingTimeout = time.Second

// Nodes returns the node at an address. A node that discoveries no longer request or return is closed.
type Nodes func(addr string) (*node.Node, error)

// Shard is a master with its replicas and slots.
type Shard struct {
	Master string
	// ID is the master's cluster node ID.
	ID string
	// Replicas are those that can serve reads.
	Replicas []string
	// AllReplicas also holds those that cannot. It is nil with sentinels.
	AllReplicas []string
	// Slots is nil outside a cluster.
	Slots []Range
}

// Range is the slots from First to Last.
type Range struct{ First, Last int }

// ErrMisconfigured marks a discovery error that a retry cannot fix.
var ErrMisconfigured = errors.New("the configuration does not match the servers")

// stragglerTimeout is how much longer than the first reply the other replies of a Gather may take.
const stragglerTimeout = 150 * time.Millisecond

// Gather queries the nodes at addrs concurrently and returns the replies in that order. It cancels the remaining
// queries soon after the first reply that isSufficient accepts (any, if that is nil), so an unresponsive node
// delays little. The error joins those of the nodes that did not reply.
func Gather[T any](ctx context.Context, nodes Nodes, addrs []string,
	query func(context.Context, *node.Node) (T, error), isSufficient func(T) bool,
) ([]T, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	start := time.Now()
	var timer *time.Timer
	startTimer := sync.OnceFunc(func() { timer = time.AfterFunc(stragglerTimeout+time.Since(start), cancel) })

	results, errs := make([]T, len(addrs)), make([]error, len(addrs))
	var queries sync.WaitGroup
	for i, addr := range addrs {
		var n *node.Node
		if n, errs[i] = nodes(addr); errs[i] != nil {
			continue
		}
		queries.Go(func() {
			if results[i], errs[i] = query(ctx, n); errs[i] == nil && (isSufficient == nil || isSufficient(results[i])) {
				startTimer()
			}
		})
	}
	queries.Wait()
	if timer != nil {
		timer.Stop()
	}

	var replies []T
	for i, result := range results {
		if errs[i] == nil {
			replies = append(replies, result)
		}
	}
	return replies, errors.Join(errs...)
}

// Epochs remembers the newest epoch, so that a discovery which only a partitioned node answered cannot restore an old layout.
type Epochs struct {
	newest     int64
	olderSince time.Time
}

// Check rejects an epoch older than the newest, unless every queried node agrees or it persists: servers can be rebuilt.
func (e *Epochs) Check(epoch int64, isUnanimous bool) error {
	if epoch < e.newest && !isUnanimous {
		if e.olderSince.IsZero() {
			e.olderSince = time.Now()
		}
		if time.Since(e.olderSince) < 10*time.Second {
			return fmt.Errorf("%w: only nodes with an outdated view answered", rediserr.ErrUnavailable)
		}
	}
	e.newest, e.olderSince = epoch, time.Time{}
	return nil
}
