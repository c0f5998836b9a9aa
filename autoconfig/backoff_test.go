package autoconfig_test

import (
	"context"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/cluster"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
	"github.com/rediboot/rediboot/sentinel"
	"github.com/rediboot/rediboot/standalone"
)

// withUnreachableServer configures a server that refuses connections, so a default that is not overridden fails to start.
func withUnreachableServer(t *testing.T) fx.Option {
	t.Helper()
	proxy := redistest.NewRelay(t, getAddress(getStandaloneTarget(t)))
	proxy.Refuse()
	return withProperties(map[string]string{"redis.sentinel.master": "none", "redis.sentinel.nodes": proxy.Addr()})
}

func newAppClient(t *testing.T) *redis.Client {
	t.Helper()
	client := redis.NewClient(&redis.Options{Addr: getAddress(getStandaloneTarget(t))})
	t.Cleanup(func() { assert.NoError(t, client.Close(), "the app's client must still be open") })
	return client
}

type clientResult struct {
	fx.Out

	Client redis.UniversalClient
}

type libraryOption struct{ fx.Option }

type (
	optionAlias   = fx.Option
	renamedOption struct{ optionAlias }
)

func TestAppsClientIsAdopted(t *testing.T) {
	universal := fx.As(new(redis.UniversalClient))
	provide := func(c *redis.Client) fx.Option { return fx.Provide(func() redis.UniversalClient { return c }) }
	for name, option := range map[string]func(*redis.Client) fx.Option{
		"provided":    provide,
		"concrete":    func(c *redis.Client) fx.Option { return fx.Provide(func() (*redis.Client, error) { return c, nil }) },
		"supplied":    func(c *redis.Client) fx.Option { return fx.Supply(c) },
		"supplied as": func(c *redis.Client) fx.Option { return fx.Supply(fx.Annotate(c, universal)) },
		"annotated": func(c *redis.Client) fx.Option {
			return fx.Provide(fx.Annotate(func() *redis.Client { return c }, universal))
		},
		"result struct": func(c *redis.Client) fx.Option {
			return fx.Provide(func() clientResult { return clientResult{Client: c} })
		},
		"nested":        func(c *redis.Client) fx.Option { return fx.Module("a", fx.Options(fx.Module("b", provide(c)))) },
		"wrapped":       func(c *redis.Client) fx.Option { return libraryOption{provide(c)} },
		"wrapped twice": func(c *redis.Client) fx.Option { return &struct{ renamedOption }{renamedOption{provide(c)}} },
		"conditional":   func(c *redis.Client) fx.Option { return autoconfig.When(autoconfig.OnProfile("!x"), provide(c)) },
		"replaced":      func(c *redis.Client) fx.Option { return fx.Replace(fx.Annotate(c, universal)) },
		"replaced bare": func(c *redis.Client) fx.Option { return fx.Replace(c) },
		"decorated":     func(c *redis.Client) fx.Option { return fx.Decorate(func() redis.UniversalClient { return c }) },
		"both types": func(c *redis.Client) fx.Option {
			return fx.Options(fx.Supply(c), fx.Provide(func(c *redis.Client) redis.UniversalClient { return c }))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			own := newAppClient(t)
			var rdb redis.UniversalClient
			var locks *lock.Client
			var report *autoconfig.Report
			startApp(t, autoconfig.Options(withUnreachableServer(t), fx.Module("redis", autoconfig.Redis, lock.Module), option(own), fx.Populate(&rdb, &locks, &report)))
			assert.Same(t, own, rdb)
			assertLocksOn(t, getStandaloneTarget(t), locks)
			assert.Contains(t, report.String(), "stepped aside: redis.UniversalClient")
		})
	}
}

func TestAppsClusterClientIsAdopted(t *testing.T) {
	target := testutil.Shared(t, properties.ModeCluster)
	var locks *lock.Client
	startApp(t, autoconfig.Options(withUnreachableServer(t), autoconfig.Redis, lock.Module, fx.Supply(target.DirectClient()), fx.Populate(&locks)))
	assertLocksOn(t, target, locks)
}

func TestNamedInstanceWithAppsClientNeedsNoProperties(t *testing.T) {
	own := newAppClient(t)
	var locks *lock.Client
	startApp(t, autoconfig.Options(withUnreachableServer(t), autoconfig.Redis.For("own"), lock.Module.For("own"),
		fx.Provide(fx.Annotated{Name: "own", Target: func() *redis.Client { return own }}), populateNamed("own", &locks)))
	assertLocksOn(t, getStandaloneTarget(t), locks)
}

type wrappedClient struct{ redis.UniversalClient }

func TestUnrelatedProvidersDoNotOverride(t *testing.T) {
	other := newAppClient(t)
	for name, option := range map[string]fx.Option{
		"private":         fx.Module("m", fx.Provide(func() redis.UniversalClient { return other }, fx.Private)),
		"private supply":  fx.Module("m", fx.Supply(other, fx.Private)),
		"named":           fx.Supply(fx.Annotated{Name: "other", Target: other}),
		"grouped":         fx.Supply(fx.Annotate(other, fx.ResultTags(`group:"clients"`))),
		"wrapping ours":   fx.Decorate(func(c redis.UniversalClient) redis.UniversalClient { return wrappedClient{c} }),
		"made from ours":  fx.Provide(func(f *factory.Factory) redis.UniversalClient { return wrappedClient{f.Client()} }),
		"cast from ours":  fx.Provide(func(redis.UniversalClient) *redis.Client { return other }),
		"config of ours":  fx.Provide(func(redis.UniversalClient) standalone.Config { return standalone.Config{} }),
		"condition false": autoconfig.When(autoconfig.OnProfile("x"), fx.Supply(other)),
		"listed twice":    fx.Options(autoconfig.Redis, lock.Module),
	} {
		t.Run(name, func(t *testing.T) {
			target := testutil.Shared(t, properties.ModeCluster)
			var rdb redis.UniversalClient
			var locks *lock.Client
			startApp(t, autoconfig.Options(withProperties(target.Properties()), autoconfig.Redis, lock.Module, option, fx.Populate(&rdb, &locks)))
			assert.NotEqual(t, other, rdb)
			assertLocksOn(t, target, locks)
		})
	}
}

