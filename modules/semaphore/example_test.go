package semaphore_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/embedded"
	"github.com/rediboot/rediboot/modules/semaphore"
	"github.com/rediboot/rediboot/properties"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// connect returns a client on an embedded server, and the function that stops both.
func connect() (*semaphore.Client, func()) {
	env := must(properties.FromMap(map[string]string{"redis.embedded": "true"}))
	f := must(factory.New(env, factory.WithCustomizer(embedded.Use)))
	return must(semaphore.New(f)), func() { _ = f.Close(context.Background()) }
}

func ExampleSemaphore_Do() {
	semaphores, stop := connect()
	defer stop()
	exports := semaphores.Semaphore("exports", 3)

	err := exports.Do(context.Background(), func(ctx context.Context) error {
		fmt.Printf("%+v\n", must(exports.Status(ctx)))
		return nil
	})
	fmt.Println(err)
	// Output:
	// {Limit:3 Held:1 Free:2}
	// <nil>
}

func ExampleSemaphore_TryAcquire() {
	semaphores, stop := connect()
	defer stop()
	ctx, exports := context.Background(), semaphores.Semaphore("exports", 1)

	permit := must(exports.TryAcquire(ctx))
	_, err := exports.TryAcquire(ctx)
	fmt.Println("full:", errors.Is(err, semaphore.ErrNoPermit))
	fmt.Println(permit.Release(ctx))
	fmt.Println(permit.Release(ctx))
	// Output:
	// full: true
	// <nil>
	// semaphore: the permit is already released
}
