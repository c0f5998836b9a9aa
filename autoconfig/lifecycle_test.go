package autoconfig_test

import (
	"context"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

// newDrainingServer returns a server whose stop hook takes a lock, and the routes that give it the lock client.
func newDrainingServer(t *testing.T) (server, routes fx.Option) {
	t.Helper()
	var locks *lock.Client
	drained := false
	t.Cleanup(func() { assert.True(t, drained) })
	return fx.Invoke(func(lc fx.Lifecycle) {
		lc.Append(fx.StopHook(func(ctx context.Context) error {
			return locks.Mutex(getStandaloneTarget(t).Name(t)).Do(ctx, func(context.Context) error {
				drained = true
				return nil
			})
		}))
	}), fx.Populate(&locks)
}

type fakeShutdowner struct{ fx.Shutdowner }

func TestRedisStopsAfterEveryHookOfTheApp(t *testing.T) {
	starter := fx.Options(withProperties(getStandaloneTarget(t).Properties()), autoconfig.Redis, lock.Module)
	runWithAndWithoutAutoconfig(t, func(t *testing.T, wrap wrapper) {
		for _, arrange := range []func(server, routes fx.Option) fx.Option{
			func(server, routes fx.Option) fx.Option { return wrap(starter, server, routes) },
			func(server, routes fx.Option) fx.Option {
				return wrap(fx.Module("server", server), fx.Module("routes", routes), fx.Module("redis", starter))
			},
			func(server, routes fx.Option) fx.Option {
				return fx.Options(fx.Module("server", server), wrap(starter, routes))
			},
			func(server, routes fx.Option) fx.Option {
				return wrap(starter, server, routes, fx.Decorate(func() fx.Shutdowner { return fakeShutdowner{} }))
			},
		} {
			startApp(t, arrange(newDrainingServer(t))).RequireStop()
		}
	})
}

func TestModulesOnTheAppsConnectionsStopAfterItsHooks(t *testing.T) {
	for _, own := range []any{newAppClient(t), getStandaloneTarget(t).Factory(t)} {
		server, routes := newDrainingServer(t)
		startApp(t, autoconfig.Options(withProperties(nil), autoconfig.Redis, lock.Module, fx.Supply(own), server, routes)).RequireStop()
	}
}

func TestModulesStopBeforeTheAppClosesItsClient(t *testing.T) {
	target := getStandaloneTarget(t)
	newClient := func() *redis.Client { return redis.NewClient(&redis.Options{Addr: getAddress(target)}) }
	for _, constructor := range []any{
		func(lc fx.Lifecycle) *redis.Client {
			client := newClient()
			lc.Append(fx.StopHook(client.Close))
			return client
		},
		fx.Annotate(newClient, fx.OnStop(func(client *redis.Client) error { return client.Close() })),
	} {
		var locks *lock.Client
		server, routes := newDrainingServer(t)
		app := startApp(t, autoconfig.Options(withProperties(nil), autoconfig.Redis, lock.Module, fx.Provide(constructor),
			fx.Invoke(func(*redis.Client) {}), server, routes, fx.Populate(&locks)))
		name := target.Name(t)
		require.NoError(t, holdUntilClosed(t.Context(), locks, name))
		app.RequireStop()
		assert.Zero(t, target.DirectClient().Exists(t.Context(), name).Val())
	}
}

type panickingConfig struct{ Text string }

func (c panickingConfig) Validate() error {
	if c.Text == "panic" {
		panic("user code")
	}
	return nil
}

func TestPanicReachesTheCallerAndClosesConnections(t *testing.T) {
	useCache := populateNamed("cache", new(*factory.Factory))
	cases := map[string]fx.Option{
		"config customizer": fx.Options(autoconfig.Customize(func(*factory.Config) { panic("user code") }).For("cache"), useCache),
		"factory customizer": fx.Options(useCache, autoconfig.Customize(func(f *factory.Factory) {
			assert.NoError(t, f.Client().Ping(t.Context()).Err())
			panic("user code")
		}).For("cache")),
		"provided customizer": fx.Options(useCache, fx.Provide(fx.Annotated{Name: "cache", Target: func() factory.Customizer { panic("user code") }})),
		"validator": fx.Options(autoconfig.Config("app", panickingConfig{}), fx.Populate(new(panickingConfig)),
			autoconfig.Customize(func(c *panickingConfig) { c.Text = "panic" })),
	}
	assertNoLeak := func(t *testing.T, newApp func(...fx.Option) *fx.App, option fx.Option) {
		t.Helper()
		proxy := redistest.NewRelay(t, getAddress(getStandaloneTarget(t)))
		assert.PanicsWithValue(t, "user code", func() {
			newApp(fx.NopLogger, autoconfig.Redis, autoconfig.Redis.For("cache"),
				withProperties(map[string]string{"redis.url": "redis://" + proxy.Addr(), "redis.instances.cache.url": "redis://" + proxy.Addr()}),
				fx.Invoke(func(rdb redis.UniversalClient) error { return rdb.Ping(t.Context()).Err() }), option)
		})
		assert.Positive(t, proxy.Stats().Accepted)
		testutil.WaitUntil(t, func() bool { return proxy.Stats().Open == 0 })
	}
	for name, option := range cases {
		t.Run(name, func(t *testing.T) {
			assertNoLeak(t, autoconfig.New, option)
			assertNoLeak(t, fx.New, option)
		})
	}
	assertNoLeak(t, autoconfig.New, fx.Invoke(func() { panic("user code") }))

	assert.PanicsWithValue(t, "user code", func() {
		autoconfig.New(autoconfig.When(autoconfig.OnProperty("a")), fx.Provide(func() *properties.Environment { panic("user code") }))
	})
}
