package autoconfig_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/redistest"
)

var errNoDatabase = errors.New("no database")

func newStore() (*greeting, error) { return nil, errNoDatabase }
func newService(*greeting) string  { return "" }
func needsLocks(*lock.Client)      {}

func TestErrIsShortAndKeepsItsCause(t *testing.T) {
	err := autoconfig.New(withProperties(nil), fx.Provide(newStore, newService), fx.Invoke(func(string) {})).Err()
	require.ErrorIs(t, err, errNoDatabase)
	require.EqualError(t, err, "autoconfig_test.newStore failed: no database")

	for expected, opts := range map[string][]fx.Option{
		"autoconfig_test.needsLocks needs *lock.Client, which nothing provides\nAction: Add the module": {autoconfig.Redis, fx.Invoke(needsLocks)},
		"Add autoconfig.Redis to the app":        {lock.Module, fx.Invoke(needsLocks)},
		`Add autoconfig.Redis.For("cache") to`:   {lock.Module.For("cache"), populateNamed("cache", new(*lock.Client))},
		"string is provided twice":               {fx.Provide(newService, newService)},
		"autoconfig: an option is nil":           {nil},
		"must provide constructor function, got": {fx.Provide(42)},
	} {
		err := autoconfig.New(withProperties(nil), fx.Options(opts...)).Err()
		require.ErrorContains(t, err, expected)
		assert.NotRegexp(t, `could not build|makeFuncStub`, err.Error())
	}
}

func TestAppsOwnErrorHookStillFires(t *testing.T) {
	var seen []error
	app := autoconfig.New(withProperties(nil), fx.ErrorHook(errorHook(func(err error) { seen = append(seen, err) })),
		fx.Provide(newStore), fx.Invoke(newService))
	require.ErrorIs(t, app.Start(t.Context()), errNoDatabase)
	require.Len(t, seen, 1)
}

type errorHook func(error)

func (h errorHook) HandleError(err error) { h(err) }

func TestStartReportsUnresponsiveServerBeforeDeadline(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewRelay(t, getAddress(getStandaloneTarget(t)))
	proxy.DropAll()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	err := autoconfig.New(autoconfig.Redis, fx.Invoke(func(redis.UniversalClient) {}),
		withProperties(map[string]string{"redis.url": "redis://" + proxy.Addr(), "redis.timeout": "1m", "redis.connect-timeout": "1m"}),
	).Start(ctx)
	require.ErrorAs(t, err, new(*factory.StartError))
	assert.ErrorContains(t, err, proxy.Addr())
}

// scenarioVariable makes the test binary run an app, since Run exits the process.
const scenarioVariable = "AUTOCONFIG_TEST_SCENARIO"

func runScenario(name string) {
	app := fx.Options(autoconfig.Redis, fx.Invoke(func(_ redis.UniversalClient, s fx.Shutdowner) error { return s.Shutdown() }))
	switch name {
	case "default":
		autoconfig.New(app).Run()
	case "NopLogger":
		autoconfig.New(app, fx.NopLogger).Run()
	case "Options":
		fx.New(fx.NopLogger, autoconfig.Options(app)).Run()
	case "Start":
		_ = autoconfig.New(app).Start(context.Background())
	}
}

func TestRunPrintsStartFailure(t *testing.T) {
	t.Parallel()
	server := redistest.Standalone(t, redistest.WithPassword("right")).Servers()[0].Addr()
	run := func(t *testing.T, scenario string, env ...string) (string, error) {
		t.Helper()
		cmd := exec.CommandContext(testutil.Context(t), os.Args[0])
		cmd.Env = append(env, scenarioVariable+"="+scenario, "GORACE=atexit_sleep_ms=0")
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	for _, scenario := range []string{"default", "NopLogger", "Options"} {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel()
			for expected, url := range map[string]string{server: "redis://:marker-secret@" + server, "REDIS_URL": "http://:marker-secret@" + server} {
				out, err := run(t, scenario, "REDIS_URL="+url)
				require.EqualError(t, err, "exit status 1")
				assert.Regexp(t, `APPLICATION FAILED TO START\n\nDescription:\n.*`+expected+`.*\n\nAction:\n.+\n$`, out)
				assert.NotRegexp(t, `marker-secret|could not build|\[Fx\]`, out)
			}
			out, err := run(t, scenario, "REDIS_URL=redis://:right@"+server)
			require.NoError(t, err)
			assert.NotRegexp(t, `\[Fx\]|provided|FAILED`, out)
		})
	}

	out, err := run(t, "Start", "REDIS_PORT=none")
	require.NoError(t, err)
	assert.Empty(t, out, "the caller of Start decides what to print")
}
