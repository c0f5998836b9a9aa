package redistest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const layoutFile = "nodes.conf"

func (s *Server) addClusterConfig(c *config) {
	c.add("cluster-enabled yes\ncluster-config-file %s", layoutFile)
	c.add("cluster-node-timeout %d", s.d.opts.failureTimeout.Milliseconds())
	// Replicas stay with their master, and may replace it however long they were partitioned.
	c.add("cluster-allow-replica-migration no\ncluster-replica-validity-factor 0")
	c.add("cluster-announce-ip %s\ncluster-announce-bus-port %d", loopback, s.announcedPort()+busOffset)
	if s.d.tls != nil {
		c.add("tls-cluster yes\ncluster-announce-tls-port %d", s.announcedPort())
	} else {
		c.add("cluster-announce-port %d", s.announcedPort())
	}
}

// writeClusterLayout gives every node the finished layout, which saves seconds of gossip.
func (d *Deployment) writeClusterLayout() error {
	for _, self := range d.servers {
		c := &config{}
		for i, s := range d.servers {
			shard := ""
			if d.Version().AtLeast(7, 2) { // with no shard id, Valkey 9 crashes on SPUBLISH
				shard = ",,shard-id=" + d.servers[i%clusterMasters].id
			}
			node := fmt.Sprintf("%s %s@%d%s ", s.id, s.Addr(), s.announcedPort()+busOffset, shard)
			if s == self {
				node += "myself,"
			}
			if master := d.firstMasterOf(s); master != nil {
				c.add("%sslave %s 0 0 0 connected", node, master.id)
			} else {
				c.add("%smaster - 0 0 %d connected %d-%d", node, i+1, i*slotCount/clusterMasters, (i+1)*slotCount/clusterMasters-1)
			}
		}
		c.add("vars currentEpoch %d lastVoteEpoch 0", clusterMasters)
		if err := c.write(self, layoutFile); err != nil {
			return err
		}
	}
	return nil
}

// clusterNode is one line of CLUSTER NODES.
type clusterNode struct {
	server   *Server // nil during a handshake
	masterID string
	suspect  bool
	epoch    int
	slots    [][2]int
}

// layout is one node's view of the cluster.
type layout []clusterNode

func (s *Server) layout(ctx context.Context) (layout, error) {
	text, err := s.client.ClusterNodes(ctx).Result()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s, err)
	}
	var l layout
	for line := range strings.Lines(text) {
		f := strings.Fields(line)
		if len(f) < 8 {
			continue
		}
		n := clusterNode{masterID: f[3], suspect: strings.Contains(f[2], "fail") || f[7] != "connected"}
		n.server = s.d.serverWithID(f[0])
		n.epoch, _ = strconv.Atoi(f[6])
		for _, span := range f[8:] {
			var first, last int
			if count, _ := fmt.Sscanf(span, "%d-%d", &first, &last); count > 0 { // a slot in transit starts with "["
				n.slots = append(n.slots, [2]int{first, max(first, last)})
			}
		}
		l = append(l, n)
	}
	return l, nil
}

func (l layout) owner(slot int) clusterNode {
	for _, n := range l {
		if slices.ContainsFunc(n.slots, func(r [2]int) bool { return r[0] <= slot && slot <= r[1] }) {
			return n
		}
	}
	return clusterNode{}
}

func (l layout) node(s *Server) clusterNode {
	if i := slices.IndexFunc(l, func(n clusterNode) bool { return n.server == s }); i >= 0 {
		return l[i]
	}
	return clusterNode{}
}

// newestLayout returns the view of the live node that has seen the most changes.
func (d *Deployment) newestLayout(ctx context.Context) (layout, error) {
	var newest layout
	best, failure := -1, errors.New("no cluster node is up")
	for _, s := range filter(d.servers, (*Server).Up) {
		l, err := s.layout(ctx)
		if err != nil {
			failure = err
			continue
		}
		// A slot's epoch only rises, so the sum does too.
		sum := 0
		for _, n := range l {
			for _, r := range n.slots {
				sum += n.epoch * (r[1] - r[0] + 1)
			}
		}
		if sum > best {
			newest, best = l, sum
		}
	}
	if newest == nil {
		return nil, failure
	}
	return newest, nil
}

