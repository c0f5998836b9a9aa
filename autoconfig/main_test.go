package autoconfig_test

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/properties"
)

func TestMain(m *testing.M) {
	if name := os.Getenv(scenarioVariable); name != "" {
		runScenario(name)
		return
	}
	testutil.Main(m)
}

// withProperties gives an app these properties, and none from the machine.
func withProperties(values map[string]string) fx.Option {
	return autoconfig.Properties(properties.WithEnv(), properties.WithArgs(), properties.WithDefaults(values))
}

func newEnvironment(t *testing.T, values map[string]string) *properties.Environment {
	t.Helper()
	env, err := properties.FromMap(values)
	require.NoError(t, err)
	return env
}

func getStandaloneTarget(t *testing.T) *testutil.Target {
	t.Helper()
	return testutil.Shared(t, properties.ModeStandalone)
}

func getAddress(target *testutil.Target) string { return target.Deployment.Servers()[0].Addr() }

// startApp starts an app that stops when the test ends.
func startApp(t *testing.T, opts ...fx.Option) *fxtest.App {
	t.Helper()
	app := fxtest.New(t, fx.Options(opts...), fx.NopLogger, fx.StartTimeout(testutil.DefaultTimeout)).RequireStart()
	t.Cleanup(app.RequireStop)
	return app
}

// runWithAndWithoutAutoconfig runs test with autoconfig's wrapper and with plain fx.
func runWithAndWithoutAutoconfig(t *testing.T, test func(t *testing.T, wrap func(...fx.Option) fx.Option)) {
	t.Helper()
	for name, wrap := range map[string]func(...fx.Option) fx.Option{"autoconfig": autoconfig.Options, "plain": fx.Options} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, wrap)
		})
	}
}

// build returns the T of an app that is not started.
func build[T any](t *testing.T, opts ...fx.Option) T {
	t.Helper()
	var v T
	require.NoError(t, autoconfig.New(withProperties(nil), fx.Options(opts...), fx.Populate(&v)).Err())
	return v
}

func populateNamed(name string, target any) fx.Option {
	return fx.Populate(fx.Annotate(target, fx.ParamTags(`name:"`+name+`"`)))
}

// holdUntilClosed takes a lock, which it releases when the lock client closes.
func holdUntilClosed(ctx context.Context, locks *lock.Client, name string) error {
	hold, err := locks.Mutex(name).Lock(ctx)
	if err == nil {
		context.AfterFunc(hold.Context(), func() { _ = hold.Unlock(context.Background()) }) // the error is the cause of the context's end
	}
	return err
}
