package sentinel

import (
	"context"
	"slices"
	"time"

	"github.com/rediboot/rediboot/internal/topology"
)

// Assess implements topology.Monitor. Every discovery queries all sentinels, so it needs no further query.
func (s *source) Assess(_ context.Context, addr string, _ bool) topology.Assessment {
	return assess(s.reports, addr, len(s.peers)+1)
}

// assess combines the reports of a group that has at least groupSize sentinels.
func assess(reports []report, master string, groupSize int) (a topology.Assessment) {
	var voters []report
	for _, r := range reports {
		groupSize = max(groupSize, len(r.peers)+1)
		if !slices.ContainsFunc(voters, func(voter report) bool { return voter.id == r.id }) {
			voters = append(voters, r)
		}
	}
	majority := groupSize/2 + 1

	var replyTimes []time.Time
	suspectedCounts, failedCounts := map[string]int{}, map[string]int{}
	for _, voter := range voters {
		if voter.master.addr == master && !voter.master.isSuspected {
			replyTimes = append(replyTimes, voter.master.lastReply)
		}
		for _, replica := range voter.replicas {
			isNew := !slices.ContainsFunc(a.Replicas, func(r topology.MonitoredReplica) bool { return r.Addr == replica.addr })
			if isNew && replica.addr != master {
				a.Replicas = append(a.Replicas, topology.MonitoredReplica{Addr: replica.addr})
			}
			if replica.isSuspected {
				suspectedCounts[replica.addr]++
			}
			if replica.isFailed {
				failedCounts[replica.addr]++
			}
		}
	}
	for i := range a.Replicas {
		replica := &a.Replicas[i]
		replica.Suspected, replica.Failed = suspectedCounts[replica.Addr] >= majority, failedCounts[replica.Addr] >= majority
	}
	a.SetVotes(replyTimes, majority)
	return a
}
