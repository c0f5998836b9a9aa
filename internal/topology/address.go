package topology

import (
	"net"
	"strings"
)

// ResolveAddr completes an address that the node at origin announced.
// An unknown host means the host of origin, and IPv6 comes without brackets.
func ResolveAddr(announced, origin string) string {
	colon := strings.LastIndexByte(announced, ':')
	if colon < 0 {
		return announced
	}
	host := strings.Trim(announced[:colon], "[]")
	if host == "" || host == "?" {
		host, _, _ = net.SplitHostPort(origin)
	}
	return net.JoinHostPort(host, announced[colon+1:])
}
