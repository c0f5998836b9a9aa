package standalone_test

import (
	"context"
	"fmt"

	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/standalone"
)

// An app that finds its own server provides it, and it replaces the configured address.
func ExampleConfig() {
	autoconfig.New(
		autoconfig.Properties(properties.WithEnv("REDIS_HOST=replaced.example.test")),
		autoconfig.Redis,
		fx.Supply(standalone.Config{Address: "cache.example.test:6380"}),
		// The app is only built here. It connects when it starts.
		fx.Invoke(func(f *factory.Factory) error {
			fmt.Println(f.Mode(), f.Config().Addresses())
			return f.Close(context.Background())
		}),
	)
	// Output: standalone [cache.example.test:6380]
}

// The nodes may come in any order: each is asked for its role.
func ExampleMasterReplicaConfig() {
	autoconfig.New(
		autoconfig.Properties(properties.WithEnv("REDIS_HOST=replaced.example.test")),
		autoconfig.Redis,
		fx.Supply(standalone.MasterReplicaConfig{Nodes: []string{"a.example.test:6379", "b.example.test:6379"}}),
		// The app is only built here. It connects when it starts.
		fx.Invoke(func(f *factory.Factory) error {
			fmt.Println(f.Mode(), f.Config().Addresses())
			return f.Close(context.Background())
		}),
	)
	// Output: master-replica [a.example.test:6379 b.example.test:6379]
}
