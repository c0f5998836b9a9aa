//go:build unix

package chaos

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// readClock reads the one monotonic clock that all processes of a machine share. Go's own
// readings count from the start of each process, and the wall clock can step.
func readClock() time.Duration {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts)
	return time.Duration(ts.Nano())
}

// newWorkerAttributes gives a worker a process group of its own. If the run dies while
// the worker is stopped, the kernel then sends it SIGHUP.
func newWorkerAttributes() (*syscall.SysProcAttr, error) {
	return &syscall.SysProcAttr{Setpgid: true}, nil
}

func suspendProcess(p *os.Process) error { return p.Signal(syscall.SIGSTOP) }
func resumeProcess(p *os.Process) error  { return p.Signal(syscall.SIGCONT) }