func TestBrokenOverrideNeverFallsBack(t *testing.T) {
	type absent struct{}
	cluster := testutil.Shared(t, properties.ModeCluster).DirectClient()
	for expected, option := range map[string]fx.Option{
		"needs autoconfig_test.absent": fx.Provide(func(absent) redis.UniversalClient { return nil }),
		"client is nil":                fx.Provide(func() *redis.Client { return nil }),
		"provides both":                fx.Supply(newAppClient(t), cluster),
		"names no server":              fx.Supply(sentinel.Config{}),
	} {
		err := autoconfig.New(withProperties(nil), autoconfig.Redis, lock.Module, option, fx.Invoke(func(*lock.Client) {})).Err()
		assert.ErrorContains(t, err, expected)
	}
}

func TestUnsupportedClientFailsOnlyTheModules(t *testing.T) {
	own := fx.Provide(func() redis.UniversalClient { return wrappedClient{} })
	assert.Equal(t, wrappedClient{}, build[redis.UniversalClient](t, autoconfig.Redis, lock.Module, own))

	err := autoconfig.New(withProperties(nil), autoconfig.Redis, lock.Module, own, fx.Invoke(func(*lock.Client) {})).Err()
	assert.ErrorIs(t, err, factory.ErrUnsupportedClient)
}

func TestAppsFactoryIsUsedAndLeftOpen(t *testing.T) {
	target := getStandaloneTarget(t)
	own := target.Factory(t)
	var rdb redis.UniversalClient
	var locks *lock.Client
	app := startApp(t, autoconfig.Options(withUnreachableServer(t), autoconfig.Redis, lock.Module, fx.Supply(own), fx.Populate(&rdb, &locks)))
	assertLocksOn(t, target, locks)
	name := target.Name(t)
	require.NoError(t, holdUntilClosed(t.Context(), locks, name))

	app.RequireStop()
	held, err := rdb.Exists(t.Context(), name).Result()
	require.NoError(t, err)
	assert.Zero(t, held, "the modules stop with the app")
}

func TestAppsModuleClientIsUsed(t *testing.T) {
	own, err := lock.New(getStandaloneTarget(t).Factory(t))
	require.NoError(t, err)
	assert.Same(t, own, build[*lock.Client](t, autoconfig.Redis, lock.Module, fx.Supply(own)))
}

func TestAppsTopologyConfigReplacesEveryAddress(t *testing.T) {
	testutil.RunOnEachRealMode(t, func(t *testing.T, target *testutil.Target) {
		var nodes []string
		for _, s := range target.Deployment.Servers() {
			nodes = append(nodes, s.Addr())
		}
		var config any
		switch target.Mode {
		case properties.ModeSentinel:
			config = sentinel.Config{Master: redistest.MasterName, Nodes: []string{target.Deployment.Sentinels()[0].Addr()}}
		case properties.ModeCluster:
			config = &cluster.Config{Nodes: nodes}
		case properties.ModeMasterReplica:
			config = standalone.MasterReplicaConfig{Nodes: nodes}
		default:
			config = &standalone.Config{Address: nodes[0]}
		}
		var f *factory.Factory
		var locks *lock.Client
		startApp(t, autoconfig.Options(withUnreachableServer(t), autoconfig.Redis, lock.Module, fx.Supply(config), fx.Populate(&f, &locks)))
		assert.Equal(t, target.Mode, f.Mode())
		assert.Equal(t, properties.DefaultRedis().Cluster.MaxRedirects, f.Config().Cluster.MaxRedirects)
		assertLocksOn(t, target, locks)
	})
}

func TestAppsEnvironmentIsUsed(t *testing.T) {
	env := newEnvironment(t, map[string]string{"redis.client-name": "own", "feature": "on"})
	calls := 0
	load := func(...properties.Option) (*properties.Environment, error) {
		calls++
		return env, nil
	}
	feature := autoconfig.When(autoconfig.OnProperty("feature"), autoconfig.Customize(func(c *factory.Config) { c.ClientName += "+feature" }))
	for _, own := range []fx.Option{fx.Supply(env), fx.Replace(env), fx.Provide(load)} {
		assert.Equal(t, "own+feature", build[*factory.Factory](t, autoconfig.Redis, own, feature).Config().ClientName)
	}
	assert.Equal(t, 1, calls)

	late := fx.Options(fx.Provide(context.Background, func(context.Context) *properties.Environment { return env }))
	assert.Equal(t, "own", build[*factory.Factory](t, autoconfig.Redis, late).Config().ClientName)
	assert.ErrorContains(t, autoconfig.New(late, feature).Err(), "a condition needs the properties before the graph is built")
}
