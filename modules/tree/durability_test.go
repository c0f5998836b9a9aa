package tree_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/tree"
	"github.com/rediboot/rediboot/redistest"
)

// waitForRenewal returns once the server has extended s, in the tree "t".
func waitForRenewal(t *testing.T, target *testutil.Target, s *tree.Session) {
	t.Helper()
	getExpiry := func() float64 {
		return target.DirectClient().ZScore(t.Context(), buildKey("sessions", "t"), s.ID()).Val()
	}
	firstExpiry := getExpiry()
	testutil.WaitUntil(t, func() bool { return getExpiry() > firstExpiry })
	require.NoError(t, s.Context().Err())
}

func TestWritesAddNoKeys(t *testing.T) {
	t.Parallel()
	target := testutil.On(t, redistest.Standalone(t))
	tr := openTree(t, target.Factory(t), "t")
	createNode(t, tr, "/n", "", tree.Sequential())
	keyCount := target.DirectClient().DBSize(t.Context()).Val()
	for range 50 {
		createNode(t, tr, "/n", "", tree.Sequential())
	}
	assert.Equal(t, keyCount, target.DirectClient().DBSize(t.Context()).Val())
}

func TestDeleteAllEndsAfterAnyKeyIsLost(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, f := testutil.Context(t), target.Factory(t)
		for _, kind := range []string{"nodes", "children", "sessions", "owned", "log", "one node"} {
			name := target.Name(t)
			tr := openTree(t, f, name)
			createNode(t, tr, "/a/b/c", "", tree.MakeParents(), tree.Ephemeral())
			if kind == "one node" {
				require.NoError(t, target.DirectClient().HDel(ctx, buildKey("nodes", name), "s/a/b").Err())
			} else {
				require.NoError(t, target.DirectClient().Del(ctx, buildKey(kind, name)).Err())
			}
			require.NoError(t, tr.MakePath(ctx, "/a"), kind)
			require.NoError(t, tr.DeleteAll(ctx, "/a"), kind)
			assert.Empty(t, listChildren(t, tr, "/"), kind)
		}
	})
}

func TestSessionExpiresWhenTheServerLosesItsNewestNode(t *testing.T) {
	t.Parallel()
	target := testutil.On(t, redistest.Standalone(t))
	ctx, raw, nodesKey := testutil.Context(t), target.DirectClient(), buildKey("nodes", "t")
	tr := openTree(t, target.Factory(t, shortLease), "t")
	s, err := tr.Session(ctx)
	require.NoError(t, err)
	createNode(t, tr, "/first", "", tree.Ephemeral())
	snapshot := raw.Dump(ctx, nodesKey).Val()
	createNode(t, tr, "/leader", "", tree.Ephemeral())
	waitForRenewal(t, target, s)

	require.NoError(t, raw.RestoreReplace(ctx, nodesKey, 0, snapshot).Err())
	testutil.Receive(t, s.Context().Done())
	assert.ErrorIs(t, context.Cause(s.Context()), tree.ErrSessionExpired)
}

func TestSessionSurvivesVolatileEviction(t *testing.T) {
	t.Parallel()
	target := testutil.On(t, redistest.Standalone(t, redistest.WithConfig("maxmemory 4mb", "maxmemory-policy volatile-lru")))
	ctx, raw, tr := testutil.Context(t), target.DirectClient(), openTree(t, target.Factory(t, "redis.lock.lease=6s"), "t")
	s, err := tr.Session(ctx)
	require.NoError(t, err)
	createNode(t, tr, "/leader", "", tree.Ephemeral())
	for i := range 400 {
		require.NoError(t, raw.Set(ctx, strconv.Itoa(i), make([]byte, 32<<10), time.Hour).Err())
	}
	require.NotEqual(t, "0", raw.InfoMap(ctx, "stats").Item("Stats", "evicted_keys"))
	waitForRenewal(t, target, s)
	assert.Equal(t, s.ID(), getNode(t, tr, "/leader").Session)
}

func TestFullServerRenewsDeletesAndCloses(t *testing.T) {
	t.Parallel()
	target := testutil.On(t, redistest.Standalone(t))
	ctx, tr := testutil.Context(t), openTree(t, target.Factory(t, shortLease), "t")
	s, err := tr.Session(ctx)
	require.NoError(t, err)
	createNode(t, tr, "/ephemeral", "", tree.Ephemeral())
	createNode(t, tr, "/persistent", "")
	require.NoError(t, target.DirectClient().ConfigSet(ctx, "maxmemory", "1").Err())

	_, err = tr.Create(ctx, "/new", nil)
	require.ErrorContains(t, err, "OOM")
	waitForRenewal(t, target, s)
	require.NoError(t, tr.Delete(ctx, "/persistent", tree.AnyVersion))
	require.NoError(t, s.Close(ctx))
	assert.Empty(t, listChildren(t, tr, "/"))
}

func TestNothingIsGrantedInTheGracePeriod(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t)
	ctx, tr := testutil.Context(t), openTree(t, testutil.On(t, d).Factory(t, "redis.lock.lease=1h"), "t")
	s, err := tr.NewSession(ctx)
	require.NoError(t, err)
	d.Master("").Kill()
	require.NoError(t, d.Master("").Restart())

	testutil.WaitUntil(t, func() bool {
		_, err := tr.NewSession(ctx)
		require.Error(t, err)
		return strings.Contains(err.Error(), "redis.lock.grace-period")
	})
	_, err = s.Create(ctx, "/leader", nil)
	require.Error(t, err)
	createNode(t, tr, "/persistent", "")
	assert.Equal(t, []string{"persistent"}, listChildren(t, tr, "/"))
}

func TestAllKeysEvictionFailsAtStartUp(t *testing.T) {
	t.Parallel()
	target := testutil.On(t, redistest.Standalone(t, redistest.WithConfig("maxmemory 64mb", "maxmemory-policy allkeys-lru")))
	_, err := tree.New(target.Factory(t))
	require.ErrorIs(t, err, factory.ErrUnsafeEviction)
	createNode(t, openTree(t, target.Factory(t, "redis.lock.allow-eviction=true"), "t"), "/n", "", tree.Ephemeral())
}
