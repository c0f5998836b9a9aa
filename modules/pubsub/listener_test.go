package pubsub_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/pubsub"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

func newStandaloneTopic[T any](t *testing.T) *pubsub.Topic[T] {
	t.Helper()
	target := testutil.Shared(t, properties.ModeStandalone)
	return pubsub.NewTopic[T](newClient(t, target), target.Name(t))
}

func TestBlockedListenerLosesItsOldestWithoutAffectingOthers(t *testing.T) {
	t.Parallel()
	const size, total = 1000, 700
	for name, tc := range map[string]struct {
		buffer pubsub.SubscribeOption
		kept   int
	}{
		"by count":            {pubsub.WithBuffer(10, 1<<30), 10},
		"by bytes":            {pubsub.WithBuffer(1<<20, 5*size+size/2), 5},
		"newest is too large": {pubsub.WithBuffer(10, 1), 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topic := newStandaloneTopic[string](t)
			payload := func(i int) string { return fmt.Sprintf("%0*d", size, i) }
			healthy := startListener(t, topic)
			stream, unblock := make(chan any, total), make(chan struct{})
			slow, err := topic.Subscribe(t.Context(), func(_ context.Context, v string) {
				stream <- v
				<-unblock
			}, tc.buffer, pubsub.WithErrorHandler(func(_ context.Context, err error) { stream <- err }))
			require.NoError(t, err)

			for i := range total + 1 {
				publish(t, topic, payload(i))
				require.Equal(t, payload(i), testutil.Receive(t, healthy.values))
				if i == 0 {
					testutil.Receive(t, stream)
				}
			}
			dropped := int64(total - tc.kept)
			assert.Equal(t, dropped, slow.Dropped())

			close(unblock)
			assert.Equal(t, &pubsub.DroppedError{Count: dropped}, testutil.Receive(t, stream))
			for i := total - tc.kept + 1; i <= total; i++ {
				require.Equal(t, payload(i), testutil.Receive(t, stream))
			}
			assert.Zero(t, healthy.Dropped())
		})
	}
}

// Not parallel: it measures the process's heap.
func TestBlockedListenerHoldsNoMoreThanItsBuffer(t *testing.T) {
	topic := newStandaloneTopic[string](t)
	_, err := topic.Subscribe(t.Context(), func(ctx context.Context, _ string) { <-ctx.Done() }, pubsub.WithBuffer(1<<20, 1<<20))
	require.NoError(t, err)
	healthy, payload := startListener(t, topic), strings.Repeat("x", 256<<10)
	for range 256 {
		publish(t, topic, payload)
		testutil.Receive(t, healthy.values)
	}
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	assert.Less(t, stats.HeapAlloc, uint64(32<<20), "of 64 MiB published")
}

func TestListenerContinuesAfterPanicOrDecodeError(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	c, name := newClient(t, target), target.Name(t)
	values, errs := make(chan int, 10), make(chan error, 10)
	_, err := pubsub.NewTopic[int](c, name).Subscribe(t.Context(), func(_ context.Context, v int) {
		switch v {
		case 2:
			panic("boom")
		case 3:
			runtime.Goexit()
		}
		values <- v
	}, pubsub.WithErrorHandler(func(_ context.Context, err error) {
		errs <- err
		panic("the error handler too")
	}))
	require.NoError(t, err)

	publish(t, pubsub.NewTopic[string](c, name), "1", "2", "3", "x", "4")
	assert.Equal(t, 1, testutil.Receive(t, values))
	assert.Equal(t, 4, testutil.Receive(t, values))
	panicked, ok := errors.AsType[*pubsub.PanicError](testutil.Receive(t, errs))
	require.True(t, ok)
	assert.Equal(t, "boom", panicked.Value)
	assert.Contains(t, string(panicked.Stack), "listener_test.go")
	bad, ok := errors.AsType[*pubsub.DecodeError](testutil.Receive(t, errs))
	require.True(t, ok)
	assert.Equal(t, name, bad.Topic)
	assert.Equal(t, "x", string(bad.Payload))
}

func TestListenersShareNoValue(t *testing.T) {
	t.Parallel()
	topic := newStandaloneTopic[[]byte](t)
	a, b := startListener(t, topic), startListener(t, topic)
	publish(t, topic, []byte("abc"))
	clear(testutil.Receive(t, a.values))
	assert.Equal(t, "abc", string(testutil.Receive(t, b.values)))
}

