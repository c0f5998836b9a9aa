package lock_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/embedded"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/properties"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// connect returns a client on an embedded server, and the function that stops both.
func startClient() (*lock.Client, func()) {
	env := must(properties.FromMap(map[string]string{"redis.embedded": "true"}))
	f := must(factory.New(env, factory.WithCustomizer(embedded.Use)))
	return must(lock.New(f)), func() { _ = f.Close(context.Background()) }
}

func ExampleMutex_Do() {
	locks, stop := startClient()
	defer stop()
	ctx, order := context.Background(), locks.Mutex("order:7")

	err := order.Do(ctx, func(held context.Context) error {
		_, err := order.TryLock(ctx)
		fmt.Println("with another context:", err)
		return order.Do(held, func(context.Context) error {
			fmt.Println("with the hold's context: re-entered")
			return nil
		})
	})
	fmt.Println(err)
	// Output:
	// with another context: lock: held by another
	// with the hold's context: re-entered
	// <nil>
}

func ExampleClient_Fenced() {
	locks, stop := startClient()
	defer stop()
	ctx := context.Background()

	var lastToken int64
	for range 2 {
		hold := must(locks.Fenced("ledger").Lock(ctx))
		fmt.Println(hold.Token() > lastToken, hold.Unlock(ctx))
		lastToken = hold.Token()
	}
	// Output:
	// true <nil>
	// true <nil>
}

func ExampleHold_Context() {
	locks, stop := startClient()
	defer stop()
	ctx := context.Background()

	hold := must(locks.Mutex("report").WithFixedLease(300 * time.Millisecond).Lock(ctx))
	<-hold.Context().Done()
	fmt.Println(context.Cause(hold.Context()), errors.Is(hold.Unlock(ctx), lock.ErrLost))
	// Output: lock: lost true
}

func ExampleRWMutex_Read() {
	locks, stop := startClient()
	defer stop()
	ctx, catalog := context.Background(), locks.ReadWrite("catalog")

	writing := must(catalog.Write().Lock(ctx))
	reading := must(catalog.Read().Lock(writing.Context()))
	fmt.Println("downgraded:", writing.Unlock(ctx))

	_, err := catalog.Write().Lock(reading.Context())
	fmt.Println("upgrade refused:", errors.Is(err, lock.ErrUpgrade), reading.Unlock(ctx))
	// Output:
	// downgraded: <nil>
	// upgrade refused: true <nil>
}

func ExampleElection_Run() {
	locks, stop := startClient()
	defer stop()
	scheduler := locks.Election("scheduler", "node-1")

	err := scheduler.Run(context.Background(), func(ctx context.Context) error {
		fmt.Println("leader:", must(scheduler.Leader(ctx)))
		return nil
	})
	fmt.Println(err)
	// Output:
	// leader: node-1
	// <nil>
}
