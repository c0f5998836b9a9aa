package semaphore_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/semaphore"
	"github.com/rediboot/rediboot/redistest"
)

// startProxiedServer returns one semaphore of one permit through a relay, and the same one past it.
func startProxiedServer(t *testing.T, settings ...string) (d *redistest.Deployment, relay *redistest.Relay, proxied, direct *semaphore.Semaphore) {
	t.Helper()
	d = redistest.Standalone(t, redistest.WithRelays())
	target, server := testutil.On(t, d), d.Master("")
	proxied = newClient(t, target, settings...).Semaphore("exports", 1)
	direct = newClient(t, target, "redis.url=redis://"+server.DirectAddr()).Semaphore("exports", 1)
	getStatus(t, proxied) // loads the script
	return d, server.Relay(), proxied, direct
}

func TestLostRepliesTakeEffectOnce(t *testing.T) {
	t.Parallel()
	d, relay, s, direct := startProxiedServer(t, "redis.timeout=30s")
	lost := relay.LoseReply("evalsha")
	p, err := s.TryAcquire(t.Context())
	require.NoError(t, err)
	testutil.Receive(t, lost)
	assert.Equal(t, 1, getStatus(t, direct).Held)

	hold, result := relay.HoldReply("evalsha"), make(chan error, 1)
	go func() { result <- p.Release(t.Context()) }()
	testutil.Receive(t, hold.Intercepted())
	mustAcquire(t, direct)
	require.NoError(t, d.Client().ScriptFlush(t.Context()).Err())
	relay.CloseAll()
	require.NoError(t, testutil.Receive(t, result))
	requireNoPermit(t, s)
}

func TestGrantOfCanceledAcquireIsRolledBack(t *testing.T) {
	t.Parallel()
	_, relay, s, direct := startProxiedServer(t, "redis.lock.lease=1h")
	ctx, cancel := context.WithCancel(t.Context())
	hold, result := relay.HoldReply("evalsha"), make(chan error, 1)
	go func() {
		_, err := s.Acquire(ctx)
		result <- err
	}()
	testutil.Receive(t, hold.Intercepted())
	cancel()
	require.ErrorIs(t, testutil.Receive(t, result), context.Canceled)
	hold.Release()
	mustAcquire(t, direct)
}

func TestGrantWithUnknownOutcomeDoesNotWaitBehindThoseItBlocks(t *testing.T) {
	t.Parallel()
	_, relay, s, _ := startProxiedServer(t, "redis.lock.lease=1h", "redis.retry.attempts=0")
	granted, subscribing := relay.HoldReply("evalsha"), relay.HoldRequest("subscribe")
	first := acquireAsync(t, s)
	testutil.Receive(t, granted.Intercepted())
	second := acquireAsync(t, s)
	testutil.Receive(t, subscribing.Intercepted()) // it was refused, and is first in the queue
	relay.CloseAll()
	relay.Heal()

	p := testutil.Receive(t, first)
	require.NotNil(t, p)
	require.NoError(t, p.Release(t.Context()))
	assert.NotNil(t, testutil.Receive(t, second))
}

func TestPartitionedHolderIsNotifiedBeforeARivalIsGranted(t *testing.T) {
	t.Parallel()
	_, relay, s, direct := startProxiedServer(t, "redis.semaphore.lease=1s", "redis.timeout=300ms", "redis.connect-timeout=300ms")
	p := mustAcquire(t, s)
	relay.DropAll()
	rival := mustAcquire(t, direct)
	require.ErrorIs(t, context.Cause(p.Context()), semaphore.ErrLost)

	relay.Heal()
	assert.ErrorIs(t, p.Release(t.Context()), semaphore.ErrLost)
	requireNoPermit(t, direct)
	assert.NoError(t, rival.Release(t.Context()))
}

