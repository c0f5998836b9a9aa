// Package sentinel follows the master that a group of sentinels names.
//
// Every known sentinel is queried, the newest epoch wins, and the master must
// confirm its role. The configured sentinels are never forgotten. A replica can be
// excluded from acknowledgement only while a majority of the sentinels names the
// master and reaches it, so a partitioned master cannot exclude one.
package sentinel

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/topology"
	"github.com/rediboot/rediboot/properties"
)

// Config locates a master through its sentinels. An app that provides one replaces the sentinel keys.
type Config = properties.Sentinel

type source struct {
	config           Config
	sentinels, nodes topology.Nodes
	readReplicas     bool
	// peers are the sentinels that the configured ones know.
	peers []string
	// reports are those of the last discovery.
	reports         []report
	confirmedMaster string
	epochs          topology.Epochs
	// eventSource is the sentinel whose report was last used.
	eventSource atomic.Pointer[node.Node]
}

// New returns the topology behind the sentinels, for package factory.
func New(config Config, sentinels, nodes topology.Nodes, readReplicas bool) topology.Source {
	return &source{config: config, sentinels: sentinels, nodes: nodes, readReplicas: readReplicas}
}

func (*source) Period() time.Duration { return time.Second }

func (s *source) Discover(ctx context.Context) ([]topology.Shard, error) {
	addrs := slices.Clone(s.config.Nodes)
	for _, peer := range s.peers {
		if !slices.Contains(addrs, peer) {
			addrs = append(addrs, peer)
		}
	}
	reports, err := topology.Gather(ctx, s.sentinels, addrs, s.queryReport, nil)
	s.reports = reports
	if len(reports) == 0 {
		return nil, fmt.Errorf("no sentinel names a master for %q: %w", s.config.Master, err)
	}
	newest := slices.MaxFunc(reports, func(a, b report) int { return cmp.Compare(a.epoch, b.epoch) })
	if err := s.epochs.Check(newest.epoch, err == nil); err != nil {
		return nil, err
	}
	s.peers = newest.peers
	s.eventSource.Store(newest.sentinel)

	if err := s.confirmMaster(ctx, newest.master.addr); err != nil {
		return nil, fmt.Errorf("master %q: %w", s.config.Master, err)
	}
	shard := topology.Shard{Master: newest.master.addr}
	if s.readReplicas {
		var connected []string
		for _, replica := range newest.replicas {
			if !replica.isDisconnected && !replica.isFailed {
				connected = append(connected, replica.addr)
			}
		}
		shard.Replicas = topology.FilterSynced(ctx, s.nodes, connected)
	}
	return []topology.Shard{shard}, nil
}

// confirmMaster checks the role of the named master. It does not wait long for the
// present one, since the sentinels may be about to name another.
func (s *source) confirmMaster(ctx context.Context, addr string) error {
	master, err := s.nodes(addr)
	if err != nil {
		return err
	}
	if addr == s.confirmedMaster {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 250*time.Millisecond+4*master.Latency())
		defer cancel()
	}
	role, err := topology.QueryRole(ctx, master)
	switch {
	case err != nil:
		return err
	case !role.IsMaster:
		return fmt.Errorf("%w: the sentinels name %s, which is a replica", rediserr.ErrUnavailable, addr)
	}
	s.confirmedMaster = addr
	return nil
}
