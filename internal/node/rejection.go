package node

import (
	"regexp"
	"strings"
)

// RejectionKind is a reason for which a server did not run a command, and might later or elsewhere.
type RejectionKind uint8

// The rejection kinds. The last three concern a cluster's slots.
const (
	NotRejected RejectionKind = iota
	// Demoted is a former master's reply to a write.
	Demoted
	// NotReady is a server that is loading, busy or short of peers.
	NotReady
	Migrating
	Moved
	Ask
)

var redirectPattern = regexp.MustCompile(`^(MOVED|ASK) \d+ \S*:\d+$`)

// ClassifyRejection matches the server's text and not only its error code, because a script may return any code.
func ClassifyRejection(err error) RejectionKind {
	code, rest, _ := strings.Cut(err.Error(), " ")
	kind, expectedText := NotReady, ""
	switch code {
	case "MOVED", "ASK":
		if !redirectPattern.MatchString(err.Error()) {
			return NotRejected
		} else if code == "ASK" {
			return Ask
		}
		return Moved
	case "READONLY", "ERR": // Redis 6.2 wraps an error inside a script in ERR
		kind, expectedText = Demoted, "You can't write against a read only"
	case "UNBLOCKED":
		kind, expectedText = Demoted, "instance state changed"
	case "TRYAGAIN":
		kind, expectedText = Migrating, "Multiple keys request during rehashing"
	case "CLUSTERDOWN":
		expectedText = "The cluster is down"
		if rest == "Hash slot not served" {
			return NotReady
		}
	case "MASTERDOWN":
		expectedText = "Link with"
	case "LOADING":
		expectedText = "is loading the dataset"
	case "BUSY":
		expectedText = "is busy running a"
	case "NOREPLICAS":
		expectedText = "Not enough good replicas"
	}
	if expectedText == "" || !strings.Contains(rest, expectedText) {
		return NotRejected
	}
	return kind
}
