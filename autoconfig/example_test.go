package autoconfig_test

import (
	"context"
	"fmt"
	"log"

	"github.com/redis/go-redis/v9"
	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/embedded"
	"github.com/rediboot/rediboot/properties"
)

func ExampleNew() {
	var rdb redis.UniversalClient
	app := autoconfig.New(
		autoconfig.Properties(properties.WithEnv("REDIS_EMBEDDED=true")),
		autoconfig.Redis, embedded.Module,
		autoconfig.Customize(func(c *factory.Config) { c.ClientName = "billing" }),
		fx.Populate(&rdb),
	)
	ctx := context.Background()
	if err := app.Start(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(rdb.Ping(ctx).Val())
	fmt.Println(app.Stop(ctx))
	// Output:
	// PONG
	// <nil>
}

func ExampleConfig() {
	type Search struct {
		Index    string
		PageSize int
	}
	autoconfig.New(
		autoconfig.Properties(properties.WithEnv("SEARCH_PAGE_SIZE=50")),
		autoconfig.Config("search", Search{Index: "products", PageSize: 10}),
		autoconfig.Customize(func(s *Search) { s.Index += "-v2" }),
		fx.Invoke(func(s Search) { fmt.Printf("%+v\n", s) }),
	)
	// Output: {Index:products-v2 PageSize:50}
}

func ExampleWhen() {
	autoconfig.New(
		autoconfig.Properties(properties.WithEnv("SPRING_PROFILES_ACTIVE=prod")),
		autoconfig.When(autoconfig.OnProfile("!prod"), fx.Supply("a fake")),
		autoconfig.Default(func() string { return "the real thing" }),
		fx.Invoke(func(s string, report *autoconfig.Report) { fmt.Print(s, "\n", report) }),
	)
	// Output:
	// the real thing
	// skipped: OnProfile(!prod): the active profiles are [prod]
	// applied: string: the app provides none
}
