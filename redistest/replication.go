package redistest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
)

// Master asks the live servers which one is the master of key; only a cluster
// looks at key. A master that is down or isolated stays the answer until it is
// replaced. The result is nil only for a cluster in which no node answers.
func (d *Deployment) Master(key string) *Server {
	ctx, cancel := context.WithTimeout(context.Background(), adminTimeout)
	defer cancel()
	return d.findMaster(ctx, key)
}

// Replicas returns the servers that are up and follow the master of key.
func (d *Deployment) Replicas(key string) []*Server {
	ctx, cancel := context.WithTimeout(context.Background(), adminTimeout)
	defer cancel()
	return d.replicasOf(ctx, d.findMaster(ctx, key))
}

// AwaitHealthy waits until every server that is up has its role: replicas are
// in sync, and sentinels or cluster nodes agree on the masters, all of which
// are up. Servers that are killed, paused or isolated are not waited for.
func (d *Deployment) AwaitHealthy(ctx context.Context) error {
	if err := poll(ctx, func() error { return d.checkHealth(ctx) }); err != nil {
		return fmt.Errorf("redistest: not healthy: %w", err)
	}
	return nil
}

func (d *Deployment) findMaster(ctx context.Context, key string) *Server {
	switch d.kind {
	case KindCluster:
		slot, err := d.slot(ctx, key)
		if err != nil {
			return nil
		}
		owner, _ := d.slotOwner(ctx, slot)
		return owner
	case KindSentinel:
		if s := d.sentinelsMaster(ctx); s != nil {
			d.setMaster(s)
		}
	case KindMasterReplica:
		masters := filter(d.servers, func(s *Server) bool { return s.Up() && !s.isReplaced.Load() && s.isMaster(ctx) })
		if len(masters) > 0 && !slices.Contains(masters, d.master.Load()) {
			d.setMaster(masters[0])
		}
	case KindStandalone:
	}
	return d.master.Load()
}

func (d *Deployment) replicasOf(ctx context.Context, master *Server) []*Server {
	return filter(d.servers, func(s *Server) bool {
		if !s.Up() {
			return false
		}
		r, err := s.replication(ctx)
		return err == nil && master != nil && r.master == master
	})
}

// replication is the role that a server reports.
type replication struct {
	isMaster bool
	master   *Server
	linked   bool
	offset   int64
	online   []*Server
}

func (s *Server) replication(ctx context.Context) (replication, error) {
	info, err := s.info(ctx, "replication")
	if err != nil {
		return replication{}, err
	}
	r := replication{
		isMaster: info["role"] == "master",
		master:   s.d.serverAt(net.JoinHostPort(info["master_host"], info["master_port"])),
		linked:   info["master_link_status"] == "up",
	}
	r.offset, _ = strconv.ParseInt(info["master_repl_offset"], 10, 64)
	for _, value := range info {
		r.online = append(r.online, filter(s.d.servers, func(replica *Server) bool {
			return strings.Contains(value, fmt.Sprintf("port=%d,state=online", replica.announcedPort()))
		})...)
	}
	return r, nil
}

func (s *Server) isMaster(ctx context.Context) bool {
	r, err := s.replication(ctx)
	return err == nil && r.isMaster
}

// replicateFrom makes s a replica of master, or a master if that is nil, in a way that survives a restart.
func (s *Server) replicateFrom(ctx context.Context, master *Server) error {
	host, port := "no", "one"
	if master != nil {
		host, port = loopback, strconv.Itoa(master.announcedPort())
	}
	if err := s.client.Do(ctx, "replicaof", host, port).Err(); err != nil {
		return fmt.Errorf("%s: %w", s, err)
	}
	s.isReplaced.Store(false)
	return s.writeDataConfig(master)
}

func (d *Deployment) checkHealth(ctx context.Context) error {
	if d.kind == KindCluster {
		return d.checkCluster(ctx)
	}
	master := d.findMaster(ctx, "")
	if err := d.checkShard(ctx, master, d.servers); err != nil {
		return err
	}
	return d.checkSentinels(ctx, master)
}

// checkShard passes when master is one, and the other reachable members are in sync with it.
func (d *Deployment) checkShard(ctx context.Context, master *Server, members []*Server) error {
	if !master.reachable() {
		return fmt.Errorf("the master %s is down or isolated", master)
	}
	m, err := master.replication(ctx)
	if err != nil {
		return err
	}
	if !m.isMaster {
		return fmt.Errorf("%s is not a master", master)
	}
	var errs []error
	for _, s := range filter(members, func(s *Server) bool { return s != master && s.reachable() }) {
		if s.isReplaced.Load() {
			errs = append(errs, s.replicateFrom(ctx, master))
		}
		r, err := s.replication(ctx)
		if err == nil && (r.master != master || !r.linked || !slices.Contains(m.online, s)) {
			err = fmt.Errorf("%s is not in sync with %s", s, master)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
