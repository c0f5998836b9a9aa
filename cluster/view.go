package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/topology"
)

// view is one node's view of the cluster.
type view struct {
	selfID      string
	shards      []topology.Shard
	members     map[string]member // by node ID
	epoch       int64
	failedCount int
}

type member struct {
	// addr is from CLUSTER SLOTS if the node is listed there. ipAddr is from CLUSTER NODES.
	addr, ipAddr string
	// masterID is the node that this one replicates, if any.
	masterID string
	// isFailed is the flag that a majority sets. isSuspected is this view's own, and shows a failure sooner.
	isFailed, isSuspected, hasSlots bool
	lastReply                       time.Time
}

// queryView takes addresses from CLUSTER SLOTS, which knows TLS ports and host names, and
// epochs and replicas from CLUSTER NODES, since SLOTS omits a replica that has seen no write.
func queryView(ctx context.Context, n *node.Node) (view, error) {
	slots := redis.NewClusterSlotsCmd(ctx, "cluster", "slots")
	nodes, serverTime, localTime := redis.NewStringCmd(ctx, "cluster", "nodes"), redis.NewTimeCmd(ctx, "time"), time.Now()
	if err := n.SendControlCommands(ctx, slots, nodes, serverTime); err != nil {
		return view{}, err
	}
	if err := slots.Err(); err != nil {
		kind := rediserr.ErrUnavailable
		if redis.IsPermissionError(err) {
			kind = rediserr.ErrDenied
		} else if redis.HasErrorPrefix(err, "This instance has cluster support disabled") {
			kind = topology.ErrMisconfigured
		}
		return view{}, rediserr.WithKind(fmt.Errorf("%s: %w", n.Addr(), err), kind)
	}
	if len(slots.Val()) == 0 {
		return view{}, fmt.Errorf("%w: %s knows of no assigned slot", rediserr.ErrUnavailable, n.Addr())
	}

	v := parseNodes(nodes.Val(), n.Addr(), serverTime.Val(), localTime)
	v.shards = buildShards(slots.Val(), n.Addr())
	for _, r := range slots.Val() {
		for _, listed := range r.Nodes {
			if m, ok := v.members[listed.ID]; ok {
				m.addr = topology.ResolveAddr(listed.Addr, n.Addr())
				v.members[listed.ID] = m
			}
		}
	}
	return v, nil
}

func buildShards(ranges []redis.ClusterSlot, origin string) (shards []topology.Shard) {
	slices.SortFunc(ranges, func(a, b redis.ClusterSlot) int { return cmp.Compare(a.Start, b.Start) })
	index := map[string]int{}
	for _, r := range ranges {
		if len(r.Nodes) == 0 {
			continue
		}
		master := topology.ResolveAddr(r.Nodes[0].Addr, origin)
		if _, seen := index[master]; !seen {
			index[master] = len(shards)
			shard := topology.Shard{Master: master, ID: r.Nodes[0].ID}
			for _, replica := range r.Nodes[1:] {
				shard.AllReplicas = append(shard.AllReplicas, topology.ResolveAddr(replica.Addr, origin))
			}
			slices.Sort(shard.AllReplicas)
			shards = append(shards, shard)
		}
		shard := &shards[index[master]]
		shard.Slots = append(shard.Slots, topology.Range{First: r.Start, Last: r.End})
	}
	return shards
}

// parseNodes parses the CLUSTER NODES of the node at origin, whose clock showed serverTime at localTime.
// If serverTime is zero, the latest time in text stands for it.
func parseNodes(text, origin string, serverTime, localTime time.Time) view {
	const id, address, flags, master, pingSent, pongReceived, epoch, linkState, slots = 0, 1, 2, 3, 4, 5, 6, 7, 8
	parseInt := func(field string) int64 {
		n, _ := strconv.ParseInt(field, 10, 64)
		return n
	}
	var rows [][]string
	now := max(serverTime.UnixMilli(), 0)
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) >= slots {
			rows, now = append(rows, fields), max(now, parseInt(fields[pingSent]), parseInt(fields[pongReceived]))
		}
	}
	getAge := func(field string) time.Duration { return time.Duration(now-parseInt(field)) * time.Millisecond }

	v := view{members: map[string]member{}}
	for _, fields := range rows {
		flagList := strings.Split(fields[flags], ",")
		addr, _, _ := strings.Cut(fields[address], "@")
		m := member{
			ipAddr: topology.ResolveAddr(addr, origin), masterID: strings.TrimPrefix(fields[master], "-"), hasSlots: len(fields) > slots,
			isFailed: slices.Contains(flagList, "fail"), lastReply: localTime.Add(-getAge(fields[pongReceived])),
		}
		m.addr = m.ipAddr
		m.isSuspected = m.isFailed || slices.Contains(flagList, "fail?") || fields[linkState] != "connected" ||
			fields[pingSent] != "0" && getAge(fields[pingSent]) > topology.PingTimeout
		if slices.Contains(flagList, "myself") {
			v.selfID, m.isSuspected, m.lastReply = fields[id], false, localTime
		}
		if m.isFailed {
			v.failedCount++
		}
		v.members[fields[id]], v.epoch = m, max(v.epoch, parseInt(fields[epoch]))
	}
	return v
}
