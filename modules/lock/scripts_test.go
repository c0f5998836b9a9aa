package lock_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/redistest"
)

// startServerWithCommandLog returns a server whose slow log records every command.
func startServerWithCommandLog(t *testing.T) *testutil.Target {
	t.Helper()
	return testutil.On(t, redistest.Standalone(t, redistest.WithConfig("slowlog-log-slower-than 0", "slowlog-max-len 100000")))
}

// A sharding proxy routes a script by its first key, and may ignore hash tags.
func TestFirstKeyOfEveryScriptIsTheLock(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), startServerWithCommandLog(t)
	c, direct := newClient(t, target, "redis.lock.lease="+shortLease.String()), target.DirectClient()
	h := mustLock(ctx, t, c.Fair("job"))
	waiter := lockAsync(ctx, c.Fair("job"))

	testutil.WaitUntil(t, func() bool {
		entries, err := direct.SlowLogGet(ctx, 100000).Result()
		require.NoError(t, err)
		hasRenewedEntry := false
		for _, entry := range entries {
			if args := entry.Args; strings.HasPrefix(args[0], "eval") && args[2] != "0" {
				require.Equal(t, "job", args[3])
				// Only the renewal of a queue entry has its id as the second argument.
				hasRenewedEntry = hasRenewedEntry || args[2] == "4" && args[8] != "PUBLISH"
			}
		}
		return hasRenewedEntry
	})
	require.NoError(t, h.Unlock(ctx))
	require.NoError(t, requireGranted(t, waiter).Unlock(ctx))
}

func TestLateCopyOfAFencedAcquireKeepsTheToken(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), startServerWithCommandLog(t)
	m, direct := newClient(t, target).Fenced("job"), target.DirectClient()
	lockAndUnlock(ctx, t, m)
	h := mustLock(ctx, t, m)

	entries := direct.SlowLogGet(ctx, 100000).Val() // newest first
	index := slices.IndexFunc(entries, func(entry redis.SlowLog) bool { return entry.Args[0] == "evalsha" && entry.Args[2] == "2" })
	require.NotEqual(t, -1, index)
	var args []any
	for _, arg := range entries[index].Args {
		args = append(args, arg)
	}
	require.NoError(t, direct.Do(ctx, args...).Err())
	require.Equal(t, strconv.FormatInt(h.Token(), 10), direct.Get(ctx, "redisson_lock_token:{job}").Val())
	require.NoError(t, h.Unlock(ctx))
}
