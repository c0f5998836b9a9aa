package collections_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/collections"
	"github.com/rediboot/rediboot/properties"
)

func BenchmarkGet256Callers(b *testing.B) {
	target := testutil.Shared(b, properties.ModeStandalone)
	ctx, c, name := b.Context(), newClient(b, target), target.Name(b)
	bucket := collections.NewBucket[string](c, name)
	require.NoError(b, bucket.Set(ctx, "value"))
	reads := map[string]func(context.Context) (string, error){"Bucket": bucket.Get}
	for kind, m := range openAllMapKinds(c, name) {
		require.NoError(b, m.Put(ctx, 1, "value", collections.Forever))
		reads[kind] = func(ctx context.Context) (string, error) { return m.Get(ctx, 1) }
	}
	for _, kind := range []string{"Bucket", "Map", "MapCache", "LocalMap"} {
		b.Run(kind, func(b *testing.B) {
			read := reads[kind]
			b.ReportAllocs()
			b.SetParallelism(max(256/runtime.GOMAXPROCS(0), 1))
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if _, err := read(ctx); err != nil {
						b.Error(err)
						return
					}
				}
			})
		})
	}
}
