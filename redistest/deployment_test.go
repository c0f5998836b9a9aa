package redistest_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

const patience = 60 * time.Second

var replicated = []redistest.Kind{redistest.KindMasterReplica, redistest.KindSentinel, redistest.KindCluster}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func testContext(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	return ctx
}

func waitUntil(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, 10*time.Millisecond)
}

func runOnReplicatedKinds(t *testing.T, body func(*testing.T, *redistest.Deployment), opts ...redistest.Option) {
	t.Helper()
	for _, kind := range replicated {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			body(t, redistest.New(t, kind, append([]redistest.Option{redistest.WithReplicas(1)}, opts...)...))
		})
	}
}

// connect returns a client that neither retries nor keeps more than one socket.
func connect(t *testing.T, addr string, change ...func(*redis.Options)) *redis.Client {
	t.Helper()
	o := &redis.Options{Addr: addr, MaxRetries: -1, DialerRetries: 1, MaxActiveConns: 1, ReadTimeout: patience, ContextTimeoutEnabled: true}
	for _, fn := range change {
		fn(o)
	}
	c := redis.NewClient(o)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func isListening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

func resolve(t *testing.T, d *redistest.Deployment) properties.Redis {
	t.Helper()
	env, err := properties.Load(properties.WithDir(t.TempDir()), properties.WithArgs(), properties.WithEnv(d.Env()...))
	require.NoError(t, err)
	config, err := env.Redis("")
	require.NoError(t, err)
	return config
}

func TestSecuredDeploymentIsReadyAndReachableByItsSettings(t *testing.T) {
	t.Parallel()
	runOnReplicatedKinds(t, func(t *testing.T, d *redistest.Deployment) {
		ctx := testContext(t)
		config := resolve(t, d)
		require.EqualValues(t, d.Kind(), config.Mode())
		assert.Equal(t, "redis.test", config.TLS.ServerName)

		master := d.Master("app:k")
		require.Len(t, d.Replicas("app:k"), 1)
		app := connect(t, master.Addr(), func(o *redis.Options) {
			o.Username, o.Password, o.TLSConfig = config.Username, string(config.Password), config.TLS
		})
		require.NoError(t, app.Set(ctx, "app:k", "v", 0).Err())
		assert.EqualValues(t, 1, app.Wait(ctx, 1, 20*time.Second).Val())
		assert.ErrorContains(t, app.Get(ctx, "{app:k}other").Err(), "NOPERM")
		assert.Equal(t, "v", d.Client().Get(ctx, "app:k").Val())

		anonymous := connect(t, master.Addr(), func(o *redis.Options) { o.TLSConfig = d.TLSConfig() })
		assert.ErrorContains(t, anonymous.Ping(ctx).Err(), "NOAUTH")
		noCert := d.TLSConfig()
		noCert.Certificates = nil
		assert.Error(t, connect(t, master.Addr(), func(o *redis.Options) {
			o.Username, o.Password, o.TLSConfig = "app", "p w\"", noCert
		}).Ping(ctx).Err())
		byIP := d.TLSConfig()
		byIP.ServerName = ""
		assert.ErrorContains(t, connect(t, master.Addr(), func(o *redis.Options) { o.TLSConfig = byIP }).Ping(ctx).Err(), "IP SANs")

		for _, s := range d.Sentinels() {
			assert.Contains(t, config.Addresses(), s.Addr())
			sentinel := connect(t, s.Addr(), func(o *redis.Options) { o.Password, o.TLSConfig = string(config.Sentinel.Password), config.TLS })
			addr, err := sentinel.Do(ctx, "sentinel", "get-master-addr-by-name", config.Sentinel.Master).StringSlice()
			require.NoError(t, err)
			assert.Equal(t, master.Addr(), strings.Join(addr, ":"))
			assert.ErrorContains(t, connect(t, s.Addr(), func(o *redis.Options) { o.TLSConfig = config.TLS }).Ping(ctx).Err(), "NOAUTH")
		}
	},
		redistest.WithRelays(), redistest.WithSentinelPassword("guard"),
		redistest.WithUser("app", "p w\"", "~app:*", "&app:*", "+@all"),
		redistest.WithTLS(redistest.HostNameOnly("redis.test"), redistest.RequireClientCert()))
}

func TestStandaloneSettings(t *testing.T) {
	t.Parallel()
	ctx := testContext(t)
	d := redistest.Standalone(t, redistest.WithPassword("secret"), redistest.WithConfig(`rename-command CONFIG ""`, `rename-command CLIENT ""`))
	addr := d.Servers()[0].Addr()
	_, port, _ := net.SplitHostPort(addr)
	assert.Equal(t, []string{"REDIS_HOST=127.0.0.1", "REDIS_PASSWORD=secret", "REDIS_PORT=" + port}, d.Env())
	assert.ErrorContains(t, connect(t, addr).Ping(ctx).Err(), "NOAUTH")
	app := connect(t, addr, func(o *redis.Options) { o.Password = "secret" })
	assert.ErrorContains(t, app.ConfigGet(ctx, "port").Err(), "unknown command")
	assert.True(t, d.Version().AtLeast(6, 2))
	assert.ErrorContains(t, d.Failover(ctx, ""), "no reachable replica")
	assert.ErrorContains(t, d.Servers()[0].Isolate(), "WithRelays")
}

func TestBadInputIsRefused(t *testing.T) {
	t.Parallel()
	start := func(kind redistest.Kind, opts ...redistest.Option) error {
		_, err := redistest.Start(t.Context(), kind, opts...)
		return err
	}
	assert.ErrorContains(t, start("ring"), `unknown topology "ring"`)
	assert.ErrorContains(t, start(redistest.KindStandalone, redistest.WithReplicas(1)), "no replicas")
	assert.ErrorContains(t, start(redistest.KindCluster, redistest.WithReplicas(-1)), "-1 replicas")
	assert.ErrorContains(t, start(redistest.KindCluster, redistest.WithConfig("no-such-setting 1")), "no-such-setting")
}

func TestMissingProgramIsNamed(t *testing.T) {
	t.Setenv("REDISTEST_SERVER", filepath.Join(t.TempDir(), "absent"))
	_, err := redistest.Start(t.Context(), redistest.KindStandalone)
	assert.ErrorContains(t, err, "REDISTEST_SERVER")
}

func TestCloseLeavesNothing(t *testing.T) {
	t.Parallel()
	d := redistest.MasterReplica(t, redistest.WithTLS())
	d.Servers()[1].Pause()
	d.Close()
	for _, s := range d.Servers() {
		assert.False(t, s.Up())
		assert.ErrorContains(t, s.Restart(), "closed")
	}
	_, err := os.Stat(filepath.Dir(d.TLSFiles().CA))
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestKillRestartPause(t *testing.T) {
	t.Parallel()
	ctx := testContext(t)
	d := redistest.Standalone(t, redistest.WithRelays())
	s := d.Master("")
	require.NoError(t, d.Client().Set(ctx, "k", "v", 0).Err())

	s.Kill()
	assert.False(t, isListening(s.Addr()), "the relay of a dead server refuses too")
	require.NoError(t, s.Restart())
	c := connect(t, s.Addr())
	assert.ErrorIs(t, c.Get(ctx, "k").Err(), redis.Nil)

	s.Pause()
	waitUntil(t, func() bool { return isTimingOut(ctx, c) })
	s.Resume()
	assert.NoError(t, c.Ping(ctx).Err())
}

func TestSlotMoves(t *testing.T) {
	t.Parallel()
	ctx := testContext(t)
	d := redistest.Cluster(t, redistest.WithTLS(), redistest.WithRelays())
	require.Len(t, d.Masters(), 3)
	for i := range 250 {
		require.NoError(t, d.Client().Set(ctx, fmt.Sprint("{t}", i), i, 0).Err())
	}
	slot := d.Slot("{t}")
	for round := range 6 {
		from, to := d.Master("{t}"), d.Masters()[round%3]
		if from != to {
			require.NoError(t, d.BeginMove(ctx, slot, to, "{t}0"))
			assert.ErrorContains(t, from.Client().Get(ctx, "{t}0").Err(), "ASK")
			assert.Equal(t, "1", from.Client().Get(ctx, "{t}1").Val())
			assert.Equal(t, "0", d.Client().Get(ctx, "{t}0").Val())
		}
		require.NoError(t, d.MoveSlot(ctx, slot, to))
		assert.Same(t, to, d.Master("{t}"))
		assert.EqualValues(t, 250, to.Client().DBSize(ctx).Val())
	}
	assert.NoError(t, d.AwaitHealthy(ctx))
}
