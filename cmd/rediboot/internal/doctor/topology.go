package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/properties"
)

const allSlots = 16384

// findMasters connects to the configured servers and those that they announce, and returns the usable masters.
func (run *diagnosticRun) findMasters(ctx context.Context) []*node {
	switch run.config.Mode() {
	case properties.ModeEmbedded:
		run.warn("mode", "the embedded server lives in the app's process, so its data and locks are shared with no other",
			"Outside development, set "+run.key("url")+" or the keys of another mode.")
		return nil
	case properties.ModeSentinel:
		return run.querySentinels(ctx, run.connectSeeds(ctx, kindSentinel))
	case properties.ModeCluster:
		return run.queryCluster(ctx, run.connectSeeds(ctx, kindCluster))
	default:
		return run.selectMaster(run.connectSeeds(ctx, kindStandalone))
	}
}

// connectNodes returns a node for each address, and connects to those that are new.
func (run *diagnosticRun) connectNodes(ctx context.Context, kind string, announced bool, addrs ...string) []*node {
	var nodes, fresh []*node
	for _, addr := range addrs {
		i := slices.IndexFunc(run.nodes, func(n *node) bool { return n.node == addr })
		if i < 0 {
			i = len(run.nodes)
			run.nodes = append(run.nodes, &node{node: addr, run: run, kind: kind, announced: announced})
			fresh = append(fresh, run.nodes[i])
		}
		nodes = append(nodes, run.nodes[i])
	}
	runConcurrently(fresh, func(n *node) { n.connect(ctx) })
	return nodes
}

// collect appends the findings of nodes. A node that the app can do without fails with a Warning.
func (run *diagnosticRun) collect(nodes []*node, failure Status) {
	for _, n := range nodes {
		for _, f := range n.findings {
			if f.Status == Failure {
				f.Status = failure
			}
			run.findings = append(run.findings, f)
		}
		n.findings = nil
	}
}

func filterUsable(nodes []*node) []*node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return !n.usable })
}

// connectSeeds returns the configured servers that work. One is enough.
func (run *diagnosticRun) connectSeeds(ctx context.Context, kind string) []*node {
	seeds := run.connectNodes(ctx, kind, false, run.config.Addresses()...)
	if len(filterUsable(seeds)) == 0 {
		run.collect(seeds, Failure)
	} else {
		run.collect(seeds, Warning)
	}
	return filterUsable(seeds)
}

func (run *diagnosticRun) selectMaster(nodes []*node) []*node {
	masters := slices.DeleteFunc(slices.Clone(nodes), (*node).isReplica)
	switch {
	case len(nodes) == 0:
	case len(masters) == 0:
		run.fail("role", "only replicas answer, and they take no writes",
			"Configure the master's address, start it if it is down, or promote a replica with REPLICAOF NO ONE.")
	case len(masters) > 1:
		run.fail("role", fmt.Sprintf("both %s and %s are masters", masters[0].node, masters[1].node),
			"Make all but one a replica with REPLICAOF, or remove them from "+run.key("master-replica.nodes")+".")
	default:
		run.ok("role", "the master is %s", masters[0].node)
		return masters
	}
	return nil
}

func (run *diagnosticRun) querySentinels(ctx context.Context, sentinels []*node) []*node {
	name := run.config.Sentinel.Master
	var firstAnswering *node
	var master string
	for _, s := range sentinels {
		switch addr, err := s.client.Do(ctx, "sentinel", "get-master-addr-by-name", name).StringSlice(); {
		case errors.Is(err, redis.Nil), err == nil && len(addr) != 2:
			s.fail("sentinel", fmt.Sprintf("it knows no master named %q", name),
				"Set "+run.key("sentinel.master")+" to a name that SENTINEL MASTERS lists.")
		case err != nil:
			s.fail("sentinel", redactError(err), "Allow the sentinels' user +sentinel.")
		default:
			named := net.JoinHostPort(addr[0], addr[1])
			if firstAnswering == nil {
				firstAnswering, master = s, named
			}
			if named == master {
				s.ok("sentinel", "the master of %q is %s", name, named)
			} else {
				s.warn("sentinel", fmt.Sprintf("it names the master %s, but %s names %s", named, firstAnswering.node, master),
					"Wait for a failover to end, or see why the sentinels cannot reach each other.")
			}
		}
	}
	if firstAnswering == nil {
		run.collect(sentinels, Failure)
		return nil
	}
	run.collect(sentinels, Warning)
	if err := firstAnswering.client.Do(ctx, "sentinel", "ckquorum", name).Err(); err != nil && containsAny(err, "NOQUORUM") {
		run.warn("sentinel", redactError(err), "Start the missing sentinels. Without a quorum there is no failover.")
	}

	masters := run.connectNodes(ctx, kindStandalone, true, master)
	run.collect(masters, Failure)
	run.collect(run.connectNodes(ctx, kindStandalone, true, listReplicas(ctx, firstAnswering, name)...), Warning)
	return run.selectMaster(filterUsable(masters))
}

// listReplicas returns none if the sentinel refuses the command. The master's own count is checked anyway.
func listReplicas(ctx context.Context, sentinel *node, master string) []string {
	cmd := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "replicas", master)
	_ = sentinel.client.Process(ctx, cmd)
	var addrs []string
	for _, replica := range cmd.Val() {
		addrs = append(addrs, net.JoinHostPort(replica["ip"], replica["port"]))
	}
	return addrs
}

func (run *diagnosticRun) queryCluster(ctx context.Context, seeds []*node) []*node {
	if len(seeds) == 0 {
		return nil
	}
	seed := seeds[0]
	ranges, err := seed.client.ClusterSlots(ctx).Result() //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS.
	if err != nil {
		run.fail("slots", redactError(err), "Allow the user +cluster|slots.")
		return nil
	}

	seedHost, _, _ := net.SplitHostPort(seed.node)
	covered := 0
	var masterAddrs, replicaAddrs []string
	owned := map[string][]redis.ClusterSlot{}
	for _, r := range ranges {
		covered += r.End - r.Start + 1
		for i, member := range r.Nodes {
			host, port, _ := net.SplitHostPort(member.Addr)
			addr := net.JoinHostPort(cmp.Or(host, seedHost), port) // a node that knows no address of its own gives none
			if i > 0 {
				replicaAddrs = append(replicaAddrs, addr)
			} else if owned[addr] = append(owned[addr], r); len(owned[addr]) == 1 {
				masterAddrs = append(masterAddrs, addr)
			}
		}
	}
	masters := run.connectNodes(ctx, kindCluster, true, masterAddrs...)
	run.collect(masters, Failure)
	run.collect(run.connectNodes(ctx, kindCluster, true, replicaAddrs...), Warning)
	for _, m := range masters {
		m.slots = owned[m.node]
	}

	switch unreachable := slices.IndexFunc(masters, func(n *node) bool { return !n.usable }); {
	case covered < allSlots:
		run.fail("slots", fmt.Sprintf("only %d of %d slots have a master", covered, allSlots),
			"Assign the rest: redis-cli --cluster fix "+seed.node)
	case unreachable >= 0:
		run.fail("slots", "the slots of "+masters[unreachable].node+" cannot be reached",
			"Bring that master back, or run CLUSTER FAILOVER FORCE on a replica of it.")
	case parseFields(seed.client.ClusterInfo(ctx).Val())["cluster_state"] == "fail":
		run.fail("slots", "the cluster reports that it is down", "Find the failed nodes: redis-cli --cluster check "+seed.node)
	default:
		run.ok("slots", "all %d are served, by %d masters", allSlots, len(masters))
		return masters
	}
	return nil
}
