package factory_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/redistest"
)

// findReaders reads a few times and returns the servers that did it, by their own counts.
func findReaders(t *testing.T, d *redistest.Deployment, f *factory.Factory) (served []*redistest.Server) {
	t.Helper()
	up := slices.DeleteFunc(d.Servers(), func(s *redistest.Server) bool { return !s.Up() })
	for _, server := range up {
		require.NoError(t, server.Client().ConfigResetStat(t.Context()).Err())
	}
	for range 30 {
		require.NoError(t, f.Client().StrLen(t.Context(), "k").Err())
	}
	return slices.DeleteFunc(up, func(s *redistest.Server) bool {
		stats := s.Client().Info(t.Context(), "commandstats").Val()
		return !strings.Contains(stats, "cmdstat_strlen") || strings.Contains(stats, "cmdstat_strlen:calls=0")
	})
}

func waitForReaders(t *testing.T, d *redistest.Deployment, f *factory.Factory, expected ...*redistest.Server) {
	t.Helper()
	testutil.WaitUntil(t, func() bool {
		actual := findReaders(t, d, f)
		return len(actual) == len(expected) && !slices.ContainsFunc(expected, func(s *redistest.Server) bool { return !slices.Contains(actual, s) })
	}, "reads should go to %v", expected)
}

func TestReadFrom(t *testing.T) {
	t.Parallel()
	runOnEachKind(t, func(t *testing.T, kind redistest.Kind) {
		d := redistest.New(t, kind, redistest.WithReplicas(1))
		target, master, replica := testutil.On(t, d), d.Master("k"), d.Replicas("k")[0]
		require.NoError(t, d.Client().Set(t.Context(), "k", "v", 0).Err())
		waitForReaders(t, d, target.Factory(t), master)
		waitForReaders(t, d, target.Factory(t, "redis.read-from=upstream-preferred"), master)
		waitForReaders(t, d, target.Factory(t, "redis.read-from=any"), master, replica)
		waitForReaders(t, d, target.Factory(t, "redis.read-from=subnet:127.0.0.0/8", "redis.read-balancing=random"), master, replica)
		waitForReaders(t, d, target.Factory(t, "redis.read-from=regex:"+replica.Addr()), replica)
		waitForReaders(t, d, target.FactoryWith(t, func(c *factory.Config) {
			c.Balancer = func(fit []factory.Candidate) int {
				return slices.IndexFunc(fit, func(c factory.Candidate) bool { return !c.Master })
			}
		}, "redis.read-from=any"), replica)

		f := target.Factory(t, "redis.read-from=replica")
		waitForReaders(t, d, f, replica)
		require.NoError(t, f.Client().Incr(t.Context(), "{k}n").Err())
		replica.Kill()
		assert.Equal(t, []*redistest.Server{master}, findReaders(t, d, f))
		require.NoError(t, replica.Restart())
		waitForReaders(t, d, f, replica)
	}, redistest.KindMasterReplica, redistest.KindSentinel, redistest.KindCluster)
}

func TestUnsyncedAndSlowReplicasAreSkipped(t *testing.T) {
	t.Parallel()
	d, target := startProxiedServers(t, redistest.KindMasterReplica, redistest.WithReplicas(2))
	master, near, far := d.Master(""), d.Replicas("")[0], d.Replicas("")[1]
	masterLast := "redis.masterreplica.nodes=" + near.Addr() + "," + far.Addr() + "," + master.Addr()

	all := target.Factory(t, masterLast, "redis.read-from=replica")
	waitForReaders(t, d, all, near, far)
	far.Relay().SetDelay(60 * time.Millisecond)
	waitForReaders(t, d, target.Factory(t, masterLast, "redis.read-from=replica", "redis.read-balancing=lowest-latency"), near)
	far.Relay().Heal()

	nowhere := redistest.NewRelay(t, master.Addr())
	nowhere.DropAll()
	host, port, _ := strings.Cut(nowhere.Addr(), ":")
	require.NoError(t, near.Client().Do(t.Context(), "replicaof", host, port).Err())
	waitForReaders(t, d, all, far)
}

func TestTwoMastersAreRefused(t *testing.T) {
	t.Parallel()
	a, b := redistest.Standalone(t), redistest.Standalone(t)
	f := newUnstartedFactory(t, testutil.On(t, a), nil, "redis.masterreplica.nodes="+a.Master("").Addr()+","+b.Master("").Addr())
	require.ErrorContains(t, f.Start(t.Context()), "are masters")
}
