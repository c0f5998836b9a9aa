package tree_test

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/tree"
)

func TestStaleVersionFailsAfterRecreation(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, name := testutil.Context(t), target.Name(t)
		tr := openTree(t, target.Factory(t), name)
		for _, remove := range []func() error{
			func() error { return tr.Delete(ctx, "/a", tree.AnyVersion) },
			func() error {
				return target.DirectClient().Del(ctx, buildKey("nodes", name), buildKey("children", name), buildKey("log", name)).Err()
			},
		} {
			require.NoError(t, tr.MakePath(ctx, "/a"))
			old := getNode(t, tr, "/a")
			require.NoError(t, remove())
			createNode(t, tr, "/a", "new")

			_, err := tr.Set(ctx, "/a", nil, old.Version)
			require.ErrorIs(t, err, tree.ErrBadVersion)
			require.ErrorIs(t, tr.Delete(ctx, "/a", old.Version), tree.ErrBadVersion)
			assert.Greater(t, getNode(t, tr, "/a").Created, old.Version)
		}
	})
}

func TestVersionsLoseNoUpdate(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, name := testutil.Context(t), target.Name(t)
		trees := []*tree.Tree{openTree(t, target.Factory(t), name), openTree(t, target.Factory(t), name)}
		createNode(t, trees[0], "/n", "0")
		var wg sync.WaitGroup
		for i := range 4 {
			wg.Go(func() {
				for tr, added := trees[i%2], 0; added < 10; {
					node, err := tr.Get(ctx, "/n")
					if err == nil {
						n, _ := strconv.Atoi(string(node.Data))
						_, err = tr.Set(ctx, "/n", []byte(strconv.Itoa(n+1)), node.Version)
					}
					if err == nil {
						added++
					} else if !assert.ErrorIs(t, err, tree.ErrBadVersion) {
						return
					}
				}
			})
		}
		wg.Wait()
		assert.Equal(t, "40", string(getNode(t, trees[0], "/n").Data))
	})
}

func TestNamesAndDataStayIntact(t *testing.T) {
	t.Parallel()
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		f, base := target.Factory(t, "redis.key-prefix=app:"), target.Name(t)
		for _, name := range []string{base, "{" + base + "}", base + "}{", base + "{} *'"} {
			tr := openTree(t, f, name)
			w := startWatcher(t, tr, "/", tree.Subtree())
			names := []string{" ", "%s ]]--", "0", "a", "a b", "a.", "a0", "{x}*", "à\u2003", "\xff\xfe"}
			for _, child := range names {
				createNode(t, tr, "/"+child, string(everyByte), tree.Ephemeral())
				assert.Equal(t, everyByte, getNode(t, tr, "/"+child).Data)
				assert.Equal(t, everyByte, expectEvents(t, w, "created /"+child).Data)
			}
			assert.Equal(t, names, listChildren(t, tr, "/"))
			assert.Empty(t, listChildren(t, tr, "/a"))
		}
		assert.EqualValues(t, 1, target.DirectClient().Exists(t.Context(), "app:"+buildKey("nodes", "app:"+base)).Val())
	})
}

