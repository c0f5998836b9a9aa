package factory_test

import (
	"context"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/router"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/redistest"
)

func TestServiceResumesAfterTheMasterIsKilled(t *testing.T) {
	t.Parallel()
	runOnEachKind(t, func(t *testing.T, kind redistest.Kind) {
		d := redistest.New(t, kind, redistest.WithReplicas(1), redistest.WithFailureTimeout(time.Second))
		ctx, f := testutil.Context(t), testutil.On(t, d).Factory(t)
		rdb := f.Client()
		reconnected := make(chan struct{}, 100)
		f.OnReconnect(func() { reconnected <- struct{}{} })
		sub := rdb.Subscribe(ctx, "k")
		defer func() { _ = sub.Close() }()
		waitForDelivery(t, rdb, "k", "before", sub.Channel())
		runInBackground(t, 8, func(int) { rdb.Incr(ctx, "k") })

		old := d.Master("k")
		old.Kill()
		promoted, err := d.AwaitPromotion(ctx, old)
		require.NoError(t, err)
		testutil.WaitUntil(t, func() bool { return rdb.Set(ctx, "{k}after", 1, 0).Err() == nil })
		assert.Equal(t, "1", promoted.Client().Get(ctx, "{k}after").Val())
		waitForDelivery(t, rdb, "k", "after", sub.Channel())
		testutil.Receive(t, reconnected)
		require.NoError(t, f.WaitConnected(ctx))
	}, redistest.KindMasterReplica, redistest.KindSentinel, redistest.KindCluster)
}

func TestSocketsToDemotedMasterAreClosed(t *testing.T) {
	t.Parallel()
	runOnEachKind(t, func(t *testing.T, kind redistest.Kind) {
		d := redistest.New(t, kind, redistest.WithReplicas(1))
		ctx, rdb := testutil.Context(t), testutil.On(t, d).Factory(t, "redis.client-name=app").Client()
		sub := rdb.Subscribe(ctx, "k")
		defer func() { _ = sub.Close() }()
		waitForDelivery(t, rdb, "k", "before", sub.Channel())

		old := d.Master("k")
		require.NoError(t, d.Failover(ctx, "k"))
		require.NoError(t, rdb.Incr(ctx, "k").Err())
		assert.Equal(t, "1", d.Master("k").Client().Get(ctx, "k").Val())
		testutil.WaitUntil(t, func() bool { return !strings.Contains(strings.Join(listClients(t, old, "app"), ""), " sub=1 ") })
		waitForDelivery(t, rdb, "k", "after", sub.Channel())
	}, redistest.KindMasterReplica, redistest.KindSentinel, redistest.KindCluster)
}

func TestAStandaloneNameIsLookedUpAgainAfterADemotion(t *testing.T) {
	t.Parallel()
	d := redistest.MasterReplica(t)
	var resolved atomic.Value
	resolved.Store(d.Master("").Addr())
	f := newUnstartedFactory(t, testutil.On(t, d), func(c *factory.Config) {
		c.MasterReplica.Nodes, c.Standalone.Address = nil, "redis.example.test:6379"
		c.Dialer = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, resolved.Load().(string))
		}
	})
	ctx, rdb := testutil.Context(t), f.Client()
	require.NoError(t, rdb.Incr(ctx, "n").Err())
	require.NoError(t, d.Failover(ctx, ""))
	resolved.Store(d.Master("").Addr())
	assert.Equal(t, int64(2), rdb.Incr(ctx, "n").Val())
}

func TestAHalfOpenSocketIsRetired(t *testing.T) {
	t.Parallel()
	runOnEachKind(t, func(t *testing.T, kind redistest.Kind) {
		d, target := startProxiedServers(t, kind)
		ctx, rdb := testutil.Context(t), target.Factory(t, "redis.timeout=1s", "redis.pool.min-idle=8").Client()
		require.NoError(t, rdb.Set(ctx, "k", "v", 0).Err())
		for _, server := range append(d.Sentinels(), d.Master("k")) {
			server.Relay().DropExisting()
		}
		assert.Equal(t, "v", rdb.Get(ctx, "k").Val(), "one timeout closes all idle sockets")
	}, redistest.KindStandalone, redistest.KindSentinel, redistest.KindCluster)
}

func TestDiscoveredSentinelsReplaceFailedSeed(t *testing.T) {
	t.Parallel()
	d := redistest.Sentinel(t, redistest.WithReplicas(2), redistest.WithFailureTimeout(time.Second))
	seed := d.Sentinels()[0]
	ctx, f := testutil.Context(t), testutil.On(t, d).Factory(t, "redis.sentinel.nodes="+seed.Addr())
	seed.Kill()
	for range 2 {
		require.NoError(t, d.Failover(ctx, ""))
		testutil.WaitUntil(t, func() bool { return f.Nodes()[0].Addr == d.Master("").Addr() }, "an idle client follows too")
		require.NoError(t, f.Client().Incr(ctx, "n").Err())
	}
}

