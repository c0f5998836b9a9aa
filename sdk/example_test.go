package sdk_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/embedded"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/sdk"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func startRuntime() (rt *sdk.Runtime, stop func()) {
	env := must(properties.FromMap(map[string]string{"redis.embedded": "true", "redis.key-prefix": "shop:"}))
	f := must(factory.New(env, factory.WithCustomizer(embedded.Use, func(c *factory.Config) { c.Logger = slog.New(slog.DiscardHandler) })))
	return must(sdk.NewRuntime(f)), func() { _ = f.Close(context.Background()) }
}

func ExampleRuntime_RunScript() {
	rt, stop := startRuntime()
	defer stop()

	// It counts once even if its reply is lost, and returns once the replicas have it.
	script := sdk.NewScript(sdk.Deduplicated, `return redis.call('INCRBY', KEYS[1], ARGV[1])`)
	key := must(rt.BuildKey("visits"))
	call := sdk.ScriptCall{Keys: []string{key}, Args: []any{5}, Replication: rt.DefaultReplication()}
	fmt.Println(key, must(rt.RunScript(context.Background(), script, call).Int()))
	// Output: shop:visits 5
}

func ExampleCoalescer() {
	rt, stop := startRuntime()
	defer stop()
	ctx, key := context.Background(), must(rt.BuildKey("prices"))
	rt.RunCommand(ctx, sdk.Command{Key: key, Args: []any{"HSET", key, "tea", 3}})

	// Concurrent calls share one HMGET.
	type call = sdk.Call[string, int64]
	prices := sdk.NewCoalescer(rt, sdk.CoalescerConfig[string, int64]{
		BuildCommand: func(calls []*call) sdk.SharedCommand {
			command := sdk.SharedCommand{Args: []any{"HMGET", key}}
			for _, c := range calls {
				command.Args = append(command.Args, c.In)
			}
			return command
		},
		ParseReply: func(reply sdk.Values, calls []*call) {
			for i, c := range calls {
				c.Out = reply.Int(i)
			}
		},
	})
	fmt.Println(prices.Do(ctx, key, "tea"))
	// Output: 3 <nil>
}

func ExampleRuntime_WaitUntil() {
	rt, stop := startRuntime()
	defer stop()
	ctx, key := context.Background(), must(rt.BuildKey("ready"))
	channel := rt.BuildAuxiliaryKey(key, "changed")
	rt.StartTaskAfter(10*time.Millisecond, func(ctx context.Context) {
		script := sdk.NewScript(sdk.Idempotent, `redis.call('SET', KEYS[1], 1) return redis.call(ARGV[1], ARGV[2], '')`)
		rt.RunScript(ctx, script, sdk.ScriptCall{Keys: []string{key}, Args: []any{must(rt.GetPublishCommand(ctx)), channel}})
	})

	fmt.Println(rt.WaitUntil(ctx, sdk.WaitOptions{Queue: key, Channel: channel}, func(ctx context.Context) (sdk.Attempt, error) {
		exists, err := rt.RunCommand(ctx, sdk.Command{Key: key, Args: []any{"EXISTS", key}, Mode: sdk.ReadOnly}).Bool()
		return sdk.Attempt{Done: exists}, err
	}))
	// Output: <nil>
}
