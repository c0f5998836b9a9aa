package tree_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/tree"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

// expireSession expires a session on the server only, and does not remove its nodes.
func expireSession(tb testing.TB, target *testutil.Target, name, id string) {
	tb.Helper()
	require.NoError(tb, target.DirectClient().ZAdd(tb.Context(), buildKey("sessions", name), redis.Z{Score: 1, Member: id}).Err())
}

// insertNodes stores n children of the root, n000000 and up, for a session that lives for an hour.
func insertNodes(tb testing.TB, target *testutil.Target, name, id string, n int) {
	tb.Helper()
	ctx, raw := testutil.Context(tb), target.DirectClient()
	const fill = `for i = tonumber(ARGV[2]), tonumber(ARGV[3]) do
		local n = string.format('n%06d', i)
		redis.call('HSET', KEYS[1], 's/' .. n, '1 1 ' .. ARGV[1], 'd/' .. n, '')
		redis.call('ZADD', KEYS[2], 0, '//' .. n)
		redis.call('ZADD', KEYS[3], 0, ARGV[1] .. '/' .. n)
	end return 1`
	expiry := redis.Z{Score: float64(time.Now().Add(time.Hour).UnixMilli()), Member: id}
	require.NoError(tb, raw.ZAdd(ctx, buildKey("sessions", name), expiry).Err())
	keys := []string{buildKey("nodes", name), buildKey("children", name), buildKey("owned", name)}
	for from := 0; from < n; from += 5000 {
		require.NoError(tb, raw.Eval(ctx, fill, keys, id, from, min(from+5000, n)-1).Err())
	}
}

func TestSessionIsRenewed(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		name := target.Name(t)
		tr := openTree(t, target.Factory(t, shortLease), name)
		starting, cancel := context.WithCancel(t.Context())
		_, err := tr.Create(starting, "/me", nil, tree.Ephemeral())
		require.NoError(t, err)
		cancel()

		id := getNode(t, tr, "/me").Session
		expiry := func() float64 { return target.DirectClient().ZScore(t.Context(), buildKey("sessions", name), id).Val() }
		first := expiry()
		testutil.WaitUntil(t, func() bool { return expiry() > first+2000 })
		session, err := tr.Session(t.Context())
		require.NoError(t, err)
		assert.Equal(t, id, session.ID())
		assert.Equal(t, id, getNode(t, tr, "/me").Session)
	})
}

func TestNoCallSeesNodesOfExpiredSession(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, name := testutil.Context(t), target.Name(t)
		tr := openTree(t, target.Factory(t), name)
		for _, call := range []func(*tree.Session){
			func(*tree.Session) { _, err := tr.Get(ctx, "/p/e"); assert.ErrorIs(t, err, tree.ErrNoNode) },
			func(*tree.Session) { ok, err := tr.Exists(ctx, "/p/e"); assert.NoError(t, err); assert.False(t, ok) },
			func(*tree.Session) { assert.Empty(t, listChildren(t, tr, "/p")) },
			func(*tree.Session) { assert.NoError(t, tr.Delete(ctx, "/p", tree.AnyVersion)) },
			func(*tree.Session) {
				_, err := tr.Set(ctx, "/p/e", nil, tree.AnyVersion)
				assert.ErrorIs(t, err, tree.ErrNoNode)
			},
			func(s *tree.Session) {
				_, err := s.Create(ctx, "/p/other", nil)
				assert.ErrorIs(t, err, tree.ErrSessionExpired)
				assert.ErrorIs(t, context.Cause(s.Context()), tree.ErrSessionExpired)
			},
			func(*tree.Session) { createNode(t, tr, "/p/e", "") },
		} {
			s, err := tr.NewSession(ctx)
			require.NoError(t, err)
			_, err = s.Create(ctx, "/p/e", nil, tree.MakeParents())
			require.NoError(t, err)
			expireSession(t, target, name, s.ID())
			call(s)
		}
	})
}

