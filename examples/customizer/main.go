// Command customizer changes the configuration in code, after the properties are bound.
package main

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/embedded"
	"github.com/rediboot/rediboot/properties"
)

// build stands for anything in the app's graph that a customizer needs.
type build struct{ version string }

func main() {
	autoconfig.New(
		autoconfig.Properties(properties.WithDefaults(map[string]string{"redis.embedded": "true"})),
		autoconfig.Redis, embedded.Module,
		fx.Supply(build{version: "1.4.2"}),

		// Listed first, but its order makes it run last.
		autoconfig.CustomizeFrom[factory.Config](addVersion).Order(10),
		autoconfig.Customize(func(c *factory.Config) { c.ClientName = "billing" }),

		fx.Invoke(func(lc fx.Lifecycle, app fx.Shutdowner, f *factory.Factory) {
			lc.Append(fx.StartHook(func(ctx context.Context) error {
				fmt.Println("client name:", f.Config().ClientName)
				return errors.Join(f.Client().Ping(ctx).Err(), app.Shutdown())
			}))
		}),
	).Run()
}

func addVersion(b build) factory.Customizer {
	return func(c *factory.Config) { c.ClientName += "-" + b.version }
}
