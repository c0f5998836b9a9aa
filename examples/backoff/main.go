// Command backoff provides its own go-redis client. That overrides the default one,
// and the lock module uses the app's. It needs a server: set CACHE_ADDRESS to its host:port.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/redis/go-redis/v9"
	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/modules/lock"
)

func main() {
	autoconfig.New(
		autoconfig.Redis, lock.Module,
		fx.Provide(newClient),
		fx.Invoke(func(lc fx.Lifecycle, app fx.Shutdowner, report *autoconfig.Report, own *redis.Client, locks *lock.Client) {
			lc.Append(fx.StartHook(func(ctx context.Context) error {
				fmt.Print(report)
				err := locks.Mutex("backoff").Do(ctx, func(ctx context.Context) error {
					found, err := own.Exists(ctx, "backoff").Result()
					fmt.Println("the app's own client sees the lock:", found == 1)
					return err
				})
				return errors.Join(err, app.Shutdown())
			}))
		}),
	).Run()
}

// newClient also closes the client, which stays the app's.
func newClient(lc fx.Lifecycle) (*redis.Client, error) {
	address := os.Getenv("CACHE_ADDRESS")
	if address == "" {
		return nil, errors.New("set CACHE_ADDRESS to the host:port of a Redis server")
	}
	client := redis.NewClient(&redis.Options{Addr: address})
	lc.Append(fx.StopHook(client.Close))
	return client, nil
}
