package properties_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rediboot/rediboot/properties"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type files map[string]string

func (f files) write(tb testing.TB) string {
	tb.Helper()
	dir := tb.TempDir()
	for name, text := range f {
		name = filepath.Join(dir, name)
		require.NoError(tb, os.MkdirAll(filepath.Dir(name), 0o700))
		require.NoError(tb, os.WriteFile(name, []byte(text), 0o600))
	}
	return dir
}

// tryLoad loads the files apart from the test process's own arguments and variables.
func (f files) tryLoad(tb testing.TB, opts ...properties.Option) (*properties.Environment, error) {
	tb.Helper()
	isolated := []properties.Option{properties.WithDir(f.write(tb)), properties.WithArgs(), properties.WithEnv()}
	return properties.Load(append(isolated, opts...)...)
}

func (f files) load(tb testing.TB, opts ...properties.Option) *properties.Environment {
	tb.Helper()
	env, err := f.tryLoad(tb, opts...)
	require.NoError(tb, err)
	return env
}

func (f files) redis(tb testing.TB, opts ...properties.Option) (properties.Redis, error) {
	tb.Helper()
	env, err := f.tryLoad(tb, opts...)
	if err != nil {
		return properties.Redis{}, err
	}
	return env.Redis("")
}

func newYAMLFile(text string) files { return files{"application.yml": text} }
