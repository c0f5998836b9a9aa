package lock_test

import (
	"context"
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // these tests mostly wait for leases
	testutil.Main(m)
}

// shortLease is for tests that outlast a lease. It leaves a loaded machine over a second for each renewal.
const shortLease = 2 * time.Second

// newClient returns the client of a new app with its own connections.
func newClient(tb testing.TB, target *testutil.Target, settings ...string) *lock.Client {
	tb.Helper()
	settings = append([]string{"redis.lock.replica-timeout=10s", "redis.timeout=10s"}, settings...)
	c, err := lock.New(target.Factory(tb, settings...))
	require.NoError(tb, err)
	return c
}

// newProxiedClient returns an app that reaches a standalone target through a relay of its own.
func newProxiedClient(t *testing.T, target *testutil.Target, settings ...string) (*lock.Client, *redistest.Relay) {
	t.Helper()
	relay := redistest.NewRelay(t, target.Deployment.Master("").Addr())
	port := relay.Addr()[strings.LastIndex(relay.Addr(), ":")+1:]
	return newClient(t, target, append([]string{"redis.port=" + port, "redis.shutdown-timeout=1s"}, settings...)...), relay
}

func getStandaloneTarget(t *testing.T) *testutil.Target {
	t.Helper()
	return testutil.Shared(t, properties.ModeStandalone)
}

// kind is a way to lock a name. A hold from holder excludes rival.
type kind struct {
	name          string
	holder, rival func(c *lock.Client, name string) *lock.Mutex
}

func getReadLock(c *lock.Client, name string) *lock.Mutex  { return c.ReadWrite(name).Read() }
func getWriteLock(c *lock.Client, name string) *lock.Mutex { return c.ReadWrite(name).Write() }
func getMultiLock(c *lock.Client, name string) *lock.Mutex {
	return c.Multi(name+"-2", name, name+"-1")
}

var kinds = []kind{
	{"mutex", (*lock.Client).Mutex, (*lock.Client).Mutex},
	{"fenced", (*lock.Client).Fenced, (*lock.Client).Fenced},
	{"fair", (*lock.Client).Fair, (*lock.Client).Fair},
	{"write", getWriteLock, getReadLock},
	{"read", getReadLock, getWriteLock},
	{"multi", getMultiLock, getMultiLock},
}

func runForEachKind(t *testing.T, body func(t *testing.T, k kind)) {
	t.Helper()
	runConcurrently(t, kinds, func(k kind) string { return k.name }, body)
}

// runConcurrently runs subtests at once. They mostly wait, so the limit on parallel tests would only waste time.
func runConcurrently[T any](t *testing.T, cases []T, name func(T) string, body func(*testing.T, T)) {
	t.Helper()
	done := make(chan struct{}, len(cases))
	for _, c := range cases {
		go func() {
			defer func() { done <- struct{}{} }()
			t.Run(name(c), func(t *testing.T) { body(t, c) })
		}()
	}
	for range cases {
		<-done
	}
}

func mustLock(ctx context.Context, tb testing.TB, m *lock.Mutex) *lock.Hold {
	tb.Helper()
	h, err := m.Lock(ctx)
	require.NoError(tb, err)
	return h
}

// lockAndUnlock proves that m is free, and has the server learn its scripts.
func lockAndUnlock(ctx context.Context, t *testing.T, m *lock.Mutex) {
	t.Helper()
	h, err := m.TryLock(ctx)
	require.NoError(t, err)
	require.NoError(t, h.Unlock(ctx))
}

func requireLocked(ctx context.Context, t *testing.T, m *lock.Mutex) {
	t.Helper()
	_, err := m.TryLock(ctx)
	require.ErrorIs(t, err, lock.ErrLocked)
}

func requireLost(t *testing.T, h *lock.Hold) {
	t.Helper()
	testutil.Receive(t, h.Context().Done())
	require.ErrorIs(t, context.Cause(h.Context()), lock.ErrLost)
}

type result struct {
	hold *lock.Hold
	err  error
}

func lockAsync(ctx context.Context, m *lock.Mutex) <-chan result {
	c := make(chan result, 1)
	go func() {
		h, err := m.Lock(ctx)
		c <- result{h, err}
	}()
	return c
}

func requireGranted(t *testing.T, c <-chan result) *lock.Hold {
	t.Helper()
	r := testutil.Receive(t, c)
	require.NoError(t, r.err)
	return r.hold
}

func getChannel(name string) string {
	if strings.Contains(name, "{") {
		return "redisson_lock__channel:" + name
	}
	return "redisson_lock__channel:{" + name + "}"
}

func isSharded(target *testutil.Target) bool {
	return target.Mode == properties.ModeCluster && target.Deployment.Version().AtLeast(7, 0)
}

func getNodeClient(target *testutil.Target, name string) redis.UniversalClient {
	if target.Deployment == nil {
		return target.DirectClient()
	}
	return target.Deployment.Master(name).Client()
}

// waitForSubscribers waits until n sockets listen for the release of name.
func waitForSubscribers(ctx context.Context, t *testing.T, target *testutil.Target, name string, n int64) {
	t.Helper()
	node, channel := getNodeClient(target, name), getChannel(name)
	count := node.PubSubNumSub
	if isSharded(target) {
		count = node.PubSubShardNumSub
	}
	testutil.WaitUntil(t, func() bool { return count(ctx, channel).Val()[channel] == n }, "%d listeners", n)
}

// waitForQueueEntries waits until n waiters are in the queue ("fair" or "rwlock") of name.
func waitForQueueEntries(ctx context.Context, t *testing.T, target *testutil.Target, queue, name string, n int64) {
	t.Helper()
	key := "rediboot:" + queue + "-places:{" + name + "}"
	testutil.WaitUntil(t, func() bool { return target.DirectClient().HLen(ctx, key).Val() == n }, "%d queue entries", n)
}

// waitForNoKeys waits until nothing but a token counter is stored for name.
func waitForNoKeys(ctx context.Context, t *testing.T, target *testutil.Target, name string) {
	t.Helper()
	node := getNodeClient(target, name)
	testutil.WaitUntil(t, func() bool {
		found, err := node.Keys(ctx, "*"+name+"*").Result()
		require.NoError(t, err)
		return len(found) == 0 || len(found) == 1 && strings.HasPrefix(found[0], "redisson_lock_token:")
	}, "keys of %s are left", name)
}
