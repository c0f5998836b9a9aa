package factory_test

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

func TestEachCallerGetsItsOwnReply(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, rdb, name := testutil.Context(t), target.Factory(t).Client(), target.Name(t)
		runConcurrently(48, func(i int) {
			key, value := name+strconv.Itoa(i), strings.Repeat(strconv.Itoa(i), 1+i*i*10)
			assert.ErrorIs(t, rdb.Get(ctx, key).Err(), redis.Nil)
			assert.NoError(t, rdb.Set(ctx, key, []byte(value), 0).Err())
			assert.ErrorIs(t, rdb.LPush(ctx, key, 1).Err(), factory.ErrWrongType)
			assert.ErrorContains(t, rdb.Set(ctx, key, struct{}{}, 0).Err(), "can't marshal")
			assert.Equal(t, value, rdb.Get(ctx, key).Val())
			assert.Equal(t, value, rdb.Get(context.Background(), key).Val())
			assert.NoError(t, rdb.HSet(ctx, key+"h", "f", i).Err())
			assert.Equal(t, map[string]string{"f": strconv.Itoa(i)}, rdb.HGetAll(ctx, key+"h").Val())
			assert.Equal(t, int64(i), redis.NewScript("return tonumber(ARGV[1])").Run(ctx, rdb, []string{key}, i).Val())
		})
	})
}

func TestPipelinesAndTransactions(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, rdb, name := testutil.Context(t), target.Factory(t).Client(), target.Name(t)
		cmds, err := rdb.Pipelined(ctx, func(p redis.Pipeliner) error {
			for i := range 60 {
				p.Incr(ctx, name+strconv.Itoa(i%20))
			}
			p.Get(ctx, name+"missing")
			return nil
		})
		require.ErrorIs(t, err, redis.Nil)
		for i, cmd := range cmds[:60] {
			assert.Equal(t, int64(i/20+1), cmd.(*redis.IntCmd).Val())
		}

		var second *redis.IntCmd
		_, err = rdb.TxPipelined(ctx, func(p redis.Pipeliner) error {
			p.Incr(ctx, name)
			second = p.Incr(ctx, name)
			return nil
		})
		require.NoError(t, err)
		assert.Equal(t, int64(2), second.Val())

		runConcurrently(8, func(int) {
			err := error(redis.TxFailedErr)
			for errors.Is(err, redis.TxFailedErr) {
				err = rdb.Watch(ctx, func(tx *redis.Tx) error {
					n, _ := tx.Get(ctx, name).Int()
					_, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Set(ctx, name, n+1, 0).Err() })
					return err
				}, name)
			}
			assert.NoError(t, err)
		})
		assert.Equal(t, "10", rdb.Get(ctx, name).Val())
	})
}

func TestGoRedisSubscribersWork(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		rdb, name := target.Factory(t).Client(), target.Name(t)
		sub := rdb.Subscribe(testutil.Context(t), name)
		defer func() { _ = sub.Close() }()
		waitForDelivery(t, rdb, name, "hello", sub.Channel())
	})
}

func TestHooksSeeCommandsWheneverTheyWereAdded(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, name := testutil.Context(t), target.Name(t)
		var early, concrete, late recordingHook
		rdb := target.FactoryWith(t, func(c *factory.Config) {
			c.Hooks = append(c.Hooks, &early)
			c.OnClient = append(c.OnClient, func(client redis.UniversalClient) { client.AddHook(&concrete) })
		}).Client()
		rdb.AddHook(&late)
		require.NoError(t, rdb.Incr(ctx, name).Err())
		_, err := rdb.Pipelined(ctx, func(p redis.Pipeliner) error { return p.Decr(ctx, name).Err() })
		require.NoError(t, err)
		require.NoError(t, rdb.Watch(ctx, func(tx *redis.Tx) error { return tx.Get(ctx, name).Err() }, name))
		for _, hook := range []*recordingHook{&early, &concrete, &late} {
			assert.True(t, hook.hasSeen("incr") && hook.hasSeen("decr"))
		}
		assert.True(t, early.hasSeen("get") && late.hasSeen("get"))
	})
}

func TestConcurrentCommandsShareBatches(t *testing.T) {
	t.Parallel()
	d, target := startProxiedServers(t, redistest.KindStandalone)
	var commands, batches atomic.Int64
	rdb := target.FactoryWith(t, func(c *factory.Config) {
		c.Observer.OnBatch = func(_ string, n int, _ time.Duration) { commands.Add(int64(n)); batches.Add(1) }
	}).Client()
	d.Master("").Relay().SetDelay(20 * time.Millisecond)
	runConcurrently(200, func(int) { assert.NoError(t, rdb.Incr(testutil.Context(t), "n").Err()) })
	assert.Equal(t, int64(200), commands.Load())
	assert.Less(t, batches.Load(), int64(100))
}

func TestCanceledCallerCanReuseItsCommandAndArguments(t *testing.T) {
	t.Parallel()
	d, target := startProxiedServers(t, redistest.KindStandalone)
	rdb, relay := target.Factory(t).Client(), d.Master("").Relay()
	held := relay.HoldRequest("mine")
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-held.Intercepted(); cancel() }()
	value := []byte("before")
	cmd := rdb.Set(ctx, "mine", value, 0)
	require.ErrorIs(t, cmd.Err(), context.Canceled)
	require.ErrorIs(t, cmd.Err(), factory.ErrOutcomeUnknown)
	copy(value, bytes.ToUpper(value))
	relay.Heal()
	testutil.WaitUntil(t, func() bool { return target.DirectClient().Get(t.Context(), "mine").Val() == "before" })
	assert.Empty(t, cmd.Val())
}

