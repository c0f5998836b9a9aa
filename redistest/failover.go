package redistest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Failover makes a replica the master of key, and returns once the deployment
// is healthy again. If the old master is reachable no write is lost: its
// writes wait until a replica has caught up, and it becomes a replica itself,
// with its clients' sockets left open. Otherwise it is replaced at once.
func (d *Deployment) Failover(ctx context.Context, key string) error {
	old := d.findMaster(ctx, key)
	if err := d.replace(ctx, old); err != nil {
		return fmt.Errorf("redistest: fail over %s: %w", old, err)
	}
	if err := d.AwaitHealthy(ctx); err != nil {
		return err
	}
	return d.waitForAdminClient(ctx, old)
}

// AwaitPromotion waits until the sentinels or the cluster have replaced the
// master old, and returns the new one. Nothing elects a master in a
// master-replica deployment, so there it promotes a replica itself, if old is down or isolated.
func (d *Deployment) AwaitPromotion(ctx context.Context, old *Server) (*Server, error) {
	if d.opts.replicas == 0 {
		return nil, errors.New("redistest: await promotion: the deployment has no replicas")
	}
	var next *Server
	err := poll(ctx, func() (err error) {
		if d.kind == KindMasterReplica && !old.reachable() && d.findMaster(ctx, "") == old {
			if err := d.replace(ctx, old); err != nil {
				return err
			}
		}
		next, err = d.findSuccessor(ctx, old)
		return err
	})
	if err == nil {
		err = d.waitForAdminClient(ctx, old)
	}
	if err != nil {
		return nil, fmt.Errorf("redistest: await promotion: %w", err)
	}
	return next, nil
}

// findSuccessor returns the master that has taken over from old.
func (d *Deployment) findSuccessor(ctx context.Context, old *Server) (*Server, error) {
	var next *Server
	if d.kind == KindCluster {
		l, err := d.newestLayout(ctx)
		if err != nil {
			return nil, err
		}
		for _, s := range d.shardOf(old) {
			if s != old && len(l.node(s).slots) > 0 {
				next = s
			}
		}
	} else {
		next = d.findMaster(ctx, "")
	}
	if next == nil || next == old || !next.Up() || !next.isMaster(ctx) {
		return nil, fmt.Errorf("no replica has taken over from %s", old)
	}
	return next, nil
}

// shardOf returns the servers that hold the same data as s, itself included.
func (d *Deployment) shardOf(s *Server) []*Server {
	if d.kind != KindCluster {
		return d.servers
	}
	shard := func(s *Server) int { return slices.Index(d.servers, s) % clusterMasters }
	return filter(d.servers, func(other *Server) bool { return shard(other) == shard(s) })
}

func (d *Deployment) replace(ctx context.Context, old *Server) error {
	replicas := filter(d.replicasOf(ctx, old), (*Server).reachable)
	if len(replicas) == 0 {
		return errors.New("it has no reachable replica")
	}
	orderly := old.reachable()
	if orderly {
		// A sentinel needs a fresh view of the replicas, and writes should not wait for that.
		if err := poll(ctx, func() error { return d.checkHealth(ctx) }); err != nil {
			return err
		}
		if err := old.client.Do(ctx, "client", "pause", startTimeout.Milliseconds(), "write").Err(); err != nil {
			return err
		}
		defer old.client.ClientUnpause(context.WithoutCancel(ctx))
		if err := waitUntilCaughtUp(ctx, old, replicas); err != nil {
			return err
		}
	}
	switch d.kind {
	case KindSentinel:
		return d.promoteBySentinel(ctx, old, replicas, orderly)
	case KindCluster:
		return promoteInCluster(ctx, old, findFurthestReplica(ctx, replicas), orderly)
	default:
		return d.promoteManually(ctx, findFurthestReplica(ctx, replicas))
	}
}

func waitUntilCaughtUp(ctx context.Context, master *Server, replicas []*Server) error {
	m, err := master.replication(ctx)
	if err != nil {
		return err
	}
	return poll(ctx, func() error {
		for _, s := range replicas {
			if r, err := s.replication(ctx); err != nil || r.offset < m.offset {
				return errors.Join(fmt.Errorf("%s lags behind", s), err)
			}
		}
		return nil
	})
}

// findFurthestReplica returns the replica that has the most of its master's writes.
func findFurthestReplica(ctx context.Context, replicas []*Server) *Server {
	best, offset := replicas[0], int64(-1)
	for _, s := range replicas {
		if r, err := s.replication(ctx); err == nil && r.offset > offset {
			best, offset = s, r.offset
		}
	}
	return best
}

func (d *Deployment) promoteManually(ctx context.Context, next *Server) error {
	errs := []error{next.replicateFrom(ctx, nil)}
	for _, s := range d.servers {
		switch {
		case s == next:
		case s.reachable():
			errs = append(errs, s.replicateFrom(ctx, next))
		default: // it learns at its restart, or from AwaitHealthy
			s.isReplaced.Store(true)
			errs = append(errs, s.writeDataConfig(next))
		}
	}
	d.setMaster(next)
	return errors.Join(errs...)
}

func (d *Deployment) promoteBySentinel(ctx context.Context, old *Server, replicas []*Server, demote bool) error {
	sentinels := filter(d.sentinels, (*Server).Up)
	if len(sentinels) == 0 {
		return errors.New("no sentinel is up")
	}
	var next *Server
	err := poll(ctx, func() error {
		// The flags are read first: a failover that ends in between must not be started again.
		named, fields, err := sentinels[0].queryMaster(ctx)
		if err != nil {
			return err
		}
		if promoted := filter(replicas, func(s *Server) bool { return s.isMaster(ctx) }); len(promoted) > 0 {
			next = promoted[0]
			return nil
		}
		if named == old && !strings.Contains(fields["flags"], "failover_in_progress") {
			err = sentinels[0].client.Do(ctx, "sentinel", "failover", MasterName).Err()
		}
		return errors.Join(errors.New("the sentinel has promoted no replica"), err)
	})
	if err != nil || !demote {
		return err
	}
	// The sentinels would let it take writes for several more seconds.
	return old.replicateFrom(ctx, next)
}

// promoteInCluster holds no election, because masters vote on one shard only once in two failure timeouts.
func promoteInCluster(ctx context.Context, old, next *Server, demote bool) error {
	if err := next.client.Do(ctx, "cluster", "failover", "takeover").Err(); err != nil || !demote {
		return err
	}
	return poll(ctx, func() error {
		r, err := old.replication(ctx)
		if err == nil && r.master != next {
			return fmt.Errorf("it does not follow %s", next)
		}
		return err
	})
}
