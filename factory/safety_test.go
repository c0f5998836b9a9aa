package factory_test

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/router"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/pool"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

func TestNoValuePrintsPassword(t *testing.T) {
	t.Parallel()
	const password = "test-password-7391"
	runOnEachKind(t, func(t *testing.T, kind redistest.Kind) {
		d := redistest.New(t, kind, redistest.WithPassword(password))
		ctx, f := testutil.Context(t), testutil.On(t, d).Factory(t)
		conn, err := f.Conn(ctx, "key")
		require.NoError(t, err)
		defer func() { _ = conn.Close() }()
		passwordPool, err := pool.New(pool.Config[string]{
			Pool: properties.DefaultRedis().Pool, Close: func(string) {},
			Dial: func(context.Context) (string, error) { return password, nil },
		})
		require.NoError(t, err)
		defer func() { _ = passwordPool.Close(ctx) }()
		lease, err := passwordPool.Acquire(ctx)
		require.NoError(t, err)
		defer lease.Release()

		// fmt calls no method of a value in an unexported field.
		type holder struct {
			factory *factory.Factory
			client  redis.UniversalClient
			conn    *factory.Conn
			router  *router.Router
		}
		values := []any{
			f, f.Client(), f.Client().Pipeline(), f.Config(), new(f.Config()), router.From(f), conn, *conn, f.Nodes(), f.Health(ctx),
			passwordPool, lease, passwordPool.Stats(),
			holder{f, f.Client(), conn, router.From(f)},
		}
		if admin, err := f.ClusterConn(ctx); err == nil {
			defer func() { _ = admin.Close() }()
			values = append(values, admin)
		}
		_ = f.Close(newCanceledContext(t)) // fmt reads fields without locks, so nothing may be running
		for _, value := range values {
			var output bytes.Buffer
			for _, verb := range "bcdeEfFgGoOqstTUvxX" { // for %p, fmt calls no method
				for _, flag := range []string{"", "+", "#"} {
					fmt.Fprintf(&output, "%"+flag+string(verb), value)
				}
			}
			slog.New(slog.NewTextHandler(&output, nil)).Info("", "value", value)
			slog.New(slog.NewJSONHandler(&output, nil)).Info("", "value", value)
			_ = json.NewEncoder(&output).Encode(value)
			for _, secret := range []string{password, hex.EncodeToString([]byte(password))} {
				assert.False(t, bytes.Contains(output.Bytes(), []byte(secret)), "%T", value)
			}
		}
	}, redistest.KindStandalone, redistest.KindCluster)
}

func newCanceledContext(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}

func TestHealthIsDownWhileCommandsCannotAuthenticate(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t, redistest.WithUser("app", "old"))
	ctx, f := testutil.Context(t), testutil.On(t, d).Factory(t, "redis.pool.max-idle=0")
	require.Equal(t, factory.StatusUp, f.Health(ctx).Status)

	require.NoError(t, d.Client().Do(ctx, "acl", "setuser", "app", ">new", "<old").Err())
	testutil.WaitUntil(t, func() bool { return f.Nodes()[0].Pool.Idle == 0 })
	assert.Equal(t, factory.StatusDown, f.Health(ctx).Status, "before any command has failed")
	require.ErrorIs(t, f.Client().Incr(ctx, "n").Err(), factory.ErrDenied)
	assert.Contains(t, f.Health(ctx).Details.Error, "WRONGPASS")

	require.NoError(t, d.Client().Do(ctx, "acl", "setuser", "app", ">old").Err())
	assert.Equal(t, factory.StatusUp, f.Health(ctx).Status)
}

