//go:build unix

package main

import (
	"bufio"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
)

// runMainVariable makes the test binary run the command instead of the tests.
const runMainVariable = "REDIBOOT_TEST_RUN_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(runMainVariable) != "" {
		main()
	}
	os.Exit(m.Run())
}

func newProcess(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	program, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(testutil.Context(t), program, args...)
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), runMainVariable+"=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

// terminate sends SIGTERM and returns how the process ended. A process that ignores it is killed at the test's timeout.
func terminate(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	_ = cmd.Wait()
	return cmd.ProcessState.String()
}

func TestSignalStopsCommandThatReadsConfiguration(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"config", "doctor"} {
		cmd := newProcess(t, command)
		fifo := filepath.Join(cmd.Dir, "application.yml")
		require.NoError(t, syscall.Mkfifo(fifo, 0o600))
		require.NoError(t, cmd.Start())
		var writer *os.File
		testutil.WaitUntil(t, func() bool { // the open fails until the command has opened the other end
			writer, _ = os.OpenFile(fifo, os.O_WRONLY|syscall.O_NONBLOCK, 0)
			return writer != nil
		})
		assert.Equal(t, "signal: terminated", terminate(t, cmd), command)
		require.NoError(t, writer.Close())
	}
}

func TestSignalStopsDoctorAtUnresponsiveServer(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	cmd := newProcess(t, "doctor", "--", "--redis.url=redis://"+listener.Addr().String(), "--redis.timeout=1h", "--redis.connect-timeout=1h")
	require.NoError(t, cmd.Start())
	conn, err := listener.Accept()
	require.NoError(t, err)
	defer conn.Close()
	assert.Equal(t, "exit status 1", terminate(t, cmd))
}

func TestSignalStopsDev(t *testing.T) {
	t.Parallel()
	cmd := newProcess(t, "dev", "standalone")
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "# Ready") {
			break
		}
	}
	assert.Equal(t, "exit status 0", terminate(t, cmd))
}
