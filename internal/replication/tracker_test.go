package replication_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/replication"
	"github.com/rediboot/rediboot/internal/topology"
)

// shard simulates the observations of a master "m:1" with the replicas "a:1" and "b:1", on a clock of its own.
type shard struct {
	replication.Tracker
	now         time.Time
	addr        string
	master      *topology.Server
	replicas    map[string]*topology.Server // those that answer probes
	monitored   []string
	isConfirmed bool
	// lastContact stays behind now while the majority does not hear from the master.
	lastContact time.Time
	isChanged   bool
}

func newShard(isMonitored bool) *shard {
	s := &shard{now: time.Unix(1e9, 0), addr: "m:1", isConfirmed: isMonitored, master: &topology.Server{
		HasInfo: true, HasLinks: true, IsMaster: true, ProcessID: "m", ReplicationID: "history", Offset: 100,
		Links: []topology.Link{newLink("a:1", 100), newLink("b:1", 100)},
	}}
	if isMonitored {
		s.monitored = []string{"a:1", "b:1"}
		s.replicas = map[string]*topology.Server{"a:1": {HasInfo: true, ProcessID: "a"}, "b:1": {HasInfo: true, ProcessID: "b"}}
	}
	return s
}

func newLink(addr string, offset int64) topology.Link {
	return topology.Link{Addr: addr, IsOnline: true, Offset: offset}
}

// newPromoted returns what the replica with the given process ID reports after its promotion.
func newPromoted(processID string, offset int64) *topology.Server {
	return &topology.Server{
		HasInfo: true, HasLinks: true, IsMaster: true, ProcessID: processID,
		ReplicationID: "next", PreviousReplicationID: "history", PromotionOffset: offset, Offset: offset,
	}
}

// observe makes count observations, a second apart.
func (s *shard) observe(count int) *shard {
	for range count {
		s.now = s.now.Add(time.Second)
		o := replication.Observation{StartTime: s.now, EndTime: s.now, Addr: s.addr, Probes: map[string]replication.Probe{}}
		if s.master != nil {
			o.Master = new(*s.master)
			o.Master.Links = slices.Clone(s.master.Links)
		}
		o.IsMonitored, o.Confirmed, o.LastContact = s.monitored != nil, s.isConfirmed, s.now
		if !s.lastContact.IsZero() {
			o.LastContact = s.lastContact
		}
		for _, addr := range s.monitored {
			if addr != s.addr {
				o.Replicas, o.Probes[addr] = append(o.Replicas, topology.MonitoredReplica{Addr: addr}), replication.Probe{}
			}
		}
		for addr, server := range s.replicas {
			o.Probes[addr] = replication.Probe{Server: server}
		}
		s.isChanged = s.Observe(&o)
	}
	return s
}

func (s *shard) getRequired() []string { return s.State().Required(s.now) }
func (s *shard) hasGracePeriod() bool  { return !s.State().GraceStart.IsZero() }

// crashB removes the replica "b:1".
func (s *shard) crashB() {
	s.master.Links = s.master.Links[:1]
	delete(s.replicas, "b:1")
}

func (s *shard) failOver(addr string, master *topology.Server) {
	s.master = nil
	s.observe(10)
	s.addr, s.master = addr, master
	s.observe(1)
}

func TestUnavailableReplicaIsExcludedAfterTheDelay(t *testing.T) {
	t.Parallel()
	for name, breakB := range map[string]func(*shard){
		"crashed":       (*shard).crashB,
		"synchronizing": func(s *shard) { s.master.Links[1].IsOnline = false },
		"loading":       func(s *shard) { s.master.Links[1].Offset = 0 },
	} {
		for _, isMonitored := range []bool{true, false} {
			s := newShard(isMonitored).observe(1)
			breakB(s)
			assert.Len(t, s.observe(2).getRequired(), 2, name)
			assert.Equal(t, []string{"a:1"}, s.observe(1).getRequired(), name)
			s.master.Links = []topology.Link{newLink("a:1", 100), newLink("b:1", 100)}
			assert.Len(t, s.observe(1).getRequired(), 2, name)
			assert.False(t, s.hasGracePeriod(), name)
		}
	}
}

func TestSilentReplicaIsExcludedOnlyByAMajorityThatHearsTheMaster(t *testing.T) {
	t.Parallel()
	unmonitored, unconfirmed, unheard, confirmed := newShard(false), newShard(true), newShard(true), newShard(true)
	for _, s := range []*shard{unmonitored, unconfirmed, unheard, confirmed} {
		s.observe(1).master.Links[1].Lag = 2
	}
	unconfirmed.isConfirmed, unheard.lastContact = false, unheard.now
	for _, s := range []*shard{unmonitored, unconfirmed, unheard} {
		assert.Len(t, s.observe(100).getRequired(), 2)
	}
	assert.Len(t, confirmed.observe(3).getRequired(), 1)
}