func TestContextsEndEveryWait(t *testing.T) {
	t.Parallel()
	d, target := startProxiedServers(t, redistest.KindStandalone)
	f, server := target.Factory(t, "redis.pool.max-active=2", "redis.pool.max-wait=-1"), d.Master("")
	rdb := f.Client()
	newShortContext := func() context.Context {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		t.Cleanup(cancel)
		return ctx
	}

	ctx, cancel := context.WithCancel(t.Context())
	popped := make(chan error)
	go func() { popped <- rdb.BLPop(ctx, 0, "list").Err() }()
	waitForBlockedClients(t, server, "1")
	require.ErrorIs(t, rdb.BLPop(newShortContext(), 0, "list").Err(), context.DeadlineExceeded, "waiting for the pool")
	require.NoError(t, rdb.Set(t.Context(), "k", "v", 0).Err(), "blocked commands leave a connection free")
	cancel()
	require.ErrorIs(t, testutil.Receive(t, popped), context.Canceled)
	waitForBlockedClients(t, server, "0")

	require.ErrorIs(t, f.WithConn(t.Context(), "", func(c *factory.Conn) error {
		return c.BLPop(newShortContext(), 0, "list").Err()
	}), context.DeadlineExceeded)

	server.Relay().HoldReply("get")
	err := rdb.Get(newShortContext(), "k").Err()
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NotErrorIs(t, err, factory.ErrOutcomeUnknown)

	server.Relay().HoldReplies("hello")
	require.ErrorIs(t, newUnstartedFactory(t, target, nil).Client().Ping(newShortContext()).Err(), context.DeadlineExceeded)
	server.Relay().Heal()
	assert.Equal(t, "fresh", rdb.Echo(t.Context(), "fresh").Val(), "an unread reply must not reach the next caller")
}

func TestBlockingCommandsOutlastTheTimeout(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	ctx, rdb := testutil.Context(t), target.Factory(t, "redis.timeout=700ms").Client()
	runConcurrently(2, func(i int) {
		if i == 0 {
			assert.ErrorIs(t, rdb.BLPop(ctx, time.Second, target.Name(t)).Err(), redis.Nil)
		} else {
			assert.ErrorIs(t, rdb.Do(ctx, "BLPOP", target.Name(t), 1).Err(), redis.Nil)
		}
	})
}

func TestClusterWideCommands(t *testing.T) {
	t.Parallel()
	d := redistest.Cluster(t)
	ctx, f := testutil.Context(t), testutil.On(t, d).Factory(t)
	rdb := f.Client()
	for _, key := range []string{"a", "b", "c"} {
		require.NoError(t, rdb.Incr(ctx, key).Err())
	}
	require.ErrorContains(t, d.Client().MGet(ctx, "a", "b").Err(), "CROSSSLOT", "go-redis does not split it either")
	require.ErrorIs(t, rdb.MGet(ctx, "a", "b").Err(), factory.ErrCrossSlot)
	assert.Equal(t, int64(3), rdb.DBSize(ctx).Val())
	assert.Equal(t, "PONG", rdb.Ping(ctx).Val())
	_, err := rdb.TxPipelined(ctx, func(p redis.Pipeliner) error { p.Incr(ctx, "a"); return p.Incr(ctx, "b").Err() })
	require.ErrorIs(t, err, factory.ErrCrossSlot)

	_, err = rdb.TxPipelined(ctx, func(p redis.Pipeliner) error { p.Incr(ctx, "a"); return p.Publish(ctx, "b", 1).Err() })
	require.NoError(t, err, "a channel is not a key")

	sha := rdb.ScriptLoad(ctx, "return 7").Val()
	admin, err := f.ClusterConn(ctx)
	require.NoError(t, err)
	defer func() { _ = admin.Close() }()
	var masters atomic.Int64
	require.NoError(t, admin.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
		masters.Add(1)
		assert.Len(t, node.Keys(ctx, "*").Val(), 1)
		return node.EvalSha(ctx, sha, nil).Err()
	}))
	assert.Equal(t, int64(3), masters.Load())

	d.Master("").Kill()
	for range 10 {
		require.NoError(t, rdb.Ping(ctx).Err(), "any master can answer")
	}
}

func TestAdminConnectionsNeedTheirMode(t *testing.T) {
	t.Parallel()
	ctx, f := testutil.Context(t), testutil.Shared(t, properties.ModeSentinel).Factory(t)
	sentinel, err := f.SentinelConn(ctx)
	require.NoError(t, err)
	defer func() { _ = sentinel.Close() }()
	assert.Len(t, sentinel.GetMasterAddrByName(ctx, redistest.MasterName).Val(), 2)

	_, err = f.ClusterConn(ctx)
	require.ErrorIs(t, err, factory.ErrWrongMode)
	_, err = testutil.Shared(t, properties.ModeStandalone).Factory(t).SentinelConn(ctx)
	require.ErrorContains(t, err, "redis.sentinel.nodes")
}
