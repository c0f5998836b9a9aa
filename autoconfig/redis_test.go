package autoconfig_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os/exec"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/viper"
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

// assertLocksOn checks that locks are stored on the target's servers.
func assertLocksOn(t *testing.T, target *testutil.Target, locks *lock.Client) {
	t.Helper()
	name := target.Name(t)
	require.NoError(t, locks.Mutex(name).Do(testutil.Context(t), func(ctx context.Context) error {
		assert.EqualValues(t, 1, target.DirectClient().Exists(ctx, name).Val())
		return nil
	}))
}

func TestPropertiesSelectTopology(t *testing.T) {
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		runWithAndWithoutAutoconfig(t, func(t *testing.T, wrap func(...fx.Option) fx.Option) {
			var f *factory.Factory
			var rdb redis.UniversalClient
			var locks *lock.Client
			startApp(t, wrap(
				withProperties(target.Properties()), autoconfig.Customize(target.Customize),
				fx.Options(fx.Module("infra", fx.Options(autoconfig.Redis), fx.Module("inner", lock.Module))),
				fx.Populate(&f, &rdb, &locks),
			))
			assert.Equal(t, target.Mode, f.Mode())
			require.NoError(t, rdb.Ping(t.Context()).Err())
			assertLocksOn(t, target, locks)
		})
	})
}

func TestNamedInstancesAreSeparate(t *testing.T) {
	first, second := getStandaloneTarget(t), testutil.Shared(t, properties.ModeCluster)
	runWithAndWithoutAutoconfig(t, func(t *testing.T, wrap func(...fx.Option) fx.Option) {
		var cache, jobs *factory.Factory
		var cacheLocks, jobLocks *lock.Client
		name := func(s string) autoconfig.Customizer[factory.Config] {
			return autoconfig.Customize(func(c *factory.Config) { c.ClientName += s })
		}
		startApp(t, wrap(
			withProperties(map[string]string{
				"redis.instances.cache.url":          "redis://" + getAddress(first),
				"redis.instances.jobs.cluster.nodes": getAddress(second),
			}),
			autoconfig.Redis.For("cache"), lock.Module.For("cache"), autoconfig.Redis.For("jobs"), lock.Module.For("jobs"),
			name("default"), name("all-").ForAll(), name("cache").For("cache"),
			populateNamed("cache", &cache), populateNamed("jobs", &jobs),
			populateNamed("cache", &cacheLocks), populateNamed("jobs", &jobLocks),
		))
		assert.Equal(t, "all-cache", cache.Config().ClientName)
		assert.Equal(t, "all-", jobs.Config().ClientName)
		assertLocksOn(t, first, cacheLocks)
		assertLocksOn(t, second, jobLocks)
	})
}

func TestInvalidInstanceNamesAreRejected(t *testing.T) {
	runWithAndWithoutAutoconfig(t, func(t *testing.T, wrap func(...fx.Option) fx.Option) {
		const bad = `a" optional:"true`
		for _, opt := range []fx.Option{
			autoconfig.Redis.For(bad), lock.Module.For(bad), autoconfig.Customize(func(*factory.Config) {}).For(bad),
		} {
			require.ErrorContains(t, fx.New(fx.NopLogger, wrap(opt)).Err(), "only letters, digits")
		}
		err := fx.New(fx.NopLogger, wrap(withProperties(map[string]string{"redis.instances.cache.port": "1"}), autoconfig.Redis.For("cahce"))).Err()
		require.ErrorContains(t, err, `unknown instance "cahce"`)
	})
}

func TestNothingIsBuiltUnlessInjected(t *testing.T) {
	proxy := redistest.NewRelay(t, getAddress(getStandaloneTarget(t)))
	runWithAndWithoutAutoconfig(t, func(t *testing.T, wrap func(...fx.Option) fx.Option) {
		startApp(t, wrap(
			withProperties(map[string]string{"redis.url": "redis://" + proxy.Addr()}), autoconfig.Redis, lock.Module,
			autoconfig.CustomizeFrom[factory.Config](func() factory.Customizer {
				t.Error("a customizer was built")
				return nil
			}),
		))
		assert.Zero(t, proxy.Stats().Accepted)
	})
}

func TestPropertiesAreCheckedBeforeAnyInvoke(t *testing.T) {
	bad := withProperties(map[string]string{"redis.timeout": "soon", "redis.lock.lease": "long"})
	invoke := fx.Invoke(func() { t.Error("the app's invoke ran") })

	err := autoconfig.New(fx.Module("first", invoke), bad, autoconfig.Redis, lock.Module).Err()
	require.ErrorIs(t, err, properties.ErrInvalid)
	assert.Regexp(t, `redis\.timeout`, err.Error())
	assert.Regexp(t, `redis\.lock\.lease`, err.Error())

	require.ErrorIs(t, fx.New(fx.NopLogger, invoke, bad, autoconfig.Redis, lock.Module).Err(), properties.ErrInvalid)
}

func TestPropertiesOptionsAreCombined(t *testing.T) {
	runWithAndWithoutAutoconfig(t, func(t *testing.T, wrap func(...fx.Option) fx.Option) {
		var f *factory.Factory
		require.NoError(t, fx.New(fx.NopLogger, wrap(
			withProperties(map[string]string{"redis.database": "1", "redis.client-name": "default"}),
			autoconfig.Properties(properties.WithFS(fstest.MapFS{"application.yml": {Data: []byte("redis.client-name: file")}})),
			autoconfig.Properties(properties.WithArgs("--redis.key-prefix=arg:")),
			autoconfig.Redis, fx.Populate(&f),
		)).Err())
		assert.Equal(t, []any{1, "file", "arg:"}, []any{f.Config().Database, f.Config().ClientName, f.Config().KeyPrefix})
	})

	v := viper.New()
	v.Set("redis.client-name", "viper")
	assert.Equal(t, "viper", build[*factory.Factory](t, autoconfig.Properties(properties.WithViper(v)), autoconfig.Redis).Config().ClientName)
}

