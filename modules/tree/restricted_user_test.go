package tree_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/tree"
)

func TestEverythingWorksWithinAKeyPrefix(t *testing.T) {
	t.Parallel()
	testutil.RunWithRestrictedUser(t, func(t *testing.T, newApp func() *factory.Factory) {
		t.Helper()
		ctx := testutil.Context(t)
		app := newApp()
		owner, other := openTree(t, app, "a}b{"), openTree(t, newApp(), "a}b{")
		w := startWatcher(t, other, "/a b", tree.Subtree())

		const data = "\x00\xff\nOK"
		path := createNode(t, owner, "/a b/\xff%", data, tree.Ephemeral(), tree.Sequential(), tree.MakeParents())
		event := expectEvents(t, w, "created /a b", "created "+path)
		require.Equal(t, data, string(event.Data))
		require.Equal(t, event.Node, getNode(t, other, path))
		require.Equal(t, []string{"\xff%0000000000"}, listChildren(t, other, "/a b"))
		_, err := other.Set(ctx, path, nil, event.Version)
		require.NoError(t, err)

		require.NoError(t, app.Close(ctx))
		expectEvents(t, w, "updated "+path, "deleted "+path)
		require.NoError(t, other.DeleteAll(ctx, "/"))
		expectEvents(t, w, "deleted /a b")
	})
}