func TestReleaseBeforeTheSubscriptionIsNotMissed(t *testing.T) {
	t.Parallel()
	_, relay, s, direct := startProxiedServer(t)
	p, hold := mustAcquire(t, direct), relay.HoldRequest("subscribe")
	waiter := acquireAsync(t, s)
	testutil.Receive(t, hold.Intercepted())
	require.NoError(t, p.Release(t.Context()))
	hold.Release()
	assert.NotNil(t, testutil.Receive(t, waiter))
}

func TestUnacknowledgedGrantIsRolledBack(t *testing.T) {
	t.Parallel()
	d := redistest.MasterReplica(t)
	s := newClient(t, testutil.On(t, d), "redis.lock.replicas=1", "redis.lock.replica-timeout=100ms").Semaphore("exports", 1)
	replica := d.Replicas("")[0]
	replica.Pause()
	_, err := s.TryAcquire(t.Context())
	require.ErrorIs(t, err, factory.ErrUnacknowledged)
	assert.Zero(t, getStatus(t, s).Held)

	waiter := acquireAsync(t, s)
	replica.Resume()
	p := testutil.Receive(t, waiter)
	require.NotNil(t, p)
	assert.NoError(t, replica.Client().ZScore(t.Context(), "exports", p.ID()).Err())
	assert.Equal(t, 1, getStatus(t, s).Held)
}

func TestPermitSurvivesAFailover(t *testing.T) {
	t.Parallel()
	d := redistest.Sentinel(t)
	s := newClient(t, testutil.On(t, d)).Semaphore("exports", 1)
	p := mustAcquire(t, s)
	waiter := acquireAsync(t, s)
	require.NoError(t, d.Failover(testutil.Context(t), ""))
	requireNoPermit(t, s)
	require.NoError(t, p.Release(t.Context()))
	assert.NotNil(t, testutil.Receive(t, waiter))
}

func TestHalfMigratedSlot(t *testing.T) {
	t.Parallel()
	d, ctx := redistest.Cluster(t), testutil.Context(t)
	s := newClient(t, testutil.On(t, d)).Semaphore("exports", 2)
	first := mustAcquire(t, s)
	slot, to := d.Slot("exports"), d.Masters()[0]
	if to == d.Master("exports") {
		to = d.Masters()[1]
	}
	require.NoError(t, d.BeginMove(ctx, slot, to, "exports"))
	second := mustAcquire(t, s)
	requireNoPermit(t, s)
	require.NoError(t, first.Release(ctx))
	require.NoError(t, d.FinishMove(ctx, slot, to))
	assert.Equal(t, 1, getStatus(t, s).Held)
	assert.NoError(t, second.Release(ctx))
}

func TestUserWithoutChannelsPolls(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t, redistest.WithUser("app", "pw", "~app:*", "resetchannels", "+@all", "-config", "-client"))
	target := testutil.On(t, d)
	s := newClient(t, target, "redis.key-prefix=app:").Semaphore("exports", 1)
	p := mustAcquire(t, s)
	waiter := acquireAsync(t, s)
	require.NoError(t, p.Release(t.Context()))
	assert.NotNil(t, testutil.Receive(t, waiter))

	_, err := newClient(t, target).Semaphore("exports", 1).Acquire(testutil.Context(t))
	assert.ErrorIs(t, err, factory.ErrDenied)
}

func TestDoKeepsItsResultWhenTheContextEndsDuringTheRelease(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t, redistest.WithRelays())
	c, err := semaphore.New(testutil.On(t, d).Factory(t, "redis.timeout=30s"))
	require.NoError(t, err)
	s := c.Semaphore("exports", 1)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	held, result := d.Master("").Relay().HoldRequest("PUBLISH", "rediboot:semaphore"), make(chan error, 1)
	go func() { result <- s.Do(ctx, func(context.Context) error { return nil }) }()
	testutil.Receive(t, held.Intercepted())
	cancel()
	require.NoError(t, testutil.Receive(t, result), "the work was done under the permit")
	held.Release()
	require.NoError(t, s.Do(testutil.Context(t), func(context.Context) error { return nil }))
}