func TestClosedAdoptedClientFailsWithoutRetries(t *testing.T) {
	t.Parallel()
	for _, mode := range []properties.Mode{properties.ModeStandalone, properties.ModeCluster} {
		ctx, addr := testutil.Context(t), testutil.Shared(t, mode).Deployment.Master("").Addr()
		client := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: []string{addr}, IsClusterMode: mode == properties.ModeCluster})
		f, err := factory.Adopt(client, nil, factory.WithCustomizer(func(c *factory.Config) { c.Retry.Attempts = 1 << 20 }))
		require.NoError(t, err)
		require.NoError(t, f.Start(ctx))
		require.NoError(t, client.Close())

		err = router.From(f).Do(ctx, &router.Op{Cmd: redis.NewStringCmd(ctx, "get", "key"), Key: "key"})
		require.ErrorIs(t, err, factory.ErrClosed, mode)
		require.NotErrorIs(t, err, factory.ErrUnavailable, mode)
		assert.Equal(t, factory.StatusDown, f.Health(ctx).Status)
		require.NoError(t, f.Close(ctx))
	}
}

type panickingArg struct{}

func (panickingArg) MarshalBinary() ([]byte, error) { panic("in MarshalBinary") }

func TestPanicInArgumentReachesCaller(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, f, name := testutil.Context(t), target.Factory(t), target.Name(t)
		client := f.Client()
		set := func(p redis.Pipeliner) error { return p.Set(ctx, name, panickingArg{}, 0).Err() }
		for _, call := range []func(){
			func() { client.Set(ctx, name, panickingArg{}, 0) },
			func() { _, _ = client.TxPipelined(ctx, set) },
			func() {
				_, _ = client.Pipelined(ctx, func(p redis.Pipeliner) error {
					for i := range 10 {
						p.Get(ctx, fmt.Sprint(name, i))
					}
					return set(p)
				})
			},
			func() {
				conn, err := f.Conn(ctx, name)
				require.NoError(t, err)
				defer func() { _ = conn.Close() }()
				conn.Set(ctx, name, panickingArg{}, 0)
			},
		} {
			assert.PanicsWithValue(t, "in MarshalBinary", call)
			require.ErrorIs(t, client.Get(ctx, name).Err(), redis.Nil)
		}
		for i := range f.Nodes() {
			testutil.WaitUntil(t, func() bool { return f.Nodes()[i].Pool.Active == 0 })
		}
	})
}

// callbackHook is a redis.Hook and a redis.Limiter that calls itself before each dial and command.
type callbackHook func()

func (h callbackHook) DialHook(next redis.DialHook) redis.DialHook { h(); return next }

func (h callbackHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error { h(); return next(ctx, cmd) }
}

func (h callbackHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error { h(); return next(ctx, cmds) }
}

func (h callbackHook) Allow() error     { h(); return nil }
func (callbackHook) ReportResult(error) {}

func TestPanicInConnectionCallbackIsAnError(t *testing.T) {
	t.Parallel()
	target, hook := testutil.Shared(t, properties.ModeStandalone), callbackHook(func() { panic("in a callback") })
	withOptions := func(customize func(*redis.Options)) factory.Customizer {
		return func(c *factory.Config) { c.OnOptions = append(c.OnOptions, customize) }
	}
	for name, customize := range map[string]factory.Customizer{
		"Dialer": func(c *factory.Config) {
			c.Dialer = func(context.Context, string, string) (net.Conn, error) { panic("in a callback") }
		},
		"Credentials": func(c *factory.Config) {
			c.Credentials = func(context.Context) (string, string, error) { panic("in a callback") }
		},
		"DialHook":  func(c *factory.Config) { c.Hooks = append(c.Hooks, hook) },
		"OnOptions": withOptions(func(*redis.Options) { panic("in a callback") }),
		"Limiter":   withOptions(func(o *redis.Options) { o.Limiter = hook }),
		"OnConnect": withOptions(func(o *redis.Options) {
			o.OnConnect = func(context.Context, *redis.Conn) error { panic("in a callback") }
		}),
	} {
		ctx, clientName := testutil.Context(t), target.Name(t)
		err := newUnstartedFactory(t, target, customize, "redis.client-name="+clientName).Start(ctx)
		require.ErrorIs(t, err, factory.ErrPanic, name)
		require.ErrorContains(t, err, "in a callback", name)
		testutil.WaitUntil(t, func() bool { return len(listClients(t, target.Deployment.Master(""), clientName)) == 0 })
	}

	client := redis.NewClient(&redis.Options{Addr: target.Deployment.Master("").Addr()})
	defer func() { _ = client.Close() }()
	var isArmed atomic.Bool
	client.AddHook(callbackHook(func() {
		if isArmed.Load() {
			hook()
		}
	}))
	isArmed.Store(true)
	f, err := factory.Adopt(client, nil)
	require.NoError(t, err)
	require.ErrorIs(t, f.Start(testutil.Context(t)), factory.ErrPanic, "hook of an adopted client")
	require.NoError(t, f.Close(t.Context()))
}