func TestExclusionLastsOnlyWhileAMajorityConfirmsTheMaster(t *testing.T) {
	t.Parallel()
	s := newShard(true).observe(1)
	s.crashB()
	require.Len(t, s.observe(3).getRequired(), 1)
	assert.Len(t, s.State().Required(s.now.Add(3*time.Second)), 2, "discovery has stalled")
	s.isConfirmed = false
	assert.Len(t, s.observe(1).getRequired(), 2)
	s.isConfirmed = true
	assert.Len(t, s.observe(1).getRequired(), 1)
}

func TestPromotedReplicaStaysRequiredForOneLease(t *testing.T) {
	t.Parallel()
	s := newShard(false).observe(1)
	s.Lease = 10 * time.Second
	s.crashB()
	assert.Equal(t, []string{"b:1"}, s.observe(1).State().Missing)
	s.replicas = map[string]*topology.Server{"b:1": newPromoted("b", 100)}
	assert.Len(t, s.observe(9).getRequired(), 2)
	assert.Len(t, s.observe(1).getRequired(), 1)
}

func TestNewReplicaIsNotRequiredDuringItsFirstSynchronization(t *testing.T) {
	t.Parallel()
	s := newShard(false).observe(1)
	s.master.Links = append(s.master.Links, topology.Link{Addr: "c:1"}, newLink("backup:0", 100))
	assert.Len(t, s.observe(1).getRequired(), 2)
	s.master.Links[2] = newLink("c:1", 100)
	assert.Equal(t, []string{"a:1", "b:1", "c:1"}, s.observe(1).getRequired())
}

func TestTranslatedAddressesAreNotCountedTwice(t *testing.T) {
	t.Parallel()
	s := newShard(true)
	s.monitored, s.replicas = []string{"public:1", "public:2"}, nil
	assert.Equal(t, []string{"a:1", "b:1"}, s.observe(5).getRequired())
}

func TestCountWithoutAListDoesNotFallOnATimeout(t *testing.T) {
	t.Parallel()
	s := newShard(false)
	s.master = &topology.Server{IsMaster: true, ProcessID: "m", AckCount: 2}
	require.Len(t, s.observe(1).getRequired(), 2)
	s.master.AckCount = 1
	assert.Len(t, s.observe(60).getRequired(), 2)
	assert.Len(t, s.observe(1).getRequired(), 1, "the master would have dropped it by now")
}

func TestCountThatIncludesALoadingReplicaAddsNoReplica(t *testing.T) {
	t.Parallel()
	s := newShard(false)
	s.master = &topology.Server{IsMaster: true, ProcessID: "m", AckCount: 1}
	s.replicas = map[string]*topology.Server{"a:1": {IsLoading: true}}
	s.Observe(&replication.Observation{
		StartTime: s.now, EndTime: s.now, Addr: s.addr, Master: s.master, Replicas: []topology.MonitoredReplica{{Addr: "a:1"}},
		Probes: map[string]replication.Probe{"a:1": {Server: &topology.Server{}}},
	})
	require.Equal(t, []string{"a:1"}, s.getRequired())
	assert.Empty(t, s.observe(3).getRequired())
	assert.Equal(t, []string{"a:1"}, s.State().Missing)
}

