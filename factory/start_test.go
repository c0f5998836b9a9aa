package factory_test

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

func TestCustomizersRunInOrderAfterProperties(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	suffix := func(s string) factory.Customizer { return func(c *factory.Config) { c.ClientName += s } }
	f, err := factory.New(target.Environment(t, "redis.client-name=a"), factory.WithCustomizer(suffix("b"), suffix("c"),
		func(c *factory.Config) { c.OnOptions = append(c.OnOptions, func(o *redis.Options) { o.DB = 2 }) }))
	require.NoError(t, err)
	defer func() { require.NoError(t, f.Close(t.Context())) }()
	info := f.Client().Do(t.Context(), "client", "info").String()
	assert.Contains(t, info, " name=abc ")
	assert.Contains(t, info, " db=2 ")

	_, err = factory.New(nil, factory.WithCustomizer(func(c *factory.Config) { c.Pool.MaxActive = 0 }))
	require.ErrorContains(t, err, "max-active")
	_, err = factory.New(nil, factory.WithCustomizer(func(c *factory.Config) { c.Embedded = true }))
	require.ErrorContains(t, err, "embedded.Module")
}

func TestStartErrorSuggestsAction(t *testing.T) {
	t.Parallel()
	const marker = "marker-Secret-1"
	guarded, dead := testutil.On(t, redistest.Standalone(t, redistest.WithPassword("right"))), redistest.Standalone(t)
	dead.Master("").Kill()
	plain, cluster, sentinel := testutil.Shared(t, properties.ModeStandalone), testutil.Shared(t, properties.ModeCluster), testutil.Shared(t, properties.ModeSentinel)
	for _, c := range []struct {
		target       *testutil.Target
		setting      string
		cause, toTry string
	}{
		{testutil.On(t, dead), "redis.password=" + marker, dead.Master("").Addr(), "is running"},
		{guarded, "redis.password=" + marker, "WRONGPASS", "redis.password"},
		{guarded, "redis.password=", "NOAUTH", "redis.password"},
		{plain, "redis.database=99", "out of range", "redis.database"},
		{plain, "redis.cluster.nodes=" + plain.Deployment.Master("").Addr(), "cluster support disabled", "redis.host"},
		{plain, "redis.url=redis://" + cluster.Deployment.Servers()[0].Addr(), "node of a cluster", "redis.cluster.nodes"},
		{plain, "redis.url=redis://" + sentinel.Deployment.Sentinels()[0].Addr(), "is a sentinel", "redis.sentinel.nodes"},
		{sentinel, "redis.sentinel.master=other", "No such master", "redis.sentinel.master"},
	} {
		f := newUnstartedFactory(t, c.target, nil, c.setting)
		var failure *factory.StartError
		require.ErrorAs(t, f.Start(t.Context()), &failure, c.setting)
		assert.Contains(t, failure.Description, c.cause)
		assert.Contains(t, failure.Action, c.toTry)
		config := f.Config()
		assert.NotContains(t, fmt.Sprintf("%v %+v %#v %v %+v %#v", failure, failure, failure, config, config, config), marker)
		assert.NotContains(t, fmt.Sprintf("%v %+v %#v", f, f, f), marker)
	}
}

func TestLazyConnectReportsEachStateChange(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t)
	server, ctx := d.Master(""), testutil.Context(t)
	server.Kill()
	f := newUnstartedFactory(t, testutil.On(t, d), nil, "redis.lazy-connect=true", "redis.retry.attempts=1")
	overall, ofNode := make(chan factory.StateChange, 100), make(chan factory.State, 100)
	f.OnStateChange(func(change factory.StateChange) {
		if change.Addr == "" {
			overall <- change
		} else {
			ofNode <- change.State
		}
	})
	health := func() (int, string) {
		w := httptest.NewRecorder()
		f.HealthHandler().ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
		return w.Code, w.Body.String()
	}

	require.NoError(t, f.Start(ctx))
	require.ErrorIs(t, f.Client().Incr(ctx, "n").Err(), factory.ErrUnavailable)
	assert.Equal(t, factory.Connecting, f.State())
	assert.Equal(t, factory.Disconnected, testutil.Receive(t, ofNode))
	code, body := health()
	assert.Equal(t, http.StatusServiceUnavailable, code)
	assert.Contains(t, body, `{"status":"DOWN","details":{"error":`)

	require.NoError(t, server.Restart())
	require.NoError(t, f.WaitConnected(ctx))
	assert.Equal(t, factory.StateChange{State: factory.Connected}, testutil.Receive(t, overall))
	code, body = health()
	assert.Equal(t, http.StatusOK, code)
	assert.Contains(t, body, `{"status":"UP","details":{"version":"`)

	server.Kill()
	assert.Equal(t, factory.Disconnected, testutil.Receive(t, overall).State)
	require.NoError(t, server.Restart())
	assert.Equal(t, factory.StateChange{State: factory.Connected, Reconnected: true}, testutil.Receive(t, overall))
	require.NoError(t, f.Close(ctx))
	assert.Equal(t, factory.Closed, testutil.Receive(t, overall).State)
	require.ErrorIs(t, f.WaitConnected(ctx), factory.ErrClosed)
}

