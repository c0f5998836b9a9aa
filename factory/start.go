package factory

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/topology"
	"github.com/rediboot/rediboot/properties"
)

// Start finds the masters, pings them and fills their pools to pool.min-idle. It fails with a *StartError.
// With lazy-connect it returns at once and connects in the background.
func (f *Factory) Start(ctx context.Context) error {
	if f.config.LazyConnect {
		f.router.Refresh()
		return nil
	}
	err := f.router.Discover(ctx)
	if err == nil {
		err = f.pingMasters(ctx)
	}
	if err == nil {
		err = f.router.CheckDurability(ctx)
	}
	if err != nil {
		return &StartError{
			Description: fmt.Sprintf("Cannot use Redis (%s) at %s: %v", f.Mode(), strings.Join(f.config.Addresses(), ", "), err),
			Action:      f.suggestAction(err),
			Err:         err,
		}
	}
	return nil
}

// pingMasters fails only if every master does. An app can serve most keys while one shard fails over.
func (f *Factory) pingMasters(ctx context.Context) error {
	masters, _ := f.router.ListNodes()
	errs := make([]error, len(masters))
	var pings sync.WaitGroup
	for i, master := range masters {
		pings.Go(func() {
			if errs[i] = master.Ping(ctx); errs[i] == nil {
				errs[i] = cmp.Or(f.checkMode(ctx, master), master.Fill(ctx))
			}
		})
	}
	pings.Wait()
	if !slices.Contains(errs, nil) {
		return errors.Join(errs...)
	}
	if err := errors.Join(errs...); err != nil {
		f.config.Logger.Warn("starting without some redis masters", "cause", err)
	}
	return nil
}

// checkMode rejects the address of a sentinel or of a cluster node that was given as a plain server's.
func (f *Factory) checkMode(ctx context.Context, n *node.Node) error {
	if f.Mode() != properties.ModeStandalone {
		return nil
	}
	server, cluster := redis.NewInfoCmd(ctx, "info", "server"), redis.NewStringCmd(ctx, "cluster", "info")
	if err := n.SendControlCommands(ctx, server); err != nil {
		return err
	}
	switch cmp.Or(server.Item("Server", "redis_mode"), server.Item("Server", "server_mode")) {
	case "sentinel":
		return fmt.Errorf("%w: the server is a sentinel", topology.ErrMisconfigured)
	case "cluster":
		if n.SendControlCommands(ctx, cluster) == nil && clusterField(cluster, "cluster_size") > 1 {
			return fmt.Errorf("%w: the server is one node of a cluster", topology.ErrMisconfigured)
		}
	}
	return nil
}

func clusterField(info *redis.StringCmd, name string) int {
	_, rest, _ := strings.Cut(info.Val(), name+":")
	value, _, _ := strings.Cut(rest, "\r")
	n, _ := strconv.Atoi(value)
	return n
}

func (f *Factory) suggestAction(err error) string {
	var (
		lookup      *net.DNSError
		certificate *tls.CertificateVerificationError
		plaintext   tls.RecordHeaderError
	)
	address := map[properties.Mode]string{
		properties.ModeSentinel:      "redis.sentinel.nodes",
		properties.ModeCluster:       "redis.cluster.nodes",
		properties.ModeMasterReplica: "redis.masterreplica.nodes",
	}[f.Mode()]
	address = cmp.Or(address, "redis.host and redis.port, or redis.url")

	switch {
	case errors.Is(err, ErrUnsafeEviction):
		return "Change the server's maxmemory-policy, or give the modules an instance of their own under redis.instances."
	case errors.Is(err, ErrDenied) && f.Mode() == properties.ModeSentinel:
		return "Check redis.sentinel.username and redis.sentinel.password for the sentinels, and redis.username and redis.password for the data nodes."
	case errors.Is(err, ErrDenied):
		return "Check redis.username and redis.password, and that user's permissions."
	case errors.Is(err, topology.ErrMisconfigured):
		return "Use redis.host for a plain server, redis.cluster.nodes for a cluster, and redis.sentinel.nodes with the right redis.sentinel.master for sentinels."
	case errors.Is(err, node.ErrHandshake):
		return "Check redis.database, and what the server's message names."
	case errors.As(err, &certificate):
		return "Set redis.ssl.ca to the authority that signed the server's certificate, and redis.ssl.server-name to a name in it."
	case errors.As(err, &plaintext):
		return "The server does not speak TLS on this port. Check redis.ssl.enabled and the url's scheme."
	case errors.As(err, &lookup):
		return "Check the host name in " + address + "."
	}
	return "Check that Redis is running there, " + address + ", and whether it needs TLS (redis.ssl.enabled). " +
		"`rediboot doctor` tests each step. To start while Redis is down, set redis.lazy-connect."
}
