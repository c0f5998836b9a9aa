package pubsub_test

import (
	"context"
	"encoding/xml"
	"errors"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/pubsub"
	"github.com/rediboot/rediboot/properties"
)

func TestMain(m *testing.M) { testutil.Main(m) }

type order struct {
	ID    int
	Items []string
}

func newClient(tb testing.TB, target *testutil.Target, settings ...string) *pubsub.Client {
	tb.Helper()
	c, err := pubsub.New(target.Factory(tb, settings...))
	require.NoError(tb, err)
	return c
}

type subscriber[T any] interface {
	Subscribe(context.Context, func(context.Context, T), ...pubsub.SubscribeOption) (*pubsub.Subscription, error)
}

// recorder is a listener that records its values and errors.
type recorder[T any] struct {
	*pubsub.Subscription
	values chan T
	errs   chan error
}

func startListener[T any](t *testing.T, s subscriber[T]) *recorder[T] {
	t.Helper()
	rec := &recorder[T]{values: make(chan T, 10_000), errs: make(chan error, 100)}
	var err error
	rec.Subscription, err = s.Subscribe(testutil.Context(t), func(_ context.Context, v T) { rec.values <- v }, reportTo(rec.errs))
	require.NoError(t, err)
	return rec
}

func reportTo(errs chan<- error) pubsub.SubscribeOption {
	return pubsub.WithErrorHandler(func(_ context.Context, err error) { errs <- err })
}

func publish[T any](t *testing.T, topic *pubsub.Topic[T], values ...T) {
	t.Helper()
	for _, v := range values {
		require.NoError(t, topic.Publish(t.Context(), v))
	}
}

func lacksShardedChannels(target *testutil.Target) bool {
	return target.Deployment != nil && !target.Deployment.Version().AtLeast(7, 0)
}

func TestEveryListenerGetsEveryMessageInOrder(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		a, b, name := newClient(t, target), newClient(t, target), target.Name(t)
		var recorders []*recorder[order]
		for _, c := range []*pubsub.Client{a, a, a, b} {
			recorders = append(recorders, startListener(t, pubsub.NewTopic[order](c, name)))
		}
		const publishers, each = 4, 150
		var wg sync.WaitGroup
		for p := range publishers {
			wg.Go(func() {
				topic := pubsub.NewTopic[order](b, name)
				for i := range each {
					assert.NoError(t, topic.Publish(t.Context(), order{ID: i, Items: []string{strconv.Itoa(p)}}))
				}
			})
		}
		wg.Wait()
		for _, rec := range recorders {
			next := map[string]int{}
			for range publishers * each {
				actual := testutil.Receive(t, rec.values)
				require.Equal(t, next[actual.Items[0]], actual.ID)
				next[actual.Items[0]]++
			}
			assert.Empty(t, rec.errs)
			assert.Zero(t, rec.Dropped())
		}
	})
}

func TestShardedTopic(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		a, b, name := newClient(t, target), newClient(t, target), target.Name(t)
		topic := pubsub.NewShardedTopic[string](b, name)
		if lacksShardedChannels(target) {
			_, err := topic.Subscribe(t.Context(), func(context.Context, string) {})
			require.ErrorIs(t, err, pubsub.ErrShardedUnsupported)
			require.ErrorIs(t, topic.Publish(t.Context(), "x"), pubsub.ErrShardedUnsupported)
			return
		}
		rec := startListener(t, pubsub.NewShardedTopic[string](a, name))
		publish(t, topic, "from go")
		assert.Equal(t, "from go", testutil.Receive(t, rec.values))
		require.NoError(t, target.DirectClient().SPublish(t.Context(), name, "from java").Err())
		assert.Equal(t, "from java", testutil.Receive(t, rec.values))
	})
}

func TestPatternMatchesThePrefixLiterally(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		name := target.Name(t)
		c := newClient(t, target, "redis.key-prefix="+name+"*[x]?:")
		rec := startListener(t, pubsub.NewPattern[int](c, "orders.*"))

		publish(t, pubsub.NewTopic[int](newClient(t, target, "redis.key-prefix="+name+"-xy:"), "orders.eu"), 1)
		publish(t, pubsub.NewTopic[int](c, "invoices.eu"), 2)
		publish(t, pubsub.NewTopic[int](c, "orders.eu"), 3)
		assert.Equal(t, pubsub.Message[int]{Topic: "orders.eu", Value: 3}, testutil.Receive(t, rec.values))
		assert.Empty(t, rec.values)
	})
}

func TestChannelAndPayloadMatchRedisson(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		name := "{tag}" + target.Name(t)
		c := newClient(t, target, "redis.key-prefix=app:")
		java := target.DirectClient().Subscribe(t.Context(), "app:"+name)
		defer java.Close()
		_, err := java.Receive(testutil.Context(t))
		require.NoError(t, err)

		publish(t, pubsub.NewTopic[string](c, name), "héllo")
		publish(t, pubsub.NewTopic[order](c, name), order{ID: 7})
		for _, expected := range []string{"héllo", `{"ID":7,"Items":null}`} {
			actual, err := java.ReceiveMessage(testutil.Context(t))
			require.NoError(t, err)
			assert.Equal(t, expected, actual.Payload)
		}

		rec := startListener(t, pubsub.NewTopic[order](c, name))
		require.NoError(t, target.DirectClient().Publish(t.Context(), "app:"+name, `{"@class":"com.example.Order","id":8}`).Err())
		assert.Equal(t, 8, testutil.Receive(t, rec.values).ID)
	})
}

