//go:build unix

package node

import (
	"errors"
	"net"
	"syscall"
)

// newPeekFunc returns a function that reports, without waiting, whether conn has bytes to read or was closed.
// It returns nil if conn is not a system socket.
func newPeekFunc(conn net.Conn) func() bool {
	sys, ok := unwrapTLS(conn).(syscall.Conn)
	if !ok {
		return nil
	}
	control, err := sys.SyscallConn()
	if err != nil {
		return nil
	}
	var peekErr error
	peek := func(fd uintptr) {
		var b [1]byte
		_, _, peekErr = syscall.Recvfrom(int(fd), b[:], syscall.MSG_PEEK) // Go's sockets never block
	}
	return func() bool { return control.Control(peek) != nil || !errors.Is(peekErr, syscall.EAGAIN) }
}