func TestContextBoundsOnlyTheWaitForConfirmation(t *testing.T) {
	t.Parallel()
	topic, errs := newStandaloneTopic[int](t), make(chan error, 1)
	ctx, cancel := context.WithCancel(t.Context())
	listener := func(ctx context.Context, _ int) { errs <- ctx.Err() }
	_, err := topic.Subscribe(ctx, listener)
	require.NoError(t, err)
	cancel()
	publish(t, topic, 1)
	assert.NoError(t, testutil.Receive(t, errs))

	_, err = topic.Subscribe(ctx, listener)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestCloseFromInsideTheListener(t *testing.T) {
	t.Parallel()
	topic, own := newStandaloneTopic[int](t), make(chan *pubsub.Subscription, 1)
	calls := 0
	sub, err := topic.Subscribe(t.Context(), func(ctx context.Context, _ int) {
		calls++
		assert.NoError(t, (<-own).Close())
		assert.Error(t, ctx.Err())
	})
	require.NoError(t, err)
	other := startListener(t, topic)
	publish(t, topic, 1, 2, 3)
	own <- sub
	testutil.Receive(t, sub.Done())
	assert.Equal(t, 1, calls)
	assert.NoError(t, sub.Close())
	for expected := 1; expected <= 3; expected++ {
		assert.Equal(t, expected, testutil.Receive(t, other.values))
	}
}

func TestSubscribeAndCloseUnderTraffic(t *testing.T) {
	t.Parallel()
	topic := newStandaloneTopic[int](t)
	var wg sync.WaitGroup
	for worker := range 8 {
		wg.Go(func() {
			for i := range 50 {
				expected, received := worker*1000+i, make(chan struct{})
				sub, err := topic.Subscribe(t.Context(), func(_ context.Context, v int) {
					if v == expected {
						close(received)
					}
				})
				if !assert.NoError(t, err) || !assert.NoError(t, topic.Publish(t.Context(), expected)) {
					return
				}
				testutil.Receive(t, received)
				assert.NoError(t, sub.Close())
				testutil.Receive(t, sub.Done())
			}
		})
	}
	wg.Wait()
}

func TestShutdownWaitsForListenersWithinItsDeadline(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	f := target.Factory(t)
	c, err := pubsub.New(f)
	require.NoError(t, err)
	topic := pubsub.NewTopic[int](c, target.Name(t))
	running, unblock, publishErr := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	_, err = topic.Subscribe(t.Context(), func(ctx context.Context, _ int) {
		close(running)
		<-ctx.Done()
		<-unblock
		publishErr <- topic.Publish(context.WithoutCancel(ctx), 2)
	})
	require.NoError(t, err)
	publish(t, topic, 1)
	testutil.Receive(t, running)

	other, err := pubsub.New(f)
	require.NoError(t, err)
	blocked := make(chan struct{})
	_, err = pubsub.NewTopic[int](other, topic.Name()).Subscribe(t.Context(), func(context.Context, int) {
		close(blocked)
		<-unblock
	})
	require.NoError(t, err)
	publish(t, topic, 1)
	testutil.Receive(t, blocked)
	short, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	assert.ErrorContains(t, other.Close(short), "still running")

	close(unblock)
	require.NoError(t, f.Close(testutil.Context(t)))
	require.Len(t, publishErr, 1)
	assert.NoError(t, <-publishErr)
	_, err = topic.Subscribe(t.Context(), func(context.Context, int) {})
	assert.ErrorIs(t, err, factory.ErrClosed)
	assert.ErrorIs(t, topic.Publish(t.Context(), 3), factory.ErrClosed)
}

func TestListenersReceiveErrGapInOrder(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t)
	c := newClient(t, testutil.On(t, d), "redis.retry.attempts=1")
	topic := pubsub.NewTopic[int](c, "news")
	rec, pattern := startListener(t, topic), startListener(t, pubsub.NewPattern[int](c, "n*"))
	publish(t, topic, 1)
	assert.Equal(t, 1, testutil.Receive(t, rec.values))

	server := d.Master("")
	server.Kill()
	ignore, later := func(context.Context, int) {}, pubsub.NewTopic[int](c, "later")
	_, err := later.Subscribe(t.Context(), ignore)
	require.ErrorIs(t, err, factory.ErrUnavailable, "with no deadline it fails after retry.attempts")
	resultWithDeadline := make(chan error, 1)
	go func() {
		_, err := later.Subscribe(testutil.Context(t), ignore)
		resultWithDeadline <- err
	}()

	require.NoError(t, server.Restart())
	require.NoError(t, testutil.Receive(t, resultWithDeadline))
	assert.ErrorIs(t, testutil.Receive(t, rec.errs), pubsub.ErrGap)
	assert.ErrorIs(t, testutil.Receive(t, pattern.errs), pubsub.ErrGap)
	require.NoError(t, d.Client().Publish(t.Context(), "news", 2).Err())
	assert.Equal(t, 2, testutil.Receive(t, rec.values))
}

func TestPublishIsNeverSentTwice(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t, redistest.WithRelays())
	topic := pubsub.NewTopic[string](newClient(t, testutil.On(t, d)), "news")
	rec := startListener(t, topic)
	d.Master("").Relay().LoseReply("publish", "once")
	require.ErrorIs(t, topic.Publish(t.Context(), "once"), factory.ErrOutcomeUnknown)
	publish(t, topic, "next")
	assert.Equal(t, "once", testutil.Receive(t, rec.values))
	assert.Equal(t, "next", testutil.Receive(t, rec.values))
}

func TestRestrictedUser(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t, redistest.WithUser("app", "pw", "resetchannels", "&app:*", "+@pubsub", "+ping", "+hello", "+info", "+role"))
	target := testutil.On(t, d)
	allowed := pubsub.NewTopic[int](newClient(t, target, "redis.key-prefix=app:"), "news")
	rec := startListener(t, allowed)
	publish(t, allowed, 1)
	assert.Equal(t, 1, testutil.Receive(t, rec.values))

	denied := pubsub.NewTopic[int](newClient(t, target), "news")
	_, err := denied.Subscribe(testutil.Context(t), func(context.Context, int) {})
	assert.ErrorIs(t, err, factory.ErrDenied)
	assert.ErrorIs(t, denied.Publish(t.Context(), 1), factory.ErrDenied)
}

func TestClosedClientIsFreed(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	f := target.Factory(t)
	c, err := pubsub.New(f)
	require.NoError(t, err)
	topic := pubsub.NewTopic[int](c, target.Name(t))
	startListener(t, topic)
	_, err = topic.Messages(t.Context())
	require.NoError(t, err)
	require.NoError(t, c.Close(t.Context()))

	pointer := weak.Make(c)
	testutil.WaitUntil(t, func() bool {
		runtime.GC()
		return pointer.Value() == nil
	})
}
