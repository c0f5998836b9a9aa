package factory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/cluster"
	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/router"
	"github.com/rediboot/rediboot/internal/topology"
	"github.com/rediboot/rediboot/properties"
)

// Adopt returns a factory whose modules work through the app's own client, with their usual guarantees.
// It never closes that client. env supplies the modules' properties; its addresses and login are not used.
//
// own must be a *redis.Client, a *redis.ClusterClient or another factory's Client.
func Adopt(own redis.UniversalClient, env *properties.Environment, opts ...Option) (*Factory, error) {
	config, err := configure(env, opts)
	if err != nil {
		return nil, err
	}
	f := &Factory{env: env, config: &config, client: func() redis.UniversalClient { return own }}
	c := f.config
	c.Standalone, c.MasterReplica, c.Sentinel = properties.Standalone{}, properties.MasterReplica{}, properties.Sentinel{}
	c.Cluster.Nodes, c.Embedded, c.ReadFrom = nil, false, properties.ReadUpstream

	switch own := own.(type) {
	case *redis.Client:
		return f, f.adoptSingle(own)
	case *redis.ClusterClient:
		return f, f.adoptCluster(own)
	case *client:
		return f, f.adoptFactoryClient(own.factory)
	}
	return nil, &StartError{
		Description: fmt.Sprintf("The app's Redis client is a %T. Locks and the other modules must know which node holds a key "+
			"and that no command is sent twice, and this client tells them neither.", own),
		Action: "Provide a *redis.Client or a *redis.ClusterClient, and wrap it with hooks instead of another type.",
		Err:    ErrUnsupportedClient,
	}
}

func (f *Factory) adoptSingle(own *redis.Client) error {
	externalOptions := own.Options()
	f.config.Standalone.Address = externalOptions.Addr
	f.copySettings(externalOptions)
	return f.connect(router.Config{
		Source: f.source,
		Node: func(addr string, _ bool) node.Config {
			config := node.Config{Options: f.nodeOptions(addr, false), Pool: f.config.Pool}
			if addr == own.Options().Addr { // any other is a replica's
				config.Adopted = func(context.Context, bool) (*redis.Client, error) { return own, nil }
			}
			return config
		},
	})
}

// copySettings lets borrowed connections, which stay in a pool of ours, reach the same server as the app's client.
func (f *Factory) copySettings(externalOptions *redis.Options) {
	f.config.OnOptions = append(slices.Clip(f.config.OnOptions), func(o *redis.Options) {
		o.Network, o.Dialer, o.TLSConfig, o.OnConnect = externalOptions.Network, externalOptions.Dialer, externalOptions.TLSConfig, externalOptions.OnConnect
		o.DB, o.Protocol, o.ClientName = externalOptions.DB, externalOptions.Protocol, externalOptions.ClientName
		o.Username, o.Password = externalOptions.Username, externalOptions.Password
		o.CredentialsProvider, o.CredentialsProviderContext = externalOptions.CredentialsProvider, externalOptions.CredentialsProviderContext
		o.StreamingCredentialsProvider = externalOptions.StreamingCredentialsProvider
	})
}

func (f *Factory) adoptCluster(own *redis.ClusterClient) error {
	externalOptions := own.Options()
	f.config.Cluster.Nodes = externalOptions.Addrs
	f.copySettings(&redis.Options{
		Network: "tcp", Dialer: externalOptions.Dialer, TLSConfig: externalOptions.TLSConfig, OnConnect: externalOptions.OnConnect,
		Protocol: externalOptions.Protocol, ClientName: externalOptions.ClientName, Username: externalOptions.Username, Password: externalOptions.Password,
		CredentialsProvider: externalOptions.CredentialsProvider, CredentialsProviderContext: externalOptions.CredentialsProviderContext,
		StreamingCredentialsProvider: externalOptions.StreamingCredentialsProvider,
	})
	shards := &adoptedShards{cluster: own}
	config := router.Config{
		Source: f.source,
		Node: func(addr string, _ bool) node.Config {
			return node.Config{
				Options: f.nodeOptions(addr, false), Pool: f.config.Pool,
				Adopted: func(ctx context.Context, needsRefresh bool) (*redis.Client, error) {
					return shards.get(ctx, addr, needsRefresh)
				},
			}
		},
	}
	if externalOptions.ClusterSlots != nil {
		f.config.Cluster.Nodes, config.Unsharded = []string{"ClusterSlots"}, true
		getSlots := func(ctx context.Context) (_ []redis.ClusterSlot, err error) {
			defer rediserr.RecoverPanic(&err)
			return externalOptions.ClusterSlots(ctx)
		}
		config.Source = func(_, _ topology.Nodes) topology.Source { return cluster.NewFromSlotsFunc(getSlots) }
	}
	if len(f.config.Cluster.Nodes) == 0 {
		return fmt.Errorf("factory: %w: the cluster client has no address", ErrUnsupportedClient)
	}
	return f.connect(config)
}

// adoptFactoryClient opens connections of its own with the settings of other, so that each can close without the other.
func (f *Factory) adoptFactoryClient(other *Factory) error {
	prefix := f.config.KeyPrefix
	f.config.Redis, f.config.KeyPrefix = other.config.Redis, prefix
	return f.connect(router.Config{
		Source: f.source,
		Node: func(addr string, sentinel bool) node.Config {
			return node.Config{Options: other.nodeOptions(addr, sentinel), Pool: f.config.Pool}
		},
	})
}

// adoptedShards finds the node clients inside an app's cluster client.
type adoptedShards struct {
	cluster *redis.ClusterClient
	byAddr  sync.Map
}

// get returns the client of the node at addr. go-redis ignores cancellation, so it reloads on another goroutine.
func (s *adoptedShards) get(ctx context.Context, addr string, needsRefresh bool) (*redis.Client, error) {
	if known, ok := s.byAddr.Load(addr); ok && !needsRefresh {
		return known.(*redis.Client), nil
	}
	var client *redis.Client
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		client, err = s.reloadClient(ctx, addr)
	}()
	select {
	case <-done:
		return client, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *adoptedShards) reloadClient(ctx context.Context, addr string) (_ *redis.Client, err error) {
	defer rediserr.RecoverPanic(&err) // ForEachShard runs the hooks of the client
	s.byAddr.Delete(addr)
	seed := slices.Contains(s.cluster.Options().Addrs, addr)
	err = s.cluster.ForEachShard(ctx, func(_ context.Context, shard *redis.Client) error {
		s.byAddr.Store(shard.Options().Addr, shard)
		if seed { // it may have another address in the cluster layout, and any node can return the layout
			s.byAddr.LoadOrStore(addr, shard)
		}
		return nil
	})
	if known, ok := s.byAddr.Load(addr); ok {
		return known.(*redis.Client), nil
	}
	return nil, cmp.Or(err, errors.New("the app's cluster client does not know this node"))
}
