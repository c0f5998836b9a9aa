//go:build !unix

package node

import "net"

// newPeekFunc returns nil on this system, where only the PING on borrow detects a closed socket.
func newPeekFunc(net.Conn) func() bool { return nil }
