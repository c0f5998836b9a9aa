//go:build unix

package chaos_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/redistest"
	"github.com/rediboot/rediboot/test/chaos"
)

func TestMain(m *testing.M) {
	chaos.ServeIfWorker()
	testutil.Main(m)
}

// "make chaos" runs every fault on both topologies.
func TestShortRun(t *testing.T) {
	t.Parallel()
	for topology, faultNames := range map[redistest.Kind][]string{
		redistest.KindSentinel: {"planned-failover", "restart-empty", "drop-replies"},
		redistest.KindCluster:  {"partition-master-and-replica", "evict-keys", "stop-holder"},
	} {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			result, err := chaos.Run(t.Context(), chaos.Config{
				Topology: topology, ReplicaCount: 2, Seed: 1, FaultCount: len(faultNames), FaultNames: faultNames, Log: t.Output(),
			})
			require.NoError(t, err)
			assert.Len(t, result.RecoveryTimes, len(faultNames))
			assert.Equal(t, 1, result.AuditCount)
			assert.NotEmpty(t, result.AuditedWrites)
		})
	}
}

func TestBrokenMutexIsDetected(t *testing.T) {
	t.Parallel()
	_, err := chaos.Run(t.Context(), chaos.Config{
		Topology: redistest.KindSentinel, ReplicaCount: 1, Seed: 1, FaultCount: 1, FaultNames: []string{"kill-holder"}, UseBrokenMutex: true,
	})
	require.ErrorIs(t, err, chaos.ErrViolation)
	assert.Regexp(t, `^"mutex": violation: two holders at once: .*$`, err.Error(), "and nothing else")
}

func TestRunRejectsInvalidConfig(t *testing.T) {
	t.Parallel()
	for expected, change := range map[string]func(*chaos.Config){
		`not "standalone"`:              func(c *chaos.Config) { c.Topology = redistest.KindStandalone },
		"fault count must be":           func(c *chaos.Config) { c.FaultCount = 0 },
		"replica count must be":         func(c *chaos.Config) { c.ReplicaCount = 0 },
		`unknown fault "x"`:             func(c *chaos.Config) { c.FaultNames = []string{"x"} },
		"needs a replica count above 1": func(c *chaos.Config) { c.FaultNames = []string{"partition-master-and-replica"} },
	} {
		config := chaos.Config{Topology: redistest.KindSentinel, ReplicaCount: 1, FaultCount: 1}
		change(&config)
		_, err := chaos.Run(t.Context(), config)
		assert.ErrorContains(t, err, expected)
	}
}

func TestCheckWrites(t *testing.T) {
	t.Parallel()
	const lost, twice, applied = "acknowledged write was lost", "applied twice", "failed write was applied"
	for outcome, expectedByApplyCount := range map[chaos.Outcome][]string{
		chaos.Acknowledged: {lost, "", twice},
		chaos.Unknown:      {"", "", twice},
		chaos.Failed:       {"", applied, twice},
		chaos.Repeated:     {twice, twice, twice},
	} {
		for applyCount, expected := range expectedByApplyCount {
			err := chaos.CheckWrites([]chaos.Write{{ID: "x", Outcome: outcome}}, map[string]int{"x": applyCount, "unreported": 1})
			assertViolation(t, expected, err, fmt.Sprint(outcome, applyCount))
		}
	}
	assertViolation(t, twice, chaos.CheckWrites(nil, map[string]int{"unreported": 2}), "unreported")
}

// assertViolation expects no error if expected is empty.
func assertViolation(t *testing.T, expected string, err error, name string) {
	t.Helper()
	if expected == "" {
		assert.NoError(t, err, name)
		return
	}
	assert.ErrorIs(t, err, chaos.ErrViolation, name)
	assert.ErrorContains(t, err, expected, name)
}

func TestCheckHolds(t *testing.T) {
	t.Parallel()
	newHold := func(kind chaos.HoldKind, from, until time.Duration, token int64, names ...string) chaos.Hold {
		return chaos.Hold{Kind: kind, From: from, Until: until, Token: token, Names: append(names, "x")}
	}
	var long []chaos.Hold
	for i := range time.Duration(256) {
		long = append(long, newHold(chaos.Fenced, 2*i, 2*i+1, int64(i)+1))
	}
	permit := newHold(chaos.Permit, 0, 9, 0)
	for name, c := range map[string]struct {
		history  []chaos.Hold
		expected string
	}{
		"sequential":            {[]chaos.Hold{newHold(chaos.Mutex, 5, 9, 0), newHold(chaos.Mutex, 0, 5, 0), newHold(chaos.Mutex, 5, 5, 0)}, ""},
		"overlap":               {[]chaos.Hold{newHold(chaos.Mutex, 0, 5, 0), newHold(chaos.Mutex, 4, 9, 0)}, "two holders"},
		"one common name":       {[]chaos.Hold{newHold(chaos.Multi, 0, 5, 0, "a"), newHold(chaos.Multi, 1, 2, 0, "b")}, `"x": violation: two holders`},
		"readers":               {[]chaos.Hold{newHold(chaos.ReadLock, 0, 5, 0), newHold(chaos.ReadLock, 1, 6, 0), newHold(chaos.WriteLock, 7, 8, 0)}, ""},
		"writer in a read":      {[]chaos.Hold{newHold(chaos.ReadLock, 0, 5, 0), newHold(chaos.WriteLock, 1, 2, 0)}, "two holders"},
		"reader in a write":     {[]chaos.Hold{newHold(chaos.WriteLock, 0, 5, 0), newHold(chaos.ReadLock, 1, 2, 0)}, "two holders"},
		"all permits":           {[]chaos.Hold{permit, permit, permit}, ""},
		"extra permit":          {[]chaos.Hold{permit, permit, permit, newHold(chaos.Permit, 1, 2, 0)}, "more permits"},
		"rising tokens":         {long, ""},
		"token used again":      {[]chaos.Hold{newHold(chaos.Fenced, 0, 1, 7), newHold(chaos.Fenced, 2, 3, 7)}, "not above 7"},
		"token across segments": {append(long[:256:256], newHold(chaos.Fenced, 600, 601, 256)), "not above 256"},
	} {
		assertViolation(t, c.expected, chaos.CheckHolds(c.history), name)
	}
}