func TestLargeExpiredSessionIsRemovedInBatches(t *testing.T) {
	t.Parallel()
	for kind, n := range map[string]int{"standalone": 100_000, "embedded": 1100} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			target := testutil.Embedded(t)
			if kind == "standalone" {
				target = testutil.On(t, redistest.Standalone(t))
			}
			ctx, raw, tr := testutil.Context(t), target.DirectClient(), openTree(t, target.Factory(t), "t", tree.WithHistory(500))
			insertNodes(t, target, "t", "DEAD", n)
			names := listChildren(t, tr, "/")
			require.Len(t, names, n)
			assert.IsIncreasing(t, names)

			expireSession(t, target, "t", "DEAD")
			s, err := tr.NewSession(ctx)
			require.NoError(t, err)
			assert.EqualValues(t, n-256, raw.ZCard(ctx, buildKey("owned", "t")).Val(), "one script removes one batch")
			require.NoError(t, s.Close(ctx))
			_, err = tr.Get(ctx, fmt.Sprintf("/n%06d", n-1))
			require.ErrorIs(t, err, tree.ErrNoNode)
			assert.Zero(t, raw.Exists(ctx, buildKey("owned", "t"), buildKey("children", "t"), buildKey("sessions", "t")).Val())
			assert.EqualValues(t, 4, raw.HLen(ctx, buildKey("nodes", "t")).Val())
			assert.EqualValues(t, 500, raw.LLen(ctx, buildKey("log", "t")).Val())
		})
	}
}

func TestPartitionedOwnerContextEndsBeforeItsNodes(t *testing.T) {
	t.Parallel()
	target, relay, proxySetting := startProxiedServer(t)
	ctx := testutil.Context(t)
	owner, other := openTree(t, target.Factory(t, proxySetting, shortLease), "t"), openTree(t, target.Factory(t), "t")
	old, err := owner.Session(ctx)
	require.NoError(t, err)
	createNode(t, owner, "/leader", "owner", tree.Ephemeral())
	w := startWatcher(t, other, "/leader")

	relay.DropAll()
	assert.Equal(t, old.ID(), expectEvents(t, w, "deleted /leader").Session, "received without a write")
	require.ErrorIs(t, context.Cause(old.Context()), tree.ErrSessionExpired)
	createNode(t, other, "/leader", "other", tree.Ephemeral())

	relay.Heal()
	_, err = owner.Create(context.WithoutCancel(old.Context()), "/late", nil, tree.Ephemeral())
	require.ErrorIs(t, err, tree.ErrSessionExpired)
	_, err = owner.Create(ctx, "/leader", nil, tree.Ephemeral())
	require.ErrorIs(t, err, tree.ErrNodeExists)
	createNode(t, owner, "/again", "", tree.Ephemeral())
	assert.NotEqual(t, old.ID(), getNode(t, other, "/again").Session)
	require.NoError(t, old.Close(ctx))
	assert.Equal(t, []string{"again", "leader"}, listChildren(t, other, "/"))
}

func TestRenewalDoesNotRestoreExpiredSession(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		name := target.Name(t)
		s, err := openTree(t, target.Factory(t, shortLease), name).Session(t.Context())
		require.NoError(t, err)
		expireSession(t, target, name, s.ID())
		testutil.Receive(t, s.Context().Done())
		assert.ErrorIs(t, context.Cause(s.Context()), tree.ErrSessionExpired)
		assert.InDelta(t, 1, target.DirectClient().ZScore(t.Context(), buildKey("sessions", name), s.ID()).Val(), 0)
	})
}

func TestDelayedOpenDoesNotRestoreExpiredSession(t *testing.T) {
	t.Parallel()
	target, relay, proxySetting := startProxiedServer(t)
	ctx, raw := testutil.Context(t), target.DirectClient()
	tr := openTree(t, target.Factory(t, proxySetting, "redis.lock.lease=10m"), "t")
	_, err := tr.Session(ctx) // loads the script
	require.NoError(t, err)

	hold := relay.HoldRequest("tree-owned")
	s, err := tr.NewSession(ctx) // by a resend
	require.NoError(t, err)
	testutil.Receive(t, hold.Intercepted())
	_, err = s.Create(ctx, "/mine", nil)
	require.NoError(t, err)
	expireSession(t, target, "t", s.ID())

	require.NoError(t, raw.ConfigResetStat(ctx).Err())
	hold.Release()
	testutil.WaitUntil(t, func() bool { return strings.Contains(raw.Info(ctx, "commandstats").Val(), "cmdstat_evalsha") })
	assert.Empty(t, listChildren(t, tr, "/"))
}

