package redistest

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// startSentinels tells each sentinel of the replicas and of the others, which saves seconds of discovery.
func (d *Deployment) startSentinels(ctx context.Context) error {
	master := d.servers[0]
	if err := poll(ctx, func() error { return d.checkShard(ctx, master, d.servers) }); err != nil {
		return err
	}
	if err := d.addServers(&d.sentinels, sentinelCount, true); err != nil {
		return err
	}
	for _, s := range d.sentinels {
		c := s.baseConfig(d.opts.sentinel)
		c.add("sentinel myid %s", s.id)
		c.add("sentinel announce-ip %s\nsentinel announce-port %d", loopback, s.announcedPort())
		c.add("sentinel sentinel-user %s\nsentinel sentinel-pass %s", peerUser, *d.secret)
		c.add("sentinel monitor %s %s %d %d", MasterName, loopback, master.announcedPort(), sentinelCount/2+1)
		c.add("sentinel auth-user %[1]s %s\nsentinel auth-pass %[1]s %[3]s", MasterName, peerUser, *d.secret)
		c.add("sentinel down-after-milliseconds %s %d", MasterName, d.opts.failureTimeout.Milliseconds())
		// A split vote is repeated after twice this time.
		c.add("sentinel failover-timeout %s 3000", MasterName)
		c.add("sentinel parallel-syncs %s %d", MasterName, len(d.servers))
		for _, replica := range d.servers[1:] {
			c.add("sentinel known-replica %s %s %d", MasterName, loopback, replica.announcedPort())
		}
		for _, other := range d.sentinels {
			if other != s {
				c.add("sentinel known-sentinel %s %s %d %s", MasterName, loopback, other.announcedPort(), other.id)
			}
		}
		if err := c.write(s, configFile); err != nil {
			return err
		}
	}
	return startAll(ctx, d.sentinels)
}

// reduceSentinelTimers shortens the timers that make a sentinel take 10s to see a
// returning server, and 30s to trust itself after a pause. Redis 6.2 cannot, and is only slower.
func (s *Server) reduceSentinelTimers(ctx context.Context) {
	_ = s.client.Do(ctx, "sentinel", "debug", "info-period", 1000, "publish-period", 500, "tilt-period", 1000).Err()
}

// queryMaster returns the master that a sentinel names, and all it says of it.
func (s *Server) queryMaster(ctx context.Context) (*Server, map[string]string, error) {
	cmd := redis.NewMapStringStringCmd(ctx, "sentinel", "master", MasterName)
	if err := s.client.Process(ctx, cmd); err != nil {
		return nil, nil, fmt.Errorf("sentinel %s: %w", s, err)
	}
	// This names the new master from its promotion on, SENTINEL MASTER only at the end of the failover.
	addr, err := s.client.Do(ctx, "sentinel", "get-master-addr-by-name", MasterName).StringSlice()
	if err != nil {
		return nil, nil, fmt.Errorf("sentinel %s: %w", s, err)
	}
	return s.d.serverAt(net.JoinHostPort(addr[0], addr[1])), cmd.Val(), nil
}

// sentinelsMaster returns the master of the newest configuration that any sentinel has, or nil.
func (d *Deployment) sentinelsMaster(ctx context.Context) (master *Server) {
	newest := -1
	for _, s := range filter(d.sentinels, (*Server).Up) {
		named, fields, err := s.queryMaster(ctx)
		if epoch, _ := strconv.Atoi(fields["config-epoch"]); err == nil && epoch > newest {
			master, newest = named, epoch
		}
	}
	return master
}

// checkSentinels passes when every live sentinel is ready to fail master over.
func (d *Deployment) checkSentinels(ctx context.Context, master *Server) error {
	sentinels := filter(d.sentinels, (*Server).Up)
	for _, s := range sentinels {
		named, fields, err := s.queryMaster(ctx)
		if err != nil {
			return err
		}
		if named != master || fields["flags"] != "master" {
			return fmt.Errorf("sentinel %s sees %s as %s", s, named, fields["flags"])
		}
		replicas := filter(d.servers, func(r *Server) bool { return r != master && r.reachable() })
		if err := s.checkListed(ctx, "replicas", replicas, func(f map[string]string) bool {
			return f["flags"] == "slave" && f["master-link-status"] == "ok"
		}); err != nil {
			return err
		}
		others := filter(sentinels, func(other *Server) bool { return other != s })
		if err := s.checkListed(ctx, "sentinels", others, func(f map[string]string) bool {
			return strings.TrimSuffix(f["flags"], ",master_down") == "sentinel" // Valkey keeps that flag after a failover
		}); err != nil {
			return err
		}
	}
	return nil
}

// checkListed passes when the sentinel's list has a ready entry for each of expected.
func (s *Server) checkListed(ctx context.Context, list string, expected []*Server, isReady func(map[string]string) bool) error {
	cmd := redis.NewMapStringStringSliceCmd(ctx, "sentinel", list, MasterName)
	if err := s.client.Process(ctx, cmd); err != nil {
		return fmt.Errorf("sentinel %s: %w", s, err)
	}
	for _, w := range expected {
		i := slices.IndexFunc(cmd.Val(), func(f map[string]string) bool { return net.JoinHostPort(f["ip"], f["port"]) == w.Addr() })
		if i < 0 {
			return fmt.Errorf("sentinel %s does not have %s among its %s", s, w, list)
		}
		if f := cmd.Val()[i]; !isReady(f) {
			return fmt.Errorf("sentinel %s is not ready to use %s, which it flags %s", s, w, f["flags"])
		}
	}
	return nil
}
