package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rediboot/rediboot/internal/timeutil"
	"github.com/rediboot/rediboot/redistest"
)

// fault is one kind of failure. The run clears it after inject returns, and waits for a full recovery.
type fault struct {
	name   string
	inject func(context.Context, *faultTarget) error
	// discardsData says that Redis itself loses acknowledged writes, so they are not checked.
	discardsData    bool
	needsEviction   bool
	minReplicaCount int
}

func listFaults() []fault {
	return []fault{
		{name: "kill-master", inject: killMaster},
		{name: "pause-master", inject: pauseMaster},
		{name: "partition-master", inject: partitionMaster},
		{name: "partition-master-and-replica", inject: partitionMasterAndReplica, minReplicaCount: 2},
		{name: "planned-failover", inject: runPlannedFailover},
		{name: "full-sync", inject: runFullSync},
		{name: "promote-stale-replica", inject: promoteStaleReplica, discardsData: true},
		{name: "restart-from-snapshot", inject: restartFromSnapshot, discardsData: true},
		{name: "restart-empty", inject: restartEmpty, discardsData: true},
		{name: "evict-keys", inject: evictKeys, needsEviction: true},
		{name: "fill-memory", inject: fillMemory},
		{name: "drop-connections", inject: dropConnections},
		{name: "drop-replies", inject: dropReplies},
		{name: "partition-holder", inject: partitionHolder},
		{name: "kill-holder", inject: killHolder},
		{name: "pause-holder", inject: pauseHolder},
		{name: "stop-holder", inject: stopHolder},
	}
}

// ListFaultNames returns the faults that a run can inject.
func ListFaultNames() []string {
	var names []string
	for _, f := range listFaults() {
		names = append(names, f.name)
	}
	return names
}

// faultTarget is what one fault applies to: a name, its servers and one of its holders.
type faultTarget struct {
	*run
	random   *rand.Rand
	name     string
	master   *redistest.Server
	replicas []*redistest.Server // in random order
	worker   *workerProcess
}

func (r *run) pickTarget(random *rand.Rand) (*faultTarget, error) {
	t := &faultTarget{run: r, random: random, name: pickElement(random, ListHoldKinds()...).pickNames(random)[0]}
	t.master, t.replicas = r.deployment.Master(t.name), r.deployment.Replicas(t.name)
	if t.master == nil || len(t.replicas) != r.ReplicaCount {
		return nil, fmt.Errorf("%q has the master %v and the replicas %v: expected %d replicas", t.name, t.master, t.replicas, r.ReplicaCount)
	}
	random.Shuffle(len(t.replicas), func(i, j int) { t.replicas[i], t.replicas[j] = t.replicas[j], t.replicas[i] })
	t.worker = pickElement(random, r.pool.workers...)
	if holder := r.pool.findHolder(t.name); holder != nil {
		t.worker = holder
	}
	return t, nil
}

func (t *faultTarget) sleepBetween(ctx context.Context, minimum, maximum time.Duration) error {
	return timeutil.SleepContext(ctx, pickDuration(t.random, minimum, maximum))
}

// waitForNewGrant waits until the target name is granted again. The servers must be able to grant it.
func (t *faultTarget) waitForNewGrant(ctx context.Context) error {
	start := t.pool.getHistoryIndex()
	if err := t.pool.setHoldMode(shortHolds); err != nil {
		return err
	}
	return t.waitForHistory(ctx, start, func(h history) []string {
		if slices.ContainsFunc(h.holds, func(hold Hold) bool { return slices.Contains(hold.Names, t.name) }) {
			return nil
		}
		return []string{"a grant of " + t.name}
	})
}

// accumulateHolds makes the worker with the longest lease the target. It keeps what it acquires, and the
// others release quickly, until it holds the target name. Its own Multi can block that name, so the wait is bounded.
func (t *faultTarget) accumulateHolds(ctx context.Context) error {
	t.worker = t.pool.workers[slices.IndexFunc(t.pool.workers, func(w *workerProcess) bool { return w.lease == longestLease })]
	err := errors.Join(t.pool.setHoldMode(shortHolds), t.worker.send(workerCommand{Action: setHoldMode, HoldMode: unlimitedHolds}))
	for attempt := 0; err == nil && attempt < 10; attempt++ {
		if err = timeutil.SleepContext(ctx, 300*time.Millisecond); t.pool.findHolder(t.name) == t.worker {
			break
		}
	}
	return err
}

func listAddrs(servers []*redistest.Server) []string {
	addrs := make([]string, len(servers))
	for i, s := range servers {
		addrs[i] = s.Addr()
	}
	return addrs
}
