package subs_test

import (
	"context"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/router"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
	"github.com/rediboot/rediboot/sdk/internal/subs"
)

func TestMain(m *testing.M) { testutil.Main(m) }

// listener records the events of one subscription.
type listener struct {
	subs.Channel
	*subs.Subscription
	events chan subs.Event
}

func startListener(t *testing.T, f *factory.Factory, name string, kind subs.Kind) *listener {
	t.Helper()
	l := &listener{Name: name, Kind: kind, events: make(chan subs.Event, 100_000)}
	var err error
	l.Subscription, err = subs.Of(router.From(f)).Subscribe(testutil.Context(t), l.Channel, func(e subs.Event) { l.events <- e })
	require.NoError(t, err)
	return l
}

func (l *listener) expectEvents(t *testing.T, kinds ...subs.EventKind) {
	t.Helper()
	for _, kind := range kinds {
		require.Equal(t, kind, testutil.Receive(t, l.events).Kind, l.Name)
	}
}

// assertReceives publishes until a message arrives. The name must match itself as a pattern.
func (l *listener) assertReceives(t *testing.T, target *testutil.Target) {
	t.Helper()
	publish := target.DirectClient().Publish
	if target.Deployment != nil {
		publish = target.Deployment.Master(l.Name).Client().Publish
	}
	if l.Kind == subs.Sharded || l.Kind == subs.Signal && target.Mode == properties.ModeCluster && supportsSharding(target) {
		publish = target.Deployment.Master(l.Name).Client().SPublish
	}
	payload := target.Name(t)
	testutil.WaitUntil(t, func() bool {
		_ = publish(t.Context(), l.Name, payload)
		for {
			select {
			case e := <-l.events:
				if e.Payload == payload {
					return true
				}
			case <-time.After(100 * time.Millisecond):
				return false
			}
		}
	}, "%s received no message", l.Name)
}

func supportsSharding(target *testutil.Target) bool {
	return target.Deployment != nil && target.Deployment.Version().AtLeast(7, 0)
}

func listKinds(target *testutil.Target) []subs.Kind {
	all := []subs.Kind{subs.Plain, subs.Pattern, subs.Signal}
	if supportsSharding(target) {
		all = append(all, subs.Sharded)
	}
	return all
}

func countSubscriberSockets(t *testing.T, s *redistest.Server) int {
	t.Helper()
	list, err := s.Client().Do(t.Context(), "client", "list", "type", "pubsub").Text()
	require.NoError(t, err)
	return strings.Count(list, "\n")
}

func TestEveryKindDelivers(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		f := target.Factory(t)
		for _, kind := range listKinds(target) {
			startListener(t, f, target.Name(t), kind).assertReceives(t, target)
		}
	})
}

func TestListenersShareOneSubscription(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	f, name := target.Factory(t), target.Name(t)
	a, b := startListener(t, f, name, subs.Plain), startListener(t, f, name, subs.Plain)
	assert.EqualValues(t, 1, target.DirectClient().Publish(t.Context(), name, "x").Val())
	a.expectEvents(t, subs.Message)
	b.expectEvents(t, subs.Message)

	a.Close()
	a.Close()
	b.assertReceives(t, target)
	assert.Empty(t, a.events)
	b.Close()
	testutil.WaitUntil(t, func() bool { return target.DirectClient().PubSubNumSub(t.Context(), name).Val()[name] == 0 })
}

func TestPlainAndShardedChannelsOfOneNameAreSeparate(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	f, name := target.Factory(t), target.Name(t)
	plain := startListener(t, f, name, subs.Plain)
	if !supportsSharding(target) {
		_, err := subs.Of(router.From(f)).Subscribe(t.Context(), subs.Channel{Name: name, Kind: subs.Sharded}, func(subs.Event) {})
		require.ErrorContains(t, err, "unknown command")
		plain.assertReceives(t, target)
		return
	}
	sharded := startListener(t, f, name, subs.Sharded)
	require.NoError(t, target.DirectClient().SPublish(t.Context(), name, "sharded").Err())
	require.NoError(t, target.DirectClient().Publish(t.Context(), name, "plain").Err())
	assert.Equal(t, "plain", testutil.Receive(t, plain.events).Payload)
	assert.Equal(t, "sharded", testutil.Receive(t, sharded.events).Payload)
}

func TestListenerMayCloseItself(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	name, own := target.Name(t), make(chan *subs.Subscription, 1)
	sub, err := subs.Of(router.From(target.Factory(t))).Subscribe(t.Context(), subs.Channel{Name: name}, func(subs.Event) { (<-own).Close() })
	require.NoError(t, err)
	own <- sub
	testutil.WaitUntil(t, func() bool { return target.DirectClient().Publish(t.Context(), name, "x").Val() == 0 })
}

func TestSyncComesAfterEarlierMessages(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t, redistest.WithRelays())
	f := testutil.On(t, d).Factory(t, "redis.timeout=30s")
	l := startListener(t, f, "news", subs.Plain)
	hold := d.Master("").Relay().HoldReply("late")
	require.NoError(t, d.Client().Publish(t.Context(), "news", "late").Err())
	testutil.Receive(t, hold.Intercepted())

	eventCount := make(chan int, 1)
	subs.Of(router.From(f)).Sync(l.Channel, func() { eventCount <- len(l.events) })
	hold.Release()
	assert.Equal(t, 1, testutil.Receive(t, eventCount))
}

