// Command instances uses two servers, each with its own properties, customizers and modules.
package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/embedded"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/properties"
)

//go:embed application.yml
var files embed.FS

func main() {
	autoconfig.New(
		autoconfig.Properties(properties.WithFS(files)),
		embedded.Module,

		autoconfig.Redis.For("cache"),
		autoconfig.Customize(func(c *factory.Config) { c.Retry.Attempts = 0 }).For("cache"),

		autoconfig.Redis.For("jobs"), lock.Module.For("jobs"),

		fx.Invoke(func(lc fx.Lifecycle, app fx.Shutdowner, s servers) {
			lc.Append(fx.StartHook(func(ctx context.Context) error {
				return errors.Join(s.run(ctx), app.Shutdown())
			}))
		}),
	).Run()
}

// servers picks each instance by its fx name.
type servers struct {
	fx.In

	Cache redis.UniversalClient `name:"cache"`
	Jobs  redis.UniversalClient `name:"jobs"`
	Locks *lock.Client          `name:"jobs"`
}

func (s servers) run(ctx context.Context) error {
	return s.Locks.Mutex("report").Do(ctx, func(ctx context.Context) error {
		if err := s.Cache.Set(ctx, "page", "hello", time.Minute).Err(); err != nil {
			return err
		}
		for _, key := range []string{"page", "report"} {
			inCache, inJobs := s.Cache.Exists(ctx, key), s.Jobs.Exists(ctx, key)
			if err := errors.Join(inCache.Err(), inJobs.Err()); err != nil {
				return err
			}
			fmt.Printf("%s: in cache %t, in jobs %t\n", key, inCache.Val() == 1, inJobs.Val() == 1)
		}
		return nil
	})
}
