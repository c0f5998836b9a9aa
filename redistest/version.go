package redistest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Version identifies the server program.
type Version struct {
	Valkey              bool
	Major, Minor, Patch int
}

// AtLeast reports whether the server has the features of the given Redis
// release. Valkey counts as Redis 7.2, from which it was forked.
func (v Version) AtLeast(major, minor int) bool {
	if v.Valkey {
		v = Version{Major: 7, Minor: 2}
	}
	return v.Major > major || v.Major == major && v.Minor >= minor
}

func (v Version) String() string {
	name := "Redis"
	if v.Valkey {
		name = "Valkey"
	}
	return fmt.Sprintf("%s %d.%d.%d", name, v.Major, v.Minor, v.Patch)
}

// findProgram returns an absolute path, because each server runs in a directory of its own.
func findProgram() (string, error) {
	if name := os.Getenv("REDISTEST_SERVER"); name != "" {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", fmt.Errorf("REDISTEST_SERVER: %w", err)
		}
		return filepath.Abs(path)
	}
	for _, name := range []string{"redis-server", "valkey-server"} {
		if path, err := exec.LookPath(name); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", errors.New("neither redis-server nor valkey-server is on PATH: install one, or set REDISTEST_SERVER to its path")
}

func readVersion(ctx context.Context, program string) (Version, error) {
	out, err := exec.CommandContext(ctx, program, "--version").Output()
	if err != nil {
		return Version{}, fmt.Errorf("%s --version: %w", program, errors.Join(err, ctx.Err()))
	}
	name, number, _ := strings.Cut(string(out), "v=")
	v := Version{Valkey: !strings.HasPrefix(name, "Redis")}
	if _, err := fmt.Sscanf(number, "%d.%d.%d", &v.Major, &v.Minor, &v.Patch); err != nil {
		return v, fmt.Errorf("%s is not a Redis or Valkey server: --version printed %.80q", program, out)
	}
	if !v.AtLeast(6, 2) {
		return v, fmt.Errorf("%s is %v: expected 6.2 or later", program, v)
	}
	return v, nil
}