func TestHealth(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		health := target.Factory(t).Health(t.Context())
		require.Equal(t, factory.StatusUp, health.Status, health.Details.Error)
		if target.Mode == properties.ModeCluster {
			assert.Equal(t, &factory.ClusterHealth{ClusterSize: 3, SlotsUp: 16384}, health.Details.ClusterHealth)
		}
	})
}

func TestTLS(t *testing.T) {
	t.Parallel()
	_, _ = x509.SystemCertPool() // on a loaded machine, its first use can outlast the timeout of a discovery
	runOnEachKind(t, func(t *testing.T, kind redistest.Kind) {
		const name = "cache.example.test"
		target := testutil.On(t, redistest.New(t, kind, redistest.WithTLS(redistest.HostNameOnly(name), redistest.RequireClientCert())))
		rdb := target.Factory(t, "redis.ssl.server-name="+name).Client()
		assert.Equal(t, int64(1), rdb.Incr(t.Context(), "n").Val())
		sub := rdb.Subscribe(t.Context(), "news")
		defer func() { _ = sub.Close() }()
		waitForDelivery(t, rdb, "news", "hello", sub.Channel())

		require.ErrorContains(t, newUnstartedFactory(t, target, nil, "redis.ssl.server-name=other.example.test").Start(t.Context()), "redis.ssl.server-name")
		require.ErrorContains(t, newUnstartedFactory(t, target, nil, "redis.ssl.server-name="+name, "redis.ssl.ca=").Start(t.Context()), "unknown authority")
		require.Error(t, newUnstartedFactory(t, target, func(c *factory.Config) { c.TLS.Certificates = nil }, "redis.ssl.server-name="+name).Start(t.Context()))
	}, redistest.KindStandalone, redistest.KindSentinel, redistest.KindCluster)
}

func TestSentinelsAndDataNodesGetSeparateCredentials(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string][]redistest.Option{
		"both":      {redistest.WithUser("app", "data"), redistest.WithSentinelUser("watcher", "watch")},
		"data":      {redistest.WithUser("app", "data")},
		"sentinels": {redistest.WithSentinelUser("watcher", "watch")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			require.NoError(t, testutil.On(t, redistest.Sentinel(t, opts...)).Factory(t).Client().Incr(t.Context(), "n").Err())
		})
	}
}

func TestEveryNewSocketAsksForCredentials(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t, redistest.WithUser("app", "first"))
	var password atomic.Value
	password.Store("first")
	ctx, rdb := testutil.Context(t), testutil.On(t, d).FactoryWith(t, func(c *factory.Config) {
		c.Credentials = func(context.Context) (string, string, error) { return "app", password.Load().(string), nil }
	}).Client()
	sub := rdb.Subscribe(ctx, "news")
	defer func() { _ = sub.Close() }()
	waitForDelivery(t, rdb, "news", "before", sub.Channel())

	require.NoError(t, d.Client().ACLSetUser(ctx, "app", "resetpass", ">second").Err())
	password.Store("second")
	require.NoError(t, d.Client().ClientKillByFilter(ctx, "USER", "app").Err())
	require.NoError(t, rdb.Incr(ctx, "n").Err())
	waitForDelivery(t, rdb, "news", "after", sub.Channel())
}

func TestARestrictedServer(t *testing.T) {
	t.Parallel()
	d := redistest.MasterReplica(t, redistest.WithUser("app", "pw", "~app:*", "&app:*", "+@all", "-@dangerous", "-client", "-config"))
	ctx, f := testutil.Context(t), testutil.On(t, d).Factory(t, "redis.client-name=app")
	require.NoError(t, f.Client().Incr(ctx, "app:n").Err())
	err := f.Client().Incr(ctx, "other").Err()
	require.ErrorIs(t, err, factory.ErrDenied)
	require.ErrorContains(t, err, "NOPERM")
	assert.Equal(t, factory.StatusUp, f.Health(ctx).Status)
	guarantees, err := f.Guarantees(ctx)
	require.NoError(t, err)
	assert.Equal(t, "writes wait for 1 of 1 replicas", guarantees[0].Detail, "replicas are seen without INFO")

	old := redistest.Standalone(t, redistest.WithPassword("pw"), redistest.WithConfig(`rename-command CLIENT ""`, `rename-command CONFIG ""`, `rename-command HELLO ""`))
	assert.Equal(t, int64(1), testutil.On(t, old).Factory(t, "redis.client-name=app").Client().Incr(ctx, "n").Val())
}
