package testutil

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// EvictVolatileKeys has a server with a volatile-* policy evict every key that has a TTL, by lowering its memory limit for a moment.
func EvictVolatileKeys(tb testing.TB, server redis.UniversalClient) {
	tb.Helper()
	ctx := tb.Context()
	limit := server.ConfigGet(ctx, "maxmemory").Val()["maxmemory"]
	require.NoError(tb, server.ConfigSet(ctx, "maxmemory", "1").Err())
	// The server rejects a write only when nothing is left to evict.
	WaitUntil(tb, func() bool { return redis.IsOOMError(server.Set(ctx, "eviction-probe", "", 0).Err()) })
	require.NoError(tb, server.ConfigSet(ctx, "maxmemory", limit).Err())
	require.NoError(tb, server.Del(ctx, "eviction-probe").Err())
}
