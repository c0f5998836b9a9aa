package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rediboot/rediboot/internal/topology"
)

// Assess implements topology.Monitor. The voters are the masters that serve slots.
func (s *source) Assess(ctx context.Context, addr string, needsQuorum bool) topology.Assessment {
	a := s.assess(addr)
	if a.Confirmed || !needsQuorum || s.hasQueriedAll {
		return a
	}
	var addrs []string
	for _, shard := range s.last.shards {
		if !slices.ContainsFunc(s.views, func(v view) bool { return v.selfID == shard.ID }) {
			addrs = append(addrs, shard.Master)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, topology.PingTimeout/2)
	defer cancel()
	views, _ := topology.Gather(ctx, s.nodes, addrs, queryView, nil) // a master that does not reply has no vote
	s.views, s.hasQueriedAll = append(s.views, views...), true
	return s.assess(addr)
}

func (s *source) assess(addr string) (a topology.Assessment) {
	index := slices.IndexFunc(s.last.shards, func(shard topology.Shard) bool { return shard.Master == addr })
	if index < 0 {
		return a
	}
	masterID := s.last.shards[index].ID

	var voters []view
	var replyTimes []time.Time
	for _, shard := range s.last.shards {
		if i := slices.IndexFunc(s.views, func(v view) bool { return v.selfID == shard.ID }); i >= 0 {
			voters = append(voters, s.views[i])
			if master := s.views[i].members[masterID]; master.hasSlots && !master.isSuspected {
				replyTimes = append(replyTimes, master.lastReply)
			}
		}
	}
	a.SetVotes(replyTimes, len(s.last.shards)/2+1)

	for _, id := range slices.Sorted(maps.Keys(s.last.members)) {
		m, isChangingRole := s.last.members[id], s.changingRole[id] == masterID
		if m.masterID != masterID && !isChangingRole {
			continue
		}
		suspectedCount := 0
		for _, voter := range voters {
			if voter.members[id].isSuspected {
				suspectedCount++
			}
		}
		a.Replicas = append(a.Replicas, topology.MonitoredReplica{
			Addr: m.addr, ListedAddr: m.ipAddr, Failed: m.isFailed, Suspected: m.isFailed || suspectedCount > len(voters)/2,
			ChangingRole: isChangingRole && suspectedCount == 0,
		})
	}
	return a
}

// trackRoleChanges finds the nodes in next that are changing their role: alive, with neither slots nor a master.
func (s *source) trackRoleChanges(next view) {
	findShardID := func(id string) string { return cmp.Or(s.last.members[id].masterID, s.changingRole[id], id) }
	changingRole := map[string]string{}
	for id, m := range next.members {
		if m.masterID != "" || m.isFailed || m.hasSlots {
			continue
		}
		for _, shard := range next.shards {
			if findShardID(shard.ID) == findShardID(id) {
				changingRole[id] = shard.ID
			}
		}
	}
	s.changingRole = changingRole
}
