package sdk_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/redistest"
	"github.com/rediboot/rediboot/sdk"
)

func TestMain(m *testing.M) { testutil.Main(m) }

func newRuntime(t *testing.T, f *factory.Factory) *sdk.Runtime {
	t.Helper()
	rt, err := sdk.NewRuntime(f)
	require.NoError(t, err)
	return rt
}

func newEmbeddedRuntime(t *testing.T) *sdk.Runtime {
	t.Helper()
	return newRuntime(t, testutil.Embedded(t).Factory(t))
}

// startProxiedServer returns a server of the test's own, and a Runtime that reaches it through its relay.
func startProxiedServer(t *testing.T, config []string, settings ...string) (*redistest.Server, *sdk.Runtime) {
	t.Helper()
	d := redistest.Standalone(t, redistest.WithRelays(), redistest.WithConfig(config...))
	return d.Master(""), newRuntime(t, testutil.On(t, d).Factory(t, settings...))
}

var errLost = errors.New("lost")

// A test lease is a string that holds its id.
var (
	acquireScript = sdk.NewScript(sdk.Idempotent, `
		if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
		redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
		return 1`)
	renewScript = sdk.NewScript(sdk.Idempotent, `
		local renewed = {}
		for i, key in ipairs(KEYS) do
		  renewed[i] = redis.call('GET', key) == ARGV[2 * i] and redis.call('PEXPIRE', key, ARGV[2 * i + 1]) or 0
		end
		return renewed`)
	releaseScript = sdk.NewScript(sdk.Idempotent, `
		return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0`)
)

func newLeaseType(rt *sdk.Runtime) *sdk.LeaseType {
	return rt.NewLeaseType(sdk.LeaseConfig{Renew: renewScript, ErrLost: errLost})
}

func newLeaseRequest(rt *sdk.Runtime, key string, ttl time.Duration) sdk.LeaseRequest {
	keys := []string{key}
	return sdk.LeaseRequest{
		Keys: keys, TTL: ttl, Wait: sdk.WaitOptions{Queue: key, Order: sdk.OrderExclusive},
		Acquire: func(ctx context.Context, id string) (sdk.Attempt, error) {
			granted, err := rt.RunScript(ctx, acquireScript, sdk.ScriptCall{Keys: keys, Args: []any{id, sdk.FormatMillis(ttl)}}).Bool()
			return sdk.Attempt{Done: granted}, err
		},
		Release: func(ctx context.Context, id string) (sdk.ReleaseResult, error) {
			wasHeld, err := rt.RunScript(ctx, releaseScript, sdk.ScriptCall{Keys: keys, Args: []any{id}}).Bool()
			return sdk.ReleaseResult{WasHeld: wasHeld}, err
		},
	}
}

func mustAcquire(t *testing.T, leaseType *sdk.LeaseType, request sdk.LeaseRequest) *sdk.Lease {
	t.Helper()
	lease, err := leaseType.AcquireLease(testutil.Context(t), request)
	require.NoError(t, err)
	return lease
}

func requireEnded(t *testing.T, lease *sdk.Lease, expectedCause error) {
	t.Helper()
	testutil.Receive(t, lease.Context().Done())
	require.ErrorIs(t, lease.Err(), expectedCause)
}
