package doctor_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/cmd/rediboot/internal/doctor"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

// Every password in these tests starts with it.
const secret = "marker-"

func TestMain(m *testing.M) {
	// Names that are not in the hosts file fail to resolve, and no name server is queried.
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("no name server")
	}}
	testutil.Main(m)
}

// runDoctor also checks what holds for every run: no secret, a fix for each problem, and no key left.
func runDoctor(t *testing.T, target *testutil.Target, settings ...string) doctor.Findings {
	t.Helper()
	_, findings, err := doctor.Examine(testutil.Context(t), target.Environment(t, append([]string{"redis.timeout=20s", "redis.connect-timeout=20s"}, settings...)...), "")
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprint(findings), secret)
	for _, f := range findings {
		assert.Equal(t, f.Status == doctor.OK, f.Fix == "", f)
	}
	if target.Deployment != nil {
		for _, s := range target.Deployment.Servers() {
			if s.Up() {
				testutil.WaitUntil(t, func() bool { return s.Client().DBSize(t.Context()).Val() == 0 }, "a key is left")
			}
		}
	}
	return findings
}

// assertFinding asserts a finding whose detail or fix has the text.
func assertFinding(t *testing.T, findings doctor.Findings, status doctor.Status, check, text string) {
	t.Helper()
	assert.True(t, slices.ContainsFunc(findings, func(f doctor.Finding) bool {
		return f.Status == status && f.Check == check && strings.Contains(f.Detail+" "+f.Fix, text)
	}), "no %s in %s with %q among %q", status, check, text, findings)
	if status == doctor.Warning {
		assert.Zero(t, findings.Count(doctor.Failure), findings)
	}
}

func startOwnTarget(t *testing.T, kind redistest.Kind, opts ...redistest.Option) *testutil.Target {
	t.Helper()
	t.Parallel()
	return testutil.On(t, redistest.New(t, kind, opts...))
}

func getAddress(target *testutil.Target) string { return target.Deployment.Servers()[0].Addr() }

func runAdminCommand(t *testing.T, s *redistest.Server, args ...any) {
	t.Helper()
	require.NoError(t, s.Client().Do(t.Context(), args...).Err())
}

func TestHealthyDeployments(t *testing.T) {
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		findings := runDoctor(t, target, "redis.lock.replica-timeout=20s")
		assert.Zero(t, findings.Count(doctor.Failure), findings)
		assertFinding(t, findings, doctor.OK, "lock", "")
		if target.Mode == properties.ModeEmbedded {
			assertFinding(t, findings, doctor.Warning, "mode", "app's process")
			return
		}
		for _, check := range []string{"name lookup", "TCP", "login", "mode", "acknowledgement", "eviction", "single server", "restart detection", "scripts", "channels"} {
			assertFinding(t, findings, doctor.OK, check, "")
		}
		switch target.Mode {
		case properties.ModeCluster:
			assertFinding(t, findings, doctor.OK, "slots", "by 3 masters")
			assertFinding(t, findings, doctor.Warning, "replicas", "has none")
			assertFinding(t, runDoctor(t, target, "redis.key-prefix={app}:"), doctor.OK, "scripts", "")
		case properties.ModeSentinel, properties.ModeMasterReplica:
			assertFinding(t, findings, doctor.OK, "replicas", "1 in sync")
			assertFinding(t, findings, doctor.Warning, "write safety", "min-replicas-to-write 1")
		default:
		}
	})
}

func TestWrongMode(t *testing.T) {
	t.Parallel()
	plain, cluster := testutil.Shared(t, properties.ModeStandalone), testutil.Shared(t, properties.ModeCluster)
	sentinel := testutil.Shared(t, properties.ModeSentinel)
	replica := sentinel.Deployment.Replicas("")[0].Addr()

	assertFinding(t, runDoctor(t, plain, "redis.url=redis://"+getAddress(cluster)), doctor.Failure, "mode", "redis.cluster.nodes")
	inDatabase := runDoctor(t, plain, "redis.url=redis://"+getAddress(cluster)+"/1")
	if v := cluster.Deployment.Version(); v.Valkey && v.Major >= 9 { // its clusters can have databases
		assertFinding(t, inDatabase, doctor.Failure, "login", "redis.database")
	} else {
		assertFinding(t, inDatabase, doctor.Failure, "mode", "redis.cluster.nodes")
	}
	assertFinding(t, runDoctor(t, plain, "redis.url=redis://"+sentinel.Deployment.Sentinels()[0].Addr()), doctor.Failure, "mode", "redis.sentinel.nodes")
	assertFinding(t, runDoctor(t, plain, "redis.cluster.nodes="+getAddress(plain)), doctor.Failure, "mode", "plain server")
	assertFinding(t, runDoctor(t, sentinel, "redis.sentinel.nodes="+getAddress(plain)), doctor.Failure, "mode", "plain server")
	assertFinding(t, runDoctor(t, sentinel, "redis.sentinel.master=other"), doctor.Failure, "sentinel", "redis.sentinel.master")
	assertFinding(t, runDoctor(t, plain, "redis.url=redis://"+replica), doctor.Failure, "role", "only replicas")
	assertFinding(t, runDoctor(t, plain, "redis.master-replica.nodes="+getAddress(plain)+","+getAddress(sentinel)), doctor.Failure, "role", "are masters")
}

