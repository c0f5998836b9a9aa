package factory_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

func TestALostReplyNeverRepeatsAWrite(t *testing.T) {
	t.Parallel()
	runOnEachKind(t, func(t *testing.T, kind redistest.Kind) {
		d, target := startProxiedServers(t, kind)
		ctx, f, relay := testutil.Context(t), target.Factory(t), d.Master("n").Relay()
		rdb := f.Client()
		incr := func(p redis.Pipeliner) error { return p.Incr(ctx, "n").Err() }
		for i, write := range []func() error{
			func() error { return rdb.Incr(ctx, "n").Err() },
			func() error { return rdb.Eval(ctx, "return redis.call('incr', KEYS[1])", []string{"n"}).Err() },
			func() error { _, err := rdb.Pipelined(ctx, incr); return err },
			func() error { _, err := rdb.TxPipelined(ctx, incr); return err },
			func() error {
				return rdb.Watch(ctx, func(tx *redis.Tx) error { _, err := tx.TxPipelined(ctx, incr); return err }, "n")
			},
			func() error {
				return f.WithConn(ctx, "n", func(c *factory.Conn) error { return c.Incr(ctx, "n").Err() })
			},
		} {
			relay.LoseReply("incr")
			err := write()
			require.ErrorIs(t, err, factory.ErrOutcomeUnknown, i)
			require.NotErrorIs(t, err, factory.ErrUnavailable, i)
			assert.Equal(t, strconv.Itoa(i+1), target.DirectClient().Get(ctx, "n").Val())
		}

		lost := relay.LoseReply("get")
		assert.Equal(t, "6", rdb.Get(ctx, "n").Val(), "a read is resent")
		testutil.Receive(t, lost)

		relay.LoseReply("incr")
		var before *redis.StringCmd
		_, _ = rdb.Pipelined(ctx, func(p redis.Pipeliner) error { before = p.Get(ctx, "n"); return incr(p) })
		require.ErrorIs(t, before.Err(), factory.ErrUnavailable, "resent, it would see the write behind it")

		noRetryClient := target.Factory(t, "redis.retry.attempts=0").Client()
		relay.LoseReply("get")
		require.ErrorIs(t, noRetryClient.Get(ctx, "n").Err(), factory.ErrUnavailable)
	}, redistest.KindStandalone, redistest.KindCluster)
}

func TestTenThousandPushesUnderLostReplies(t *testing.T) {
	t.Parallel()
	runOnEachKind(t, func(t *testing.T, kind redistest.Kind) {
		d, target := startProxiedServers(t, kind)
		ctx, rdb := testutil.Context(t), target.Factory(t).Client()
		for _, server := range d.Servers() {
			server.Relay().LoseReplies(0.03, 1)
		}
		const workers, each, lists = 50, 200, 3
		var results sync.Map
		runConcurrently(workers, func(worker int) {
			list := string(rune('a' + worker%lists))
			for i := worker * each; i < (worker+1)*each; i += 2 {
				var via redis.Cmdable = rdb
				pipe := rdb.Pipeline()
				if worker%5 == 0 {
					via = pipe
				}
				first, second := via.RPush(ctx, list, i), via.RPush(ctx, list, i+1)
				_, _ = pipe.Exec(ctx)
				results.Store(strconv.Itoa(i), first.Err())
				results.Store(strconv.Itoa(i+1), second.Err())
			}
		})

		applied := map[string]int{}
		for list := range lists {
			for _, item := range target.DirectClient().LRange(ctx, string(rune('a'+list)), 0, -1).Val() {
				applied[item]++
			}
		}
		total, unknown := 0, 0
		for item, result := range results.Range {
			total++
			switch err, _ := result.(error); {
			case err == nil:
				require.Equal(t, 1, applied[item.(string)])
			case errors.Is(err, factory.ErrOutcomeUnknown):
				unknown++
				require.LessOrEqual(t, applied[item.(string)], 1)
			default:
				require.Zero(t, applied[item.(string)], err)
			}
		}
		assert.Equal(t, 10_000, total)
		assert.Positive(t, unknown)
		assert.Less(t, unknown, total/2)
	}, redistest.KindStandalone, redistest.KindCluster)
}

