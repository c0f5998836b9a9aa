package tree_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/tree"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

func TestWatchScope(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, tr := testutil.Context(t), openTree(t, target.Factory(t), target.Name(t))
		createNode(t, tr, "/before", "")
		node, subtree := startWatcher(t, tr, "/a"), startWatcher(t, tr, "/a", tree.Subtree())
		for _, path := range []string{"/ab", "/a", "/a/b", "/ab/c"} {
			createNode(t, tr, path, "")
		}
		require.NoError(t, tr.DeleteAll(ctx, "/a"))
		expectEvents(t, node, "created /a", "deleted /a")
		expectEvents(t, subtree, "created /a", "created /a/b", "deleted /a/b", "deleted /a")

		brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		defer cancel()
		_, err := node.Next(brief)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		createNode(t, tr, "/a", "")
		count := 0
		for event, err := range node.Events(ctx) {
			require.NoError(t, err)
			assert.Equal(t, tree.Created, event.Type)
			require.NoError(t, node.Close())
			count++
		}
		assert.Equal(t, 1, count)
		_, err = node.Next(ctx)
		assert.ErrorIs(t, err, tree.ErrWatcherClosed)
	})
}

func TestChangesArePublished(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, name, f := testutil.Context(t), target.Name(t), target.Factory(t)
		subscribe := target.DirectClient().Subscribe
		if target.Mode == properties.ModeCluster && target.Deployment.Version().AtLeast(7, 0) {
			subscribe = target.DirectClient().SSubscribe
		}
		messages := subscribe(ctx, buildKey("changes", name))
		defer messages.Close()
		_, err := messages.Receive(ctx)
		require.NoError(t, err)

		// Every eighth of the history wakes all watchers, so that those of unchanged paths advance.
		tr := openTree(t, f, name, tree.WithHistory(16))
		for i, expected := range []string{"/0", "", "/2", ""} {
			createNode(t, tr, "/"+strconv.Itoa(i), "")
			header, err := messages.ReceiveMessage(ctx)
			require.NoError(t, err)
			assert.Regexp(t, `^c \d+ \d+ \d+ - /`+strconv.Itoa(i)+"$", header.Payload)
			message, err := messages.ReceiveMessage(ctx)
			require.NoError(t, err)
			assert.Equal(t, expected, message.Payload)
		}
	})
}

func TestSlowWatcherGetsEveryChangeOrAResync(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		const history = 300
		ctx, tr := testutil.Context(t), openTree(t, target.Factory(t), target.Name(t), tree.WithHistory(history))
		tooSlow := startWatcher(t, tr, "/n")
		createNode(t, tr, "/n", "")
		slow := startWatcher(t, tr, "/n")
		for i := range history {
			_, err := tr.Set(ctx, "/n", []byte(strconv.Itoa(i)), tree.AnyVersion)
			require.NoError(t, err)
		}
		for i := range history {
			require.Equal(t, strconv.Itoa(i), string(expectEvents(t, slow, "updated /n").Data))
		}
		assert.Equal(t, getNode(t, tr, "/n").Version, expectEvents(t, tooSlow, "resync /n").Version)
		require.NoError(t, tr.Delete(ctx, "/n", tree.AnyVersion))
		expectEvents(t, tooSlow, "deleted /n")
	})
}

func TestHistoryIsBoundedInBytes(t *testing.T) {
	t.Parallel()
	target := testutil.On(t, redistest.Standalone(t))
	tr := openTree(t, target.Factory(t), "t")
	for range 34 {
		_, err := tr.Set(t.Context(), "/", make([]byte, tree.MaxDataSize), tree.AnyVersion)
		require.NoError(t, err)
	}
	assert.EqualValues(t, 31, target.DirectClient().LLen(t.Context(), buildKey("log", "t")).Val())
}

func TestWatcherResyncsAfterFlush(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		// The new history is shorter than the old one, as long, or longer.
		for writes := 1; writes <= 3; writes++ {
			name := target.Name(t)
			tr := openTree(t, target.Factory(t), name)
			createNode(t, tr, "/a/b", "", tree.MakeParents())
			w := startWatcher(t, tr, "/", tree.Subtree())
			require.NoError(t, target.DirectClient().Del(t.Context(), buildKey("nodes", name), buildKey("children", name), buildKey("log", name)).Err())
			for range writes {
				createNode(t, tr, "/n", "", tree.Sequential())
			}
			expectEvents(t, w, "resync /")
			createNode(t, tr, "/next", "")
			expectEvents(t, w, "created /next")
		}
	})
}

