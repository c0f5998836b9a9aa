//go:build unix

package redistest_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/redistest"
)

func TestServersEndWithKilledOwner(t *testing.T) {
	t.Parallel()
	const role = "REDISTEST_BE_OWNER"
	if os.Getenv(role) != "" {
		d := redistest.MasterReplica(t, redistest.WithReplicas(2))
		s := d.Servers()
		s[1].Pause()
		require.NoError(t, s[2].Restart())
		fmt.Printf("%s\t%s\t%s\t%s\n", filepath.Dir(d.TLSFiles().CA), s[0], s[1], s[2])
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}

	owner := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	owner.Env = append(os.Environ(), role+"=1")
	stdin, err := owner.StdinPipe()
	require.NoError(t, err)
	defer stdin.Close()
	stdout, err := owner.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, owner.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	fields := strings.Split(strings.TrimSpace(line), "\t")
	require.Len(t, fields, 4, line)
	dir, addrs := fields[0], fields[1:]
	require.DirExists(t, dir)
	for _, addr := range addrs {
		require.True(t, isListening(addr))
	}

	require.NoError(t, owner.Process.Kill())
	require.Error(t, owner.Wait())
	for _, addr := range addrs {
		waitUntil(t, func() bool { return !isListening(addr) })
	}
	waitUntil(t, func() bool {
		_, err := os.Stat(dir)
		return os.IsNotExist(err)
	})
}
