package tree

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/sdk"
)

// Client opens trees and owns their sessions. It is safe for concurrent use.
type Client struct {
	factory *factory.Factory
	runtime *sdk.Runtime
	props   Properties

	mu              sync.Mutex
	policies        map[int]*writePolicy // by replica count
	defaultSessions map[defaultSessionKey]*Session
	logReaders      map[string]*logReader // by tree name
}

// writePolicy is the acknowledgement that a tree's writes and session renewals need.
type writePolicy struct {
	replication *sdk.Replication
	sessions    *sdk.LeaseType
}

// New returns a client that works through f. It opens no connection. When f is
// closed, the client's sessions end and their nodes are removed.
func New(f *factory.Factory, opts ...Option) (*Client, error) {
	leases, leaseErr := sdk.BindLeaseProperties(f)
	defaults := DefaultProperties()
	defaults.Replicas = leases.Replicas
	props, treeErr := sdk.BindProperties(f, "tree", defaults)
	if err := errors.Join(treeErr, leaseErr); err != nil {
		return nil, fmt.Errorf("tree: %w", err)
	}
	s := settings{tree: props, leases: leases}
	for _, opt := range opts {
		opt(&s)
	}
	if err := errors.Join(s.tree.Validate(), s.leases.Validate()); err != nil {
		return nil, fmt.Errorf("tree: %w", err)
	}

	rt, err := sdk.NewRuntime(f, sdk.WithDurability(), sdk.WithLeaseProperties(func(p *sdk.LeaseProperties) { *p = s.leases }))
	if err != nil {
		return nil, fmt.Errorf("tree: %w", err)
	}
	return &Client{
		factory: f, runtime: rt, props: s.tree,
		policies:        map[int]*writePolicy{},
		defaultSessions: map[defaultSessionKey]*Session{},
		logReaders:      map[string]*logReader{},
	}, nil
}

func (c *Client) getPolicy(replicaCount int) *writePolicy {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.policies[replicaCount] == nil {
		replication := c.runtime.NewReplication("redis.tree.replicas", replicaCount)
		c.policies[replicaCount] = &writePolicy{replication, c.runtime.NewLeaseType(sdk.LeaseConfig{
			Renew:          renewScript,
			Replication:    replication,
			ErrLost:        ErrSessionExpired,
			ErrClosed:      ErrSessionClosed,
			LostEvent:      "tree.session.expired",
			ReleaseOnClose: true,
		})}
	}
	return c.policies[replicaCount]
}

// Close ends the client's sessions, registrations and watchers, and removes the sessions'
// nodes. Closing the factory does the same. It may be called again.
func (c *Client) Close(ctx context.Context) error { return c.runtime.Close(ctx) }
