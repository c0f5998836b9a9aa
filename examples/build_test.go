package examples_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil/gotool"
)

// executable is the path of a program that contains every example, and runs the one that os.Args[0] names.
type executable string

var mainClause = regexp.MustCompile(`(?m)^package main\b`)

// buildExamples links the examples into one executable, because each link takes seconds.
// A build overlay turns each main package into a library with a function Main.
func buildExamples(t *testing.T) executable {
	t.Helper()
	gotool.TrackSources(t, "..")
	outputDirectory, overlay := t.TempDir(), map[string]string{}
	addOverlay := func(path, content string) {
		replacement := filepath.Join(outputDirectory, strconv.Itoa(len(overlay)))
		require.NoError(t, os.WriteFile(replacement, []byte(content), 0o600))
		overlay[path] = replacement
	}

	var imports, cases strings.Builder
	listing := gotool.Run(t, "list", "-find", "-f", `{{if eq .Name "main"}}{{.ImportPath}} {{join .GoFiles " "}} {{join .TestGoFiles " "}}{{end}}`, "./...")
	for line := range strings.Lines(listing) {
		fields := strings.Fields(line)
		name := filepath.Base(fields[0])
		for _, file := range fields[1:] {
			source, err := os.ReadFile(filepath.Join(name, file))
			require.NoError(t, err)
			addOverlay(filepath.Join(name, file), mainClause.ReplaceAllString(string(source), "package "+name))
		}
		addOverlay(filepath.Join(name, "export.go"), "package "+name+"\nfunc Main() { main() }\n")
		fmt.Fprintf(&imports, "import %q\n", fields[0])
		fmt.Fprintf(&cases, "case %q: %[1]s.Main()\n", name)
	}
	addOverlay(filepath.Join("all", "main.go"), fmt.Sprintf(
		"package main\nimport \"os\"\n%sfunc main() {\nswitch os.Args[0] {\n%sdefault: os.Exit(2)\n}\n}\n", &imports, &cases))

	config, err := json.Marshal(map[string]map[string]string{"Replace": overlay})
	require.NoError(t, err)
	configPath, output := filepath.Join(outputDirectory, "overlay.json"), filepath.Join(outputDirectory, "examples.exe")
	require.NoError(t, os.WriteFile(configPath, config, 0o600))
	gotool.Run(t, "build", "-overlay", configPath, "-ldflags=-s -w", "-o", output, "./all") // links faster without debug information
	return executable(output)
}

// run runs an example in an empty directory, with no variables but env.
func (e executable) run(t *testing.T, name string, env ...string) (stdout, stderr string, exitCode int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var out, errOut bytes.Buffer
	cmd := exec.CommandContext(ctx, string(e))
	cmd.Args[0], cmd.Dir, cmd.Stdout, cmd.Stderr = name, t.TempDir(), &out, &errOut
	cmd.Env = append(slices.Clone(env), "SYSTEMROOT="+os.Getenv("SYSTEMROOT"), "GORACE=atexit_sleep_ms=0")
	if err := cmd.Run(); err != nil {
		_, exited := errors.AsType[*exec.ExitError](err)
		require.True(t, exited, err)
	}
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

// mustRun is run for an example that must exit with 0. It returns the standard output.
func (e executable) mustRun(t *testing.T, name string, env ...string) string {
	t.Helper()
	stdout, stderr, exitCode := e.run(t, name, env...)
	require.Zero(t, exitCode, stderr)
	return stdout
}
