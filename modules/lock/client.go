package lock

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/sdk"
)

// Properties are the keys under redis.lock.
type Properties = sdk.LeaseProperties

// DefaultProperties returns the settings of an app that sets no key.
func DefaultProperties() Properties { return sdk.DefaultLeaseProperties() }

// Option overrides a property.
type Option func(*Properties)

// WithLease sets how long a lock outlives its last renewal.
func WithLease(d time.Duration) Option {
	return func(p *Properties) { p.Lease = d }
}

// WithReplicas sets how many replicas must acknowledge a grant or renewal, and
// how long they may take. A count of -1 means every required replica.
func WithReplicas(count int, timeout time.Duration) Option {
	return func(p *Properties) { p.Replicas, p.ReplicaTimeout = count, timeout }
}

// Client creates locks. It is safe for concurrent use.
type Client struct {
	runtime   *sdk.Runtime
	kinds     kinds
	coalescer *sdk.Coalescer[request, response]
	defaults  leaseOptions

	// mu guards the re-entry state of all holds and grants.
	mu sync.Mutex
}

// New returns a client on f's connections. It closes when f does.
func New(f *factory.Factory, opts ...Option) (*Client, error) {
	runtime, err := sdk.NewRuntime(f, sdk.WithDurability(), sdk.WithLeaseProperties(func(p *Properties) {
		for _, opt := range opts {
			opt(p)
		}
	}))
	if err != nil {
		return nil, fmt.Errorf("lock: %w", err)
	}
	ttl := runtime.LeaseProperties().Lease
	return &Client{
		runtime:   runtime,
		kinds:     newKinds(runtime),
		coalescer: newCoalescer(runtime),
		defaults:  leaseOptions{ttl: ttl, ttlMillis: sdk.FormatMillis(ttl)},
	}, nil
}

// Close rejects new calls, fails waiters with factory.ErrClosed, and ends every hold's
// context with a cause that is both ErrLost and factory.ErrClosed. It then waits for the
// holders to unlock: half of its time for functions inside Do, and 1 s for others. A lock
// that is still held after that expires with its lease. Close can be repeated.
func (c *Client) Close(ctx context.Context) error { return c.runtime.Close(ctx) }
