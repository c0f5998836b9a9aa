package factory_test

import (
	"context"
	"fmt"
	"log"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/embedded"
	"github.com/rediboot/rediboot/properties"
)

func Example() {
	ctx := context.Background()
	env, err := properties.FromMap(map[string]string{"redis.embedded": "true"}) // an app calls properties.Load
	if err != nil {
		log.Fatal(err)
	}
	f, err := factory.New(env, factory.WithCustomizer(embedded.Use, func(c *factory.Config) { c.ClientName = "billing" }))
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = f.Close(ctx) }()

	fmt.Println(f.Mode(), f.Client().Incr(ctx, "visits").Val())
	_ = f.WithConn(ctx, "visits", func(conn *factory.Conn) error {
		fmt.Println(conn.ClientGetName(ctx).Val())
		return nil
	})
	// Output:
	// embedded 1
	// billing
}
