package latch_test

import (
	"context"
	"fmt"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/embedded"
	"github.com/rediboot/rediboot/modules/latch"
	"github.com/rediboot/rediboot/properties"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// connect returns a client on an embedded server, and the function that stops both.
func connect() (*latch.Client, func()) {
	env := must(properties.FromMap(map[string]string{"redis.embedded": "true"}))
	f := must(factory.New(env, factory.WithCustomizer(embedded.Use)))
	return must(latch.New(f)), func() { _ = f.Close(context.Background()) }
}

func ExampleLatch_Wait() {
	latches, stop := connect()
	defer stop()
	ctx, shards := context.Background(), latches.Latch("import")

	fmt.Println("began:", must(shards.TrySetCount(ctx, 3)))
	for range 3 {
		go func() { _ = shards.CountDown(ctx) }()
	}
	fmt.Println(shards.Wait(ctx), must(shards.Count(ctx)))
	// Output:
	// began: true
	// <nil> 0
}