func TestRegisterRunsAgainInANewSession(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, name := testutil.Context(t), target.Name(t)
		tr := openTree(t, target.Factory(t, shortLease), name)
		w := startWatcher(t, tr, "/me")
		var runs atomic.Int32
		failure := errors.New("not this time")
		register := func(ctx context.Context) error {
			_, err := tr.Create(ctx, "/me", nil, tree.Ephemeral())
			if runs.Add(1)%2 == 1 {
				return failure
			}
			return err
		}

		_, err := tr.Register(ctx, register)
		require.ErrorIs(t, err, failure)
		expectEvents(t, w, "created /me", "deleted /me")
		starting, cancel := context.WithCancel(ctx)
		r, err := tr.Register(starting, register)
		require.NoError(t, err)
		cancel()
		first := expectEvents(t, w, "created /me").Session

		expireSession(t, target, name, first)
		assert.NotEqual(t, first, expectEvents(t, w, "deleted /me", "created /me", "deleted /me", "created /me").Session)
		require.NoError(t, r.Close(ctx))
		require.NoError(t, r.Close(ctx))
		assert.Empty(t, listChildren(t, tr, "/"))
		assert.EqualValues(t, 4, runs.Load())
	})
}

func TestRegistrationReturnsAfterAnOutage(t *testing.T) {
	t.Parallel()
	target, relay, proxySetting := startProxiedServer(t)
	owner := openTree(t, target.Factory(t, proxySetting, shortLease), "t")
	w := startWatcher(t, openTree(t, target.Factory(t), "t"), "/me")
	_, err := owner.Register(t.Context(), func(ctx context.Context) error {
		_, err := owner.Create(ctx, "/me", nil, tree.Ephemeral())
		return err
	})
	require.NoError(t, err)
	relay.Refuse()
	relay.CloseAll()
	expectEvents(t, w, "created /me", "deleted /me")
	relay.Heal()
	expectEvents(t, w, "created /me")
}

func TestStopEndsSessionsAndWatchers(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, name, f := testutil.Context(t), target.Name(t), target.Factory(t)
		tr, other := openTree(t, f, name), openTree(t, target.Factory(t), name)
		s, err := tr.Session(ctx)
		require.NoError(t, err)
		createNode(t, tr, "/default", "", tree.Ephemeral())
		r, err := tr.Register(ctx, func(ctx context.Context) error {
			_, err := tr.Create(ctx, "/registered", nil, tree.Ephemeral())
			return err
		})
		require.NoError(t, err)
		w, waiting := startWatcher(t, tr, "/quiet"), make(chan error, 1)
		go func() { _, err := w.Next(ctx); waiting <- err }()

		require.NoError(t, f.Close(ctx))
		require.NoError(t, f.Close(ctx))
		assert.ErrorIs(t, testutil.Receive(t, waiting), factory.ErrClosed)
		assert.ErrorIs(t, context.Cause(s.Context()), tree.ErrSessionClosed)
		assert.Empty(t, listChildren(t, other, "/"))
		assert.NoError(t, r.Close(ctx))
		_, err = tr.Create(ctx, "/late", nil, tree.Ephemeral())
		assert.ErrorIs(t, err, factory.ErrClosed)
		_, err = tr.Get(ctx, "/late")
		assert.ErrorIs(t, err, factory.ErrClosed)
	})
}

func TestStopDoesNotWaitForUnresponsiveServer(t *testing.T) {
	t.Parallel()
	target, relay, proxySetting := startProxiedServer(t)
	f := target.Factory(t, proxySetting, "redis.timeout=10m")
	createNode(t, openTree(t, f, "t"), "/me", "", tree.Ephemeral())
	relay.DropAll()
	closed := make(chan error, 1)
	go func() { closed <- f.Close(context.Background()) }()
	assert.NoError(t, testutil.Receive(t, closed))
}

