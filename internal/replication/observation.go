package replication

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rediboot/rediboot/internal/topology"
)

// Observation is what one discovery learned about a shard.
type Observation struct {
	// StartTime precedes every probe, and EndTime follows them.
	StartTime, EndTime time.Time
	Addr               string
	// Master is nil if the server at Addr did not reply.
	Master *topology.Server
	// Probes holds the replicas that were queried directly, by address.
	Probes map[string]Probe
	// IsMonitored says that sentinels or a cluster made the Assessment. Otherwise it holds only configured replicas.
	IsMonitored bool
	topology.Assessment
}

// Probe is the result of querying a replica directly.
type Probe struct {
	// Server is nil if there was no reply.
	Server *topology.Server
	// IsDown says that the connection was refused or closed, which a partition does not cause.
	IsDown bool
}

func (o *Observation) hasMaster() bool {
	return o.Master != nil && o.Master.IsMaster && !o.Master.IsLoading
}

type status uint8

const (
	// available acknowledges writes.
	available status = iota
	// suspected did not reply to a probe, but the master still hears from it.
	suspected
	// silent shows only timeouts, so it may be alive behind a partition.
	silent
	// unavailable is down, disconnected from the master or in a full synchronization.
	unavailable
	// promoted has become a master.
	promoted
)

// maxLag is the highest lag of a healthy replica: it acknowledges once a second, and lag counts whole seconds.
const maxLag = 1

// countedPrefix starts the ID of a replica that only the reply to a WAIT has revealed.
const countedPrefix = "#"

// report is one replica's part of an Observation.
type report struct {
	id      string
	monitor topology.MonitoredReplica
	// isKnown says that the master or the monitors list the replica.
	isKnown  bool
	link     topology.Link
	isListed bool
	probe    Probe
	isProbed bool

	status status
	// isGuess says that status is available only by count: the acknowledgement may be another replica's.
	isGuess bool
}

// isBroken reports whether the replica's own state shows a fault, which a partition of the master cannot cause.
func (r *report) isBroken() bool {
	if s := r.probe.Server; s != nil && (s.IsLoading || s.IsSyncing) {
		return true
	}
	return r.isProbed && r.probe.Server == nil || r.isListed && r.status == unavailable
}

// isAcknowledging reports whether a link of master can acknowledge writes.
// A replica that loads a snapshot is listed as online with no lag, but with offset 0.
func isAcknowledging(link topology.Link, master *topology.Server) bool {
	return link.IsOnline && link.Lag <= maxLag && (link.Offset > 0 || master.Offset == 0)
}

// buildReports returns a report, without a status, for each replica that is tracked, listed or monitored.
func (t *Tracker) buildReports(o *Observation) []*report {
	var reports []*report
	findOrAdd := func(id string) *report {
		if i := slices.IndexFunc(reports, func(r *report) bool { return r.id == id }); i >= 0 {
			return reports[i]
		}
		reports = append(reports, &report{id: id})
		return reports[len(reports)-1]
	}
	for _, r := range t.replicas {
		findOrAdd(r.id)
	}

	isList := o.hasMaster() && o.Master.HasLinks
	unlistedCount := len(o.Replicas)
	for i := 0; isList && i < len(o.Master.Links); i++ {
		if link := o.Master.Links[i]; link.IsPromotable() {
			r := findOrAdd(link.Addr)
			r.link, r.isListed, r.isKnown = link, true, true
			unlistedCount--
		}
	}
	if isList && !o.IsMonitored {
		unlistedCount = 0 // the master's own list decides
	}
	// Behind address translation the monitors and the master have different addresses for the same replica.
	// So only the surplus of monitored replicas is added, those that are down first.
	monitored := slices.Clone(o.Replicas)
	slices.SortStableFunc(monitored, func(a, b topology.MonitoredReplica) int { return compareBools(b.Suspected, a.Suspected) })
	for _, m := range monitored {
		id := cmp.Or(m.ListedAddr, m.Addr)
		if slices.ContainsFunc(reports, func(r *report) bool { return r.id == m.Addr }) {
			id = m.Addr
		}
		isPresent := slices.ContainsFunc(reports, func(r *report) bool { return r.id == id })
		if !isPresent && (unlistedCount <= 0 || !o.hasMaster()) {
			continue
		}
		r := findOrAdd(id)
		if r.monitor, r.isKnown = m, true; !r.isListed {
			unlistedCount--
		}
	}
	for _, r := range reports {
		r.probe, r.isProbed = o.Probes[cmp.Or(r.monitor.Addr, r.id)]
	}
	return reports
}

// classify returns the reports with their status. The master must have replied.
func (t *Tracker) classify(o *Observation) []*report {
	reports := t.buildReports(o)
	if !o.Master.HasInfo {
		return t.classifyByCount(o, reports)
	}
	for _, r := range reports {
		switch server := r.probe.Server; {
		case !r.isListed && server != nil && server.IsMaster && server.PreviousReplicationID == o.Master.ReplicationID:
			r.status = promoted
		case r.link.IsOnline && r.link.Lag > maxLag:
			r.status = silent
		case !isAcknowledging(r.link, o.Master):
			r.status = unavailable
		case r.isProbed && server == nil && r.link.Lag > 0 && t.find(r.id).wasReachable():
			r.status = suspected
		}
	}
	return reports
}

// classifyByCount serves a user without INFO. WAIT says how many replicas acknowledge, and the probes suggest which.
func (t *Tracker) classifyByCount(o *Observation, reports []*report) []*report {
	healthyCount := 0
	for _, r := range reports {
		switch server := r.probe.Server; {
		case !r.isListed && server != nil && server.IsMaster && t.find(r.id).mayBePromoted(server):
			r.status = promoted
		case r.probe.IsDown, o.Master.HasLinks && !r.isListed, server != nil && (server.IsMaster || server.IsLoading):
			r.status = unavailable
		case r.monitor.Suspected, server == nil && !r.isListed:
			r.status = silent
		default:
			healthyCount++
		}
	}
	if o.Master.RefusesWait {
		return reports
	}

	slices.SortStableFunc(reports, func(a, b *report) int {
		return cmp.Or(cmp.Compare(a.status, b.status), compareBools(t.find(b.id).isRequired(), t.find(a.id).isRequired()))
	})
	ackCount := o.Master.AckCount
	for _, r := range reports {
		switch {
		case r.status == silent && r.monitor.Suspected && r.probe.Server == nil:
			// Since Redis 7.2, a WAIT that follows no write counts every connected replica, also an unresponsive one.
		case ackCount > 0 && r.status <= silent:
			r.status, r.isGuess = available, r.status != available || healthyCount > o.Master.AckCount
			ackCount--
		case r.status == available && r.isListed:
			r.status = silent
		case r.status == available:
			r.status = unavailable // it answers as a replica, so it is synchronizing or disconnected
		}
	}
	// A monitor promotes only the replicas that it knows.
	for i := 1; len(reports) < o.Master.AckCount && !o.IsMonitored && !o.Master.HasLinks; i++ {
		if id := countedPrefix + strconv.Itoa(i); t.find(id) == nil {
			reports = append(reports, &report{id: id, isGuess: true})
		}
	}
	return reports
}

func isAddress(id string) bool { return !strings.HasPrefix(id, countedPrefix) }

// compareBools orders false before true.
func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
