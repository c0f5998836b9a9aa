package router_test

import (
	"context"
	"net"
	"strconv"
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

func setWithAcks(ctx context.Context, r *router.Router, key string, timeout time.Duration) router.Op {
	ops := []router.Op{{Cmd: redis.NewStatusCmd(ctx, "set", key, "value"), Key: key, Replay: true}}
	r.Exec(ctx, ops, router.Options{Acks: &router.Acks{Replicas: 1, Timeout: timeout}})
	return ops[0]
}

func TestAcknowledgedWritesLeavePoolFreeWhileReplicaIsFrozen(t *testing.T) {
	t.Parallel()
	const writerCount = 300
	for name, test := range map[string]struct {
		onConnect                func(context.Context, *redis.Conn) error
		blockedCount, waitsLimit int
	}{
		"pipelined":        {nil, 1, writerCount / 2},
		"through go-redis": {func(context.Context, *redis.Conn) error { return nil }, 4, writerCount},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d, target := startServers(t, redistest.KindMasterReplica)
			ctx, master := testutil.Context(t), d.Master("")
			f := target.FactoryWith(t, func(c *factory.Config) {
				c.OnOptions = append(c.OnOptions, func(o *redis.Options) { o.OnConnect = test.onConnect })
			}, "redis.pool.max-active=8")
			replica := d.Replicas("")[0]
			replica.Pause()
			done := make(chan struct{})
			go func() {
				defer close(done)
				runConcurrently(writerCount, func(i int) {
					op := setWithAcks(ctx, router.From(f), strconv.Itoa(i), testutil.DefaultTimeout)
					assert.NoError(t, op.Cmd.Err())
					assert.NoError(t, op.Unacked)
				})
			}()
			testutil.WaitUntil(t, func() bool { return getInfoNumber(t, master, "blocked_clients:") == test.blockedCount })
			for range 50 {
				require.NoError(t, f.Client().Incr(ctx, "plain").Err())
			}
			assert.Equal(t, test.blockedCount, getInfoNumber(t, master, "blocked_clients:"))
			replica.Resume()
			testutil.Receive(t, done)
			assert.Equal(t, int64(writerCount+1), d.Client().DBSize(ctx).Val())
			assert.Less(t, getInfoNumber(t, master, "cmdstat_wait:calls="), test.waitsLimit+20, "discovery may send a few")
		})
	}
}

func TestReplayedWriteHasItsOwnWait(t *testing.T) {
	t.Parallel()
	d, target := startServers(t, redistest.KindMasterReplica, redistest.WithRelays())
	ctx, r := testutil.Context(t), router.From(target.Factory(t))
	require.NoError(t, setWithAcks(ctx, r, "first", testutil.DefaultTimeout).Unacked)
	d.Replicas("")[0].Pause()
	d.Master("").Relay().LoseReply("replayed")
	op := setWithAcks(ctx, r, "replayed", 50*time.Millisecond)
	require.NoError(t, op.Cmd.Err())
	assert.True(t, op.Resent)
	require.ErrorIs(t, op.Unacked, factory.ErrUnacknowledged)
}

func TestWaitIsNotResentWithoutItsWrites(t *testing.T) {
	t.Parallel()
	d, target := startServers(t, redistest.KindMasterReplica, redistest.WithReplicas(2))
	ctx, client := testutil.Context(t), target.Factory(t).Client()
	oldMaster, replicas := d.Master(""), d.Replicas("")
	host, port, _ := net.SplitHostPort(replicas[0].Addr())
	require.NoError(t, replicas[0].Client().Do(ctx, "replicaof", "no", "one").Err())
	require.NoError(t, replicas[1].Client().Do(ctx, "replicaof", host, port).Err())

	pipeline, done := client.Pipeline(), make(chan struct{})
	set, wait := pipeline.Set(ctx, "order", "new", 0), pipeline.Do(ctx, "wait", 1, 0)
	go func() { defer close(done); _, _ = pipeline.Exec(ctx) }()
	testutil.WaitUntil(t, func() bool {
		return getInfoNumber(t, oldMaster, "blocked_clients:") == 1 || replicas[0].Client().Exists(ctx, "order").Val() == 1
	})
	require.NoError(t, oldMaster.Client().Do(ctx, "replicaof", host, port).Err())
	testutil.Receive(t, done)
	require.NoError(t, set.Err())
	if wait.Err() == nil { // discovery found the new master before the pipeline was sent
		assert.Equal(t, "new", replicas[0].Client().Get(ctx, "order").Val(), "WAIT confirmed a lost write")
	}
}

func TestWaitFollowsItsRedirectedWrite(t *testing.T) {
	t.Parallel()
	d, target := startServers(t, redistest.KindCluster)
	ctx, client := testutil.Context(t), target.Factory(t).Client()
	destination := getOtherMaster(d, "key")
	require.NoError(t, d.BeginMove(ctx, d.Slot("key"), destination))
	require.NoError(t, destination.Client().ConfigResetStat(ctx).Err())
	_, err := client.Pipelined(ctx, func(p redis.Pipeliner) error {
		p.Incr(ctx, "key")
		return p.Do(ctx, "wait", 0, 1).Err()
	})
	require.NoError(t, err)
	assert.Equal(t, 1, getInfoNumber(t, destination, "cmdstat_incr:calls="))
	assert.Equal(t, 1, getInfoNumber(t, destination, "cmdstat_wait:calls="))
}

func getOtherMaster(d *redistest.Deployment, key string) *redistest.Server {
	if first := d.Masters()[0]; first != d.Master(key) {
		return first
	}
	return d.Masters()[1]
}
