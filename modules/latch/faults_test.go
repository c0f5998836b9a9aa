package latch_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/latch"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

// startProxiedServer returns one latch through a relay, and the same one past it.
func startProxiedServer(t *testing.T, settings ...string) (d *redistest.Deployment, relay *redistest.Relay, proxied, direct *latch.Latch) {
	t.Helper()
	d = redistest.Standalone(t, redistest.WithRelays())
	target, server := testutil.On(t, d), d.Master("")
	proxied = newClient(t, target, settings...).Latch("import")
	direct = newClient(t, target, "redis.url=redis://"+server.DirectAddr()).Latch("import")
	return d, server.Relay(), proxied, direct
}

// assertStillBlocked fails if a waiter returns although its generation goes on.
func assertStillBlocked(t *testing.T, results <-chan error) {
	t.Helper()
	select {
	case err := <-results:
		t.Fatalf("a waiter returned early, with %v", err)
	case <-time.After(300 * time.Millisecond):
	}
}

func TestLostReplyCountsOnce(t *testing.T) {
	t.Parallel()
	d, relay, l, _ := startProxiedServer(t)
	require.NoError(t, l.CountDown(t.Context())) // loads the script
	lost := relay.LoseReply("evalsha")
	mustSetCount(t, l, 3)
	testutil.Receive(t, lost)

	lost = relay.LoseReply("evalsha")
	require.NoError(t, l.CountDown(t.Context()))
	testutil.Receive(t, lost)
	require.NoError(t, d.Client().ScriptFlush(t.Context()).Err())
	assert.EqualValues(t, 2, getCount(t, l))

	for _, key := range d.Client().Keys(t.Context(), "rediboot:*").Val() {
		assert.Positive(t, d.Client().PTTL(t.Context(), key).Val(), key)
	}
}

func TestResentCountDownSparesTheNextGeneration(t *testing.T) {
	t.Parallel()
	_, relay, l, direct := startProxiedServer(t, "redis.timeout=30s")
	mustSetCount(t, l, 1)
	hold, result := relay.HoldReply("evalsha"), make(chan error, 1)
	go func() { result <- l.CountDown(t.Context()) }()
	testutil.Receive(t, hold.Intercepted())
	mustSetCount(t, direct, 1)
	relay.CloseAll()
	require.NoError(t, testutil.Receive(t, result))
	assert.EqualValues(t, 1, getCount(t, direct))
}

func TestGenerationThatEndsBeforeTheSubscription(t *testing.T) {
	t.Parallel()
	_, relay, l, direct := startProxiedServer(t, noPolling)
	mustSetCount(t, direct, 1)
	hold, result := relay.HoldRequest("subscribe"), make(chan error, 1)
	go func() { result <- l.Wait(t.Context()) }()
	testutil.Receive(t, hold.Intercepted())
	require.NoError(t, direct.CountDown(t.Context()))
	mustSetCount(t, direct, 1)
	hold.Release()
	requireReleased(t, result)
}

func TestGenerationThatEndsDuringAnOutage(t *testing.T) {
	t.Parallel()
	_, relay, l, direct := startProxiedServer(t, noPolling)
	mustSetCount(t, direct, 1)
	results := startWaiters(t, l, 5)
	relay.Refuse()
	relay.CloseAll()
	require.NoError(t, direct.CountDown(t.Context()))
	mustSetCount(t, direct, 1)
	relay.Heal()
	requireReleased(t, results)
}

func TestLateZeroOfAnOlderGenerationReleasesNobodyNew(t *testing.T) {
	t.Parallel()
	d, relay, l, direct := startProxiedServer(t, "redis.latch.poll-interval=50ms", "redis.timeout=30s")
	mustSetCount(t, direct, 1)
	old := startWaiters(t, l, 1)
	hold := relay.HoldReply("message", "redisson_countdownlatch")
	newJava(testutil.On(t, d), "import").finish(t, 1)
	testutil.Receive(t, hold.Intercepted())

	late := make(chan error, 1)
	go func() { late <- l.Wait(t.Context()) }()
	assertStillBlocked(t, late)
	hold.Release()
	requireReleased(t, old)
	assertStillBlocked(t, late)
	require.NoError(t, direct.CountDown(t.Context()))
	requireReleased(t, late)
}

