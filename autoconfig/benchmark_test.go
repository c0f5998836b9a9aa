package autoconfig_test

import (
	"fmt"
	"reflect"
	"testing"
	"testing/fstest"

	"github.com/redis/go-redis/v9"
	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/latch"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/modules/pubsub"
	"github.com/rediboot/rediboot/properties"
)

const typicalFile = `
spring:
  application:
    name: billing
  data:
    redis:
      host: 127.0.0.1
      password: ${BILLING_PASSWORD:none}
      timeout: 2s
      lettuce:
        pool:
          max-active: 32
      lock:
        lease: 20s
---
spring.config.activate.on-profile: prod
spring.data.redis.cluster.nodes: 127.0.0.1:7000,127.0.0.1:7001
`

// newConstructors returns n constructors of distinct types, and a function that takes all of their results.
func newConstructors(n int) (all []any, consumer any) {
	var types []reflect.Type
	for i := range n {
		t := reflect.PointerTo(reflect.StructOf([]reflect.StructField{{Name: fmt.Sprint("F", i), Type: reflect.TypeFor[int]()}}))
		var in []reflect.Type
		if i > 0 {
			in = types[i-1:]
		}
		all = append(all, reflect.MakeFunc(reflect.FuncOf(in, []reflect.Type{t}, false), func([]reflect.Value) []reflect.Value {
			return []reflect.Value{reflect.New(t.Elem())}
		}).Interface())
		types = append(types, t)
	}
	// Each depends on the one before, so the last builds them all.
	return all, reflect.MakeFunc(reflect.FuncOf(types[n-1:], nil, false), func([]reflect.Value) []reflect.Value { return nil }).Interface()
}

// BenchmarkNew loads the properties, builds the graph and runs every constructor. It opens no socket.
func BenchmarkNew(b *testing.B) {
	files := fstest.MapFS{"application.yml": {Data: []byte(typicalFile)}}
	own := redis.NewClient(&redis.Options{Addr: "127.0.0.1:1"})
	defer func() { _ = own.Close() }()

	for _, c := range []struct {
		providers         int
		override, modules bool
	}{{20, false, false}, {20, true, false}, {500, false, false}, {500, true, false}, {500, true, true}} {
		b.Run(fmt.Sprintf("providers=%d/override=%t/module-each=%t", c.providers, c.override, c.modules), func(b *testing.B) {
			all, consumer := newConstructors(c.providers)
			b.ReportAllocs()
			for b.Loop() {
				opts := []fx.Option{
					autoconfig.Properties(properties.WithFS(files)),
					autoconfig.Redis, lock.Module, latch.Module, pubsub.Module,
					autoconfig.Customize(func(c *factory.Config) { c.ClientName = "billing" }),
					fx.Invoke(consumer, func(redis.UniversalClient, *lock.Client, *latch.Client, *pubsub.Client) {}),
				}
				for _, constructor := range all {
					opt := fx.Provide(constructor)
					if c.modules {
						opt = fx.Module("m", opt)
					}
					opts = append(opts, opt)
				}
				if c.override {
					opts = append(opts, fx.Supply(own))
				}
				if err := autoconfig.New(opts...).Err(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
