// Package cluster follows the slots of a Redis Cluster.
//
// Several nodes are queried and the newest epoch wins, so a partitioned node
// cannot keep the client on a stale layout. The configured seeds are never
// forgotten. A replica can be excluded from acknowledgement only while a majority
// of the masters names its master and reaches it.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/topology"
	"github.com/rediboot/rediboot/properties"
)

// Config locates a cluster. An app that provides one replaces the cluster keys.
type Config = properties.Cluster

// discoveryFanOut is how many masters one discovery queries first.
const discoveryFanOut = 3

type source struct {
	config       Config
	nodes        topology.Nodes
	readReplicas bool
	epochs       topology.Epochs
	last         view
	// views are those of the last discovery. hasQueriedAll says that it has queried every master.
	views         []view
	hasQueriedAll bool
	// changingRole maps the ID of each former master that is not yet a replica to the ID of its successor.
	changingRole map[string]string
}

// New returns the topology of the cluster, for package factory.
func New(config Config, nodes topology.Nodes, readReplicas bool) topology.Source {
	return &source{config: config, nodes: nodes, readReplicas: readReplicas}
}

func (s *source) Period() time.Duration {
	period := s.config.RefreshPeriod
	if period <= 0 {
		period = properties.DefaultRedis().Cluster.RefreshPeriod
	}
	if s.last.failedCount > 0 || len(s.changingRole) > 0 {
		return min(period, time.Second) // the layout is about to change
	}
	return period
}

func (s *source) Discover(ctx context.Context) ([]topology.Shard, error) {
	var errs []error
	s.views, s.hasQueriedAll = nil, false
	for _, addrs := range s.groupDiscoveryNodes() {
		views, err := topology.Gather(ctx, s.nodes, addrs, queryView, nil)
		if len(views) == 0 {
			errs = append(errs, err)
			continue
		}
		best := slices.MaxFunc(views, func(a, b view) int {
			return cmp.Or(cmp.Compare(a.epoch, b.epoch), cmp.Compare(a.failedCount, b.failedCount))
		})
		if err := s.epochs.Check(best.epoch, err == nil); err != nil {
			errs = append(errs, err)
			continue
		}
		s.views = views
		s.trackRoleChanges(best)
		if s.last = best; s.readReplicas {
			s.setReadableReplicas(ctx, best.shards)
		}
		return best.shards, nil
	}
	return nil, fmt.Errorf("no cluster node returned the slot layout: %w", errors.Join(errs...))
}

// groupDiscoveryNodes returns the groups of nodes to query, each only if the one before it did not reply.
func (s *source) groupDiscoveryNodes() [][]string {
	if s.config.SeedsOnly || s.last.shards == nil {
		return [][]string{s.config.Nodes}
	}
	var connected, disconnected, rest []string
	for _, shard := range s.last.shards {
		if n, err := s.nodes(shard.Master); err == nil && n.State() == node.Connected {
			connected = append(connected, shard.Master)
		} else {
			disconnected = append(disconnected, shard.Master)
		}
		rest = append(rest, shard.AllReplicas...)
	}
	rand.Shuffle(len(connected), func(i, j int) { connected[i], connected[j] = connected[j], connected[i] })
	first := min(len(connected), discoveryFanOut)
	if len(s.last.shards) < discoveryFanOut { // too few masters for one to be outvoted by the others
		return [][]string{slices.Concat(connected, disconnected, rest), s.config.Nodes}
	}
	rest = slices.Concat(s.config.Nodes, connected[first:], disconnected, rest)
	slices.Sort(rest)
	return [][]string{connected[:first], slices.Compact(rest)}
}

// setReadableReplicas gives each shard the replicas that can serve reads.
func (s *source) setReadableReplicas(ctx context.Context, shards []topology.Shard) {
	var all []string
	for _, shard := range shards {
		all = append(all, shard.AllReplicas...)
	}
	synced := topology.FilterSynced(ctx, s.nodes, all)
	for i := range shards {
		shards[i].Replicas = slices.DeleteFunc(slices.Clone(shards[i].AllReplicas), func(addr string) bool {
			return !slices.Contains(synced, addr)
		})
	}
}