func TestIterator(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		c, name := newClient(t, target), target.Name(t)
		messages, err := pubsub.NewTopic[int](c, name).Messages(testutil.Context(t))
		require.NoError(t, err)
		publish(t, pubsub.NewTopic[string](newClient(t, target), name), "1", "two", "3", "4")

		var actual []string
		for v, err := range messages {
			if bad, ok := errors.AsType[*pubsub.DecodeError](err); ok {
				actual = append(actual, "bad "+string(bad.Payload))
			} else if actual = append(actual, strconv.Itoa(v)); v == 3 {
				break
			}
		}
		assert.Equal(t, []string{"1", "bad two", "3"}, actual)
		testutil.WaitUntil(t, func() bool { return target.DirectClient().Publish(t.Context(), name, "5").Val() == 0 })

		var again []error
		for _, err := range messages {
			again = append(again, err)
		}
		require.Len(t, again, 1)
		assert.ErrorContains(t, again[0], "only once")
	})
}

func TestIteratorEndsWithItsContextOrItsClient(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	c, name := newClient(t, target), target.Name(t)

	ctx, cancel := context.WithCancel(t.Context())
	unused, err := pubsub.NewTopic[int](c, name).Messages(ctx)
	require.NoError(t, err)
	cancel()
	testutil.WaitUntil(t, func() bool { return target.DirectClient().Publish(t.Context(), name, "1").Val() == 0 })
	for _, err := range unused {
		t.Errorf("an item came after the context ended, with error %v", err)
	}

	messages, err := pubsub.NewPattern[int](c, pubsub.Escape(name)).Messages(testutil.Context(t))
	require.NoError(t, err)
	publish(t, pubsub.NewTopic[int](c, name), 1)
	var last error
	for m, err := range messages {
		if last = err; err == nil {
			assert.Equal(t, name, m.Topic)
			require.NoError(t, c.Close(t.Context()))
		}
	}
	assert.ErrorIs(t, last, factory.ErrClosed)
}

func TestCancelingIdleIteratorsDoesNotPanic(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	topic := pubsub.NewTopic[int](newClient(t, target), target.Name(t))
	startListener(t, topic) // keeps the channel subscribed, so that a round needs no round trip
	for range 2000 {
		ctx, cancel := context.WithCancel(t.Context())
		var loops sync.WaitGroup
		for range 10 {
			messages, err := topic.Messages(ctx)
			require.NoError(t, err)
			loops.Go(func() {
				for _, err := range messages {
					t.Errorf("unexpected item with error %v", err)
				}
			})
		}
		runtime.Gosched()
		cancel()
		loops.Wait()
	}
}

type panickingCodec struct{}

func (panickingCodec) Marshal(any) ([]byte, error) { panic("marshal") }
func (panickingCodec) Unmarshal([]byte, any) error { panic("unmarshal") }

func TestCodecPanicReachesTheCallerOrTheErrorHandler(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	c, name := newClient(t, target), target.Name(t)
	topic := pubsub.NewTopic[int](c, name, pubsub.WithCodec(panickingCodec{}))
	assert.PanicsWithValue(t, "marshal", func() { _ = topic.Publish(t.Context(), 1) })

	rec := startListener(t, topic)
	messages, err := topic.Messages(testutil.Context(t))
	require.NoError(t, err)
	publish(t, pubsub.NewTopic[int](c, name), 1)
	assert.PanicsWithValue(t, "unmarshal", func() { messages(func(int, error) bool { return false }) })
	assert.ErrorAs(t, testutil.Receive(t, rec.errs), new(*pubsub.PanicError))
}

type xmlCodec struct{}

func (xmlCodec) Marshal(v any) ([]byte, error)         { return xml.Marshal(v) }
func (xmlCodec) Unmarshal(data []byte, into any) error { return xml.Unmarshal(data, into) }

func TestCodecOfTheClientOrTheTopic(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeEmbedded)
	plain, name := newClient(t, target), target.Name(t)
	custom, err := pubsub.New(target.Factory(t), pubsub.WithCodec(xmlCodec{}))
	require.NoError(t, err)
	raw := startListener(t, pubsub.NewTopic[string](plain, name))
	typed := startListener(t, pubsub.NewTopic[order](plain, name, pubsub.WithCodec(xmlCodec{})))

	publish(t, pubsub.NewTopic[order](custom, name), order{ID: 1})
	assert.Equal(t, "<order><ID>1</ID></order>", testutil.Receive(t, raw.values))
	assert.Equal(t, order{ID: 1}, testutil.Receive(t, typed.values))
}

func TestErrorsNameInvalidInput(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeEmbedded)
	c, ctx := newClient(t, target), t.Context()
	ignore := func(context.Context, string) {}

	assert.ErrorContains(t, pubsub.NewTopic[string](c, "").Publish(ctx, "x"), "empty")
	assert.ErrorContains(t, pubsub.NewTopic[func()](c, "t").Publish(ctx, nil), "encode func()")
	_, err := pubsub.NewTopic[string](c, strings.Repeat("n", 5000)).Subscribe(ctx, ignore)
	assert.ErrorContains(t, err, "the limit is")
	assert.Less(t, len(err.Error()), 500)
	_, err = pubsub.NewTopic[string](c, "t").Subscribe(ctx, nil)
	assert.ErrorContains(t, err, "nil")
	_, err = pubsub.NewTopic[string](c, "t").Subscribe(ctx, ignore, pubsub.WithBuffer(0, 1))
	assert.ErrorContains(t, err, "buffer-messages")
	_, err = pubsub.New(target.Factory(t, "redis.pubsub.buffer-bytes=0"))
	assert.ErrorContains(t, err, "buffer-bytes")
}
