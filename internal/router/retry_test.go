package router_test

import (
	"fmt"
	"strconv"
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

func TestScriptIsNotResentAfterReturningServerErrorText(t *testing.T) {
	t.Parallel()
	const script = "redis.call('incr', KEYS[1]) return redis.error_reply(ARGV[1])"
	for _, mode := range []properties.Mode{properties.ModeStandalone, properties.ModeCluster} {
		target := testutil.Shared(t, mode)
		ctx, client, key := testutil.Context(t), target.Factory(t).Client(), target.Name(t)
		runCount := 0
		for _, text := range []string{
			"READONLY You can't write against a read only replica.",
			"LOADING Redis is loading the dataset in memory",
			"BUSY Redis is busy running a script.",
			"NOREPLICAS Not enough good replicas to write.",
			"TRYAGAIN Multiple keys request during rehashing of slot",
			"CLUSTERDOWN The cluster is down",
			fmt.Sprintf("MOVED %d %s", target.Deployment.Slot(key), target.Deployment.Master(key).Addr()),
		} {
			for _, via := range []redis.Cmdable{client, client.Pipeline(), client.TxPipeline()} {
				cmd := via.Eval(ctx, script, []string{key}, text)
				if pipeline, isPipeline := via.(redis.Pipeliner); isPipeline {
					_, _ = pipeline.Exec(ctx)
				}
				runCount++
				require.ErrorContains(t, cmd.Err(), text)
				require.NotErrorIs(t, cmd.Err(), factory.ErrUnavailable, text)
				require.Equal(t, strconv.Itoa(runCount), target.DirectClient().Get(ctx, key).Val(), text)
			}
		}
	}
}

func TestScriptFollowsRealRedirects(t *testing.T) {
	t.Parallel()
	d, target := startServers(t, redistest.KindCluster)
	ctx, client := testutil.Context(t), target.Factory(t).Client()
	script, destination := redis.NewScript("return redis.call('incr', KEYS[1])"), getOtherMaster(d, "key")
	require.NoError(t, d.BeginMove(ctx, d.Slot("key"), destination))
	assert.Equal(t, int64(1), script.Run(ctx, client, []string{"key"}).Val(), "ASK")
	require.NoError(t, d.FinishMove(ctx, d.Slot("key"), destination))
	assert.Equal(t, int64(2), script.Run(ctx, client, []string{"key"}).Val(), "MOVED")
}

func TestReplayRules(t *testing.T) {
	t.Parallel()
	d, target := startServers(t, redistest.KindStandalone, redistest.WithRelays())
	ctx, r := testutil.Context(t), router.From(target.Factory(t))
	for name, test := range map[string]struct {
		op               router.Op
		options          router.Options
		expectedRunCount int
	}{
		"no replay":          {router.Op{}, router.Options{}, 1},
		"replay":             {router.Op{Replay: true}, router.Options{}, 2},
		"replay, reserved":   {router.Op{Replay: true}, router.Options{Reserved: true}, 2},
		"replay, once":       {router.Op{Replay: true}, router.Options{Once: true}, 1},
		"replay after Until": {router.Op{Replay: true, Until: time.Now()}, router.Options{}, 1},
	} {
		for _, opCount := range []int{1, 2} {
			key := fmt.Sprint(name, opCount)
			ops := []router.Op{test.op, {Cmd: redis.NewStatusCmd(ctx, "ping")}}[:opCount]
			ops[0].Cmd = redis.NewIntCmd(ctx, "incr", key)
			d.Master("").Relay().LoseReply("incr")
			r.Exec(ctx, ops, test.options)
			assert.True(t, ops[0].Resent, key)
			assert.Equal(t, strconv.Itoa(test.expectedRunCount), d.Client().Get(ctx, key).Val(), key)
			if test.expectedRunCount == 1 {
				require.ErrorIs(t, ops[0].Cmd.Err(), factory.ErrOutcomeUnknown, key)
			} else {
				require.NoError(t, ops[0].Cmd.Err(), key)
			}
		}
	}
}

func TestScriptSourceIsSentAfterNoScript(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	ctx, name := testutil.Context(t), target.Name(t)
	source := "return '" + name + "'"
	cmd := redis.NewCmd(ctx, "evalsha", redis.NewScript(source).Hash(), 0)
	require.NoError(t, router.From(target.Factory(t)).Do(ctx, &router.Op{Cmd: cmd, Script: source}))
	assert.Equal(t, name, cmd.Val())
}

func TestBackoffDoublesUpToLimit(t *testing.T) {
	t.Parallel()
	retry := properties.Retry{MinBackoff: 8 * time.Millisecond, MaxBackoff: 50 * time.Millisecond}
	for attempt, limit := range map[int]float64{1: 8, 2: 16, 3: 32, 4: 50, 1000: 50} {
		delayMillis := float64(router.Backoff(retry, attempt)) / float64(time.Millisecond)
		assert.LessOrEqual(t, delayMillis, limit)
		assert.GreaterOrEqual(t, delayMillis, limit/2)
	}
}
