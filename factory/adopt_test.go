package factory_test

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/router"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

func TestAnAdoptedClientKeepsTheGuaranteesAndStaysOpen(t *testing.T) {
	t.Parallel()
	runOnEachKind(t, func(t *testing.T, kind redistest.Kind) {
		d, target := startProxiedServers(t, kind, redistest.WithReplicas(1))
		var hook recordingHook
		var own redis.UniversalClient
		switch kind {
		case redistest.KindCluster:
			cluster := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{d.Servers()[0].DirectAddr()}})
			cluster.OnNewNode(func(node *redis.Client) { node.AddHook(&hook) })
			own = cluster
		case redistest.KindSentinel:
			own = redis.NewFailoverClient(&redis.FailoverOptions{MasterName: redistest.MasterName, SentinelAddrs: []string{d.Sentinels()[0].Addr()}})
			own.AddHook(&hook)
		default:
			own = redis.NewClient(&redis.Options{Addr: d.Master("").Addr()})
			own.AddHook(&hook)
		}
		defer func() { _ = own.Close() }()

		ctx := testutil.Context(t)
		f, err := factory.Adopt(own, nil)
		require.NoError(t, err)
		require.NoError(t, f.Start(ctx))
		assert.Same(t, own, f.Client())
		incr := func(ctx context.Context, o router.Options) router.Op {
			ops := []router.Op{{Cmd: redis.NewIntCmd(ctx, "incr", "n"), Key: "n"}}
			router.From(f).Exec(ctx, ops, o)
			return ops[0]
		}

		acked := incr(ctx, router.Options{Acks: &router.Acks{Replicas: -1, Timeout: testutil.DefaultTimeout}})
		require.NoError(t, acked.Cmd.Err())
		require.NoError(t, acked.Unacked)
		assert.True(t, hook.hasSeen("incr") && hook.hasSeen("wait"))

		d.Master("n").Relay().LoseReply("incr")
		require.ErrorIs(t, incr(ctx, router.Options{}).Cmd.Err(), factory.ErrOutcomeUnknown)
		assert.Equal(t, "2", target.DirectClient().Get(ctx, "n").Val())

		held := d.Master("n").Relay().HoldReply("incr")
		shortCtx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, incr(shortCtx, router.Options{}).Cmd.Err(), context.DeadlineExceeded)
		held.Release()

		require.NoError(t, f.WithConn(ctx, "n", func(c *factory.Conn) error { return c.Get(ctx, "n").Err() }))
		require.NoError(t, f.Close(ctx))
		require.NoError(t, own.Ping(ctx).Err())
	}, redistest.KindMasterReplica, redistest.KindSentinel, redistest.KindCluster)
}

func TestAdoptingOtherClients(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, name, first := testutil.Context(t), target.Name(t), target.Factory(t)
		second, err := factory.Adopt(first.Client(), nil)
		require.NoError(t, err)
		require.NoError(t, second.WithConn(ctx, name, func(c *factory.Conn) error { return c.Incr(ctx, name).Err() }))
		require.NoError(t, second.Close(ctx))
		assert.Equal(t, "1", first.Client().Get(ctx, name).Val())

		_, err = factory.Adopt(struct{ redis.UniversalClient }{first.Client()}, nil)
		require.ErrorIs(t, err, factory.ErrUnsupportedClient)
	})
}

// processHook is a redis.Hook that can fail or delay single commands.
type processHook func(redis.Cmder) error

func (processHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h processHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if err := h(cmd); err != nil {
			return err
		}
		return next(ctx, cmd)
	}
}

func (processHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func TestContextEndsWaitForSlotsOfAdoptedCluster(t *testing.T) {
	t.Parallel()
	ctx, addr := testutil.Context(t), testutil.Shared(t, properties.ModeCluster).Deployment.Master("").Addr()
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{addr}})
	defer func() { _ = client.Close() }()
	var isFrozen atomic.Bool
	blockCtx, unblock := context.WithCancel(ctx)
	defer unblock()
	client.OnNewNode(func(node *redis.Client) {
		node.AddHook(processHook(func(cmd redis.Cmder) error {
			if !isFrozen.Load() {
				return nil
			}
			if cmd.Name() == "cluster" {
				<-blockCtx.Done()
			}
			return io.EOF
		}))
	})
	f, err := factory.Adopt(client, nil)
	require.NoError(t, err)
	require.NoError(t, f.Start(ctx))

	isFrozen.Store(true)
	shortCtx, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	require.Error(t, router.From(f).Do(shortCtx, &router.Op{Cmd: redis.NewStringCmd(ctx, "get", "key"), Key: "key"}))
	require.NoError(t, f.Close(ctx))
	require.NoError(t, blockCtx.Err(), "the call or Close waited for CLUSTER SLOTS")
}