// Not parallel: it counts the process's goroutines.
func TestManyChannelsShareBoundedSocketsAndLeakNothing(t *testing.T) {
	d := redistest.Standalone(t)
	f := testutil.On(t, d).Factory(t, "redis.timeout=30s")
	manager, limits := subs.Of(router.From(f)), router.From(f).Config().Subscriptions
	startListener(t, f, "first", subs.Plain).Close()
	goroutines := runtime.NumGoroutine()

	all := make([]*subs.Subscription, limits.PerConnection*limits.PoolSize+500)
	var wg sync.WaitGroup
	for worker := range 50 {
		wg.Go(func() {
			for i := worker; i < len(all); i += 50 {
				var err error
				all[i], err = manager.Subscribe(t.Context(), subs.Channel{Name: strconv.Itoa(i)}, func(subs.Event) {})
				assert.NoError(t, err)
				// A wait that is cancelled at any point leaks nothing either.
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i%200)*time.Microsecond)
				if sub, err := manager.Subscribe(ctx, subs.Channel{Name: "brief" + strconv.Itoa(i%7)}, func(subs.Event) {}); err == nil {
					sub.Close()
				}
				cancel()
			}
		})
	}
	wg.Wait()
	countChannels := func() int { return len(d.Client().PubSubChannels(t.Context(), "*").Val()) }
	testutil.WaitUntil(t, func() bool { return countChannels() == len(all) })
	assert.Equal(t, limits.PoolSize, countSubscriberSockets(t, d.Master("")))
	testutil.WaitUntil(t, func() bool { return runtime.NumGoroutine() < goroutines+20 })

	for _, sub := range all {
		sub.Close()
	}
	testutil.WaitUntil(t, func() bool { return countChannels() == 0 })
}

func TestDenialReachesOnlyItsCaller(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t, redistest.WithUser("app", "pw", "~*", "resetchannels", "&ok*", "+@all", "-client", "-config"))
	target := testutil.On(t, d)
	f := target.Factory(t)
	before := startListener(t, f, "ok-before", subs.Plain)

	var wg sync.WaitGroup
	for i := range 20 {
		wg.Go(func() {
			name := []string{"ok", "no"}[i%2] + strconv.Itoa(i)
			_, err := subs.Of(router.From(f)).Subscribe(t.Context(), subs.Channel{Name: name}, func(subs.Event) {})
			if i%2 == 0 {
				assert.NoError(t, err)
			} else if assert.ErrorIs(t, err, factory.ErrDenied) {
				assert.ErrorContains(t, err, name)
			}
		})
	}
	wg.Wait()
	require.NoError(t, d.Client().Publish(t.Context(), before.Name, "x").Err())
	before.expectEvents(t, subs.Message)

	require.NoError(t, d.Client().Do(t.Context(), "acl", "setuser", "app", "&no*").Err())
	startListener(t, f, "no1", subs.Plain).assertReceives(t, target)
}

func TestCloseFailsWaitersAndLaterCalls(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t, redistest.WithRelays())
	f := testutil.On(t, d).Factory(t, "redis.timeout=30s")
	subscribe := func() error {
		_, err := subs.Of(router.From(f)).Subscribe(t.Context(), subs.Channel{Name: "held"}, func(subs.Event) {})
		return err
	}
	hold, result := d.Master("").Relay().HoldReply("held"), make(chan error, 1)
	go func() { result <- subscribe() }()
	testutil.Receive(t, hold.Intercepted())
	assert.Empty(t, result, "Subscribe returned before the confirmation")

	require.NoError(t, f.Close(testutil.Context(t)))
	assert.ErrorIs(t, testutil.Receive(t, result), factory.ErrClosed)
	assert.ErrorIs(t, subscribe(), factory.ErrClosed)
}

// BenchmarkChannel reports what one subscribed channel keeps on the heap.
func BenchmarkChannel(b *testing.B) {
	const channels = 10_000
	target := testutil.Shared(b, properties.ModeStandalone)
	getHeapBytes := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for b.Loop() {
		f := target.Factory(b)
		before := getHeapBytes()
		for i := range channels {
			_, err := subs.Of(router.From(f)).Subscribe(b.Context(), subs.Channel{Name: "channel-" + strconv.Itoa(i)}, func(subs.Event) {})
			require.NoError(b, err)
		}
		b.ReportMetric((getHeapBytes()-before)/channels, "heap-B/channel")
		require.NoError(b, f.Close(b.Context()))
	}
}

func TestListenerPanicIsRecovered(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	f, channel := target.Factory(t), subs.Channel{Name: target.Name(t)}
	manager := subs.Of(router.From(f))
	manager.Sync(channel, func() { panic("before the subscription") })
	_, err := manager.Subscribe(t.Context(), channel, func(subs.Event) { panic("in the listener") })
	require.NoError(t, err)
	manager.Sync(channel, func() { panic("after the ping") })
	startListener(t, f, channel.Name, subs.Plain).assertReceives(t, target)
}
