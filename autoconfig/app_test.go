package autoconfig_test

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
)

func TestOptionsInsideNewShareOnePlan(t *testing.T) {
	shared := autoconfig.Options(autoconfig.Default(func() string { return "default" }))
	assert.Equal(t, "default", build[string](t, shared))
	assert.Equal(t, "own", build[string](t, shared, fx.Supply("own")))
}

func newLoggerOnRedis(redis.UniversalClient) *slog.Logger { return slog.Default() }

func TestCycleNamesTheAppsConstructors(t *testing.T) {
	err := autoconfig.New(withProperties(getStandaloneTarget(t).Properties()), autoconfig.Redis, fx.Provide(newLoggerOnRedis)).Err()
	require.ErrorContains(t, err, "there is a dependency cycle through autoconfig_test.newLoggerOnRedis\n")
	assert.NotContains(t, err.Error(), "dig.In")
}

func TestBrokenLoggerPrintsNoGraph(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	require.NoError(t, err)
	stderr := os.Stderr
	os.Stderr = file
	broken := errors.New("no log file")
	err = autoconfig.New(withProperties(nil), fx.Provide(func() (*slog.Logger, error) { return nil, broken })).Err()
	os.Stderr = stderr

	require.ErrorIs(t, err, broken)
	require.NoError(t, file.Close())
	printed, err := os.ReadFile(file.Name())
	require.NoError(t, err)
	assert.Empty(t, string(printed))
}