func TestGracePeriod(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		isMonitored, expected bool
		change                func(*shard)
	}{
		"required replica": {true, false, func(s *shard) { s.failOver("b:1", newPromoted("b", 100)) }},
		"required replica while another is excluded": {true, false, func(s *shard) {
			s.crashB()
			s.observe(5).failOver("a:1", newPromoted("a", 100))
		}},
		"replica promoted while the master is alive": {true, false, func(s *shard) {
			s.crashB()
			s.replicas["b:1"] = newPromoted("b", 100)
			s.observe(5).addr, s.master = "b:1", s.replicas["b:1"]
			s.observe(1)
		}},
		"replica that has returned": {true, false, func(s *shard) {
			s.master.Links[1].Lag = 2
			s.observe(5).master.Links[1].Lag = 0
			s.observe(1).failOver("b:1", newPromoted("b", 100))
		}},
		"replica that has returned but not caught up": {true, true, func(s *shard) {
			s.master.Links[1].Lag = 2
			s.observe(5).master.Links[1].Lag, s.master.Offset = 0, 200
			s.observe(1).failOver("b:1", newPromoted("b", 150))
		}},
		"excluded replica": {true, true, func(s *shard) {
			s.master.Links[1].Lag = 2
			s.observe(5).failOver("b:1", newPromoted("b", 100))
		}},
		"replica that only another client may have excluded": {true, true, func(s *shard) {
			s.master.Links[1].Lag = 2
			s.observe(2).failOver("b:1", newPromoted("b", 100))
		}},
		"replica that failed while the master was unreachable": {true, true, func(s *shard) {
			s.crashB()
			s.failOver("b:1", newPromoted("b", 100))
		}},
		"no observation for a while": {true, true, func(s *shard) {
			s.now = s.now.Add(time.Minute)
			s.failOver("b:1", newPromoted("b", 100))
		}},
		"restarted replica": {true, true, func(s *shard) { s.failOver("b:1", newPromoted("b2", 100)) }},
		"replica of another history": {true, true, func(s *shard) {
			promoted := newPromoted("b", 100)
			promoted.PreviousReplicationID = "other"
			s.failOver("b:1", promoted)
		}},
		"one address, promoted replica": {false, false, func(s *shard) { s.failOver("m:1", newPromoted("b", 100)) }},
		"one address, one replica excluded": {false, true, func(s *shard) {
			s.crashB()
			s.observe(5).failOver("m:1", newPromoted("b", 100))
		}},
		"one address, replica behind": {false, true, func(s *shard) { s.failOver("m:1", newPromoted("b", 99)) }},
		"empty restart": {false, true, func(s *shard) {
			s.failOver("m:1", &topology.Server{HasInfo: true, IsMaster: true, ProcessID: "m2", ReplicationID: "next"})
		}},
		"restart from a snapshot": {true, true, func(s *shard) {
			restarted := newPromoted("m2", 100)
			restarted.NeverReplicated = true
			s.failOver("m:1", restarted)
		}},
		"demoted and promoted unobserved": {true, true, func(s *shard) {
			s.master.ReplicationID, s.master.PreviousReplicationID = "third", "second"
			s.observe(1)
		}},
	} {
		s := newShard(c.isMonitored).observe(3)
		c.change(s)
		assert.True(t, s.isChanged, name)
		assert.Equal(t, c.expected, s.hasGracePeriod(), name)
	}
}

func TestFailoverDoesNotWaitForTheFormerMaster(t *testing.T) {
	t.Parallel()
	s := newShard(true).observe(1)
	s.monitored = append(s.monitored, "m:1")
	promoted := newPromoted("b", 100)
	promoted.Links = []topology.Link{newLink("a:1", 100)}
	s.failOver("b:1", promoted)
	assert.Equal(t, []string{"a:1"}, s.getRequired())
}

func TestNewReplicationIDOfTheSameProcessIsNoChange(t *testing.T) {
	t.Parallel()
	s := newShard(false).observe(1)
	s.master.ReplicationID = "after the first replica attached"
	assert.False(t, s.observe(1).isChanged)
}

func TestAnotherProcessLeavesTheStateUnverified(t *testing.T) {
	t.Parallel()
	s := newShard(false).observe(1)
	assert.False(t, s.ReportProcess("m:1", "m", s.now))
	require.True(t, s.ReportProcess("m:1", "other", s.now.Add(1500*time.Millisecond)))
	assert.False(t, s.observe(1).State().IsVerified, "this probe began before the connection was made")
	assert.True(t, s.observe(1).State().IsVerified)
	assert.True(t, s.hasGracePeriod(), "the address leads to two servers")
}

func TestAcknowledgementIsByIdentity(t *testing.T) {
	t.Parallel()
	s := newShard(true).observe(1)
	s.crashB()
	state := s.observe(3).State()
	isAcknowledged := func(ackCount int, links ...topology.Link) bool {
		return state.IsAcknowledged(s.now, ackCount, &topology.Server{IsMaster: true, ReplicationID: "history", Offset: 237, Links: links})
	}
	assert.True(t, isAcknowledged(1, newLink("a:1", 200)))
	assert.True(t, isAcknowledged(1, newLink("a:1", 200), topology.Link{Addr: "b:1"}), "b is synchronizing")
	assert.True(t, isAcknowledged(2, newLink("a:1", 200), newLink("b:1", 237)))
	assert.False(t, isAcknowledged(0, newLink("a:1", 100)))
	assert.False(t, isAcknowledged(1, newLink("a:1", 100), newLink("b:1", 200)), "b stands in for a")
	assert.False(t, isAcknowledged(1, newLink("b:1", 200)), "b stands in for a, which has left")
	assert.False(t, isAcknowledged(1, newLink("a:1", 100), newLink("backup:0", 200)), "a backup tool stands in for a")
	assert.False(t, isAcknowledged(1, newLink("a:1", 200), newLink("b:1", 100)), "b is back, and required at once")
	assert.False(t, state.IsAcknowledged(s.now, 1, &topology.Server{IsMaster: true, ReplicationID: "other", Links: []topology.Link{newLink("a:1", 200)}}))
}
