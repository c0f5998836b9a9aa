package embedded_test

import (
	"context"
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/embedded"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

func startApp(t *testing.T, settings map[string]string, opts ...fx.Option) (rdb redis.UniversalClient) {
	t.Helper()
	env, err := properties.FromMap(settings)
	require.NoError(t, err)
	app := fxtest.New(t, autoconfig.Options(autoconfig.Redis, embedded.Module, fx.Supply(env), fx.Options(opts...), fx.Populate(&rdb)))
	t.Cleanup(app.RequireStart().RequireStop)
	return rdb
}

func TestEachAppHasItsOwnServerUnlessOneIsShared(t *testing.T) {
	t.Parallel()
	ctx, on := t.Context(), map[string]string{"redis.embedded": "true"}
	require.NoError(t, startApp(t, on).Set(ctx, "k", "own", 0).Err())
	assert.ErrorIs(t, startApp(t, on).Get(ctx, "k").Err(), redis.Nil)

	share := autoconfig.Customize(newServer(t).Share)
	require.NoError(t, startApp(t, on, share).Set(ctx, "k", "shared", 0).Err())
	assert.Equal(t, "shared", startApp(t, on, share).Get(ctx, "k").Val())
}

func TestAddressOutranksEmbedded(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t)
	settings := d.Properties()
	settings["redis.embedded"] = "true"
	require.NoError(t, startApp(t, settings).Set(t.Context(), "k", "real", 0).Err())
	assert.Equal(t, "real", d.Client().Get(t.Context(), "k").Val())
}

func ExampleUse() {
	ctx := context.Background()
	env, err := properties.FromMap(map[string]string{"redis.embedded": "true"})
	if err != nil {
		log.Fatal(err)
	}
	f, err := factory.New(env, factory.WithCustomizer(embedded.Use))
	if err != nil {
		log.Fatal(err)
	}
	if err := f.Start(ctx); err != nil {
		log.Fatal(err)
	}

	f.Client().Set(ctx, "code", "1234", time.Millisecond)
	time.Sleep(2 * time.Millisecond)
	fmt.Println(f.Client().Get(ctx, "code").Err())
	fmt.Println(f.Close(ctx))
	// Output:
	// redis: nil
	// <nil>
}
