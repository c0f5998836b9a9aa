package factory

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/cluster"
	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/router"
	"github.com/rediboot/rediboot/internal/topology"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/sentinel"
	"github.com/rediboot/rediboot/standalone"
)

// Factory owns the connections to one deployment. It is safe for concurrent use.
type Factory struct {
	routerHandle

	env *properties.Environment
	// config is a pointer, so that formatting a struct that holds the factory cannot print a password.
	config *Config
	router *router.Router
	hooks  hooks
	client func() redis.UniversalClient

	mu sync.Mutex
	// owned are closed after the router.
	owned []func() error

	closeOnce sync.Once
	closeErr  error
}

// routerHandle lets package sdk reach the router.
type routerHandle = router.Handle

// New returns a factory for the deployment that env describes, or for localhost if env is nil.
// It opens nothing: the first command connects, and so does Start.
func New(env *properties.Environment, opts ...Option) (*Factory, error) {
	config, err := configure(env, opts)
	if err != nil {
		return nil, err
	}
	f := &Factory{env: env, config: &config}
	if config.Mode() == properties.ModeEmbedded {
		if config.EmbeddedServer == nil {
			return nil, &StartError{
				Description: "redis.embedded is true, but the embedded server is not part of this program.",
				Action:      "Add embedded.Module (or the customizer embedded.Use), or configure the address of a server.",
			}
		}
		config.Logger.Warn("using the embedded Redis server: data lives in this process only, and is shared with no other")
		f.addCloser(config.EmbeddedServer.Close)
	}
	f.client = sync.OnceValue(f.newClient)
	return f, f.connect(router.Config{
		Node: func(addr string, sentinel bool) node.Config {
			return node.Config{Options: f.nodeOptions(addr, sentinel), Pool: config.Pool}
		},
		Source: f.source,
	})
}

// connect makes the router from the part of its config that New and Adopt differ in.
func (f *Factory) connect(config router.Config) (err error) {
	config.Redis, config.Logger = f.config.Redis, f.config.Logger
	config.Observer, config.Balancer = f.config.Observer, f.config.Balancer
	f.router, err = router.New(config)
	f.routerHandle = router.NewHandle(f.router)
	f.hooks.init(f.config.Hooks)
	return err
}

func (f *Factory) source(nodes, sentinels topology.Nodes) topology.Source {
	readReplicas := router.ReadsReplicas(f.config.ReadFrom)
	switch f.config.Mode() {
	case properties.ModeSentinel:
		return sentinel.New(f.config.Sentinel, sentinels, nodes, readReplicas)
	case properties.ModeCluster:
		return cluster.New(f.config.Cluster, nodes, readReplicas)
	case properties.ModeEmbedded:
		return standalone.New([]string{embeddedAddr}, nodes)
	default:
		return standalone.New(f.config.Addresses(), nodes)
	}
}

func (f *Factory) addCloser(closer func() error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.owned = append(f.owned, closer)
}

// Client returns the shared client, or the adopted one. Closing the shared client does nothing: close the factory.
func (f *Factory) Client() redis.UniversalClient { return f.client() }

// Mode returns the topology in use.
func (f *Factory) Mode() properties.Mode { return f.config.Mode() }

// Config returns the configuration as the customizers left it.
func (f *Factory) Config() Config { return *f.config }

// Environment returns the properties that the factory was built from. It may be nil.
func (f *Factory) Environment() *properties.Environment { return f.env }

// Instance returns the factory's name under redis.instances, or "" for the default one.
func (f *Factory) Instance() string { return f.config.Instance }

// Format prints the mode and addresses under every verb, and so never a secret.
func (f *Factory) Format(state fmt.State, verb rune) { f.config.Format(state, verb) }

// Bind returns the properties of a module for the instance that f serves.
func Bind[T any](f *Factory, module string, defaults T) (T, error) {
	return properties.BindModule(f.env, f.config.Instance, module, defaults)
}

// OnClose registers hook to run in the modules' phase of Close, newest first, while connections still work.
func (f *Factory) OnClose(hook func(context.Context) error) (unregister func()) {
	return f.router.OnClose(hook)
}

// Close stops the modules, which release what they hold, then refuses new
// commands, lets accepted ones finish and closes every connection. It returns
// by the end of ctx or of shutdown-timeout, and can be repeated.
func (f *Factory) Close(ctx context.Context) error {
	f.closeOnce.Do(func() {
		if f.config.ShutdownTimeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, f.config.ShutdownTimeout)
			defer cancel()
		}
		errs := []error{f.router.Close(ctx)}
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, closer := range f.owned {
			errs = append(errs, closer())
		}
		f.closeErr = errors.Join(errs...)
	})
	return f.closeErr
}
