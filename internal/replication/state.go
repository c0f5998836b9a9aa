package replication

import (
	"slices"
	"time"

	"github.com/rediboot/rediboot/internal/topology"
)

// State is an immutable snapshot of a Tracker.
type State struct {
	Addr   string
	Master *topology.Server
	// Generation counts the changes of master.
	Generation int
	// IsVerified is false from when a connection met another process until the next observation of the master.
	IsVerified bool
	// HasMaster says that the last observation had a reply from the master.
	HasMaster bool
	// GraceStart is when a master that may lack acknowledged writes was last found. It is zero if none was.
	GraceStart time.Time
	// NextExclusion is the earliest time at which a required replica may be excluded. It is zero if all are available.
	NextExclusion time.Time
	// Missing holds the addresses of replicas that the master does not list, and whose state a probe must show.
	Missing []string

	// replicas holds the required ones first.
	replicas      []string
	requiredCount int
	isMonitored   bool
	lastConfirmed time.Time
	lastChange    time.Time
}

// State returns the present state, or nil if the master has never replied.
func (t *Tracker) State() *State {
	if t.master == nil {
		return nil
	}
	s := &State{
		Addr: t.addr, Master: t.master, Generation: t.generation, IsVerified: t.alertTime.IsZero(), HasMaster: t.hasMaster,
		GraceStart: t.graceStart, isMonitored: t.isMonitored, lastConfirmed: t.lastConfirmed, lastChange: t.lastChange,
	}
	var excluded []string
	for _, r := range t.replicas {
		if r.isExcluded {
			if excluded = append(excluded, r.id); !t.master.HasLinks && !t.isMonitored && isAddress(r.id) {
				s.Missing = append(s.Missing, r.id) // WAIT may count it while it still loads a snapshot
			}
			continue
		}
		s.replicas = append(s.replicas, r.id)
		if r.status == available {
			continue
		}
		if due := r.unavailableSince.Add(ExclusionDelay); s.NextExclusion.IsZero() || due.Before(s.NextExclusion) {
			s.NextExclusion = due
		}
		if _, isListed := t.master.FindLink(r.id); !isListed && isAddress(r.id) {
			s.Missing = append(s.Missing, r.id)
		}
	}
	s.requiredCount, s.replicas = len(s.replicas), append(s.replicas, excluded...)
	return s
}

// Replicas returns the IDs of all tracked replicas, required or excluded. An ID is an address if that is known.
func (s *State) Replicas() []string { return s.replicas }

// Required returns the IDs of the replicas that must acknowledge a write. An exclusion by a majority lasts only
// while a majority confirms the master, because the majority may promote that replica once it returns.
func (s *State) Required(now time.Time) []string {
	if s.isMonitored && now.Sub(s.lastConfirmed) > ExclusionDelay {
		return s.replicas
	}
	return s.replicas[:s.requiredCount]
}

// ExcludedCount returns the number of excluded replicas.
func (s *State) ExcludedCount() int { return len(s.replicas) - s.requiredCount }

// HasUnavailableReplica reports whether some replica, required or excluded, does not acknowledge.
func (s *State) HasUnavailableReplica() bool {
	return !s.NextExclusion.IsZero() || s.ExcludedCount() > 0
}

// ExpectsExclusion reports whether fewer replicas will probably be required within the given time.
func (s *State) ExpectsExclusion(now time.Time, within time.Duration) bool {
	untilDue := s.NextExclusion.Sub(now)
	return len(s.Required(now)) > s.requiredCount || -DiscoveryInterval < untilDue && untilDue < within
}

// IsChanging reports whether observations should be more frequent than DiscoveryInterval.
func (s *State) IsChanging(now time.Time) bool {
	return !s.IsVerified || !s.NextExclusion.IsZero() || s.ExpectsExclusion(now, 0) || now.Sub(s.lastChange) < ExclusionDelay
}

// IsAcknowledged reports whether every required replica has a write, after which WAIT returned ackCount.
// list is the master's replication section from just after that WAIT, or nil if it cannot be read.
//
// WAIT counts any replica. So with a list, each required replica must be among the ackCount furthest
// ones, and a replica that has returned since the last observation is required at once.
func (s *State) IsAcknowledged(now time.Time, ackCount int, list *topology.Server) bool {
	required := s.Required(now)
	if list == nil {
		return ackCount >= len(required)
	}
	if !list.IsMaster || list.ReplicationID != s.Master.ReplicationID {
		return false
	}

	offsets := make([]int64, 0, 8)
	for _, link := range list.Links {
		if link.IsOnline {
			offsets = append(offsets, link.Offset)
		}
	}
	slices.Sort(offsets)
	writeOffset := list.Offset // or less
	if 0 < ackCount && ackCount <= len(offsets) {
		writeOffset = offsets[len(offsets)-ackCount]
	}
	hasWrite := func(id string) bool {
		link, _ := list.FindLink(id)
		observed, _ := s.Master.FindLink(id)
		return link.IsOnline && link.Offset >= writeOffset || observed.IsOnline && observed.Offset >= writeOffset
	}
	for _, link := range list.Links {
		if link.IsPromotable() && isAcknowledging(link, list) && !hasWrite(link.Addr) {
			return false
		}
	}
	return !slices.ContainsFunc(required, func(id string) bool { return !hasWrite(id) })
}
