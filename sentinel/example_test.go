package sentinel_test

import (
	"context"
	"fmt"

	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/sentinel"
)

// An app that finds its own sentinels provides them, and they replace the configured address.
func ExampleConfig() {
	autoconfig.New(
		autoconfig.Properties(properties.WithEnv("REDIS_HOST=replaced.example.test")),
		autoconfig.Redis,
		fx.Supply(sentinel.Config{Master: "orders", Nodes: []string{"a.example.test:26379", "b.example.test:26379"}}),
		// The app is only built here. It connects when it starts.
		fx.Invoke(func(f *factory.Factory) error {
			fmt.Println(f.Mode(), f.Config().Addresses())
			return f.Close(context.Background())
		}),
	)
	// Output: sentinel [a.example.test:26379 b.example.test:26379]
}
