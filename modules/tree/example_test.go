package tree_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/embedded"
	"github.com/rediboot/rediboot/modules/tree"
	"github.com/rediboot/rediboot/properties"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// newEmbeddedClient returns a client on an embedded server, and the function that stops both.
func newEmbeddedClient() (*tree.Client, func()) {
	server := new(embedded.Server)
	env := must(properties.FromMap(map[string]string{"redis.embedded": "true"}))
	f := must(factory.New(env, factory.WithCustomizer(server.Share)))
	return must(tree.New(f)), func() {
		_ = f.Close(context.Background())
		_ = server.Close()
	}
}

func ExampleTree_Set() {
	trees, stop := newEmbeddedClient()
	defer stop()
	ctx, t := context.Background(), trees.Tree("shop")

	must(t.Create(ctx, "/config/limit", []byte("10"), tree.MakeParents()))
	read := must(t.Get(ctx, "/config/limit"))
	fmt.Println(string(must(t.Set(ctx, read.Path, []byte("20"), read.Version)).Data))

	_, err := t.Set(ctx, read.Path, []byte("30"), read.Version)
	fmt.Println("stale:", errors.Is(err, tree.ErrBadVersion))
	// Output:
	// 20
	// stale: true
}

func ExampleTree_Register() {
	trees, stop := newEmbeddedClient()
	defer stop()
	ctx, t := context.Background(), trees.Tree("shop")
	w := must(t.Watch(ctx, "/", tree.Subtree()))
	defer w.Close()

	registration := must(t.Register(ctx, func(ctx context.Context) error {
		_, err := t.Create(ctx, "/api-", []byte("10.0.0.1:80"), tree.Ephemeral(), tree.Sequential())
		return err
	}))
	_ = registration.Close(ctx)

	for range 2 {
		event := must(w.Next(ctx))
		fmt.Println(event.Type, event.Path)
	}
	// Output:
	// created /api-0000000000
	// deleted /api-0000000000
}
