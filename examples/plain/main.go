// Command plain wires the plain constructors with fx.Provide, without autoconfig.
// It needs a server: set REDIS_URL.
package main

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/fx"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/properties"
)

func main() {
	fx.New(
		fx.Provide(properties.Load, factory.New, lock.New),
		fx.Invoke(manage, run),
	).Run()
}

// manage uses two hooks, because fx does not stop a hook whose start failed.
// Closing the factory also closes its modules.
func manage(lc fx.Lifecycle, f *factory.Factory) {
	lc.Append(fx.StopHook(f.Close))
	lc.Append(fx.StartHook(f.Start))
}

func run(lc fx.Lifecycle, app fx.Shutdowner, f *factory.Factory, locks *lock.Client) {
	lc.Append(fx.StartHook(func(ctx context.Context) error {
		err := locks.Mutex("plain").Do(ctx, func(context.Context) error {
			fmt.Printf("holding the lock in %s mode\n", f.Mode())
			return nil
		})
		return errors.Join(err, app.Shutdown())
	}))
}
