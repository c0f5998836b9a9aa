package tree_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/tree"
	"github.com/rediboot/rediboot/redistest"
)

const shortLease = "redis.lock.lease=2s"

func TestMain(m *testing.M) { testutil.Main(m) }

func openTree(tb testing.TB, f *factory.Factory, name string, opts ...tree.Option) *tree.Tree {
	tb.Helper()
	c, err := tree.New(f, opts...)
	require.NoError(tb, err)
	return c.Tree(name)
}

// startProxiedServer starts a server for one test, and returns the setting with which an app connects through the relay.
func startProxiedServer(t *testing.T) (*testutil.Target, *redistest.Relay, string) {
	t.Helper()
	d := redistest.Standalone(t)
	relay := redistest.NewRelay(t, d.Servers()[0].Addr())
	return testutil.On(t, d), relay, "redis.url=redis://" + relay.Addr()
}

func buildKey(kind, name string) string { return "rediboot:tree-" + kind + ":{" + name + "}" }

func createNode(tb testing.TB, tr *tree.Tree, path, data string, opts ...tree.CreateOption) string {
	tb.Helper()
	created, err := tr.Create(testutil.Context(tb), path, []byte(data), opts...)
	require.NoError(tb, err)
	return created
}

func getNode(tb testing.TB, tr *tree.Tree, path string) tree.Node {
	tb.Helper()
	node, err := tr.Get(testutil.Context(tb), path)
	require.NoError(tb, err)
	return node
}

func listChildren(tb testing.TB, tr *tree.Tree, path string) []string {
	tb.Helper()
	names, err := tr.Children(testutil.Context(tb), path)
	require.NoError(tb, err)
	return names
}

func startWatcher(tb testing.TB, tr *tree.Tree, path string, opts ...tree.WatchOption) *tree.Watcher {
	tb.Helper()
	w, err := tr.Watch(testutil.Context(tb), path, opts...)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = w.Close() })
	return w
}

// expectEvents reads one event for each "type path" that is given, and returns the last.
func expectEvents(tb testing.TB, w *tree.Watcher, expected ...string) (event tree.Event) {
	tb.Helper()
	for _, text := range expected {
		var err error
		event, err = w.Next(testutil.Context(tb))
		require.NoError(tb, err)
		require.Equal(tb, text, event.Type.String()+" "+event.Path)
	}
	return event
}
