package replication

import (
	"cmp"
	"slices"
	"time"

	"github.com/rediboot/rediboot/internal/topology"
)

const (
	// DiscoveryInterval is the longest time between observations.
	DiscoveryInterval = time.Second
	// ExclusionDelay is how long a replica stays required after it became unavailable, so that every connected client sees that first.
	ExclusionDelay = 2 * DiscoveryInterval
	// defaultLease is how long a promoted replica stays required if the lease is unknown.
	defaultLease = 30 * time.Second
	// silenceLimit is how long a silent replica stays required if the master's list cannot be read. It is the default
	// repl-timeout, after which the master would have dropped it from that list.
	silenceLimit = time.Minute
	// contactTimeout is how long a replica stays trusted without any sign of life, while the master cannot be observed.
	contactTimeout = ExclusionDelay + DiscoveryInterval
	// retention is how long an excluded replica is tracked after the master and the monitors stopped listing it.
	retention = time.Minute
)

// Tracker follows the master and the replicas of one shard. Its zero value is ready. It is not safe for concurrent use.
type Tracker struct {
	// Lease is how long a replica that has become a master stays required. Zero means 30 s.
	Lease time.Duration

	addr   string
	master *topology.Server // as it last replied
	// hasMaster says that the last observation had a reply from the master, and wasDemoted that one showed it as a replica.
	hasMaster, wasDemoted bool
	replicas              []*replica
	isMonitored           bool
	// lastConfirmed is when a majority last confirmed the master. It is zero if the last observation had no such majority.
	lastConfirmed          time.Time
	lastChange, graceStart time.Time
	generation             int

	// alertTime is when a connection met a process other than the master, whose ID is alertProcessID if that is known.
	alertTime      time.Time
	alertProcessID string
}

type replica struct {
	id, addr   string
	processID  string
	status     status
	isExcluded bool
	// unavailableSince is zero while the status is available.
	unavailableSince time.Time
	// lastAvailable and lastContact are the last times at which it acknowledged, and at which it showed any sign of life.
	lastAvailable, lastContact, lastKnown time.Time
	// trustedFrom is the time from which every client waits for it. It is zero if some client may not.
	trustedFrom time.Time
	// minOffset is a position that it must have reached to hold the writes that did not wait for it.
	minOffset int64
	// isReached says that it has replied to a probe, and wasAvailable that it has acknowledged for this master.
	isReached, wasAvailable bool
}

func (r *replica) isRequired() bool   { return r != nil && !r.isExcluded }
func (r *replica) wasReachable() bool { return r != nil && r.isReached }

// mayBePromoted reports whether server, which answers as a master, is the process that was this master's replica.
func (r *replica) mayBePromoted(server *topology.Server) bool {
	return r != nil && r.wasAvailable && !r.hasRestarted(server)
}

func (r *replica) hasRestarted(server *topology.Server) bool {
	return r.processID != "" && server.ProcessID != "" && r.processID != server.ProcessID
}

func (t *Tracker) find(id string) *replica {
	if i := slices.IndexFunc(t.replicas, func(r *replica) bool { return r.id == id }); i >= 0 {
		return t.replicas[i]
	}
	return nil
}

// ReportProcess records the process that a connection to addr has met. An empty processID means that it could not
// be identified. The result is true if that may not be the tracked master, and the State is then unverified.
func (t *Tracker) ReportProcess(addr, processID string, now time.Time) bool {
	if t.master == nil || addr != t.addr || processID == t.master.ProcessID {
		return false
	}
	t.alertTime, t.alertProcessID = now, cmp.Or(processID, t.alertProcessID)
	return true
}

// ExtendGrace starts the grace period at start, unless it started later. Slots that move bring their grace period along.
func (t *Tracker) ExtendGrace(start time.Time) {
	if start.After(t.graceStart) {
		t.graceStart = start
	}
}

