package factory

import (
	"cmp"
	"context"
	"fmt"
	"net"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/command"
	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/properties"
)

// SentinelConn returns a client of one sentinel that answers, for admin commands. Close it when done.
func (f *Factory) SentinelConn(ctx context.Context) (*redis.SentinelClient, error) {
	if err := f.requireMode(properties.ModeSentinel, "redis.sentinel.master and redis.sentinel.nodes"); err != nil {
		return nil, err
	}
	err := f.router.Discover(ctx) // it fails while the master is down, when a sentinel is most needed
	for _, n := range f.router.Sentinels() {
		if n.State() == node.Connected {
			if err = n.Ping(ctx); err == nil {
				return redis.NewSentinelClient(node.NewUnpooledOptions(f.nodeOptions(n.Addr(), true), n.DialSubscriber)), nil
			}
		}
	}
	return nil, fmt.Errorf("factory: no sentinel answers: %w", cmp.Or(err, ErrUnavailable))
}

// ClusterConn returns a client that can address each node, as with ForEachMaster, for admin commands.
// Pipelines on one node use sockets of their own, outside the pool. Close it when done.
func (f *Factory) ClusterConn(ctx context.Context) (*redis.ClusterClient, error) {
	if err := f.requireMode(properties.ModeCluster, "redis.cluster.nodes"); err != nil {
		return nil, err
	}
	if _, err := f.router.Shards(ctx); err != nil {
		return nil, err
	}
	cluster := f.newClusterClient()
	installRoutingHook(cluster, func(native redis.ProcessHook) redis.ProcessHook { return f.newProcessHook(native, false) }, f.pipeline)
	return cluster, nil
}

func (f *Factory) requireMode(mode properties.Mode, keys string) error {
	if f.Mode() != mode {
		return fmt.Errorf("factory: a %s connection is %w: the mode is %s; set %s", mode, ErrWrongMode, f.Mode(), keys)
	}
	return nil
}

// newClusterClient returns a go-redis client that takes its slots from the router, and whose nodes send through it.
func (f *Factory) newClusterClient() *redis.ClusterClient {
	template := f.nodeOptions(f.config.Cluster.Nodes[0], false)
	return redis.NewClusterClient(&redis.ClusterOptions{
		Addrs:                    f.config.Cluster.Nodes,
		ClusterSlots:             f.clusterSlots,
		NewClient:                func(o *redis.Options) *redis.Client { return f.newNodeClient(o.Addr) },
		MaxRedirects:             -1, // the router follows them, and go-redis would resend writes
		Protocol:                 template.Protocol,
		ReadTimeout:              template.ReadTimeout,
		WriteTimeout:             template.WriteTimeout,
		MaintNotificationsConfig: template.MaintNotificationsConfig,
	})
}

func (f *Factory) clusterSlots(ctx context.Context) ([]redis.ClusterSlot, error) {
	shards, err := f.router.Shards(ctx)
	var slots []redis.ClusterSlot
	for _, shard := range shards {
		nodes := []redis.ClusterNode{{Addr: shard.Master}}
		for _, addr := range shard.AllReplicas {
			nodes = append(nodes, redis.ClusterNode{Addr: addr})
		}
		for _, r := range shard.Slots {
			slots = append(slots, redis.ClusterSlot{Start: r.First, End: r.Last, Nodes: nodes})
		}
	}
	return slots, err
}

func (f *Factory) newNodeClient(addr string) *redis.Client {
	nodeClient := redis.NewClient(node.NewUnpooledOptions(f.nodeOptions(addr, false), func(ctx context.Context) (net.Conn, error) {
		n, err := f.router.Node(addr)
		if err != nil {
			return nil, err
		}
		return n.DialSubscriber(ctx)
	}))
	process := func(native redis.ProcessHook) redis.ProcessHook {
		return func(ctx context.Context, cmd redis.Cmder) error {
			traits := command.Of(cmd)
			if traits.Has(command.Native) {
				return native(ctx, cmd)
			}
			n, err := f.router.Node(addr)
			if err != nil {
				return err
			}
			return f.router.Process(ctx, cmd, traits, n)
		}
	}
	installRoutingHook(nodeClient, process, nil)
	return nodeClient
}