func TestNetworkFaults(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	assertFinding(t, runDoctor(t, target, "redis.host=redis.invalid"), doctor.Failure, "name lookup", "redis.host")

	relay := redistest.NewRelay(t, getAddress(target))
	relayURL := "redis.url=redis://" + relay.Addr()
	relay.SetDelay(60 * time.Millisecond)
	assertFinding(t, runDoctor(t, target, relayURL), doctor.Warning, "round trip", "median")
	relay.DropAll()
	assertFinding(t, runDoctor(t, target, relayURL, "redis.timeout=200ms"), doctor.Failure, "login", "hung")
	assertFinding(t, runDoctor(t, target, relayURL, "redis.ssl.enabled=true", "redis.connect-timeout=1s"), doctor.Failure, "TLS", "does not seem to speak TLS")
	relay.Refuse()
	assertFinding(t, runDoctor(t, target, relayURL), doctor.Failure, "TCP", "refused")
}

func TestTLSFaults(t *testing.T) {
	target := startOwnTarget(t, redistest.KindStandalone, redistest.WithTLS(redistest.RequireClientCert()))
	assertFinding(t, runDoctor(t, target), doctor.OK, "TLS", "valid until")
	assertFinding(t, runDoctor(t, target, "redis.ssl.server-name=other.example"), doctor.Failure, "TLS", "redis.ssl.server-name")

	unconfigured, url := testutil.Embedded(t), "redis.url=rediss://"+getAddress(target)
	assertFinding(t, runDoctor(t, unconfigured, "redis.url=redis://"+getAddress(target)), doctor.Failure, "login", "redis.ssl.enabled")
	assertFinding(t, runDoctor(t, unconfigured, url), doctor.Failure, "TLS", "redis.ssl.ca")
	// The server's alert and its reset race, so either step may be the one that fails.
	findings := runDoctor(t, unconfigured, url, "redis.ssl.ca="+target.Deployment.TLSFiles().CA)
	assert.Contains(t, findings[len(findings)-1].Fix, "redis.ssl.certificate")
}

func TestLoginFaults(t *testing.T) {
	target := startOwnTarget(t, redistest.KindSentinel, redistest.WithUser("app", secret+"data"), redistest.WithSentinelPassword(secret+"sentinel"))
	assertFinding(t, runDoctor(t, target), doctor.OK, "login", "as app")
	assertFinding(t, runDoctor(t, target, "redis.password="+secret+"wrong"), doctor.Failure, "login", "redis.password")
	assertFinding(t, runDoctor(t, target, "redis.username=", "redis.password="), doctor.Failure, "login", "NOAUTH")
	assertFinding(t, runDoctor(t, target, "redis.sentinel.password="+secret+"wrong"), doctor.Failure, "login", "redis.sentinel.password")
	assertFinding(t, runDoctor(t, target, "redis.database=99"), doctor.Failure, "login", "redis.database")
}

func TestServerThatQuotesThePassword(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			for request := make([]byte, 1024); err == nil; {
				if _, err = conn.Read(request); err == nil {
					_, err = fmt.Fprintf(conn, "-ERR unknown command 'auth', with args beginning with: '%sx'\r\n", secret)
				}
			}
			_ = conn.Close()
		}
	}()
	assertFinding(t, runDoctor(t, testutil.Embedded(t), "redis.url=redis://:"+secret+"x@"+listener.Addr().String()), doctor.Failure, "login", "unknown command")
}

