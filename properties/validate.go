package properties

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Validate returns every error in one error. It names each by its key.
func (r Redis) Validate() error {
	var errs []error
	r.check(func(key, message string) { errs = append(errs, fmt.Errorf("redis.%s: %s", key, message)) })
	return wrapInvalid(errors.Join(errs...))
}

func (r Redis) check(fail func(key, message string)) {
	require := func(ok bool, key, message string) {
		if !ok {
			fail(key, message)
		}
	}
	mode, addressKey := r.Mode(), "host"
	if mode != ModeStandalone {
		addressKey = string(mode) + ".nodes"
	}
	for _, address := range r.Addresses() {
		if _, port, err := parseAddress(address, 0); err != nil {
			fail(addressKey, err.Error())
		} else {
			require(port != 0, addressKey, "an address must be host:port")
		}
	}
	if mode == ModeSentinel {
		require(r.Sentinel.Master != "", "sentinel.master", "is missing")
		require(len(r.Sentinel.Nodes) > 0, "sentinel.nodes", "is missing")
	}
	require(mode != ModeCluster || r.Database <= 0, "database", "must be 0, since a cluster has no other database")
	for _, v := range []struct {
		key   string
		value int64
	}{
		{"database", int64(r.Database)},
		{"timeout", int64(r.Timeout)},
		{"connect-timeout", int64(r.ConnectTimeout)},
		{"shutdown-timeout", int64(r.ShutdownTimeout)},
		{"cluster.max-redirects", int64(r.Cluster.MaxRedirects)},
		{"cluster.refresh-period", int64(r.Cluster.RefreshPeriod)},
		{"pool.min-idle", int64(r.Pool.MinIdle)},
		{"pool.max-idle-time", int64(r.Pool.MaxIdleTime)},
		{"retry.attempts", int64(r.Retry.Attempts)},
		{"retry.min-backoff", int64(r.Retry.MinBackoff)},
		{"retry.max-backoff", int64(r.Retry.MaxBackoff)},
	} {
		require(v.value >= 0, v.key, "must not be negative")
	}
	require(r.Pool.MaxActive != 0, "pool.max-active", "must be at least 1, or negative for no limit")
	require(r.Subscriptions.PerConnection > 0, "subscriptions-per-connection", "must be at least 1")
	require(r.Subscriptions.PoolSize > 0, "subscription-pool-size", "must be at least 1")
	if message := r.ReadFrom.getErrorMessage(); message != "" {
		fail("read-from", message)
	}
	require(r.ReadBalancing == "" || slices.Contains(listBalancings(), r.ReadBalancing),
		"read-balancing", "must be round-robin, random or lowest-latency")
}

func listBalancings() []Balancing { return []Balancing{RoundRobin, Random, LowestLatency} }

func listReadFroms() []ReadFrom {
	return []ReadFrom{ReadUpstream, ReadUpstreamPreferred, ReadReplica, ReadReplicaPreferred, ReadAny, ReadAnyReplica, ReadLowestLatency}
}

// findCanonical returns the constant that equals text apart from case and punctuation, or else text.
func findCanonical[T ~string](text string, constants []T) T {
	for _, c := range constants {
		if normalizeName(string(c)) == normalizeName(text) {
			return c
		}
	}
	return T(text)
}

func normalizeName(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, text)
}

func parseBalancing(text string) Balancing {
	return findCanonical(cmp.Or(strings.TrimSpace(text), string(RoundRobin)), listBalancings())
}

func parseReadFrom(text string) ReadFrom {
	text = strings.TrimSpace(text)
	if kind, rest, ok := strings.Cut(text, ":"); ok {
		if kind = normalizeName(kind); kind == "subnet" {
			rest = strings.ReplaceAll(rest, " ", "")
		}
		return ReadFrom(kind + ":" + rest)
	}
	older := strings.NewReplacer("master", "upstream", "slave", "replica", "nearest", "lowestlatency")
	return findCanonical(cmp.Or(older.Replace(normalizeName(text)), text, string(ReadUpstream)), listReadFroms())
}

func (f ReadFrom) getErrorMessage() string {
	switch kind, rest, _ := strings.Cut(string(f), ":"); {
	case f == "" || slices.Contains(listReadFroms(), f):
	case kind == "regex" && rest != "":
		if _, err := regexp.Compile(rest); err != nil {
			return err.Error()
		}
	case kind == "subnet":
		for subnet := range strings.SplitSeq(rest, ",") {
			if _, err := netip.ParsePrefix(subnet); err != nil {
				return "subnet: takes networks such as 10.0.0.0/8, separated by commas"
			}
		}
	default:
		return fmt.Sprintf("must be one of %v, regex:EXPR or subnet:CIDR", listReadFroms())
	}
	return ""
}
