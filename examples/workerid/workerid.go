// Package workerid gives each process a small number that no other live process
// has, such as the worker id of a Snowflake generator. It is an example of a
// third party's module, and uses only rediboot's public API.
package workerid

import (
	"context"
	"embed"
	"errors"
	"fmt"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/sdk"
)

// Module provides a *Client.
var Module = autoconfig.RedisModule(New, autoconfig.WithProperties(section, defaults))

const section = "workerid"

// Properties are the keys under redis.workerid.
type Properties struct {
	// MaxWorkers is the number of ids in each pool.
	MaxWorkers int
}

var defaults = Properties{MaxWorkers: 1024}

// Validate is called when the properties are bound.
func (p Properties) Validate() error {
	if p.MaxWorkers < 1 {
		return fmt.Errorf("max-workers must be at least 1, not %d", p.MaxWorkers)
	}
	return nil
}

// ErrLost is the cause with which the context of a lost id ends.
var ErrLost = errors.New("workerid: the id's lease is lost")

//go:embed lua
var luaFiles embed.FS

var (
	acquireScript = sdk.NewScript(sdk.Idempotent, sdk.LuaHelpers, sdk.ReadLua(luaFiles, "acquire"))
	renewScript   = sdk.NewScript(sdk.Idempotent, sdk.LuaHelpers, sdk.ReadLua(luaFiles, "renew"))
	releaseScript = sdk.NewScript(sdk.Idempotent, sdk.ReadLua(luaFiles, "release"))
)

// Client allocates ids. It is safe for concurrent use.
type Client struct {
	properties Properties
	runtime    *sdk.Runtime
	leases     *sdk.LeaseType
}

// New returns a client on f, which closes it.
func New(f *factory.Factory, opts ...sdk.RuntimeOption) (*Client, error) {
	properties, err := sdk.BindProperties(f, section, defaults)
	if err != nil {
		return nil, err
	}
	rt, err := sdk.NewRuntime(f, append(opts, sdk.WithDurability())...)
	if err != nil {
		return nil, err
	}
	leases := rt.NewLeaseType(sdk.LeaseConfig{
		Renew: renewScript, Replication: rt.DefaultReplication(), ErrLost: ErrLost, LostEvent: "workerid.lost",
	})
	return &Client{properties, rt, leases}, nil
}

// Close ends the context of every id, and waits briefly for their holders to release them.
func (c *Client) Close(ctx context.Context) error { return c.runtime.Close(ctx) }

// Acquire waits for the lowest free id in pool. The id is valid until the lease's context ends.
func (c *Client) Acquire(ctx context.Context, pool string) (id int, lease *sdk.Lease, err error) {
	ctx, end := c.runtime.ObserveOperation(ctx, "workerid.acquire")
	defer func() { end(err) }()
	key, err := c.runtime.BuildKey(pool)
	if err != nil {
		return 0, nil, err
	}
	keys := []string{c.runtime.BuildAuxiliaryKey(key, "workerid-deadlines"), c.runtime.BuildAuxiliaryKey(key, "workerid-ids")}
	ttl := c.runtime.LeaseProperties().Lease

	lease, err = c.leases.AcquireLease(ctx, sdk.LeaseRequest{
		Keys: keys, TTL: ttl, Wait: sdk.WaitOptions{Queue: key},
		Acquire: func(ctx context.Context, owner string) (_ sdk.Attempt, err error) {
			id, err = c.runtime.RunScript(ctx, acquireScript, sdk.ScriptCall{
				Keys: keys, Args: []any{owner, sdk.FormatMillis(ttl), c.properties.MaxWorkers}, Replication: c.runtime.DefaultReplication(),
			}).Int()
			return sdk.Attempt{Done: err == nil && id >= 0}, err
		},
		Release: func(ctx context.Context, owner string) (sdk.ReleaseResult, error) {
			wasHeld, err := c.runtime.RunScript(ctx, releaseScript, sdk.ScriptCall{Keys: keys, Args: []any{owner}}).Bool()
			return sdk.ReleaseResult{WasHeld: wasHeld}, err
		},
	})
	return id, lease, err
}
