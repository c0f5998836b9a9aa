package collections

import (
	"fmt"
	"sync/atomic"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/sdk"
)

const replicasProperty = "redis.collections.replicas"

// Client opens collections and runs transactions. It is safe for concurrent use.
type Client struct {
	shared      *sharedState
	settings    settings
	replication *sdk.Replication
}

// sharedState belongs to all clients of one factory, so that they coalesce their
// reads, share their loads and invalidate each other's local caches.
type sharedState struct {
	rt          *sdk.Runtime
	readers     readers
	claims      *sdk.LeaseType
	sweeps      activeSweeps
	localCaches localRegistry

	publishDeniedLogged atomic.Bool
}

// New returns a client that works through f until f is closed. It opens no
// connection, and needs no Close of its own.
func New(f *factory.Factory, opts ...Option) (*Client, error) {
	c, err := newClient(f, opts)
	if err != nil {
		return nil, fmt.Errorf("collections: %w", err)
	}
	return c, nil
}

func newClient(f *factory.Factory, opts []Option) (*Client, error) {
	leaseProperties, err := sdk.BindLeaseProperties(f)
	if err != nil {
		return nil, err
	}
	defaults := DefaultProperties()
	defaults.Replicas = leaseProperties.Replicas
	bound, err := sdk.BindProperties(f, "collections", defaults)
	if err != nil {
		return nil, err
	}
	c := &Client{settings: settings{Properties: bound}.withOptions(opts)}
	if err := c.settings.Validate(); err != nil {
		return nil, err
	}
	if c.shared, err = sdk.GetShared(f, func() (*sharedState, error) { return newSharedState(f) }); err != nil {
		return nil, err
	}
	c.replication = c.shared.rt.NewReplication(replicasProperty, c.settings.Replicas)
	return c, nil
}

func newSharedState(f *factory.Factory) (*sharedState, error) {
	rt, err := sdk.NewRuntime(f)
	if err != nil {
		return nil, err
	}
	shared := &sharedState{
		rt:      rt,
		readers: newReaders(rt),
		claims:  rt.NewLeaseType(sdk.LeaseConfig{Renew: renewScript, ErrLost: errClaimLost, BestEffort: true, ReleaseOnClose: true}),
	}
	rt.OnClose(shared.localCaches.closeAll)
	return shared, nil
}

// reportPublishDenied counts a message that the server rejected, and logs the first.
func (s *sharedState) reportPublishDenied() {
	s.rt.CountEvent("collections.unannounced", 1)
	if !s.publishDeniedLogged.Swap(true) {
		s.rt.Logger().Warn("collections: the server refused to publish a change; " +
			"waiting callers will poll, and local caches of the same name are not invalidated")
	}
}
