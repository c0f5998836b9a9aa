// Package gotool runs the go command from a test.
package gotool

import (
	"bytes"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Run runs a subcommand that compiles, such as build or list, and returns its standard output.
// It passes -race if the test has it, so that the packages compiled for the test are reused.
func Run(t *testing.T, subcommand string, args ...string) string {
	t.Helper()
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append([]string{"-race"}, args...)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "go", append([]string{subcommand}, args...)...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s", &stderr)
	return string(stdout)
}

// NewImporter returns an importer that reads the compiler's export data of the packages with these import paths.
func NewImporter(t *testing.T, fileSet *token.FileSet, paths []string) types.Importer {
	t.Helper()
	exportFiles := map[string]string{}
	for line := range strings.Lines(Run(t, "list", append([]string{"-export", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...)) {
		path, exportFile, _ := strings.Cut(strings.TrimSpace(line), " ")
		exportFiles[path] = exportFile
	}
	return importer.ForCompiler(fileSet, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exportFiles[path]) })
}

// TrackSources makes the test's cached result depend on the files under root.
// The test cache records only what the test process opens, not what the go command reads.
func TrackSources(t *testing.T, root string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return nil
	}))
}
