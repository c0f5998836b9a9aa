// Package standalone serves a single server, and a fixed set of master and replicas.
//
// The master is found by its role, never by its index in the list. A replica
// serves reads only while it answers and is in sync. When an operator swaps
// the roles the new master is followed; no node is ever promoted from here.
package standalone

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/topology"
	"github.com/rediboot/rediboot/properties"
)

type (
	// Config locates a single server. An app that provides one replaces host, port and the url's address.
	Config = properties.Standalone
	// MasterReplicaConfig lists a fixed set of nodes. An app that provides one replaces the masterreplica keys.
	MasterReplicaConfig = properties.MasterReplica
)

type source struct {
	addrs  []string
	nodes  topology.Nodes
	master topology.Role
	// formerMasters have not been replicas since they were replaced, and so lack the later writes.
	formerMasters map[string]bool
}

// New returns the topology of the servers at addrs, for package factory.
func New(addrs []string, nodes topology.Nodes) topology.Source {
	return &source{addrs: addrs, nodes: nodes, formerMasters: map[string]bool{}}
}

func (*source) Period() time.Duration { return time.Second }

func (s *source) Discover(ctx context.Context) ([]topology.Shard, error) {
	roles, err := topology.Gather(ctx, s.nodes, s.addrs, topology.QueryRole, func(r topology.Role) bool { return r.IsMaster })
	if len(roles) == 0 {
		return nil, err
	}
	master, selectErr := s.selectMaster(roles)
	if selectErr != nil {
		return nil, errors.Join(rediserr.WithKind(selectErr, rediserr.ErrUnavailable), err)
	}
	if s.master.IsMaster && !master.IsMaster || s.master.RunID != "" && master.RunID != s.master.RunID {
		// The only address was demoted, or now leads to another server.
		if n, err := s.nodes(master.Addr); err == nil {
			n.Retire()
		}
	}
	s.formerMasters[s.master.Addr], s.formerMasters[master.Addr] = true, false
	s.master = master

	shard := topology.Shard{Master: master.Addr}
	for _, role := range roles {
		if role.Addr == master.Addr || role.IsMaster {
			continue
		}
		if shard.AllReplicas = append(shard.AllReplicas, role.Addr); role.IsSynced {
			shard.Replicas = append(shard.Replicas, role.Addr)
		}
	}
	return []topology.Shard{shard}, nil
}

// selectMaster chooses among several masters the one with most replicas, then the present one.
func (s *source) selectMaster(roles []topology.Role) (topology.Role, error) {
	if len(s.addrs) == 1 {
		return roles[0], nil // even a replica: the app may only read
	}
	var best []topology.Role
	for _, role := range roles {
		switch {
		case !role.IsMaster:
			s.formerMasters[role.Addr] = false
		case s.formerMasters[role.Addr] && role.ReplicaCount == 0:
		case len(best) == 0 || role.ReplicaCount > best[0].ReplicaCount:
			best = []topology.Role{role}
		case role.ReplicaCount == best[0].ReplicaCount:
			best = append(best, role)
		}
	}
	if len(best) == 0 {
		return topology.Role{}, fmt.Errorf("none of %v answers as a master (a former one counts only once it has a replica)", s.addrs)
	}
	if s.isMasterSlow(roles) && best[0].ReplicaCount <= s.master.ReplicaCount {
		return topology.Role{}, fmt.Errorf("the master %s is slow to answer", s.master.Addr)
	}
	for _, role := range best {
		if len(best) == 1 || role.Addr == s.master.Addr {
			return role, nil
		}
	}
	return topology.Role{}, fmt.Errorf("both %s and %s are masters: make one a replica of the other",
		best[0].Addr, best[1].Addr)
}

// isMasterSlow reports whether the present master did not reply in this discovery but is still connected.
func (s *source) isMasterSlow(roles []topology.Role) bool {
	if s.master.Addr == "" || slices.ContainsFunc(roles, func(r topology.Role) bool { return r.Addr == s.master.Addr }) {
		return false
	}
	n, err := s.nodes(s.master.Addr)
	return err == nil && n.State() == node.Connected
}
