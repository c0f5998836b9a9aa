package redistest_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/redistest"
)

func TestOrderlyFailoverLosesNoWrite(t *testing.T) {
	t.Parallel()
	runOnReplicatedKinds(t, func(t *testing.T, d *redistest.Deployment) {
		ctx := testContext(t)
		for range 3 {
			old := d.Master("n")
			before := d.Client().Incr(ctx, "n").Val()
			acknowledged := before
			writer := connect(t, old.Addr())
			var wg sync.WaitGroup
			wg.Go(func() { // until the old master refuses
				for writer.Incr(ctx, "n").Err() == nil {
					acknowledged++
					time.Sleep(time.Millisecond)
				}
			})
			require.NoError(t, d.Failover(ctx, "n"))
			wg.Wait()
			require.NotSame(t, old, d.Master("n"))
			assert.Equal(t, []*redistest.Server{old}, d.Replicas("n"))
			assert.Equal(t, acknowledged+1, d.Client().Incr(ctx, "n").Val())
		}
	})
}

func TestKilledMasterIsReplacedAndReturnsAsReplica(t *testing.T) {
	t.Parallel()
	runOnReplicatedKinds(t, func(t *testing.T, d *redistest.Deployment) {
		ctx := testContext(t)
		require.NoError(t, d.Client().Set(ctx, "k", "before", 0).Err())
		old := d.Master("k")
		old.Kill()
		next, err := d.AwaitPromotion(ctx, old)
		require.NoError(t, err)
		assert.Same(t, next, d.Master("k"))
		waitUntil(t, func() bool { return d.Client().Set(ctx, "k", "after", 0).Err() == nil })

		require.NoError(t, d.Heal(ctx))
		assert.Contains(t, d.Replicas("k"), old)
		assert.Equal(t, "after", d.Client().Get(ctx, "k").Val())
	}, redistest.WithFailureTimeout(2*time.Second))
}

func TestIsolatedMasterMakesSplitBrain(t *testing.T) {
	t.Parallel()
	runOnReplicatedKinds(t, func(t *testing.T, d *redistest.Deployment) {
		ctx := testContext(t)
		old := d.Master("k")
		app := connect(t, old.Addr())
		require.NoError(t, old.Isolate())
		require.NoError(t, app.Set(ctx, "k", "doomed", 0).Err())
		assert.Zero(t, app.Wait(ctx, 1, 100*time.Millisecond).Val())

		next, err := d.AwaitPromotion(ctx, old)
		require.NoError(t, err)
		assert.Contains(t, app.Info(ctx, "replication").Val(), "role:master")
		assert.Contains(t, next.Client().Info(ctx, "replication").Val(), "role:master")
		waitUntil(t, func() bool { return d.Client().Append(ctx, "k", "kept").Err() == nil })

		old.Rejoin()
		require.NoError(t, d.AwaitHealthy(ctx))
		assert.Contains(t, d.Replicas("k"), old)
		assert.Equal(t, "kept", d.Client().Get(ctx, "k").Val())
	}, redistest.WithRelays(), redistest.WithFailureTimeout(2*time.Second))
}

func TestIsolatedReplicaFallsBehindAlone(t *testing.T) {
	t.Parallel()
	ctx := testContext(t)
	d := redistest.MasterReplica(t, redistest.WithRelays(), redistest.WithReplicas(2))
	cut, kept := d.Servers()[1], d.Servers()[2]
	require.NoError(t, cut.Isolate())
	require.NoError(t, d.Client().Set(ctx, "k", "v", 0).Err())
	waitUntil(t, func() bool { return kept.Client().Get(ctx, "k").Val() == "v" })
	assert.Empty(t, cut.Client().Get(ctx, "k").Val())
	cut.Rejoin()
	waitUntil(t, func() bool { return cut.Client().Get(ctx, "k").Val() == "v" })
}

func TestFailoverReplacesDeadMasterAtOnce(t *testing.T) {
	t.Parallel()
	runOnReplicatedKinds(t, func(t *testing.T, d *redistest.Deployment) {
		old := d.Master("k")
		old.Kill()
		require.NoError(t, d.Failover(testContext(t), "k"))
		assert.NotSame(t, old, d.Master("k"))
	}, redistest.WithFailureTimeout(time.Hour))
}

func TestFailoverMovesEveryReplica(t *testing.T) {
	t.Parallel()
	runOnReplicatedKinds(t, func(t *testing.T, d *redistest.Deployment) {
		old := d.Master("k")
		require.NoError(t, d.Failover(testContext(t), "k"))
		assert.NotSame(t, old, d.Master("k"))
		assert.Len(t, d.Replicas("k"), 2)
	}, redistest.WithReplicas(2))
}
