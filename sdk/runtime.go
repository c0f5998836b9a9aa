package sdk

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/router"
	"github.com/rediboot/rediboot/sdk/internal/lease"
	"github.com/rediboot/rediboot/sdk/internal/subs"
)

// Runtime connects one module client to a factory, and owns that client's tasks,
// waiters and leases. It is safe for concurrent use.
type Runtime struct {
	router        *router.Router
	engine        *lease.Engine
	subscriptions *subs.Manager
	options       runtimeOptions
	keyPrefix     string

	idPrefix string
	lastID   atomic.Uint64
	// resendCount rises whenever a command of this Runtime is sent a second time.
	resendCount atomic.Uint64
	mayEvict    atomic.Bool

	lifecycle

	// mu guards queues and claims, with all their mutable fields.
	mu     sync.Mutex
	queues map[string]*waitQueue
	claims map[*claim]struct{}
}

// RuntimeOption configures [NewRuntime].
type RuntimeOption func(*runtimeOptions)

type runtimeOptions struct {
	leases  LeaseProperties
	durable bool
}

// WithLeaseProperties overrides values that were bound from redis.lock.
func WithLeaseProperties(override func(*LeaseProperties)) RuntimeOption {
	return func(o *runtimeOptions) { override(&o.leases) }
}

// WithDurability declares that the module promises exclusion or durability. It
// then fails at start-up on a server that may evict any key, as [Runtime.CheckDurability] does.
func WithDurability() RuntimeOption {
	return func(o *runtimeOptions) { o.durable = true }
}

// NewRuntime returns a Runtime that f closes, unless it is closed earlier. It
// opens no connection. Call it last in a constructor, so that no error leaves it open.
func NewRuntime(f *factory.Factory, opts ...RuntimeOption) (*Runtime, error) {
	leases, err := BindLeaseProperties(f)
	if err != nil {
		return nil, err
	}
	options := runtimeOptions{leases: leases}
	for _, opt := range opts {
		opt(&options)
	}
	if err := options.leases.Validate(); err != nil {
		return nil, err
	}

	r := router.From(f)
	rt := &Runtime{
		// The factory closes the newest first, so these two outlive the Runtime.
		router: r, engine: lease.Of(r), subscriptions: subs.Of(r),
		options: options, keyPrefix: r.Config().KeyPrefix,
		// 80 random bits. Lua hashes every byte only of strings under 32 bytes.
		idPrefix: NewID()[:16] + ":",
		queues:   map[string]*waitQueue{},
		claims:   map[*claim]struct{}{},
	}
	if options.durable {
		if err := rt.requireDurability(); err != nil {
			return nil, err
		}
	}
	rt.initLifecycle()
	return rt, nil
}

// GetShared returns the factory's one value of type T, which build creates on the
// first call. It is for state that all clients of a module on one factory share.
func GetShared[T any](f *factory.Factory, build func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	shared := router.Shared(router.From(f), func() result {
		value, err := build()
		return result{value, err}
	})
	return shared.value, shared.err
}

// Logger returns the app's logger.
func (rt *Runtime) Logger() *slog.Logger { return rt.router.Logger() }

// ObserveOperation reports the start of an operation, such as "lock.acquire", to
// the app's telemetry. Call end with its result. operation must hold no user data.
func (rt *Runtime) ObserveOperation(ctx context.Context, operation string) (_ context.Context, end func(error)) {
	return rt.router.Observe(ctx, operation)
}

// CountEvent adds count to the telemetry counter of an event, such as "lock.lost".
func (rt *Runtime) CountEvent(event string, count int64) { rt.router.Count(event, count) }
