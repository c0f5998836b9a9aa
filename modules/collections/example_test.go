package collections_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/collections"
	"github.com/rediboot/rediboot/modules/embedded"
	"github.com/rediboot/rediboot/properties"
)

// newExampleClient runs on the embedded server, and returns the function that stops it.
func newExampleClient() (*collections.Client, func()) {
	env, err := properties.FromMap(map[string]string{"redis.embedded": "true"})
	exitOnError(err)
	f, err := factory.New(env, factory.WithCustomizer(embedded.Use))
	exitOnError(err)
	c, err := collections.New(f)
	exitOnError(err)
	return c, func() { exitOnError(f.Close(context.Background())) }
}

func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleNewMap() {
	c, stop := newExampleClient()
	defer stop()
	ctx := context.Background()

	type Product struct{ Cents int }
	products := collections.NewMap[string, Product](c, "products")
	exitOnError(products.Put(ctx, "tea", Product{Cents: 450}))

	fmt.Println(products.Get(ctx, "tea"))
	_, err := products.Get(ctx, "coffee")
	fmt.Println(errors.Is(err, collections.ErrNotFound))
	// Output:
	// {450} <nil>
	// true
}

func ExampleMapCache_GetOrLoad() {
	c, stop := newExampleClient()
	defer stop()

	rates := collections.NewMapCache[string, float64](c, "rates")
	for range 2 {
		fmt.Println(rates.GetOrLoad(context.Background(), "EUR", time.Minute, func(context.Context) (float64, error) {
			fmt.Println("loading")
			return 1.08, nil
		}))
	}
	// Output:
	// loading
	// 1.08 <nil>
	// 1.08 <nil>
}

func ExampleClient_Transact() {
	c, stop := newExampleClient()
	defer stop()
	ctx := context.Background()

	accounts := collections.NewMap[string, int](c, "accounts")
	exitOnError(accounts.PutAll(ctx, map[string]int{"ada": 100, "bob": 0}))
	for range 2 {
		fmt.Println(c.Transact(ctx, func(ctx context.Context) error {
			balances, err := accounts.GetAll(ctx, "ada", "bob")
			if err != nil {
				return err
			}
			if balances["ada"] < 70 {
				return errors.New("not enough money")
			}
			return accounts.PutAll(ctx, map[string]int{"ada": balances["ada"] - 70, "bob": balances["bob"] + 70})
		}))
	}
	fmt.Println(accounts.GetAll(ctx, "ada", "bob"))
	// Output:
	// <nil>
	// not enough money
	// map[ada:30 bob:70] <nil>
}
