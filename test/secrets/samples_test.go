package secrets_test

import (
	"context"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/collections"
	"github.com/rediboot/rediboot/modules/latch"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/modules/pubsub"
	"github.com/rediboot/rediboot/modules/semaphore"
	"github.com/rediboot/rediboot/modules/telemetry"
	"github.com/rediboot/rediboot/modules/tree"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
	"github.com/rediboot/rediboot/sdk"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// buildSamples returns values that were built with the secret. Their factories
// are closed, so that no goroutine writes while they are printed.
func buildSamples(t *testing.T) []any {
	t.Helper()
	return slices.Concat(buildConfigurationSamples(t), buildConnectedSamples(t))
}

func buildConfigurationSamples(t *testing.T) (samples []any) {
	t.Helper()
	for _, modeKeys := range []map[string]string{
		{"spring.redis.url": "redis://:" + secret + "@127.0.0.1:1"},
		{"redis.sentinel.master": "m", "redis.sentinel.nodes": "127.0.0.1:1", "redis.sentinel.password": secret},
		{"redis.cluster.nodes": "127.0.0.1:1"},
	} {
		modeKeys["redis.password"] = secret
		source := autoconfig.Properties(properties.WithEnv("OTHER="+secret), properties.WithArgs(), properties.WithDefaults(modeKeys))
		config := autoconfig.Config("app", struct{ Token properties.Secret }{secret})
		var env *properties.Environment
		var report *autoconfig.Report
		var f *factory.Factory
		options := autoconfig.Options(source, config, autoconfig.Redis, fx.Populate(&env, &report, &f),
			autoconfig.Customize(func(c *factory.Config) { c.TLS = newSecretTLSConfig() }))
		require.NoError(t, fx.New(fx.NopLogger, options).Err())
		client := f.Client()
		require.NoError(t, f.Close(t.Context()))

		value, _, err := env.Lookup("redis.password")
		require.NoError(t, err)
		samples = append(samples, source, config, options, autoconfig.When(autoconfig.OnProfile("a"), source, config), report,
			env, *env, value, env.Notes(""), f, client, f.Config(), f.Config().Redis, f.Config().Sentinel, f.Config().Password)
		for _, setting := range must(env.Explain("")) {
			samples = append(samples, setting)
		}
	}
	invalid := autoconfig.Properties(properties.WithEnv("REDIS_URL=http://:"+secret+"@host"), properties.WithArgs("--redis.pasword="+secret))
	return append(samples, autoconfig.New(invalid, autoconfig.Redis).Err())
}

func buildConnectedSamples(t *testing.T) []any {
	t.Helper()
	ctx := testutil.Context(t)
	deployment := redistest.Standalone(t, redistest.WithPassword(secret))
	target := testutil.On(t, deployment)
	f := target.Factory(t)

	own := redis.NewClient(&redis.Options{Addr: deployment.Servers()[0].Addr(), Password: secret})
	adopted := must(factory.Adopt(own, nil))
	rejected := must(factory.New(target.Environment(t, "redis.password=wrong-"+secret)))
	startErr := rejected.Start(ctx)
	require.Error(t, startErr)

	conn := must(f.Conn(ctx, ""))
	locks, semaphores, topics := must(lock.New(f)), must(semaphore.New(f)), must(pubsub.New(f))
	latches, trees, values := must(latch.New(f)), must(tree.New(f)), must(collections.New(f))
	hold, permit := must(locks.Mutex("mutex").Lock(ctx)), must(semaphores.Semaphore("semaphore", 1).Acquire(ctx))
	topic := pubsub.NewTopic[string](topics, "topic")
	samples := []any{
		f, f.Client(), f.Nodes(), adopted, startErr, conn, must(sdk.NewRuntime(f)), must(telemetry.New(f)),
		locks, hold, locks.Mutex("a"), locks.ReadWrite("a"), locks.Election("a", "b"),
		semaphores, permit, semaphores.Semaphore("a", 1), latches, latches.Latch("a"), trees, trees.Tree("a"),
		topics, topic, must(topic.Subscribe(ctx, func(context.Context, string) {})), pubsub.NewPattern[string](topics, "a*"),
		values, collections.NewBucket[string](values, "a"), collections.NewMap[string, string](values, "a"),
		collections.NewMapCache[string, string](values, "a"), collections.NewLocalMap[string, string](values, "a"),
		collections.NewSet[string](values, "a"), collections.NewSetCache[string](values, "a"),
		deployment, deployment.Servers()[0],
	}
	for _, release := range []func(context.Context) error{
		hold.Unlock, permit.Release, func(context.Context) error { return conn.Close() }, f.Close, adopted.Close, rejected.Close,
	} {
		require.NoError(t, release(ctx))
	}
	require.NoError(t, own.Close())
	deployment.Close()
	return samples
}