func TestRestrictedUser(t *testing.T) {
	target := startOwnTarget(t, redistest.KindStandalone, redistest.WithUser("app", secret+"data"))
	allow := func(rules ...any) {
		runAdminCommand(t, target.Deployment.Servers()[0], append([]any{"acl", "setuser", "app", "resetkeys", "resetchannels", "+@all"}, rules...)...)
	}
	allow("~*", "&*", "-@scripting")
	assertFinding(t, runDoctor(t, target), doctor.Failure, "scripts", "+@scripting")
	allow("~*", "&*", "-del")
	assertFinding(t, runDoctor(t, target), doctor.Failure, "scripts", "")
	allow("~*", "&*", "-@dangerous")
	withoutInfo := runDoctor(t, target)
	assertFinding(t, withoutInfo, doctor.Warning, "replicas", "+info")
	assertFinding(t, withoutInfo, doctor.Warning, "eviction", "+info")
	allow("~*")
	assertFinding(t, runDoctor(t, target), doctor.Failure, "channels", "&*")

	allow("~app:*", "&app:*")
	assertFinding(t, runDoctor(t, target), doctor.Failure, "scripts", "redis.key-prefix")
	assertFinding(t, runDoctor(t, target, "redis.key-prefix=app:"), doctor.Failure, "channels", "&app:* &redisson_*app:*")
	allow("~app:*", "&app:*", "&redisson_*app:*", "-config", "-client")
	assertFinding(t, runDoctor(t, target, "redis.key-prefix=app:"), doctor.OK, "lock", "")
}

func TestOnlyAnAllKeysPolicyCanEvictLocks(t *testing.T) {
	target := startOwnTarget(t, redistest.KindStandalone, redistest.WithConfig("maxmemory 100mb", "maxmemory-policy volatile-ttl", `rename-command CONFIG ""`))
	assertFinding(t, runDoctor(t, target), doctor.OK, "eviction", "volatile-ttl")

	unsafe := testutil.On(t, redistest.Standalone(t, redistest.WithConfig("maxmemory 100mb", "maxmemory-policy allkeys-lru")))
	assertFinding(t, runDoctor(t, unsafe), doctor.Failure, "lock", "maxmemory-policy")
	assertFinding(t, runDoctor(t, unsafe, "redis.lock.allow-eviction=true"), doctor.Warning, "eviction", "allkeys-lru, which can evict a held lock")
}

func TestRefusedWait(t *testing.T) {
	target := startOwnTarget(t, redistest.KindMasterReplica, redistest.WithUser("app", secret+"data", "~*", "&*", "+@all", "-wait"))
	assertFinding(t, runDoctor(t, target), doctor.Failure, "lock", "+wait")
	assertFinding(t, runDoctor(t, target, "redis.lock.replicas=0"), doctor.Warning, "acknowledgement", "refuses WAIT")
}

func TestReplicaFaults(t *testing.T) {
	target := startOwnTarget(t, redistest.KindMasterReplica)
	master, replica := target.Deployment.Master(""), target.Deployment.Replicas("")[0]
	runAdminCommand(t, master, "config", "set", "min-replicas-to-write", "1")
	assertFinding(t, runDoctor(t, target), doctor.OK, "write safety", "is set")

	replica.Kill()
	testutil.WaitUntil(t, func() bool {
		return strings.Contains(master.Client().Info(t.Context(), "replication").Val(), "connected_slaves:0")
	})
	assertFinding(t, runDoctor(t, target), doctor.Failure, "scripts", "min-replicas-to-write")

	runAdminCommand(t, master, "config", "set", "min-replicas-to-write", "0")
	findings := runDoctor(t, target)
	assertFinding(t, findings, doctor.Warning, "TCP", "redis.master-replica.nodes")
	assertFinding(t, findings, doctor.Warning, "replicas", "has none")
	assertFinding(t, runDoctor(t, target, "redis.lock.replicas=1", "redis.lock.replica-timeout=50ms"), doctor.Failure, "lock", "redis.lock.replicas")
}

func TestSentinelFaults(t *testing.T) {
	target := startOwnTarget(t, redistest.KindSentinel, redistest.WithFailureTimeout(time.Second))
	sentinels := target.Deployment.Sentinels()
	sentinels[0].Kill()
	sentinels[1].Kill()
	testutil.WaitUntil(t, func() bool {
		return sentinels[2].Client().Do(t.Context(), "sentinel", "ckquorum", redistest.MasterName).Err() != nil
	})
	findings := runDoctor(t, target)
	assertFinding(t, findings, doctor.Warning, "TCP", "redis.sentinel.nodes")
	assertFinding(t, findings, doctor.Warning, "sentinel", "NOQUORUM")

	target.Deployment.Master("").Kill()
	assertFinding(t, runDoctor(t, target), doctor.Failure, "TCP", "The sentinels announce this address")
}

func TestSlotCoverage(t *testing.T) {
	target := startOwnTarget(t, redistest.KindCluster)
	servers := target.Deployment.Servers()
	servers[2].Kill()
	assertFinding(t, runDoctor(t, target), doctor.Failure, "slots", servers[2].Addr())

	runAdminCommand(t, servers[0], "cluster", "delslots", 0, 1)
	assertFinding(t, runDoctor(t, target, "redis.cluster.nodes="+servers[0].Addr()), doctor.Failure, "slots", "only 16382 of 16384")
}