func TestClusterSeedsAreResolvedAgainWhenEveryNodeHasMoved(t *testing.T) {
	t.Parallel()
	before, after := redistest.Cluster(t), redistest.Cluster(t)
	seed := redistest.NewRelay(t, before.Servers()[0].Addr())
	ctx, f := testutil.Context(t), testutil.On(t, before).Factory(t, "redis.cluster.nodes="+seed.Addr())
	seed.SetTarget(after.Servers()[0].Addr())
	for _, server := range before.Servers() {
		server.Kill()
	}
	testutil.WaitUntil(t, func() bool { return f.Client().Set(ctx, "k", "v", 0).Err() == nil })
	assert.Equal(t, "v", after.Client().Get(ctx, "k").Val())
	for _, node := range f.Nodes() {
		assert.NotEqual(t, before.Servers()[0].Addr(), node.Addr)
	}
}

func TestReshardingGivesCallersNoError(t *testing.T) {
	t.Parallel()
	d := redistest.Cluster(t)
	ctx, rdb := testutil.Context(t), testutil.On(t, d).Factory(t, "redis.timeout=30s").Client()
	const workers = 12
	var counts [workers]atomic.Int64
	keyOf := func(worker int) string { return "{t" + strconv.Itoa(worker%2) + "}" + strconv.Itoa(worker) }
	stop := runInBackground(t, workers, func(worker int) {
		key := keyOf(worker)
		incr := func(p redis.Pipeliner) error { p.Incr(ctx, key); return p.Get(ctx, key).Err() }
		var err error
		switch worker / 2 % 4 {
		case 0:
			err = rdb.Incr(ctx, key).Err()
		case 1:
			_, err = rdb.Pipelined(ctx, incr)
		case 2:
			_, err = rdb.TxPipelined(ctx, incr)
		default:
			err = rdb.Eval(ctx, "redis.call('set', KEYS[2], 1) return redis.call('incr', KEYS[1])", []string{key, key + "b"}).Err()
		}
		assert.NoError(t, err)
		counts[worker].Add(1)
	})
	progress := func(workers ...int) {
		for _, worker := range workers {
			seen := counts[worker].Load()
			testutil.WaitUntil(t, func() bool { return counts[worker].Load() > seen+1 })
		}
	}

	for round := range 6 {
		tag := round % 2
		to := d.Masters()[0]
		if to == d.Master(keyOf(tag)) {
			to = d.Masters()[1+round%2]
		}
		progress(tag, tag+2, tag+4, tag+6)
		require.NoError(t, d.BeginMove(ctx, d.Slot(keyOf(tag)), to, keyOf(tag), keyOf(tag+2), keyOf(tag+4), keyOf(tag+6)))
		progress(tag, tag+2, tag+4)
		require.NoError(t, d.FinishMove(ctx, d.Slot(keyOf(tag)), to))
	}
	stop()
	for worker := range workers {
		assert.Equal(t, strconv.FormatInt(counts[worker].Load(), 10), rdb.Get(ctx, keyOf(worker)).Val())
	}
}

func TestMigratingSlotKeepsOrderAndFailsWatches(t *testing.T) {
	t.Parallel()
	d := redistest.Cluster(t)
	ctx, rdb := testutil.Context(t), testutil.On(t, d).Factory(t).Client()
	require.NoError(t, rdb.MSet(ctx, "{t}1", 0, "{t}2", 0).Err())
	to := d.Masters()[0]
	if to == d.Master("t") {
		to = d.Masters()[1]
	}
	require.ErrorIs(t, rdb.Watch(ctx, func(tx *redis.Tx) error {
		require.NoError(t, d.BeginMove(ctx, d.Slot("t"), to, "{t}2"))
		_, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Incr(ctx, "{t}2").Err() })
		return err
	}, "{t}2"), redis.TxFailedErr)

	cmds, _ := rdb.Pipelined(ctx, func(p redis.Pipeliner) error {
		p.MSet(ctx, "{t}1", "first", "{t}2", "first")
		return p.Set(ctx, "{t}1", "second", 0).Err()
	})
	require.ErrorIs(t, cmds[0].Err(), factory.ErrUnavailable, "resent, it would undo the write behind it")
	assert.Equal(t, "second", rdb.Get(ctx, "{t}1").Val())
}

func TestAnOrderlyClusterFailoverNeverLiftsTheNeedForAReplica(t *testing.T) {
	t.Parallel()
	d := redistest.Cluster(t, redistest.WithReplicas(1))
	ctx, f := testutil.Context(t), testutil.On(t, d).Factory(t)
	router.From(f).TrackReplicas()
	stop := runInBackground(t, 1, func(int) {
		if guarantees, err := f.Guarantees(ctx); assert.NoError(t, err) {
			assert.True(t, guarantees[0].Holds, guarantees[0].Detail)
		}
	})
	require.NoError(t, d.Failover(ctx, "k"))
	stop()
}

func TestAFormerMasterThatComesBackEmptyIsNotTrusted(t *testing.T) {
	t.Parallel()
	d := redistest.MasterReplica(t)
	ctx, rdb := testutil.Context(t), testutil.On(t, d).Factory(t).Client()
	old := d.Master("")
	old.Kill()
	promoted, err := d.AwaitPromotion(ctx, old)
	require.NoError(t, err)
	testutil.WaitUntil(t, func() bool { return rdb.Set(ctx, "k", "v", 0).Err() == nil })
	require.NoError(t, old.Restart())
	promoted.Kill()
	require.ErrorIs(t, rdb.Get(ctx, "k").Err(), factory.ErrUnavailable)
}
