package sdk_test

import (
	"context"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/sdk"
)

var incrementScript = sdk.NewScript(sdk.Deduplicated, `return redis.call('INCR', KEYS[1])`)

func increment(ctx context.Context, rt *sdk.Runtime, key string) (int64, error) {
	return rt.RunScript(ctx, incrementScript, sdk.ScriptCall{Keys: []string{key}}).Int64()
}

func requireIncrement(t *testing.T, rt *sdk.Runtime, key string, expected int64) {
	t.Helper()
	actual, err := increment(testutil.Context(t), rt, key)
	require.NoError(t, err)
	require.Equal(t, expected, actual)
}

func TestDeduplicatedScriptRepliesAsAnyOther(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, rt := testutil.Context(t), newRuntime(t, target.Factory(t))
		call := sdk.ScriptCall{Keys: []string{target.Name(t)}, Args: []any{"a b\x00\xff", ""}}
		for _, source := range []string{
			`return {#KEYS, #ARGV, ARGV, {}, {-2.7, true, 4503599627370497}}`, `return ARGV[1]`, `return 0`, `return nil`, `return`,
			`return redis.error_reply('WRONGTYPE not a count')`,
		} {
			expected := rt.RunScript(ctx, sdk.NewScript(sdk.ReadOnly, source), call)
			actual := rt.RunScript(ctx, sdk.NewScript(sdk.Deduplicated, source), call)
			assert.Equal(t, expected.Val(), actual.Val(), source)
			if expected.Err() == nil {
				assert.NoError(t, actual.Err(), source)
			} else if assert.EqualError(t, actual.Err(), expected.Err().Error(), source) && expected.Err() != redis.Nil { //nolint:errorlint // never wrapped
				assert.ErrorIs(t, actual.Err(), factory.ErrWrongType)
			}
		}
	})
}

func TestLostReplyOrRequestTakesEffectOnce(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"noeviction", "volatile-lru"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			server, rt := startProxiedServer(t, []string{"maxmemory 100mb", "maxmemory-policy " + policy}, "redis.timeout=1s")
			requireIncrement(t, rt, "count", 1)
			lost := server.Relay().LoseReply("count")
			requireIncrement(t, rt, "count", 2)
			testutil.Receive(t, lost)

			// The first copy arrives after its resend has run, and after the low-water mark has passed it.
			delayed := server.Relay().HoldRequest("count")
			requireIncrement(t, rt, "count", 3)
			requireIncrement(t, rt, "count", 4)
			delayed.Release()
			requireIncrement(t, rt, "count", 5)
		})
	}
}

func TestEvictedRecordMakesTheOutcomeUnknown(t *testing.T) {
	t.Parallel()
	for name, recreated := range map[string]bool{"missing": false, "recreated": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx := testutil.Context(t)
			server, rt := startProxiedServer(t, []string{"maxmemory 100mb", "maxmemory-policy volatile-lru"}, "redis.timeout=30s")
			requireIncrement(t, rt, "count", 1)
			reply, result := server.Relay().HoldReply("count"), make(chan error)
			go func() {
				_, err := increment(ctx, rt, "count")
				result <- err
			}()
			testutil.Receive(t, reply.Intercepted())
			record := server.Client().Keys(ctx, "rediboot:requests:*").Val()[0]
			testutil.EvictVolatileKeys(t, server.Client())
			if recreated { // as by a later request of the same client
				require.NoError(t, server.Client().HSet(ctx, record, "low", 2, "epoch", 3, "3", ":1 ").Err())
			}
			server.Relay().CloseAll()
			require.ErrorIs(t, testutil.Receive(t, result), factory.ErrOutcomeUnknown)
			require.Equal(t, "2", server.Client().Get(ctx, "count").Val())
		})
	}
}

func TestOneSmallRecordServesASlot(t *testing.T) {
	t.Parallel()
	ctx := testutil.Context(t)
	server, rt := startProxiedServer(t, nil)
	var callers sync.WaitGroup
	for _, key := range []string{"{slot}a", "{slot}b", "{slot}c", "{slot}d"} {
		callers.Go(func() {
			for range 250 {
				_, err := increment(ctx, rt, key)
				assert.NoError(t, err)
			}
		})
	}
	callers.Wait()
	for i := range int64(10) { // each removes up to 100 results
		requireIncrement(t, rt, "{slot}a", 251+i)
	}
	records := server.Client().Keys(ctx, "rediboot:*").Val()
	require.Len(t, records, 1)
	require.ElementsMatch(t, []string{"low", "epoch", "1010"}, server.Client().HKeys(ctx, records[0]).Val())
	require.Positive(t, server.Client().PTTL(ctx, records[0]).Val())
}

func TestReplayModesAfterALostReply(t *testing.T) {
	t.Parallel()
	ctx := testutil.Context(t)
	server, rt := startProxiedServer(t, nil)
	server.Relay().LoseReply("incr")
	require.ErrorIs(t, rt.RunCommand(ctx, sdk.Command{Key: "n", Args: []any{"incr", "n"}}).Err(), factory.ErrOutcomeUnknown)
	require.Equal(t, "1", server.Client().Get(ctx, "n").Val())
	lost := server.Relay().LoseReply("sadd")
	require.NoError(t, rt.RunCommand(ctx, sdk.Command{Key: "s", Args: []any{"sadd", "s", "m"}, Mode: sdk.Idempotent}).Err())
	testutil.Receive(t, lost)
}
