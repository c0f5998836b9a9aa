package pubsub_test

import (
	"context"
	"fmt"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/embedded"
	"github.com/rediboot/rediboot/modules/pubsub"
	"github.com/rediboot/rediboot/properties"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// newEmbeddedClient returns a client on an embedded server, and the function that stops both.
func newEmbeddedClient() (*pubsub.Client, func()) {
	env := must(properties.FromMap(map[string]string{"redis.embedded": "true"}))
	f := must(factory.New(env, factory.WithCustomizer(embedded.Use)))
	return must(pubsub.New(f)), func() { _ = f.Close(context.Background()) }
}

func ExampleTopic_Subscribe() {
	client, stop := newEmbeddedClient()
	defer stop()
	type Order struct{ ID int }
	ctx, orders := context.Background(), pubsub.NewTopic[Order](client, "orders")

	received := make(chan Order)
	sub := must(orders.Subscribe(ctx, func(_ context.Context, o Order) { received <- o }))
	defer sub.Close()

	fmt.Println(orders.Publish(ctx, Order{ID: 7}))
	fmt.Println(<-received)
	// Output:
	// <nil>
	// {7}
}

func ExamplePattern_Messages() {
	client, stop := newEmbeddedClient()
	defer stop()
	ctx := context.Background()
	readings := must(pubsub.NewPattern[float64](client, "sensors.*").Messages(ctx))

	_ = pubsub.NewTopic[float64](client, "sensors.roof").Publish(ctx, 21.5)
	for m, err := range readings {
		if err != nil {
			continue // a gap, a drop or a bad message
		}
		fmt.Println(m.Topic, m.Value)
		break
	}
	// Output: sensors.roof 21.5
}
