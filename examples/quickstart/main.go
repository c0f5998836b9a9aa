// Command quickstart has three workers share a lock, wait on a latch and subscribe to a topic.
//
// It runs on the embedded server. To run it on a real one, set REDIS_URL, or
// REDIS_SENTINEL_MASTER and REDIS_SENTINEL_NODES, or REDIS_CLUSTER_NODES.
package main

import (
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/fx"
	"golang.org/x/sync/errgroup"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/embedded"
	"github.com/rediboot/rediboot/modules/latch"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/modules/pubsub"
	"github.com/rediboot/rediboot/properties"
)

//go:embed application.yml
var files embed.FS

const (
	workers = 3
	rounds  = 10
)

func main() {
	autoconfig.New(
		autoconfig.Properties(properties.WithFS(files)),
		autoconfig.Redis,
		embedded.Module, lock.Module, latch.Module, pubsub.Module,
		fx.Invoke(func(lc fx.Lifecycle, app fx.Shutdowner, d demo) {
			lc.Append(fx.StartHook(func(ctx context.Context) error {
				return errors.Join(d.run(ctx), app.Shutdown())
			}))
		}),
	).Run()
}

// demo lists what is injected.
type demo struct {
	fx.In

	Factory *factory.Factory
	Redis   redis.UniversalClient
	Locks   *lock.Client
	Latches *latch.Client
	PubSub  *pubsub.Client
}

type result struct {
	Total int `json:"total"`
}

func (d demo) run(ctx context.Context) error {
	fmt.Println("mode:", d.Factory.Mode())

	// Names of this run alone, so that runs can share a server.
	name := "quickstart:" + rand.Text()
	counter := name + ":counter"
	mutex := d.Locks.Mutex(name + ":lock")
	finished := d.Latches.Latch(name + ":latch")
	results := pubsub.NewTopic[result](d.PubSub, name+":results")

	if err := d.Redis.Set(ctx, counter, 0, time.Minute).Err(); err != nil {
		return err
	}
	defer d.Redis.Del(ctx, counter)
	if _, err := finished.TrySetCount(ctx, workers); err != nil {
		return err
	}

	group, groupCtx := errgroup.WithContext(ctx)
	for id := 1; id <= workers; id++ {
		group.Go(func() error {
			ctx := groupCtx
			received := make(chan result, 1)
			subscription, err := results.Subscribe(ctx, func(_ context.Context, r result) { received <- r })
			if err != nil {
				return err
			}
			defer func() { _ = subscription.Close() }()

			for range rounds {
				if err := mutex.Do(ctx, func(ctx context.Context) error { return d.increment(ctx, counter) }); err != nil {
					return err
				}
			}
			fmt.Printf("lock: worker %d added %d to the counter\n", id, rounds)
			if err := finished.CountDown(ctx); err != nil {
				return err
			}

			select {
			case r := <-received:
				fmt.Printf("topic: worker %d heard that the total is %d\n", id, r.Total)
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}
	group.Go(func() error {
		if err := finished.Wait(groupCtx); err != nil {
			return err
		}
		fmt.Printf("latch: all %d workers have finished\n", workers)
		total, err := d.Redis.Get(groupCtx, counter).Int()
		if err != nil {
			return err
		}
		return results.Publish(groupCtx, result{Total: total})
	})
	return group.Wait()
}

// increment reads and then writes, which would lose updates without the lock.
func (d demo) increment(ctx context.Context, key string) error {
	n, err := d.Redis.Get(ctx, key).Int()
	if err != nil {
		return err
	}
	return d.Redis.Set(ctx, key, n+1, time.Minute).Err()
}
