package testutil

import (
	"context"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/redistest"
)

// RunWithRestrictedUser runs body as a parallel subtest for apps with a key prefix: on the embedded
// server, and as a user who is limited to that prefix on a single server and on a cluster,
// there also through the app's own go-redis client. Each call of newApp makes another app.
func RunWithRestrictedUser(t *testing.T, body func(t *testing.T, newApp func() *factory.Factory)) {
	t.Helper()
	const prefix = "redis.key-prefix=app:"
	run := func(t *testing.T, name string, newApp func(*testing.T) *factory.Factory) {
		t.Helper()
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			body(t, func() *factory.Factory { return newApp(t) })
		})
	}
	inProcess := Embedded(t)
	run(t, "embedded", func(t *testing.T) *factory.Factory {
		t.Helper()
		return inProcess.Factory(t, prefix)
	})
	for _, kind := range []string{"standalone", "cluster"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			target := On(t, redistest.New(t, redistest.Kind(kind), redistest.WithFailureTimeout(2*DefaultTimeout),
				redistest.WithUser("app", "secret", "~app:*", "resetchannels", "&app:*", "+@all", "-@dangerous", "+cluster|slots", "+cluster|nodes")))
			run(t, "own", func(t *testing.T) *factory.Factory {
				t.Helper()
				return target.Factory(t, prefix)
			})
			run(t, "adopted", func(t *testing.T) *factory.Factory {
				t.Helper()
				options := &redis.UniversalOptions{Username: "app", Password: "secret", ReadTimeout: DefaultTimeout, ReadOnly: kind == "cluster"}
				for _, master := range target.Deployment.Masters() {
					options.Addrs = append(options.Addrs, master.Addr())
				}
				own := redis.NewUniversalClient(options)
				t.Cleanup(func() { _ = own.Close() })
				f, err := factory.Adopt(own, target.Environment(t, prefix+"adopted:"))
				require.NoError(t, err)
				t.Cleanup(func() { require.NoError(t, f.Close(context.Background())) })
				require.NoError(t, f.Start(Context(t)))
				return f
			})
		})
	}
}
