//go:build !unix

package chaos

import (
	"errors"
	"os"
	"syscall"
	"time"
)

var errNotUnix = errors.New("a run needs a Unix system, to pause processes")

func readClock() time.Duration                           { return 0 }
func newWorkerAttributes() (*syscall.SysProcAttr, error) { return nil, errNotUnix }
func suspendProcess(*os.Process) error                   { return errNotUnix }
func resumeProcess(*os.Process) error                    { return errNotUnix }
