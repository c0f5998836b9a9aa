package subs_test

import (
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/router"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/redistest"
	"github.com/rediboot/rediboot/sdk/internal/subs"
)

// startListeners subscribes every kind of channel, all in the slot of "a".
func startListeners(t *testing.T, target *testutil.Target, f *factory.Factory) []*listener {
	t.Helper()
	var all []*listener
	for i, kind := range listKinds(target) {
		all = append(all, startListener(t, f, "{a}"+strconv.Itoa(i), kind))
	}
	return all
}

func assertResubscribed(t *testing.T, target *testutil.Target, all []*listener) {
	t.Helper()
	for _, l := range all {
		l.expectEvents(t, subs.Down, subs.Up)
		l.assertReceives(t, target)
	}
}

func TestResumesAfterRestart(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t)
	target := testutil.On(t, d)
	f := target.Factory(t, "redis.retry.attempts=2")
	all := startListeners(t, target, f)
	assert.Equal(t, 1, countSubscriberSockets(t, d.Master("")))

	server := d.Master("")
	server.Kill()
	_, err := subs.Of(router.From(f)).Subscribe(t.Context(), subs.Channel{Name: "later"}, func(subs.Event) {})
	require.ErrorIs(t, err, factory.ErrUnavailable)

	require.NoError(t, server.Restart())
	assertResubscribed(t, target, all)
	startListener(t, f, "later", subs.Plain).assertReceives(t, target)
}

func TestSocketDroppedDuringSubscribe(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t, redistest.WithRelays())
	target := testutil.On(t, d)
	lost := d.Master("").Relay().LoseReply("subscribe", "reply-lost")
	l := startListener(t, target.Factory(t), "reply-lost", subs.Plain)
	testutil.Receive(t, lost)
	assert.Empty(t, l.events, "a listener that was never confirmed has no gap")
	l.assertReceives(t, target)
}

func TestUnresponsiveSocketIsReplaced(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t, redistest.WithRelays())
	target := testutil.On(t, d)
	all := startListeners(t, target, target.Factory(t, "redis.timeout=1s"))
	d.Master("").Relay().DropExisting()
	assertResubscribed(t, target, all)
}

func TestUnsubscribesFromDemotedMaster(t *testing.T) {
	t.Parallel()
	for _, kind := range []redistest.Kind{redistest.KindMasterReplica, redistest.KindSentinel} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			d := redistest.New(t, kind)
			target := testutil.On(t, d)
			all := startListeners(t, target, target.Factory(t))
			old := d.Master("")
			require.NoError(t, d.Failover(testutil.Context(t), ""))
			assertResubscribed(t, target, all)
			testutil.WaitUntil(t, func() bool { return len(old.Client().PubSubChannels(t.Context(), "{a}*").Val()) == 0 })
		})
	}
}

func TestUnsubscribesFromPartitionedMaster(t *testing.T) {
	t.Parallel()
	d := redistest.Sentinel(t, redistest.WithRelays(), redistest.WithFailureTimeout(time.Second))
	target := testutil.On(t, d)
	all := startListeners(t, target, target.Factory(t))
	old := d.Master("")
	require.NoError(t, old.Isolate())
	_, err := d.AwaitPromotion(testutil.Context(t), old)
	require.NoError(t, err)
	assertResubscribed(t, target, all)
}

func TestResumesAfterAKilledMasterIsReplaced(t *testing.T) {
	t.Parallel()
	for _, kind := range []redistest.Kind{redistest.KindSentinel, redistest.KindCluster} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			d := redistest.New(t, kind, redistest.WithReplicas(1), redistest.WithFailureTimeout(time.Second))
			target := testutil.On(t, d)
			all := startListeners(t, target, target.Factory(t))
			old := d.Master("a")
			old.Kill()
			_, err := d.AwaitPromotion(testutil.Context(t), old)
			require.NoError(t, err)

			for _, l := range all {
				l.expectEvents(t, subs.Down, subs.Up)
			}
			for _, l := range all {
				l.assertReceives(t, target)
			}
		})
	}
}

func TestChannelsFollowTheirSlots(t *testing.T) {
	t.Parallel()
	d := redistest.Cluster(t)
	target := testutil.On(t, d)
	f := target.Factory(t, "redis.timeout=30s")
	var all []*listener
	for i := range 40 {
		all = append(all, startListener(t, f, "slot"+strconv.Itoa(i), subs.Signal))
	}
	for _, master := range d.Masters() {
		assert.Equal(t, 1, countSubscriberSockets(t, master))
		require.NoError(t, master.Client().Do(t.Context(), "client", "kill", "type", "pubsub").Err())
	}
	assertResubscribed(t, target, all)

	moved, other := all[0], d.Masters()[0]
	if other == d.Master(moved.Name) {
		other = d.Masters()[1]
	}
	stale := target.Factory(t, "redis.lettuce.cluster.refresh.period=1h")
	require.NoError(t, d.MoveSlot(testutil.Context(t), d.Slot(moved.Name), other))
	if supportsSharding(target) {
		moved.expectEvents(t, subs.Down, subs.Up)
	}
	moved.assertReceives(t, target)
	startListener(t, stale, moved.Name, subs.Signal).assertReceives(t, target) // answered by MOVED at first

	for _, l := range all[1:] {
		for len(l.events) > 0 {
			assert.Equal(t, subs.Message, (<-l.events).Kind, "%s was resubscribed", l.Name)
		}
	}
	for _, master := range d.Masters() {
		assert.NotContains(t, master.Client().Info(t.Context(), "errorstats").Val(), "CROSSSLOT")
	}
}

func TestClusterFailoverDeliversNoMessageTwice(t *testing.T) {
	t.Parallel()
	d := redistest.Cluster(t, redistest.WithReplicas(1), redistest.WithRelays())
	target := testutil.On(t, d)
	f := target.Factory(t)
	const name = "{a}news"
	listeners := []*listener{startListener(t, f, name, subs.Plain), startListener(t, f, name, subs.Pattern)}

	// The publisher's node is not part of the failover, and forwards each message to both nodes that are.
	publisher := d.Masters()[0]
	if publisher == d.Master(name) {
		publisher = d.Masters()[1]
	}
	stop := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		for sequence := 1; ; sequence++ {
			select {
			case <-stop:
				return
			case <-time.After(time.Millisecond):
				assert.NoError(t, publisher.Client().Publish(t.Context(), name, sequence).Err())
			}
		}
	})
	defer wg.Wait()
	defer close(stop)

	var lastSequences [2]int
	for range 2 {
		require.NoError(t, d.Failover(testutil.Context(t), name))
		for i, l := range listeners {
			for resubscribed, done := false, false; !done; {
				switch event := testutil.Receive(t, l.events); event.Kind {
				case subs.Message:
					sequence, err := strconv.Atoi(event.Payload)
					require.NoError(t, err)
					require.Greater(t, sequence, lastSequences[i])
					lastSequences[i], done = sequence, resubscribed
				case subs.Up:
					resubscribed = true
				case subs.Down:
				}
			}
		}
	}
}