func TestPanicInObserverOrListenerDoesNotAffectCommands(t *testing.T) {
	t.Parallel()
	ctx, isListenerCalled := testutil.Context(t), make(chan struct{}, 100)
	f := newUnstartedFactory(t, testutil.Shared(t, properties.ModeStandalone), func(c *factory.Config) {
		c.Observer = factory.Observer{
			Start:   func(context.Context, string) (context.Context, func(error)) { panic("in Start") },
			Count:   func(string, int64) { panic("in Count") },
			OnBatch: func(string, int, time.Duration) { panic("in OnBatch") },
		}
	})
	f.OnStateChange(func(factory.StateChange) { panic("in a listener") })
	f.OnStateChange(func(factory.StateChange) { isListenerCalled <- struct{}{} })
	runConcurrently(8, func(int) { assert.NoError(t, f.Client().Ping(ctx).Err()) })
	testutil.Receive(t, isListenerCalled)
	router.From(f).Count("event", 1)
	operationCtx, end := router.From(f).Observe(ctx, "operation")
	end(nil)
	assert.Equal(t, ctx, operationCtx)
}

func TestDisabledPoolStillSharesOneConnection(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	f := target.Factory(t, "spring.data.redis.lettuce.pool.enabled=false")
	require.False(t, f.Config().Pool.Enabled)
	for range 200 {
		require.NoError(t, f.Client().Ping(t.Context()).Err())
	}
	assert.Equal(t, int64(1), f.Nodes()[0].Pool.Dials)
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(p []byte) (int, error) { return w(p) }

func TestLogHandlerMayUseFactoryAndPanic(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t)
	ctx, loggedStates := testutil.Context(t), make(chan factory.State, 100)
	var f *factory.Factory
	f = newUnstartedFactory(t, testutil.On(t, d), func(c *factory.Config) {
		c.Logger = slog.New(slog.NewTextHandler(writerFunc(func(line []byte) (int, error) {
			if bytes.Contains(line, []byte("connection lost")) {
				loggedStates <- f.State()
			}
			panic("in a log handler")
		}), nil))
	}, "redis.retry.attempts=0")
	require.NoError(t, f.Start(ctx))
	d.Master("").Kill()
	require.ErrorIs(t, f.Client().Get(ctx, "key").Err(), factory.ErrUnavailable)
	assert.Equal(t, factory.Disconnected, testutil.Receive(t, loggedStates))
}

func TestCloseDoesNotWaitForDialWithoutCallers(t *testing.T) {
	t.Parallel()
	ctx := testutil.Context(t)
	callCtx, cancelCall := context.WithCancel(ctx)
	defer cancelCall()
	var isUnreachable atomic.Bool
	f := newUnstartedFactory(t, testutil.Shared(t, properties.ModeStandalone), func(c *factory.Config) {
		c.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			if isUnreachable.Load() {
				cancelCall()
				<-ctx.Done()
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		}
	}, "redis.connect-timeout=1h", "redis.timeout=1h", "redis.shutdown-timeout=1h", "redis.pool.min-idle=0")
	require.NoError(t, f.Start(ctx))
	isUnreachable.Store(true)
	require.ErrorIs(t, f.Client().Ping(callCtx).Err(), context.Canceled)
	require.NoError(t, f.Close(ctx))
	require.NoError(t, ctx.Err(), "Close waited for the dial")
}
