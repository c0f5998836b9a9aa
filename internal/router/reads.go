package router

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/properties"
)

// Candidate is a node that may serve a read.
type Candidate struct {
	Addr   string
	Master bool
	// Latency is the smoothed round trip of pings, or zero before the first.
	Latency time.Duration
}

// Balancer returns the index of the candidate that serves a read. It is called concurrently, with two or more.
type Balancer func(candidates []Candidate) int

// readPolicy selects the node for a read. Nil sends all reads to the master.
type readPolicy struct {
	from      properties.ReadFrom
	matches   func(addr string) bool
	balancing properties.Balancing
	balancer  Balancer
}

// ReadsReplicas reports whether from lets a replica serve reads.
func ReadsReplicas(from properties.ReadFrom) bool {
	return from != "" && from != properties.ReadUpstream
}

func newReadPolicy(config Config) (*readPolicy, error) {
	if !ReadsReplicas(config.ReadFrom) {
		return nil, nil //nolint:nilnil // nil is the policy
	}
	p := &readPolicy{from: config.ReadFrom, balancing: config.ReadBalancing, balancer: config.Balancer}
	if p.from == properties.ReadLowestLatency {
		p.balancing = properties.LowestLatency
	}
	var err error
	if p.matches, err = newAddrMatcher(string(p.from)); err != nil {
		return nil, fmt.Errorf("read-from: %w", err)
	}
	return p, nil
}

func newAddrMatcher(from string) (func(addr string) bool, error) {
	if expr, ok := strings.CutPrefix(from, "regex:"); ok {
		pattern, err := regexp.Compile("^(?:" + expr + ")$")
		return func(addr string) bool {
			return pattern.MatchString(addr) || pattern.MatchString(addr[:max(strings.LastIndexByte(addr, ':'), 0)])
		}, err
	}
	if list, ok := strings.CutPrefix(from, "subnet:"); ok {
		var subnets []netip.Prefix
		for cidr := range strings.SplitSeq(list, ",") {
			subnet, err := netip.ParsePrefix(strings.TrimSpace(cidr))
			if err != nil {
				return nil, err
			}
			subnets = append(subnets, subnet)
		}
		return func(addr string) bool {
			addrPort, err := netip.ParseAddrPort(addr)
			return err == nil && slices.ContainsFunc(subnets, func(p netip.Prefix) bool { return p.Contains(addrPort.Addr()) })
		}, nil
	}
	return func(string) bool { return true }, nil
}

// timed reports whether the policy needs the nodes' latencies.
func (p *readPolicy) timed() bool {
	return p != nil && (p.balancing == properties.LowestLatency || p.balancer != nil)
}

// selectNode falls back to the master when no other node is eligible.
func (p *readPolicy) selectNode(s *shard) *node.Node {
	isMasterConnected := s.master.State() == node.Connected
	if p.from == properties.ReadUpstreamPreferred && isMasterConnected {
		return s.master
	}
	eligible := make([]*node.Node, 0, 8)
	switch p.from {
	case properties.ReadReplica, properties.ReadReplicaPreferred, properties.ReadAnyReplica:
	default:
		if isMasterConnected && p.matches(s.master.Addr()) {
			eligible = append(eligible, s.master)
		}
	}
	for _, replica := range s.replicas {
		if replica.State() == node.Connected && p.matches(replica.Addr()) {
			eligible = append(eligible, replica)
		}
	}

	switch {
	case len(eligible) == 0:
		return s.master
	case len(eligible) == 1:
		return eligible[0]
	case p.balancer != nil:
		candidates := make([]Candidate, len(eligible))
		for i, n := range eligible {
			candidates[i] = Candidate{Addr: n.Addr(), Master: n == s.master, Latency: n.Latency()}
		}
		return eligible[min(max(p.balancer(candidates), 0), len(eligible)-1)]
	case p.balancing == properties.LowestLatency:
		return slices.MinFunc(eligible, func(a, b *node.Node) int { return cmp.Compare(a.Latency(), b.Latency()) })
	case p.balancing == properties.Random:
		return eligible[rand.IntN(len(eligible))]
	default:
		return eligible[s.nextReader.Add(1)%uint32(len(eligible))]
	}
}
