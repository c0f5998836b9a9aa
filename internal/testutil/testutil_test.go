package testutil_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
)

func TestMain(m *testing.M) { testutil.Main(m) }

func TestTwoAppsShareOneTarget(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, key := testutil.Context(t), target.Name(t)
		require.NotEqual(t, key, target.Name(t))
		a, b := target.Factory(t), target.Factory(t, "redis.timeout=20s")

		require.NoError(t, a.Client().Set(ctx, key, "v", time.Minute).Err())
		require.NoError(t, a.Close(ctx))
		assert.Equal(t, "v", b.Client().Get(ctx, key).Val())
		assert.Equal(t, "v", target.DirectClient().Get(ctx, key).Val())
		assert.Same(t, target, testutil.Shared(t, target.Mode))
	})
}