func (d *Deployment) slotOwner(ctx context.Context, slot int) (*Server, error) {
	l, err := d.newestLayout(ctx)
	if err != nil {
		return nil, err
	}
	if owner := l.owner(slot).server; owner != nil {
		return owner, nil
	}
	return nil, fmt.Errorf("slot %d has no owner", slot)
}

// clusterSlots routes the admin client, which must not believe an isolated node.
func (d *Deployment) clusterSlots(ctx context.Context) ([]redis.ClusterSlot, error) {
	l, err := d.newestLayout(ctx)
	var slots []redis.ClusterSlot
	for _, n := range l {
		if n.server == nil {
			continue
		}
		nodes := []redis.ClusterNode{{Addr: n.server.Addr()}}
		for _, replica := range l {
			if replica.masterID == n.server.id && replica.server != nil && replica.server.Up() {
				nodes = append(nodes, redis.ClusterNode{Addr: replica.server.Addr()})
			}
		}
		for _, r := range n.slots {
			slots = append(slots, redis.ClusterSlot{Start: r[0], End: r[1], Nodes: nodes})
		}
	}
	return slots, err
}

func (d *Deployment) checkCluster(ctx context.Context) error {
	newest, err := d.newestLayout(ctx)
	if err != nil {
		return err
	}
	live := filter(d.servers, (*Server).reachable)
	for _, n := range newest {
		if n.server != nil && (len(n.slots) > 0 || n.masterID == "-" && n.server.reachable()) {
			replicas := filter(live, func(s *Server) bool { return newest.node(s).masterID == n.server.id })
			if err := d.checkShard(ctx, n.server, replicas); err != nil {
				d.forceClusterMeet(ctx) // the newest layout may still show a former master as one
				return err
			}
		}
	}
	for _, s := range live {
		if err := s.checkView(ctx, newest, live); err != nil {
			d.forceClusterMeet(ctx)
			return err
		}
	}
	for _, s := range live {
		if info, err := s.client.ClusterInfo(ctx).Result(); !strings.Contains(info, "cluster_state:ok") {
			return errors.Join(fmt.Errorf("%s says that the cluster is down", s), err)
		}
	}
	return nil
}

// checkView passes when s agrees with expected about the live nodes, and tells clients of them.
func (s *Server) checkView(ctx context.Context, expected layout, live []*Server) error {
	l, err := s.layout(ctx)
	if err != nil {
		return err
	}
	slots, err := s.client.ClusterSlots(ctx).Result() //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS
	if err != nil {
		return fmt.Errorf("%s: %w", s, err)
	}
	for _, other := range live {
		actual, expected := l.node(other), expected.node(other)
		if actual.suspect || actual.masterID != expected.masterID || !slices.Equal(actual.slots, expected.slots) {
			return fmt.Errorf("%s has an old view of %s", s, other)
		}
		if actual.masterID == "-" {
			continue
		}
		// CLUSTER SLOTS leaves a replica out until gossip says that it has data.
		for _, slot := range slots {
			master := l.owner(slot.Start).server
			listed := slices.ContainsFunc(slot.Nodes, func(n redis.ClusterNode) bool { return n.Addr == other.Addr() })
			if master != nil && master.id == actual.masterID && !listed {
				return fmt.Errorf("%s does not list the replica %s", s, other)
			}
		}
		if l.node(s.d.serverWithID(actual.masterID)).masterID != "-" {
			return fmt.Errorf("%s follows a replica", other)
		}
	}
	return nil
}

func (d *Deployment) serverWithID(id string) *Server {
	if i := slices.IndexFunc(d.servers, func(s *Server) bool { return s.id == id }); i >= 0 {
		return d.servers[i]
	}
	return nil
}

// forceClusterMeet makes the nodes exchange their views now. Gossip may take half the failure timeout.
func (d *Deployment) forceClusterMeet(ctx context.Context) {
	last, now := d.lastMeetTime.Load(), time.Now().UnixNano()
	if time.Duration(now-last) < 400*time.Millisecond || !d.lastMeetTime.CompareAndSwap(last, now) {
		return
	}
	live := filter(d.servers, (*Server).reachable)
	for i, s := range live {
		for _, other := range live[:i] {
			_ = s.client.Do(ctx, "cluster", "meet", loopback, other.announcedPort(), other.announcedPort()+busOffset).Err()
		}
	}
}
