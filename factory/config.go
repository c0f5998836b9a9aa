package factory

import (
	"context"
	"fmt"
	"log/slog"
	"net"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/router"
	"github.com/rediboot/rediboot/properties"
)

// Config is what a factory is built from: the properties, and what only code can set.
// The mode follows from the addresses, so a customizer can change it.
type Config struct {
	properties.Redis

	// Instance is the name under redis.instances, or empty for the default one. Changing it has no effect.
	Instance string
	// Logger defaults to slog.Default().
	Logger *slog.Logger

	// Dialer opens the plain socket to addr. TLS, if on, runs over it.
	Dialer func(ctx context.Context, network, addr string) (net.Conn, error)
	// Credentials and SentinelCredentials override the login properties. They are called for each new socket.
	Credentials         Credentials
	SentinelCredentials Credentials
	// Balancer overrides read-balancing.
	Balancer Balancer

	// Hooks see the commands of the client, of Watch and of borrowed connections, and every dial.
	Hooks []redis.Hook
	// OnOptions adjust the go-redis options of each node and sentinel, after all other settings.
	// Its pool and retry options have no effect, since the factory does both jobs itself.
	OnOptions []func(*redis.Options)
	// OnClient get the *redis.Client or *redis.ClusterClient behind Client, for
	// instrumentation that needs the concrete type. They must not keep it or send commands.
	OnClient []func(redis.UniversalClient)
	// Observer is notified of batches and of the modules' work.
	Observer Observer

	// EmbeddedServer serves the embedded mode. Package embedded sets it.
	EmbeddedServer EmbeddedServer
}

// Format prints the mode and addresses under every verb, and so never a secret.
func (c Config) Format(state fmt.State, _ rune) {
	_, _ = fmt.Fprintf(state, "redis %s %v", c.Mode(), c.Addresses())
}

// LogValue returns what Format prints.
func (c Config) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(c)) }

// Customizer changes a Config after the properties are bound.
type Customizer = func(*Config)

// Credentials returns the login for a new socket.
type Credentials func(ctx context.Context) (username, password string, err error)

type (
	// Balancer returns the index of the candidate that serves a read. It is called concurrently, with two or more.
	Balancer = router.Balancer
	// Candidate is a node that may serve a read: its Addr, whether it is the Master, and its Latency.
	Candidate = router.Candidate
	// Observer has three optional functions for telemetry: Start, Count and OnBatch. None gets a name or a value.
	Observer = router.Observer
)

// EmbeddedServer is a server inside the process. A factory that uses it closes it.
type EmbeddedServer interface {
	Dial(ctx context.Context) (net.Conn, error)
	Close() error
}

// Option configures New and Adopt.
type Option func(*settings)

type settings struct {
	instance    string
	customizers []Customizer
}

// WithInstance reads the properties under redis.instances.<name>.
func WithInstance(name string) Option { return func(s *settings) { s.instance = name } }

// WithCustomizer adds customizers. They run after the properties, in the order given.
func WithCustomizer(customizers ...Customizer) Option {
	return func(s *settings) { s.customizers = append(s.customizers, customizers...) }
}

// configure binds the properties and runs the customizers. A nil env gives the defaults.
func configure(env *properties.Environment, opts []Option) (Config, error) {
	var s settings
	for _, opt := range opts {
		opt(&s)
	}
	config := Config{Redis: properties.DefaultRedis(), Instance: s.instance, Logger: slog.Default()}
	if env != nil {
		var err error
		if config.Redis, err = env.Redis(s.instance); err != nil {
			return Config{}, err
		}
	}
	for _, customize := range s.customizers {
		customize(&config)
	}
	config.Instance = s.instance
	if config.Logger == nil {
		config.Logger = slog.Default()
	}
	if s.instance != "" {
		config.Logger = config.Logger.With("instance", s.instance)
	}
	return config, config.Validate()
}