func TestModuleServesStopHooks(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	name := target.Name(t)
	app := fxtest.New(t, autoconfig.Options(
		fx.Supply(target.Environment(t)), autoconfig.Redis, tree.Module,
		fx.Invoke(func(lc fx.Lifecycle, c *tree.Client) {
			hook := func(path string, opts ...tree.CreateOption) func(context.Context) error {
				return func(ctx context.Context) error {
					_, err := c.Tree(name).Create(ctx, path, nil, opts...)
					return err
				}
			}
			lc.Append(fx.StartStopHook(hook("/running", tree.Ephemeral()), hook("/stopped")))
		}),
	))
	other := openTree(t, target.Factory(t), name)
	app.RequireStart()
	assert.Equal(t, []string{"running"}, listChildren(t, other, "/"))
	app.RequireStop()
	assert.Equal(t, []string{"stopped"}, listChildren(t, other, "/"))
}

func TestStopEndsSessionsOnTheAppsOwnFactory(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	name, own := target.Name(t), target.Factory(t)
	var c *tree.Client
	app := fxtest.New(t, autoconfig.Options(fx.Supply(target.Environment(t), own), autoconfig.Redis, tree.Module, fx.Populate(&c)))
	app.RequireStart()
	createNode(t, c.Tree(name), "/running", "", tree.Ephemeral())
	app.RequireStop()
	assert.Empty(t, listChildren(t, openTree(t, own, name), "/"))
}

func TestReplicasCanBeRequiredByAnOption(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	tr := openTree(t, target.Factory(t, "redis.retry.attempts=0"), target.Name(t), tree.WithReplicas(1, time.Millisecond))
	require.ErrorIs(t, tr.MakePath(testutil.Context(t), "/a"), factory.ErrUnacknowledged)
}

func TestReplicaCountOfTheModuleOrOneTree(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	for expected, settings := range map[error][]string{
		factory.ErrUnacknowledged: {"redis.lock.replicas=1"},
		nil:                       {"redis.lock.replicas=1", "redis.tree.replicas=0"},
	} {
		f := target.Factory(t, append(settings, "redis.retry.attempts=0", "redis.lock.replica-timeout=1ms")...)
		ctx, tr := testutil.Context(t), openTree(t, f, target.Name(t))
		assert.ErrorIs(t, tr.MakePath(ctx, "/module"), expected)
		assert.ErrorIs(t, tr.WithReplicas(1).MakePath(ctx, "/one"), factory.ErrUnacknowledged)
		createNode(t, tr.WithReplicas(0), "/none", "", tree.Ephemeral())
		assert.ErrorContains(t, tr.WithReplicas(-2).MakePath(ctx, "/invalid"), "tree.replicas")
	}
}

func TestRegisterContinuesAfterPanic(t *testing.T) {
	t.Parallel()
	target := testutil.Embedded(t)
	ctx, tr := testutil.Context(t), openTree(t, target.Factory(t, shortLease), "t")
	assert.PanicsWithValue(t, "first run", func() {
		_, _ = tr.Register(ctx, func(context.Context) error { panic("first run") })
	})

	w, runCount := startWatcher(t, tr, "/me"), 0
	_, err := tr.Register(ctx, func(ctx context.Context) error {
		if runCount++; runCount == 2 {
			panic("in the background")
		}
		_, err := tr.Create(ctx, "/me", nil, tree.Ephemeral())
		return err
	})
	require.NoError(t, err)
	expireSession(t, target, "t", expectEvents(t, w, "created /me").Session)
	expectEvents(t, w, "deleted /me", "created /me")
}

func TestClosedClientIsFreed(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), testutil.Embedded(t).Factory(t)
	c, err := tree.New(f)
	require.NoError(t, err)
	createNode(t, c.Tree("t"), "/me", "", tree.Ephemeral())
	_, err = c.Tree("t").Watch(ctx, "/")
	require.NoError(t, err)
	_, err = c.Tree("t").Register(ctx, func(context.Context) error { return nil })
	require.NoError(t, err)
	require.NoError(t, c.Close(ctx))

	pointer := weak.Make(c)
	testutil.WaitUntil(t, func() bool {
		runtime.GC()
		return pointer.Value() == nil
	})
}
