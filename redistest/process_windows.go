package redistest

import (
	"os"
	"os/exec"

	"golang.org/x/sys/windows"
)

// A supervisor only starts servers on Windows: they outlive a process that dies without Close.
type supervisor struct{}

func newSupervisor(string) (*supervisor, error) { return &supervisor{}, nil }

func (*supervisor) command(args ...string) *exec.Cmd { return exec.Command(args[0], args[1:]...) }
func (*supervisor) close()                           {}

func kill(p *os.Process)    { _ = p.Kill() }
func suspend(p *os.Process) { callNT("NtSuspendProcess", p) }
func resume(p *os.Process)  { callNT("NtResumeProcess", p) }

func callNT(name string, p *os.Process) {
	_ = p.WithHandle(func(handle uintptr) {
		_, _, _ = windows.NewLazySystemDLL("ntdll.dll").NewProc(name).Call(handle)
	})
}