func TestRetryRepeatsOnlyTransientFailures(t *testing.T) {
	t.Parallel()
	d, target := startProxiedServers(t, redistest.KindStandalone)
	ctx, f := testutil.Context(t), target.Factory(t, "redis.retry.attempts=2")
	calls := 0
	count := func(fn func(context.Context) error) (int, error) {
		calls = 0
		err := f.Retry(ctx, func(ctx context.Context) error { calls++; return fn(ctx) })
		return calls, err
	}

	d.Master("").Relay().LoseReply("sadd")
	n, err := count(func(ctx context.Context) error { return f.Client().SAdd(ctx, "set", 1).Err() })
	require.NoError(t, err)
	assert.Equal(t, 2, n)

	n, err = count(func(ctx context.Context) error { return f.Client().Incr(ctx, "set").Err() })
	require.ErrorIs(t, err, factory.ErrWrongType)
	assert.Equal(t, 1, n)

	d.Master("").Kill()
	n, err = count(func(ctx context.Context) error { return f.Client().Ping(ctx).Err() })
	require.ErrorIs(t, err, factory.ErrUnavailable)
	assert.Equal(t, 3, n)
}

func TestAPipelineReportsItsWorstError(t *testing.T) {
	t.Parallel()
	d, target := startProxiedServers(t, redistest.KindStandalone)
	ctx, rdb := testutil.Context(t), target.Factory(t).Client()
	d.Master("").Relay().LoseReply("incr")
	_, err := rdb.Pipelined(ctx, func(p redis.Pipeliner) error { p.Get(ctx, "n"); return p.Incr(ctx, "n").Err() })
	require.ErrorIs(t, err, factory.ErrOutcomeUnknown)

	_, err = rdb.TxPipelined(ctx, func(p redis.Pipeliner) error { p.Do(ctx, "incr"); return p.Incr(ctx, "n").Err() })
	assert.True(t, redis.IsExecAbortError(err), err)
	assert.Implements(t, (*redis.Error)(nil), rdb.LPush(ctx, "n", 1).Err())
}

func TestScriptErrorWithRejectionCodeIsNotRetried(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachRealMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, rdb, key := testutil.Context(t), target.Factory(t).Client(), target.Name(t)
		for i, text := range []string{"BUSY job is running", "TRYAGAIN later", "READONLY account", "MOVED to the archive", "LOADING truck"} {
			require.EqualError(t, rdb.Eval(ctx, "redis.call('incr', KEYS[1]) return redis.error_reply(ARGV[1])", []string{key}, text).Err(), text)
			assert.Equal(t, strconv.Itoa(i+1), rdb.Get(ctx, key).Val())
		}
	})
}

func TestPartlyParsedReplyReachesNoOtherCaller(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	ctx, rdb, key := testutil.Context(t), target.Factory(t).Client(), target.Name(t)
	runConcurrently(32, func(i int) {
		for range 20 {
			if i%8 == 0 { // go-redis stops parsing this reply at its nil
				_ = rdb.Process(ctx, redis.NewMapStringStringCmd(ctx, "eval", "return {'a', false, 'left', 'over'}", 1, key))
			} else if echo, err := rdb.Echo(ctx, i).Result(); err == nil {
				assert.Equal(t, strconv.Itoa(i), echo)
			}
		}
	})
	assert.Equal(t, "last", rdb.Echo(ctx, "last").Val())
}

func TestDeniedMultiDoesNotAffectLaterCommands(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t, redistest.WithUser("app", "pw", "~*", "+@all", "-multi"))
	ctx, rdb := testutil.Context(t), testutil.On(t, d).Factory(t, "redis.retry.attempts=0").Client()
	_, err := rdb.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Get(ctx, "k").Err() })
	require.ErrorIs(t, err, factory.ErrDenied)
	require.ErrorIs(t, rdb.Get(ctx, "k").Err(), redis.Nil)
}
