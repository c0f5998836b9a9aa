package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

// configCase is a working directory, an environment and arguments, with the expected result of config.
type configCase struct {
	Name  string
	Files map[string]string
	Env   map[string]string
	Args  []string
	// Expected is part of the JSON view. Error is text that the message must hold, and Never text that it must not.
	Expected map[string]any
	Error    []string
	Never    []string
}

func (c configCase) run(t *testing.T, flags ...string) (stdout, stderr string, status int) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range c.Files {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
	for _, item := range os.Environ() {
		if name, _, _ := strings.Cut(item, "="); strings.HasPrefix(name, "REDIS") || strings.HasPrefix(name, "SPRING") || strings.HasPrefix(name, "KUBERNETES") {
			t.Setenv(name, "") // Restores it after the test.
			require.NoError(t, os.Unsetenv(name))
		}
	}
	for name, text := range c.Env {
		t.Setenv(name, text)
	}
	var out, errOut bytes.Buffer
	args := append(append(append([]string{"config"}, flags...), "--"), c.Args...)
	status = run(t.Context(), args, &out, &errOut)
	return out.String(), errOut.String(), status
}

func readCases(t *testing.T, name string, unmarshal func([]byte, any) error) []configCase {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	var cases []configCase
	require.NoError(t, unmarshal(data, &cases))
	require.NotEmpty(t, cases)
	return cases
}

func TestConfigCases(t *testing.T) {
	cases := append(readCases(t, "config-cases.json", json.Unmarshal), readCases(t, "config-rules.yml", yaml.Unmarshal)...)
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			stdout, stderr, status := c.run(t, "--json", "--show-secrets")
			for _, secret := range c.Never {
				assert.NotContains(t, stderr, secret)
			}
			if c.Error != nil {
				require.Equal(t, 1, status, stdout)
				assert.Empty(t, stdout)
				for _, text := range c.Error {
					assert.Contains(t, stderr, text)
				}
				return
			}
			require.Zero(t, status, stderr)
			require.NotEmpty(t, c.Expected)
			var actual map[string]json.RawMessage
			require.NoError(t, json.Unmarshal([]byte(stdout), &actual))
			for key, value := range c.Expected {
				expected, err := json.Marshal(value)
				require.NoError(t, err)
				assert.JSONEq(t, string(expected), string(actual[key]), key)
			}
		})
	}
}

func newSampleApp() configCase {
	return configCase{
		Files: map[string]string{"application.yml": `redis:
  url: rediss://shop:marker-1@cache.example.test/2
  sentinel: {master: orders, nodes: s1.example.test, password: marker-2}
  cluster.nodes: n1.example.test
  instances.jobs: {host: jobs.example.test, password: marker-3}
`},
		Env: map[string]string{"REDIS_TIMEOUT": "2s"},
	}
}

func TestConfigExplainsValuesAndMode(t *testing.T) {
	stdout, stderr, status := newSampleApp().run(t)
	require.Zero(t, status, stderr)
	for _, expected := range []string{
		`sentinel mode, because redis.sentinel.master \(application.yml:3\) is set`,
		`redis.cluster.nodes \(application.yml:4\) is ignored, because sentinel mode outranks cluster mode`,
		`redis.database +2 +application.yml:2`,
		`redis.password +\*{6} +application.yml:2`,
		`redis.ssl.enabled +true +application.yml:2`,
		`redis.timeout +2s +environment variable REDIS_TIMEOUT`,
		`redis.pool.max-wait +2s +default`,
		`Instances: +jobs`,
	} {
		assert.Regexp(t, expected, stdout)
	}
}

func TestConfigMasksSecretsUnlessAsked(t *testing.T) {
	for _, flags := range [][]string{nil, {"--json"}, {"--instance=jobs"}, {"--instance=jobs", "--json"}} {
		masked, stderr, status := newSampleApp().run(t, flags...)
		require.Zero(t, status, stderr)
		assert.NotContains(t, masked, "marker")
		shown, _, _ := newSampleApp().run(t, append(flags, "--show-secrets")...)
		assert.Contains(t, shown, "marker")
	}
}

func TestConfigOfAnInstance(t *testing.T) {
	stdout, _, _ := newSampleApp().run(t, "--instance", "jobs")
	assert.Regexp(t, `redis.instances.jobs.host +jobs.example.test +application.yml:5`, stdout)
	assert.Regexp(t, `redis.instances.jobs.timeout +3s +default`, stdout)

	_, stderr, status := newSampleApp().run(t, "--instance", "job")
	assert.Equal(t, 1, status)
	assert.Contains(t, stderr, "the configured ones are jobs")
}

func TestConfigRejectsAppArgumentsBeforeSeparator(t *testing.T) {
	for _, arg := range []string{"--redis.password=marker", "redis.password=marker"} {
		_, stderr, status := configCase{}.run(t, arg)
		assert.Equal(t, 1, status)
		assert.Contains(t, stderr, "after --")
		assert.NotContains(t, stderr, "marker")
	}
}

func TestSectionFlagAcceptsTheAppsOwnModule(t *testing.T) {
	app := configCase{Files: map[string]string{"application.yml": "redis: {histogram.buckets: 3, instances.jobs: {port: 1, clock.lease: 1s}}"}}
	_, stderr, status := app.run(t, "--section", "histogram", "--section", "clock")
	assert.Zero(t, status, stderr)

	_, stderr, status = app.run(t, "--section", "histogram")
	assert.Equal(t, 1, status)
	assert.Contains(t, stderr, "redis.instances.jobs.clock.lease")
	assert.Contains(t, printSchema(t, "--section", "histogram"), `"histogram"`)
}

// Allocated bytes stand for time too, and do not depend on the machine's load.
func TestConfigGrowsLinearlyWithItsInput(t *testing.T) {
	for _, line := range []string{
		"redis.instances.tenant%d.host=127.0.0.1\n", "redis.instances.tenant%d.port=invalid\n", "redis.instances.tenant%d.hots=a\n",
		"redis.unknown%d=1\n", "spring.redis.unknown%d=1\n", "redis.section%d.key=1\n", "redis.cluster.nodes[%d]=node%[1]d\n",
	} {
		measureAllocatedBytes := func(lineCount int) float64 {
			var text strings.Builder
			for i := range lineCount {
				fmt.Fprintf(&text, line, i)
			}
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			configCase{Files: map[string]string{"application.properties": text.String()}}.run(t)
			runtime.ReadMemStats(&after)
			return float64(after.TotalAlloc - before.TotalAlloc)
		}
		assert.Less(t, measureAllocatedBytes(400)/measureAllocatedBytes(100), 4.5, line)
	}
}
