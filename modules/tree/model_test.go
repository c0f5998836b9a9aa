package tree_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/tree"
)

// model is a tree in memory. It learns each change's version from the real one's events.
type model struct {
	t        *testing.T
	watcher  *tree.Watcher
	nodes    map[string]tree.Node
	counters map[string]int
	revision int64
}

func (m *model) listChildren(parent string) []string {
	names := []string{}
	for p := range m.nodes {
		if p != "/" && path.Dir(p) == parent {
			names = append(names, path.Base(p))
		}
	}
	slices.Sort(names)
	return names
}

// apply makes a change, which must be the watcher's next event.
func (m *model) apply(kind tree.EventType, node tree.Node) {
	actual, err := m.watcher.Next(testutil.Context(m.t))
	require.NoError(m.t, err)
	require.Greater(m.t, actual.Version, m.revision)
	m.revision, node.Version = actual.Version, actual.Version
	if node.Created == 0 {
		node.Created = node.Version
	}
	m.nodes[node.Path] = node
	if kind == tree.Deleted {
		node.Data = []byte{}
		delete(m.nodes, node.Path)
		delete(m.counters, node.Path)
	}
	require.Equal(m.t, tree.Event{Type: kind, Node: node}, actual)
}

func (m *model) create(node tree.Node, sequential, parents bool) (string, error) {
	var missing []string
	for at := path.Dir(node.Path); ; at = path.Dir(at) {
		ancestor, found := m.nodes[at]
		if ancestor.Ephemeral() {
			return "", tree.ErrEphemeralParent
		} else if found {
			break
		} else if !parents {
			return "", tree.ErrNoNode
		}
		missing = append(missing, at)
	}
	if sequential {
		node.Path += fmt.Sprintf("%010d", m.counters[path.Dir(node.Path)])
		m.counters[path.Dir(node.Path)]++
	}
	if _, found := m.nodes[node.Path]; found {
		return "", tree.ErrNodeExists
	}
	for _, at := range slices.Backward(missing) {
		m.apply(tree.Created, tree.Node{Path: at, Data: []byte{}})
	}
	m.apply(tree.Created, node)
	return node.Path, nil
}

func (m *model) checkVersion(p string, version int64) error {
	node, found := m.nodes[p]
	switch {
	case !found:
		return tree.ErrNoNode
	case version != tree.AnyVersion && version != node.Version:
		return tree.ErrBadVersion
	}
	return nil
}

func TestAgainstModel(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		seed := uint64(slices.Index(testutil.Modes(), target.Mode))
		ctx, name, random := testutil.Context(t), target.Name(t), rand.New(rand.NewPCG(seed, 7))
		tr := openTree(t, target.Factory(t), name)
		m := &model{
			t: t, watcher: startWatcher(t, openTree(t, target.Factory(t), name), "/", tree.Subtree()),
			nodes: map[string]tree.Node{"/": {Path: "/", Data: []byte{}}}, counters: map[string]int{},
		}
		session, err := tr.NewSession(ctx)
		require.NoError(t, err)

		for step := range 500 {
			var p string
			for range 1 + random.IntN(3) {
				p += "/" + []string{"a", "a0", "a b"}[random.IntN(3)]
			}
			if known := slices.Sorted(maps.Keys(m.nodes))[1:]; len(known) > 0 && random.IntN(2) == 0 {
				p = known[random.IntN(len(known))]
			}
			node, data := m.nodes[p], []byte(strings.Repeat("\x00\n\xff", random.IntN(3)))
			version := []int64{tree.AnyVersion, node.Version, node.Version, node.Created, 0}[random.IntN(5)]
			label := fmt.Sprintf("seed %d, step %d, %s", seed, step, p)

			switch percentile := random.IntN(100); {
			case percentile < 35:
				ephemeral, sequential, parents := random.IntN(3) == 0, random.IntN(4) == 0, random.IntN(2) == 0
				fresh, with := tree.Node{Path: p, Data: data}, tr.Create
				var opts []tree.CreateOption
				if ephemeral {
					fresh.Session, with = session.ID(), session.Create
				}
				if sequential {
					opts = append(opts, tree.Sequential())
				}
				if parents {
					opts = append(opts, tree.MakeParents())
				}
				actual, err := with(ctx, p, data, opts...)
				expected, expectedErr := m.create(fresh, sequential, parents)
				require.ErrorIs(t, err, expectedErr, label)
				require.Equal(t, expected, actual, label)
			case percentile < 55:
				actual, err := tr.Set(ctx, p, data, version)
				require.ErrorIs(t, err, m.checkVersion(p, version), label)
				if err == nil {
					node.Data = data
					m.apply(tree.Updated, node)
					require.Equal(t, m.nodes[p], actual, label)
				}
			case percentile < 75:
				expected := m.checkVersion(p, version)
				if expected == nil && len(m.listChildren(p)) > 0 {
					expected = tree.ErrNotEmpty
				}
				require.ErrorIs(t, tr.Delete(ctx, p, version), expected, label)
				if expected == nil {
					m.apply(tree.Deleted, node)
				}
			case percentile < 97:
				expected := m.checkVersion(p, tree.AnyVersion)
				actual, err := tr.Get(ctx, p)
				require.ErrorIs(t, err, expected, label)
				require.Equal(t, node, actual, label)
				exists, err := tr.Exists(ctx, p)
				require.NoError(t, err, label)
				require.Equal(t, expected == nil, exists, label)
				names, err := tr.Children(ctx, p)
				require.ErrorIs(t, err, expected, label)
				require.True(t, slices.Equal(m.listChildren(p), names), label)
			default:
				require.NoError(t, session.Close(ctx), label)
				for _, p := range slices.Sorted(maps.Keys(m.nodes)) {
					if m.nodes[p].Ephemeral() {
						m.apply(tree.Deleted, m.nodes[p])
					}
				}
				session, err = tr.NewSession(ctx)
				require.NoError(t, err, label)
			}
		}
		for p, node := range m.nodes {
			require.Equal(t, node, getNode(t, tr, p))
			require.Equal(t, m.listChildren(p), listChildren(t, tr, p))
		}
	})
}