func TestLimits(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, f := testutil.Context(t), target.Factory(t)
		tr := openTree(t, f, target.Name(t))
		longest, deepest := "/"+strings.Repeat("x", tree.MaxPathLength-1), strings.Repeat("/d", tree.MaxDepth)
		for _, path := range []string{"", "a", "/a/", "//a", "/a/./b", "/..", "/a\n", "/\x00", longest + "x", deepest + "/d"} {
			_, err := tr.Create(ctx, path, nil, tree.MakeParents())
			assert.ErrorIs(t, err, tree.ErrBadPath, "%q", path)
			_, err = tr.Get(ctx, path)
			assert.ErrorIs(t, err, tree.ErrBadPath, "%q", path)
		}
		_, err := tr.Create(ctx, longest, nil, tree.Sequential())
		assert.ErrorIs(t, err, tree.ErrBadPath)
		assert.ErrorIs(t, tr.Delete(ctx, "/", tree.AnyVersion), tree.ErrBadPath)
		_, err = tr.Create(ctx, "/big", make([]byte, tree.MaxDataSize+1))
		assert.ErrorIs(t, err, tree.ErrTooLarge)
		_, err = openTree(t, f, "").Get(ctx, "/")
		assert.ErrorContains(t, err, "bad name")
		assert.Empty(t, listChildren(t, tr, "/"))

		largest := bytes.Repeat([]byte{0xfe}, tree.MaxDataSize)
		w := startWatcher(t, tr, longest)
		createNode(t, tr, longest, string(largest))
		assert.True(t, bytes.Equal(largest, getNode(t, tr, longest).Data))
		assert.True(t, bytes.Equal(largest, expectEvents(t, w, "created "+longest).Data))
		require.NoError(t, tr.MakePath(ctx, deepest))
		require.NoError(t, tr.DeleteAll(ctx, "/"))
		assert.Empty(t, listChildren(t, tr, "/"))

		_, err = tree.New(f, tree.WithHistory(0), tree.WithLease(0))
		assert.ErrorContains(t, err, "tree.history")
		assert.ErrorContains(t, err, "lock.lease")
	})
}

func TestSequentialNodes(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		tr := openTree(t, target.Factory(t), target.Name(t))
		assert.Equal(t, "/0000000000", createNode(t, tr, "/", "", tree.Sequential()))
		assert.Equal(t, "/q/n-0000000000", createNode(t, tr, "/q/n-", "", tree.Sequential(), tree.MakeParents()))
		createNode(t, tr, "/q/n-0000000001", "explicit name")
		assert.Equal(t, "/q/n-0000000002", createNode(t, tr, "/q/n-", "", tree.Sequential(), tree.Ephemeral()))
		assert.Equal(t, "explicit name", string(getNode(t, tr, "/q/n-0000000001").Data))
	})
}

func TestStoredLayout(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, name, raw := testutil.Context(t), target.Name(t), target.DirectClient()
		tr := openTree(t, target.Factory(t), name)
		path := createNode(t, tr, "/a/n", "x", tree.Ephemeral(), tree.Sequential(), tree.MakeParents())
		parent, node := getNode(t, tr, "/a"), getNode(t, tr, path)
		parentStat := fmt.Sprintf("%d %[1]d -", parent.Version)
		stat := fmt.Sprintf("%d %[1]d %s", node.Version, node.Session)
		log := []string{"c 0 " + parentStat + " /a\n", fmt.Sprintf("c %d %s %s\nx", parent.Version, stat, path)}

		assert.Equal(t, map[string]string{
			"s/a": parentStat, "d/a": "", "q/a": "1", "s" + path: stat, "e" + node.Session: fmt.Sprint(node.Version), "d" + path: "x",
			"revision": fmt.Sprint(node.Version), "changes": "2", "log-bytes": fmt.Sprint(len(log[0] + log[1])), "log-lag": "0",
		}, raw.HGetAll(ctx, buildKey("nodes", name)).Val())
		assert.Equal(t, log, raw.LRange(ctx, buildKey("log", name), 0, -1).Val())
		assert.Equal(t, []string{"//a", "/a//n0000000000"}, raw.ZRange(ctx, buildKey("children", name), 0, -1).Val())
		assert.Equal(t, []string{node.Session + path}, raw.ZRange(ctx, buildKey("owned", name), 0, -1).Val())
		assert.Equal(t, []string{node.Session}, raw.ZRange(ctx, buildKey("sessions", name), 0, -1).Val())
	})
}

func TestErrorsNameTheCall(t *testing.T) {
	t.Parallel()
	target := testutil.Embedded(t)
	_, err := openTree(t, target.Factory(t), "t").Create(t.Context(), "/a/b", nil)
	require.EqualError(t, err, `tree: create "/a/b": its parent is missing: no such node`)
	assert.ErrorIs(t, err, tree.ErrNoNode)
}
