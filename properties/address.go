package properties

import (
	"errors"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

const (
	defaultPort         = 6379
	defaultSentinelPort = 26379
)

var hostNamePattern = regexp.MustCompile(`^[\pL\pN_.-]+$`)

func validPort(port int) bool { return port >= 1 && port <= 65535 }

// parseHost returns a name or an IP address, without brackets.
// Its errors, like parseAddress's, never repeat the text, which may be a url with a password.
func parseHost(host string) (string, error) {
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		host = host[1 : len(host)-1]
	}
	_, notIP := netip.ParseAddr(host)
	switch {
	case host == "":
		return "", errors.New("the host is empty")
	case notIP == nil || hostNamePattern.MatchString(host):
		return host, nil
	case strings.Contains(host, "://"):
		return "", errors.New("a host name is expected; a url belongs in the url key")
	default:
		return "", errors.New("the host must be one name or IP address, with no port, login or spaces")
	}
}

// parseAddress reads host:port, or a host that takes the given port.
func parseAddress(address string, port int) (string, int, error) {
	host := address
	switch {
	case strings.ContainsAny(address, "/@, "):
		return "", 0, errors.New("one host:port is expected, with no scheme, login, comma or space")
	case !strings.HasPrefix(address, "[") && strings.Count(address, ":") > 1:
		return "", 0, errors.New("an IPv6 address needs brackets, as in [::1]:6379")
	case strings.Contains(address, ":") && !strings.HasSuffix(address, "]"):
		name, digits, errSplit := net.SplitHostPort(address)
		number, err := strconv.ParseUint(digits, 10, 16)
		if errSplit != nil || err != nil || number == 0 {
			return "", 0, errors.New("the port must be a number from 1 to 65535")
		}
		host, port = name, int(number)
	}
	host, err := parseHost(host)
	return host, port, err
}
