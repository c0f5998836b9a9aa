package chaos

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"

	"github.com/rediboot/rediboot/redistest"
)

// Config describes a run.
type Config struct {
	// Topology is sentinel or cluster.
	Topology redistest.Kind
	// ReplicaCount is the number of replicas of each master, at least 1.
	ReplicaCount int
	// Seed determines the faults, their order and targets, and the workers' choices, but not the timing.
	Seed       uint64
	FaultCount int
	// FaultNames, if set, limits the faults to these of [ListFaultNames].
	FaultNames []string
	// Properties are added to the workers' configuration.
	Properties map[string]string
	// UseBrokenMutex replaces the mutex with one that does not exclude.
	UseBrokenMutex bool
	// Log, if set, receives a line for each fault and audit, and the directory with a failed run's artifacts.
	Log io.Writer
}

// String names the deployment by its topology and seed.
func (c Config) String() string { return fmt.Sprintf("%s/%d", c.Topology, c.Seed) }

// planFaults concatenates random permutations of the selected faults, so that even a short run has each of them.
func (c Config) planFaults() ([]fault, error) {
	switch {
	case c.Topology != redistest.KindSentinel && c.Topology != redistest.KindCluster:
		return nil, fmt.Errorf("the topology must be sentinel or cluster, not %q", c.Topology)
	case c.FaultCount < 1:
		return nil, fmt.Errorf("the fault count must be at least 1, not %d", c.FaultCount)
	case c.ReplicaCount < 1:
		return nil, fmt.Errorf("the replica count must be at least 1, not %d", c.ReplicaCount)
	}
	selected := slices.DeleteFunc(listFaults(), func(f fault) bool {
		return f.minReplicaCount > c.ReplicaCount || len(c.FaultNames) > 0 && !slices.Contains(c.FaultNames, f.name)
	})
	for _, name := range c.FaultNames {
		if !slices.Contains(ListFaultNames(), name) {
			return nil, fmt.Errorf("unknown fault %q: expected one of %v", name, ListFaultNames())
		}
		if !slices.ContainsFunc(selected, func(f fault) bool { return f.name == name }) {
			return nil, fmt.Errorf("the fault %q needs a replica count above %d", name, c.ReplicaCount)
		}
	}
	random := rand.New(rand.NewPCG(c.Seed, 0))
	var plan []fault
	for len(plan) < c.FaultCount {
		random.Shuffle(len(selected), func(i, j int) { selected[i], selected[j] = selected[j], selected[i] })
		plan = append(plan, selected...)
	}
	return plan[:c.FaultCount], nil
}
