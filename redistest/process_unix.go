//go:build unix

package redistest

import (
	"os"
	"os/exec"
	"syscall"
)

// A supervisor ends a deployment's servers if this process dies. It is a shell
// that waits for the end of a pipe, which the kernel closes however we die.
type supervisor struct {
	shell *exec.Cmd
	pipe  *os.File
}

const superviseScript = `read -r _
for file in "$1"/*/` + pidFile + `; do read -r pid <"$file" && kill -s KILL -- "-$pid"; done
rm -rf "$1" || { sleep 1; rm -rf "$1"; }`

// The launcher keeps the pipe open until it has written its process ID, so no server can start unknown to the supervisor.
const launchScript = `echo $$ >` + pidFile + ` && exec "$@" 3>&-`

func newSupervisor(dir string) (*supervisor, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	shell := script(superviseScript, dir)
	shell.Stdin = r
	if err := shell.Start(); err != nil {
		_ = w.Close()
		return nil, err
	}
	return &supervisor{shell, w}, nil
}

func (s *supervisor) command(args ...string) *exec.Cmd {
	cmd := script(launchScript, args...)
	cmd.ExtraFiles = []*os.File{s.pipe}
	return cmd
}

func (s *supervisor) close() {
	_ = s.pipe.Close()
	_ = s.shell.Wait()
}

// script runs in a process group of its own, out of reach of a Ctrl-C meant for us.
func script(text string, args ...string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", append([]string{"-c", text, "redistest"}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// kill takes the whole group, which includes a child that is writing a snapshot.
func kill(p *os.Process)    { _ = syscall.Kill(-p.Pid, syscall.SIGKILL) }
func suspend(p *os.Process) { _ = p.Signal(syscall.SIGSTOP) }
func resume(p *os.Process)  { _ = p.Signal(syscall.SIGCONT) }
