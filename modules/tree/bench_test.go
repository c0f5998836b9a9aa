package tree_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/tree"
	"github.com/rediboot/rediboot/redistest"
)

// BenchmarkTreeSize shows whether the time per call depends on the number of nodes.
func BenchmarkTreeSize(b *testing.B) {
	for _, size := range []int{1000, 100_000} {
		ctx, target := b.Context(), testutil.On(b, redistest.Standalone(b))
		tr := openTree(b, target.Factory(b), "t")
		insertNodes(b, target, "t", "LIVE", size)
		for range 10 {
			createNode(b, tr, "/dir/n", "", tree.Sequential(), tree.MakeParents())
		}
		run := func(name string, call func() error) {
			b.Run(fmt.Sprintf("%s/%d", name, size), func(b *testing.B) {
				for b.Loop() {
					require.NoError(b, call())
				}
			})
		}
		run("Get", func() error { _, err := tr.Get(ctx, "/dir"); return err })
		run("GetEphemeral", func() error { _, err := tr.Get(ctx, "/n000500"); return err })
		run("Children", func() error { _, err := tr.Children(ctx, "/dir"); return err })
		run("Set", func() error { _, err := tr.Set(ctx, "/dir", []byte("x"), tree.AnyVersion); return err })
		run("CreateDelete", func() error {
			if _, err := tr.Create(ctx, "/new", nil); err != nil {
				return err
			}
			return tr.Delete(ctx, "/new", tree.AnyVersion)
		})
	}
}