func TestWatcherResyncsAfterFailoverRewindsHistory(t *testing.T) {
	t.Parallel()
	d := redistest.Sentinel(t, redistest.WithRelays())
	target, ctx := testutil.On(t, d), testutil.Context(t)
	tr := openTree(t, target.Factory(t), "t")
	createNode(t, tr, "/n", "kept")
	w := startWatcher(t, tr, "/n")

	old := d.Master("")
	require.NoError(t, old.Isolate())
	lost, err := openTree(t, target.Factory(t, "redis.lock.replicas=0"), "t").Set(ctx, "/n", []byte("lost"), tree.AnyVersion)
	require.NoError(t, err)
	expectEvents(t, w, "updated /n")
	old.Kill()
	require.NoError(t, d.Failover(ctx, ""))

	fresh := openTree(t, target.Factory(t, "redis.lock.replicas=0"), "t")
	require.Equal(t, "kept", string(getNode(t, fresh, "/n").Data))
	_, err = fresh.Set(ctx, "/n", []byte("new"), tree.AnyVersion)
	require.NoError(t, err)
	expectEvents(t, w, "resync /n")
	_, err = fresh.Set(ctx, "/n", nil, lost.Version)
	assert.ErrorIs(t, err, tree.ErrBadVersion)
}

func TestDisconnectedWatcherCatchesUp(t *testing.T) {
	t.Parallel()
	target, relay, proxySetting := startProxiedServer(t)
	ctx, writer := testutil.Context(t), openTree(t, target.Factory(t), "t")
	createNode(t, writer, "/n", "old")
	w := startWatcher(t, openTree(t, target.Factory(t, proxySetting), "t"), "/n")

	relay.Refuse()
	relay.CloseAll()
	require.NoError(t, writer.Delete(ctx, "/n", tree.AnyVersion))
	createNode(t, writer, "/n", "new")
	outage, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := w.Next(outage)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	relay.Heal()
	assert.Equal(t, "new", string(expectEvents(t, w, "deleted /n", "created /n").Data))
}

func TestWatchersOfOtherPathsDoNotReadChanges(t *testing.T) {
	t.Parallel()
	target := testutil.On(t, redistest.Standalone(t))
	ctx, raw := testutil.Context(t), target.DirectClient()
	watched, writer := openTree(t, target.Factory(t), "t"), openTree(t, target.Factory(t), "t")
	createNode(t, writer, "/large", "")
	var last *tree.Watcher
	for i := range 500 {
		last = startWatcher(t, watched, "/"+strconv.Itoa(i), tree.Subtree())
	}
	channel := buildKey("changes", "t")
	testutil.WaitUntil(t, func() bool { return raw.PubSubNumSub(ctx, channel).Val()[channel] == 1 })

	require.NoError(t, raw.ConfigResetStat(ctx).Err())
	const writeCount = 16
	for range writeCount {
		_, err := writer.Set(ctx, "/large", make([]byte, tree.MaxDataSize), tree.AnyVersion)
		require.NoError(t, err)
	}
	createNode(t, writer, "/499", "")
	expectEvents(t, last, "created /499")
	// A timed read can overtake a message, and then reads one change.
	sentBytes, err := strconv.Atoi(raw.InfoMap(ctx, "stats").Item("Stats", "total_net_output_bytes"))
	require.NoError(t, err)
	assert.Less(t, sentBytes, writeCount/2*tree.MaxDataSize)
}

func TestWatchersShareNoData(t *testing.T) {
	t.Parallel()
	tr := openTree(t, testutil.Embedded(t).Factory(t), "t")
	first, second := startWatcher(t, tr, "/n"), startWatcher(t, tr, "/n")
	createNode(t, tr, "/n", "data")
	clear(expectEvents(t, first, "created /n").Data)
	assert.Equal(t, "data", string(expectEvents(t, second, "created /n").Data))
}

func TestWatcherReturnsDenialAndThenContinues(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t, redistest.WithUser("app", "secret", "~*", "&*", "+@all"))
	ctx, tr := testutil.Context(t), openTree(t, testutil.On(t, d).Factory(t), "t")
	w := startWatcher(t, tr, "/n")
	require.NoError(t, d.Client().Do(ctx, "acl", "setuser", "app", "resetkeys").Err())
	require.NoError(t, d.Client().Publish(ctx, buildKey("changes", "t"), "").Err())
	_, err := w.Next(ctx)
	require.ErrorIs(t, err, factory.ErrDenied)

	require.NoError(t, d.Client().Do(ctx, "acl", "setuser", "app", "~*").Err())
	createNode(t, tr, "/n", "")
	testutil.WaitUntil(t, func() bool {
		event, err := w.Next(ctx)
		return err == nil && event.Type == tree.Created
	})
}
