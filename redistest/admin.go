package redistest

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const adminTimeout = 10 * time.Second

// admin holds the deployment's own client.
type admin struct {
	once   sync.Once
	client redis.UniversalClient

	mu    sync.Mutex
	conns []net.Conn // to the last known master
}

// Client returns a plain go-redis client with every permission, for setting up
// and checking data. It bypasses the relays and follows the master; for a
// cluster it is a *redis.ClusterClient. The deployment closes it.
func (d *Deployment) Client() redis.UniversalClient {
	d.admin.once.Do(func() {
		o := d.adminOptions(d.servers[0].DirectAddr())
		if d.kind != KindCluster {
			o.Dialer = d.dialMaster
			d.admin.client = redis.NewClient(o)
			return
		}
		d.admin.client = redis.NewClusterClient(&redis.ClusterOptions{
			ClusterSlots: d.clusterSlots, ClusterStateReloadInterval: time.Second, MaxRedirects: 8,
			Dialer: func(ctx context.Context, _, addr string) (net.Conn, error) {
				return d.dial(ctx, d.serverAt(addr))
			},
			Username: o.Username, Password: o.Password, ReadTimeout: o.ReadTimeout,
			ContextTimeoutEnabled: true, DialerRetries: 1,
			DisableIdentity: true, MaintNotificationsConfig: o.MaintNotificationsConfig,
		})
	})
	return d.admin.client
}

func (d *Deployment) adminOptions(addr string) *redis.Options {
	return &redis.Options{
		Addr: addr, Username: adminUser, Password: *d.secret, TLSConfig: d.tls,
		ReadTimeout: adminTimeout, ContextTimeoutEnabled: true, DialerRetries: 1, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
}

func (d *Deployment) dial(ctx context.Context, s *Server) (net.Conn, error) {
	if s == nil {
		return nil, errors.New("redistest: no such server")
	}
	if d.tls != nil {
		return (&tls.Dialer{Config: d.tls}).DialContext(ctx, "tcp", s.DirectAddr())
	}
	return new(net.Dialer).DialContext(ctx, "tcp", s.DirectAddr())
}

func (d *Deployment) dialMaster(ctx context.Context, _, _ string) (net.Conn, error) {
	conn, err := d.dial(ctx, d.findMaster(ctx, ""))
	if err == nil && d.kind != KindStandalone {
		d.admin.mu.Lock()
		defer d.admin.mu.Unlock()
		d.admin.conns = append(d.admin.conns, conn)
	}
	return conn, err
}

// setMaster moves the admin client off a former master, which may still take writes.
func (d *Deployment) setMaster(s *Server) {
	d.admin.mu.Lock()
	defer d.admin.mu.Unlock()
	if d.master.Swap(s) != s {
		for _, conn := range d.admin.conns {
			_ = conn.Close()
		}
		d.admin.conns = nil
	}
}

// waitForAdminClient returns once the admin client of a cluster has stopped using old as a master.
func (d *Deployment) waitForAdminClient(ctx context.Context, old *Server) error {
	cluster, ok := d.Client().(*redis.ClusterClient)
	if !ok {
		return nil
	}
	return poll(ctx, func() error {
		cluster.ReloadState(ctx)
		return cluster.ForEachMaster(ctx, func(_ context.Context, c *redis.Client) error {
			if c.Options().Addr == old.Addr() {
				return errors.New("the admin client still uses the old master")
			}
			return nil
		})
	})
}

func (a *admin) close() {
	a.once.Do(func() {})
	if a.client != nil {
		_ = a.client.Close()
	}
}