// Observe updates the tracker. It returns true if the master is another server or process than before.
func (t *Tracker) Observe(o *Observation) (isChanged bool) {
	t.isMonitored, t.lastConfirmed = o.IsMonitored, time.Time{}
	if o.Confirmed {
		t.lastConfirmed = o.EndTime
	}
	if !o.hasMaster() {
		t.observeWithoutMaster(o)
		return false
	}
	if !t.alertTime.IsZero() && o.Master.ProcessID != t.alertProcessID {
		if o.StartTime.Before(t.alertTime) {
			return false // the probe may predate what the connection saw
		}
		if t.alertProcessID != "" {
			t.graceStart, isChanged = o.EndTime, true // the address leads to more than one server
		}
	}
	t.alertTime, t.alertProcessID = time.Time{}, ""

	isFirst := t.master == nil
	isReplaced := !isFirst && t.isReplaced(o)
	if isReplaced {
		t.replaceMaster(o)
	}
	for _, report := range t.classify(o) {
		r := t.find(report.id)
		if r == nil {
			r = &replica{id: report.id, isExcluded: true}
			t.replicas = append(t.replicas, r)
		}
		if isFirst || isReplaced {
			r.initialize(o, report, isReplaced)
		}
		t.updateReplica(o, r, report)
	}
	t.replicas = slices.DeleteFunc(t.replicas, func(r *replica) bool {
		return r.isExcluded && o.StartTime.Sub(r.lastKnown) > retention
	})
	t.addr, t.master, t.hasMaster, t.wasDemoted = o.Addr, o.Master, true, false
	return isChanged || isReplaced
}

// isReplaced reports whether the observed master has another history than the tracked one. A master also
// changes its replication ID when its first replica attaches, but then it reports no previous one.
func (t *Tracker) isReplaced(o *Observation) bool {
	m := o.Master
	return o.Addr != t.addr || t.wasDemoted ||
		m.ProcessID != t.master.ProcessID && m.ProcessID != "" && t.master.ProcessID != "" ||
		m.ReplicationID != t.master.ReplicationID && m.PreviousReplicationID != "" && t.master.HasInfo
}

func (t *Tracker) replaceMaster(o *Observation) {
	for _, r := range t.replicas {
		t.expireTrust(o, r)
	}
	successors := t.findSuccessors(o)
	if len(successors) == 0 || slices.ContainsFunc(successors, func(r *replica) bool { return !t.isTrusted(o, r) }) {
		t.graceStart = o.EndTime
	}
	t.replicas = slices.DeleteFunc(t.replicas, func(r *replica) bool { return slices.Contains(successors, r) || !isAddress(r.id) })
	if o.Addr != t.addr && t.find(t.addr) == nil {
		t.replicas = append(t.replicas, &replica{id: t.addr})
	}
	for _, r := range t.replicas {
		*r = replica{id: r.id, isExcluded: true, lastKnown: o.StartTime}
	}
	t.lastChange = o.EndTime
	t.generation++
}

// findSuccessors returns the replica that has become the master. If only its history shows that it
// was a replica, as behind one DNS name, it returns them all.
func (t *Tracker) findSuccessors(o *Observation) []*replica {
	for _, r := range t.replicas {
		if r.id == o.Addr || r.addr == o.Addr || r.processID != "" && r.processID == o.Master.ProcessID {
			return []*replica{r}
		}
	}
	if o.Master.HasInfo && o.Master.ProcessID != t.master.ProcessID {
		return slices.Clone(t.replicas)
	}
	return nil
}

// isTrusted reports whether the new master has every acknowledged write, given that it is r.
func (t *Tracker) isTrusted(o *Observation, r *replica) bool {
	m := o.Master
	switch {
	case r.trustedFrom.IsZero(), o.StartTime.Before(r.trustedFrom), r.processID != "" && r.processID != m.ProcessID:
		return false
	case !m.HasInfo:
		return true
	}
	isSameProcess := r.processID != "" || !m.NeverReplicated
	return isSameProcess && m.PreviousReplicationID == t.master.ReplicationID && m.PromotionOffset >= r.minOffset
}

// expireTrust ends the trust in r if another client may have excluded it by now.
func (t *Tracker) expireTrust(o *Observation, r *replica) {
	if r.status == promoted {
		return
	}
	if t.hasMaster && o.StartTime.Sub(r.lastAvailable) >= ExclusionDelay ||
		r.isReached && o.StartTime.Sub(r.lastContact) >= contactTimeout {
		r.trustedFrom = time.Time{}
	}
}