func TestSameNameInAnotherDatabaseReleasesNobody(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	name := target.Name(t)
	own, other := newClient(t, target).Latch(name), newClient(t, target, "redis.database=1").Latch(name)
	mustSetCount(t, own, 1)
	results := startWaiters(t, own, 1)
	for range 2 {
		mustSetCount(t, other, 1)
		require.NoError(t, other.CountDown(t.Context()))
		assertStillBlocked(t, results)
	}
	require.NoError(t, own.CountDown(t.Context()))
	requireReleased(t, results)
}

func TestIdleWaitersShareOneSubscriptionAndSendNothing(t *testing.T) {
	t.Parallel()
	d, _, l, _ := startProxiedServer(t, noPolling)
	mustSetCount(t, l, 1)
	results := startWaiters(t, l, 50)
	channel := newJava(testutil.On(t, d), "import").channel
	assert.EqualValues(t, 1, d.Client().PubSubNumSub(t.Context(), channel).Val()[channel])

	assertStillBlocked(t, results) // the read that follows the subscription has finished
	require.NoError(t, d.Client().ConfigResetStat(t.Context()).Err())
	assertStillBlocked(t, results)
	assert.NotContains(t, d.Client().Info(t.Context(), "commandstats").Val(), "eval")
	require.NoError(t, l.CountDown(t.Context()))
	requireReleased(t, results)
}

func TestCanceledWaitsOnManyLatchesLeaveNoChannel(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t)
	c := newClient(t, testutil.On(t, d), "redis.timeout=30s")
	const n = 1000
	ctx, cancel := context.WithCancel(t.Context())
	results := make(chan error, n)
	for i := range n {
		require.NoError(t, d.Client().Set(ctx, strconv.Itoa(i), 1, 0).Err())
		go func() { results <- c.Latch(strconv.Itoa(i)).Wait(ctx) }()
	}
	channels := func() int { return len(d.Client().PubSubChannels(t.Context(), "*").Val()) }
	testutil.WaitUntil(t, func() bool { return channels() == n })
	cancel()
	for range n {
		require.ErrorIs(t, testutil.Receive(t, results), context.Canceled)
	}
	testutil.WaitUntil(t, func() bool { return channels() == 0 })
}

func TestUserWithoutChannelsPolls(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t, redistest.WithUser("app", "pw", "~app:*", "resetchannels", "+@all", "-config", "-client"))
	target := testutil.On(t, d)
	l := newClient(t, target, "redis.key-prefix=app:").Latch("import")
	mustSetCount(t, l, 1)
	result := make(chan error, 1)
	go func() { result <- l.Wait(t.Context()) }()
	assertStillBlocked(t, result)
	require.NoError(t, l.CountDown(t.Context()))
	requireReleased(t, result)

	assert.ErrorIs(t, newClient(t, target).Latch("import").Wait(testutil.Context(t)), factory.ErrDenied)
}

func TestWaitersFollowAFailover(t *testing.T) {
	t.Parallel()
	d := redistest.Sentinel(t)
	target := testutil.On(t, d)
	l := newClient(t, target, noPolling).Latch("import")
	mustSetCount(t, l, 1)
	results := startWaiters(t, l, 3)
	require.NoError(t, d.Failover(testutil.Context(t), ""))
	assertStillBlocked(t, results)
	require.NoError(t, l.CountDown(t.Context()))
	requireReleased(t, results)
}

func TestWaitersFollowASlotMove(t *testing.T) {
	t.Parallel()
	d, ctx := redistest.Cluster(t), testutil.Context(t)
	l := newClient(t, testutil.On(t, d), noPolling, "redis.timeout=30s").Latch("import")
	mustSetCount(t, l, 2)
	results := startWaiters(t, l, 3)
	slot, to := d.Slot("import"), d.Masters()[0]
	if to == d.Master("import") {
		to = d.Masters()[1]
	}
	require.NoError(t, d.BeginMove(ctx, slot, to, "import"))
	counted := make(chan error, 1)
	go func() { counted <- l.CountDown(ctx) }()
	assertStillBlocked(t, results)
	require.NoError(t, d.FinishMove(ctx, slot, to))
	requireReleased(t, counted)
	assert.EqualValues(t, 1, getCount(t, l))
	require.NoError(t, l.CountDown(ctx))
	requireReleased(t, results)
}
