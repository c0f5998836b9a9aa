package workerid_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"
	"go.uber.org/goleak"

	"example.com/workerid"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
	"github.com/rediboot/rediboot/sdk"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const deadlinesKey = "rediboot:workerid-deadlines:{orders}"

func startClient(t *testing.T, d *redistest.Deployment, args ...string) *workerid.Client {
	t.Helper()
	var client *workerid.Client
	app := fxtest.New(t, fx.NopLogger, autoconfig.Options(
		autoconfig.Properties(properties.WithEnv(d.Env()...), properties.WithArgs(args...)),
		autoconfig.Redis, workerid.Module, fx.Populate(&client),
	)).RequireStart()
	t.Cleanup(app.RequireStop)
	return client
}

func mustAcquire(t *testing.T, client *workerid.Client, expectedID int) *sdk.Lease {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	id, lease, err := client.Acquire(ctx, "orders")
	require.NoError(t, err)
	t.Cleanup(func() { _ = lease.Release(context.Background()) })
	require.Equal(t, expectedID, id)
	return lease
}

func TestProcessesGetDistinctIDsUpToMaxWorkers(t *testing.T) {
	t.Parallel()
	for _, kind := range []redistest.Kind{redistest.KindMasterReplica, redistest.KindCluster} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			d := redistest.New(t, kind)
			first, second := startClient(t, d, "--redis.workerid.max-workers=2"), startClient(t, d, "--redis.workerid.max-workers=2")
			lease := mustAcquire(t, first, 0)
			mustAcquire(t, second, 1)

			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			defer cancel()
			_, _, err := second.Acquire(ctx, "orders")
			require.ErrorIs(t, err, context.DeadlineExceeded)

			require.NoError(t, lease.Release(t.Context()))
			mustAcquire(t, second, 0)
		})
	}
}

func TestLeaseIsRenewedUntilItIsLost(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t)
	lease := mustAcquire(t, startClient(t, d, "--redis.lock.lease=3s"), 0)
	getDeadline := func() float64 { return d.Client().ZScore(t.Context(), deadlinesKey, lease.ID()).Val() }
	firstDeadline := getDeadline()
	require.Eventually(t, func() bool { return getDeadline() > firstDeadline }, time.Minute, 20*time.Millisecond)

	require.NoError(t, d.Client().ZRem(t.Context(), deadlinesKey, lease.ID()).Err())
	require.Eventually(t, func() bool { return lease.Context().Err() != nil }, time.Minute, 20*time.Millisecond)
	assert.ErrorIs(t, context.Cause(lease.Context()), workerid.ErrLost)
}

func TestExpiredIDIsReusedWithoutFx(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t)
	require.NoError(t, d.Client().ZIncrBy(t.Context(), deadlinesKey, 1, "crashed").Err())
	require.NoError(t, d.Client().HSet(t.Context(), "rediboot:workerid-ids:{orders}", "crashed", 0).Err())

	env, err := properties.Load(properties.WithEnv(d.Env()...), properties.WithArgs("--redis.workerid.max-workers=1"))
	require.NoError(t, err)
	f, err := factory.New(env)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, f.Close(context.Background())) })
	client, err := workerid.New(f)
	require.NoError(t, err)
	mustAcquire(t, client, 0)
}

func TestInvalidPropertiesFailAtStartUp(t *testing.T) {
	t.Parallel()
	for arg, expected := range map[string]string{
		"--redis.workerid.max-workers=0": "max-workers must be at least 1",
		"--redis.workerid.max-worker=2":  "the nearest is redis.workerid.max-workers",
	} {
		app := autoconfig.New(autoconfig.Properties(properties.WithEnv(), properties.WithArgs(arg)), autoconfig.Redis, workerid.Module)
		assert.ErrorContains(t, app.Err(), expected)
	}
}