// observeWithoutMaster excludes nothing. Other clients may still reach the master, so it ends the trust in replicas that fail.
func (t *Tracker) observeWithoutMaster(o *Observation) {
	for _, report := range t.buildReports(o) {
		r := t.find(report.id)
		t.expireTrust(o, r)
		if server := report.probe.Server; server != nil && !report.isBroken() && !report.monitor.Suspected {
			r.lastContact = o.EndTime
		}
	}
	t.hasMaster = false
	t.wasDemoted = t.wasDemoted || o.Addr == t.addr && o.Master != nil && !o.Master.IsMaster && !o.Master.IsLoading
}

// initialize sets the state of a replica in the first observation of its master.
// ExclusionDelay is not needed for a replica that no client can trust: its process has ended, or it has not attached since a failover.
func (r *replica) initialize(o *Observation, report *report, isFailover bool) {
	isAttaching := report.monitor.ChangingRole || report.probe.Server != nil && !report.probe.Server.IsMaster
	isGone := report.monitor.Failed || report.monitor.Suspected && report.probe.IsDown ||
		isFailover && (!o.IsMonitored || !isAttaching || !report.isKnown)
	r.isExcluded = report.status != available && isGone
	// A new link has offset 0 until its first acknowledgement.
	if !r.isExcluded && (report.status == available && !report.isGuess || o.Master.HasInfo && report.link.IsOnline && report.status != silent) {
		r.trustedFrom, r.lastAvailable, r.minOffset = o.StartTime, o.EndTime, report.link.Offset
		if report.status != available {
			r.minOffset = o.Master.Offset
		}
	}
	r.lastContact, r.lastKnown = o.EndTime, o.StartTime
}

func (t *Tracker) updateReplica(o *Observation, r *replica, report *report) {
	t.expireTrust(o, r)
	isNew := r.lastKnown.IsZero()
	if server := report.probe.Server; server != nil {
		if r.hasRestarted(server) {
			r.trustedFrom = time.Time{}
		}
		r.processID, r.isReached = cmp.Or(server.ProcessID, r.processID), true
	}
	r.addr, r.status = cmp.Or(report.monitor.Addr, r.addr), report.status
	if report.isKnown || isNew || report.status == available {
		r.lastKnown = o.StartTime
	}

	if report.status != available {
		if r.unavailableSince.IsZero() {
			r.unavailableSince = o.EndTime
		}
		if !r.isExcluded && t.mayExclude(o, r, report) {
			r.isExcluded, r.trustedFrom = true, time.Time{}
		}
		return
	}
	r.isExcluded, r.wasAvailable, r.unavailableSince = false, true, time.Time{}
	if !report.isProbed {
		r.processID, r.isReached = "", false
	}
	if report.isGuess {
		return
	}
	r.lastAvailable, r.lastContact, r.minOffset = o.EndTime, o.EndTime, max(r.minOffset, report.link.Offset)
	if r.trustedFrom.IsZero() {
		// With INFO, a write to a shard that has had replicas sees the master's list, and so waits for this one from now on.
		r.trustedFrom, r.minOffset = o.StartTime, o.Master.Offset
		if isNew || !o.Master.HasInfo {
			r.trustedFrom = o.EndTime.Add(ExclusionDelay)
		}
	}
}

func (t *Tracker) mayExclude(o *Observation, r *replica, report *report) bool {
	delay := ExclusionDelay
	switch {
	case r.status == suspected, r.status == silent && !o.IsMonitored && report.isListed:
		return false
	case r.status == promoted:
		delay = max(delay, cmp.Or(t.Lease, defaultLease))
	case r.status == silent && !o.IsMonitored:
		delay = max(silenceLimit, t.Lease)
	}
	if o.EndTime.Sub(r.unavailableSince) < delay {
		return false
	}
	// A master that is partitioned from the majority also loses its replicas, and is about to be replaced by one of them.
	return !o.IsMonitored || o.Confirmed && (o.LastContact.After(r.unavailableSince) || report.isBroken())
}
