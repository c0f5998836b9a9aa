package factory

import (
	"context"
	"fmt"
	"net"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/command"
	"github.com/rediboot/rediboot/internal/node"
)

// client is a go-redis client whose commands go through the router.
type client struct {
	redis.UniversalClient
	factory *Factory
}

func (f *Factory) newClient() redis.UniversalClient {
	var baseClient redis.UniversalClient
	if f.router.Clustered() {
		cluster := f.newClusterClient()
		f.router.OnChange(func() { cluster.ReloadState(context.Background()) })
		baseClient = cluster
	} else {
		addr := embeddedAddr
		if addrs := f.config.Addresses(); len(addrs) > 0 {
			addr = addrs[0]
		}
		baseClient = redis.NewClient(node.NewUnpooledOptions(f.nodeOptions(addr, false), f.dialMaster))
	}
	f.addCloser(baseClient.Close)
	for _, instrument := range f.config.OnClient {
		instrument(baseClient)
	}

	installRoutingHook(baseClient,
		func(native redis.ProcessHook) redis.ProcessHook {
			f.hooks.setFinalHooks(f.newProcessHook(native, false), f.pipeline)
			return f.newProcessHook(native, true)
		},
		func(ctx context.Context, cmds []redis.Cmder) error { return f.hooks.chain.Load().pipeline(ctx, cmds) })
	return &client{UniversalClient: baseClient, factory: f}
}

// dialMaster opens the sockets of go-redis's own subscribers, which redial when the node retires them.
func (f *Factory) dialMaster(ctx context.Context) (net.Conn, error) {
	for {
		master, err := f.router.Master(ctx, "")
		if err != nil {
			return nil, err
		}
		conn, err := master.DialSubscriber(ctx)
		if current, _ := f.router.Master(ctx, ""); err != nil || current == master {
			return conn, err
		}
		_ = conn.Close() // it was demoted during the dial, too late to retire this socket
	}
}

// newProcessHook returns the end of the hook chain, or with runsHooks its start.
// On a cluster, go-redis chooses the nodes for a keyless command.
func (f *Factory) newProcessHook(native redis.ProcessHook, runsHooks bool) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if chain := f.hooks.chain.Load(); runsHooks && len(chain.list) > 0 {
			return chain.process(ctx, cmd)
		}
		traits := command.Of(cmd)
		if traits.Has(command.Native) || f.router.Clustered() && traits.Has(command.Keyless) && !traits.Has(command.Anywhere) {
			if f.router.Closed() {
				return ErrClosed
			}
			return native(ctx, cmd)
		}
		return f.router.Process(ctx, cmd, traits, nil)
	}
}

func (f *Factory) pipeline(ctx context.Context, cmds []redis.Cmder) error {
	last := len(cmds) - 1
	if _, isStatus := cmds[0].(*redis.StatusCmd); isStatus && last > 1 && cmds[0].Name() == "multi" {
		if _, isSlice := cmds[last].(*redis.SliceCmd); isSlice && cmds[last].Name() == "exec" {
			return f.router.Transaction(ctx, cmds[1:last])
		}
	}
	return f.router.Pipeline(ctx, cmds)
}

// Format prints the mode and addresses under every verb, and so never a secret.
func (c *client) Format(state fmt.State, verb rune) { c.factory.Format(state, verb) }

func (c *client) AddHook(hook redis.Hook) { c.factory.hooks.add(hook) }

func (c *client) Watch(ctx context.Context, fn func(*redis.Tx) error, keys ...string) error {
	return c.factory.router.Watch(ctx, c.factory.hooks.list(), fn, keys...)
}

// Close does nothing, so that one user of the shared client cannot cut off the others.
func (*client) Close() error { return nil }

func (c *client) PoolStats() *redis.PoolStats {
	var total redis.PoolStats
	for _, n := range c.factory.Nodes() {
		total.TotalConns += uint32(n.Pool.Active + n.Pool.Idle)
		total.IdleConns += uint32(n.Pool.Idle)
		total.PendingRequests += uint32(n.Pool.Waiting)
		total.Misses += uint32(n.Pool.Dials)
		total.WaitCount += uint32(n.Pool.Waits)
		total.Timeouts += uint32(n.Pool.Exhaustions)
	}
	return &total
}
