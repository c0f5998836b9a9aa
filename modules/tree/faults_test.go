package tree_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/tree"
	"github.com/rediboot/rediboot/redistest"
)

// runOnPrivateServers runs body on servers that it may break, each behind a relay.
func runOnPrivateServers(t *testing.T, body func(t *testing.T, target *testutil.Target)) {
	for _, kind := range []redistest.Kind{
		redistest.KindStandalone, redistest.KindMasterReplica, redistest.KindSentinel, redistest.KindCluster,
	} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			body(t, testutil.On(t, redistest.New(t, kind, redistest.WithRelays())))
		})
	}
}

// runEveryOperation makes every kind of write, each after a call of before, and checks that it ran once.
func runEveryOperation(t *testing.T, tr *tree.Tree, before func()) {
	ctx := testutil.Context(t)
	before()
	w := startWatcher(t, tr, "/", tree.Subtree())
	before()
	s, err := tr.NewSession(ctx)
	require.NoError(t, err)
	before()
	createNode(t, tr, "/q", "")
	before()
	path, err := s.Create(ctx, "/q/n", nil, tree.Sequential())
	require.NoError(t, err)
	before()
	node := getNode(t, tr, path)
	before()
	node, err = tr.Set(ctx, path, []byte("x"), node.Version)
	require.NoError(t, err)
	before()
	require.Equal(t, []string{"n0000000000"}, listChildren(t, tr, "/q"))
	before()
	require.NoError(t, s.Close(ctx))
	before()
	require.NoError(t, tr.Delete(ctx, "/q", getNode(t, tr, "/q").Version))
	expectEvents(t, w, "created /q", "created "+path)
	assert.Equal(t, node, expectEvents(t, w, "updated "+path).Node)
	expectEvents(t, w, "deleted "+path, "deleted /q")
}

func TestFlushedScriptsAndLostRepliesChangeNothing(t *testing.T) {
	t.Parallel()
	runOnPrivateServers(t, func(t *testing.T, target *testutil.Target) {
		tr, master := openTree(t, target.Factory(t, "redis.lock.lease=1h"), "t"), target.Deployment.Master("t")
		runEveryOperation(t, tr, func() { require.NoError(t, master.Client().ScriptFlush(t.Context()).Err()) })
		runEveryOperation(t, tr, func() {}) // loads the scripts, so that what is lost is never NOSCRIPT
		runEveryOperation(t, tr, func() { master.Relay().LoseReply("evalsha") })
		assert.Equal(t, 9, master.Relay().Stats().LostReplies)
	})
}

func TestFlushedScriptsOnTheEmbeddedServer(t *testing.T) {
	t.Parallel()
	target := testutil.Embedded(t)
	runEveryOperation(t, openTree(t, target.Factory(t), "t"), func() { require.NoError(t, target.DirectClient().ScriptFlush(t.Context()).Err()) })
}

func TestUnknownOutcomeIsReported(t *testing.T) {
	t.Parallel()
	target, relay, proxySetting := startProxiedServer(t)
	tr := openTree(t, target.Factory(t, proxySetting, "redis.retry.attempts=0"), "t")
	createNode(t, tr, "/first", "")
	relay.LoseReply("evalsha")
	_, err := tr.Create(t.Context(), "/second", nil)
	require.ErrorIs(t, err, factory.ErrOutcomeUnknown)
	assert.Equal(t, []string{"first", "second"}, listChildren(t, tr, "/"))
}

func TestUnacknowledgedWriteIsReported(t *testing.T) {
	t.Parallel()
	target := testutil.On(t, redistest.MasterReplica(t))
	tr := openTree(t, target.Factory(t, "redis.lock.replica-timeout=50ms"), "t")
	target.Deployment.Replicas("")[0].Pause()
	_, err := tr.Create(t.Context(), "/n", nil, tree.Sequential())
	require.ErrorIs(t, err, factory.ErrUnacknowledged)
	require.ErrorIs(t, err, factory.ErrOutcomeUnknown)
	assert.Len(t, listChildren(t, tr, "/"), 1)
	_, err = tr.Session(t.Context())
	assert.ErrorIs(t, err, factory.ErrUnacknowledged)
}

func TestRestrictedUser(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t, redistest.WithUser("app", "secret", "~app:*", "resetchannels", "&app:*", "+@all", "-@dangerous"))
	runEveryOperation(t, openTree(t, testutil.On(t, d).Factory(t, "redis.key-prefix=app:"), "t"), func() {})
}
