package cluster_test

import (
	"context"
	"fmt"

	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/cluster"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/properties"
)

// An app that finds its own seeds provides them, and they replace the configured address.
func ExampleConfig() {
	autoconfig.New(
		autoconfig.Properties(properties.WithEnv("REDIS_HOST=replaced.example.test")),
		autoconfig.Redis,
		fx.Supply(cluster.Config{Nodes: []string{"a.example.test:7000", "b.example.test:7000"}}),
		// The app is only built here. It connects when it starts.
		fx.Invoke(func(f *factory.Factory) error {
			fmt.Println(f.Mode(), f.Config().Addresses())
			return f.Close(context.Background())
		}),
	)
	// Output: cluster [a.example.test:7000 b.example.test:7000]
}
