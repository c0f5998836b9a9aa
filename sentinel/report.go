package sentinel

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/topology"
)

// report is one sentinel's view of the master and its replicas.
type report struct {
	sentinel *node.Node
	// id is the same under each of a sentinel's addresses, so that it votes once.
	id       string
	epoch    int64
	peers    []string
	master   instance
	replicas []instance
}

// instance is a data node as one sentinel sees it.
type instance struct {
	addr string
	// isFailed is the flag s_down, which takes down-after-milliseconds. isSuspected shows a failure sooner.
	isDisconnected, isSuspected, isFailed bool
	lastReply                             time.Time
}

func (s *source) queryReport(ctx context.Context, n *node.Node) (report, error) {
	name, now := s.config.Master, time.Now()
	state := redis.NewMapStringStringCmd(ctx, "sentinel", "master", name)
	// During a failover this names the new master before the state does.
	address := redis.NewStringSliceCmd(ctx, "sentinel", "get-master-addr-by-name", name)
	replicas := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "replicas", name)
	peers := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "sentinels", name)
	if err := n.SendControlCommands(ctx, state, address, replicas, peers); err != nil {
		return report{}, err
	}
	if err := cmp.Or(state.Err(), address.Err(), replicas.Err(), peers.Err()); err != nil {
		kind := topology.ErrMisconfigured
		if redis.IsPermissionError(err) {
			kind = rediserr.ErrDenied
		}
		return report{}, rediserr.WithKind(fmt.Errorf("sentinel %s: %w", n.Addr(), err), kind)
	}
	if len(address.Val()) != 2 {
		return report{}, fmt.Errorf("sentinel %s: %q is not a host and a port", n.Addr(), address.Val())
	}

	r := report{sentinel: n, master: instance{addr: net.JoinHostPort(address.Val()[0], address.Val()[1])}}
	r.epoch, _ = strconv.ParseInt(state.Val()["config-epoch"], 10, 64)
	for _, peer := range peers.Val() {
		r.peers = append(r.peers, parseInstance(peer, now).addr)
	}
	slices.Sort(r.peers)
	r.id = strings.Join(r.peers, ",") // each sentinel lists all but itself
	for _, fields := range append(replicas.Val(), state.Val()) {
		if instance := parseInstance(fields, now); instance.addr == r.master.addr {
			r.master = instance
		} else {
			r.replicas = append(r.replicas, instance)
		}
	}
	slices.SortFunc(r.replicas, func(a, b instance) int { return strings.Compare(a.addr, b.addr) })
	return r, nil
}

func parseInstance(fields map[string]string, now time.Time) instance {
	parseDuration := func(name string) time.Duration {
		milliseconds, _ := strconv.ParseInt(fields[name], 10, 64)
		return time.Duration(milliseconds) * time.Millisecond
	}
	i := instance{
		addr:           net.JoinHostPort(fields["ip"], fields["port"]),
		isDisconnected: strings.Contains(fields["flags"], "disconnected"),
		isFailed:       strings.Contains(fields["flags"], "s_down"),
		lastReply:      now.Add(-parseDuration("last-ok-ping-reply")),
	}
	i.isSuspected = i.isDisconnected || i.isFailed || parseDuration("last-ping-sent") > topology.PingTimeout
	return i
}