func TestReportIsLoggedOnlyAtDebugLevel(t *testing.T) {
	logAt := func(level slog.Level) string {
		var out bytes.Buffer
		log := slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: level}))
		f := build[*factory.Factory](t, autoconfig.Redis, fx.Supply(log),
			withProperties(map[string]string{"redis.url": "redis://:marker-secret@127.0.0.1:1"}))
		f.Config().Logger.Warn("from the factory")
		return out.String()
	}
	debug := logAt(slog.LevelDebug)
	assert.Contains(t, debug, `msg=autoconfiguration subject="Redis mode" outcome=applied reason="standalone mode, because`)
	assert.NotContains(t, debug, "marker-secret")
	assert.Regexp(t, `^[^\n]*from the factory[^\n]*\n$`, logAt(slog.LevelInfo))
}

func TestReportListsIgnoredInput(t *testing.T) {
	report := build[*autoconfig.Report](t, autoconfig.Redis,
		withProperties(map[string]string{
			"redis.sentinel.master": "m", "redis.sentinel.nodes": "127.0.0.1:1", "redis.cluster.nodes": "127.0.0.1:2",
			"redis.instances.spare.port": "3",
		}),
		autoconfig.Customize(func(*factory.Config) {}).For("typo"),
	).String()
	assert.Contains(t, report, "applied: Redis mode: sentinel mode, because")
	assert.Regexp(t, `ignored: Redis properties: .*sentinel mode outranks cluster mode`, report)
	assert.Contains(t, report, `the app has no autoconfig.Redis.For("spare")`)
	assert.Regexp(t, `ignored: customizer .*no starter builds a factory.Config\[name="typo"\]`, report)
}

func TestAppStopsBeforeItsConnections(t *testing.T) {
	target := getStandaloneTarget(t)
	runWithAndWithoutAutoconfig(t, func(t *testing.T, wrap func(...fx.Option) fx.Option) {
		var rdb redis.UniversalClient
		heldName := target.Name(t)
		app := startApp(t, wrap(withProperties(target.Properties()), autoconfig.Redis, lock.Module, fx.Populate(&rdb),
			fx.Invoke(func(lc fx.Lifecycle, locks *lock.Client) {
				var hold *lock.Hold
				lc.Append(fx.StartStopHook(
					func(ctx context.Context) (err error) {
						if err = holdUntilClosed(ctx, locks, heldName); err == nil {
							hold, err = locks.Mutex(target.Name(t)).Lock(ctx)
						}
						return err
					},
					func(ctx context.Context) error { return hold.Unlock(ctx) }))
			})))
		require.NoError(t, rdb.Ping(t.Context()).Err(), "the end of the start's context closes nothing")
		app.RequireStop()
		require.ErrorIs(t, rdb.Ping(t.Context()).Err(), factory.ErrClosed)
		assert.Zero(t, target.DirectClient().Exists(t.Context(), heldName).Val())
	})
}

func TestFailedStartLeaksNoConnection(t *testing.T) {
	for name, hook := range map[string]func(context.Context, context.CancelFunc) error{
		"a later hook fails": func(context.Context, context.CancelFunc) error { return errors.New("no") },
		"a later hook outlasts the context": func(ctx context.Context, end context.CancelFunc) error {
			end()
			return ctx.Err()
		},
	} {
		t.Run(name, func(t *testing.T) {
			proxy := redistest.NewRelay(t, getAddress(getStandaloneTarget(t)))
			ctx, end := context.WithCancel(testutil.Context(t))
			defer end()
			app := autoconfig.New(withProperties(map[string]string{"redis.url": "redis://" + proxy.Addr()}), autoconfig.Redis,
				fx.Invoke(func(lc fx.Lifecycle, _ redis.UniversalClient) {
					lc.Append(fx.StartHook(func(ctx context.Context) error { return hook(ctx, end) }))
				}))
			require.Error(t, app.Start(ctx))
			assert.Positive(t, proxy.Stats().Accepted)
			testutil.WaitUntil(t, func() bool { return proxy.Stats().Open == 0 })
		})
	}
}

func TestFailedInvokeLeaksNoConnection(t *testing.T) {
	proxy := redistest.NewRelay(t, getAddress(getStandaloneTarget(t)))
	failed := errors.New("no")
	err := autoconfig.New(withProperties(map[string]string{"redis.url": "redis://" + proxy.Addr()}), autoconfig.Redis,
		fx.Invoke(func(rdb redis.UniversalClient) error {
			assert.NoError(t, rdb.Ping(t.Context()).Err())
			return failed
		})).Err()
	require.Equal(t, failed, err)
	testutil.WaitUntil(t, func() bool { return proxy.Stats().Open == 0 })
}

func TestLockAppLinksNoOptionalLibrary(t *testing.T) {
	t.Parallel()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".", "../modules/lock").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "go.uber.org/fx")
	for pkg := range strings.Lines(string(out)) {
		assert.NotRegexp(t, `miniredis|gopher-lua|opentelemetry|testify`, pkg)
	}
}
