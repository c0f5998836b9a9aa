package semaphore

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"sync"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/sdk"
)

//go:embed lua
var luaFiles embed.FS

var (
	applyScript = sdk.NewScript(sdk.Idempotent, sdk.LuaHelpers, sdk.ReadLua(luaFiles, "common", "apply"))
	renewScript = sdk.NewScript(sdk.Idempotent, sdk.LuaHelpers, sdk.ReadLua(luaFiles, "common", "renew"))
)

// Client creates semaphores. It is safe for concurrent use, and its factory closes it.
type Client struct {
	runtime  *sdk.Runtime
	defaults settings
	stores   sync.Map // replica count to *store
}

// store is the path to the server for all semaphores that need the same number of replicas.
type store struct {
	leaseType *sdk.LeaseType
	coalescer *sdk.Coalescer[request, response]
}

// New returns a client on f. It opens no connection.
func New(f *factory.Factory, opts ...Option) (*Client, error) {
	defaults, err := bindSettings(f, opts)
	if err != nil {
		return nil, fmt.Errorf("semaphore: %w", err)
	}
	runtime, err := sdk.NewRuntime(f, sdk.WithDurability(), sdk.WithLeaseProperties(func(p *sdk.LeaseProperties) { p.Lease = defaults.Lease }))
	if err != nil {
		return nil, fmt.Errorf("semaphore: %w", err)
	}
	return &Client{runtime: runtime, defaults: defaults}, nil
}

func bindSettings(f *factory.Factory, opts []Option) (settings, error) {
	leases, err := sdk.BindLeaseProperties(f)
	if err != nil {
		return settings{}, err
	}
	props, err := sdk.BindProperties(f, "semaphore", Properties{Replicas: leases.Replicas})
	if err != nil {
		return settings{}, err
	}
	props.Lease = cmp.Or(props.Lease, leases.Lease)
	return settings{props}.applyOptions(opts)
}

func (c *Client) getStore(replicaCount int) *store {
	s, ok := c.stores.Load(replicaCount)
	if !ok {
		replication := c.runtime.NewReplication("redis.semaphore.replicas (by default redis.lock.replicas)", replicaCount)
		s, _ = c.stores.LoadOrStore(replicaCount, &store{
			leaseType: c.runtime.NewLeaseType(sdk.LeaseConfig{
				Renew: renewScript, Replication: replication, ErrLost: ErrLost, LostEvent: "semaphore.lost",
			}),
			coalescer: sdk.NewCoalescer(c.runtime, sdk.CoalescerConfig[request, response]{
				BuildCommand: buildCommand, ParseReply: parseReply, Replication: replication,
			}),
		})
	}
	return s.(*store)
}

// Close fails waiters with [factory.ErrClosed], and ends every permit's context with a
// cause that is both that and [ErrLost]. It then waits for the holders to release: half
// of its time for functions inside Do, and 1 s for others. A permit that is still
// held after that expires with its lease. Close can be repeated.
func (c *Client) Close(ctx context.Context) error { return c.runtime.Close(ctx) }
