package main

import (
	"bufio"
	"context"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/properties"
)

func TestDevPrintsWorkingSettingsAndCleansUp(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"standalone", "master-replica", "sentinel", "cluster"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			output, stdout := io.Pipe()
			var stderr strings.Builder
			status := make(chan int, 1)
			go func() {
				defer stdout.Close()
				status <- run(ctx, []string{"dev", kind}, stdout, &stderr)
			}()
			var variables []string
			for lines := bufio.NewScanner(output); lines.Scan() && !strings.HasPrefix(lines.Text(), "# Ready"); {
				if variable, ok := strings.CutPrefix(lines.Text(), "export "); ok {
					variables = append(variables, variable)
				}
			}
			require.NotEmpty(t, variables, stderr.String())

			env, err := properties.Load(properties.WithDir(t.TempDir()), properties.WithArgs(), properties.WithEnv(variables...))
			require.NoError(t, err)
			config, err := env.Redis("")
			require.NoError(t, err)
			require.EqualValues(t, kind, config.Mode())
			f, err := factory.New(env)
			require.NoError(t, err)
			require.NoError(t, f.Start(ctx))
			assert.EqualValues(t, 1, f.Client().Incr(ctx, "visits").Val())
			require.NoError(t, f.Close(ctx))

			interrupt()
			assert.Zero(t, <-status)
			for _, addr := range config.Addresses() {
				_, err := net.Dial("tcp", addr)
				assert.Error(t, err, "%s still listens", addr)
			}
		})
	}
}

func TestDevRejectsInvalidArguments(t *testing.T) {
	t.Parallel()
	for line, expected := range map[string]string{
		"dev":                         "name one topology",
		"dev ring":                    "standalone, master-replica, sentinel, cluster",
		"dev standalone --replicas=1": "no replicas",
	} {
		var stderr strings.Builder
		assert.Equal(t, 1, run(t.Context(), strings.Fields(line), io.Discard, &stderr))
		assert.Contains(t, stderr.String(), expected)
	}
}
