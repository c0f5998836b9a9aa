package pubsub_test

import (
	"context"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/pubsub"
	"github.com/rediboot/rediboot/properties"
)

func BenchmarkFanOut(b *testing.B) {
	const listeners, publishers = 32, 256
	target := testutil.Shared(b, properties.ModeStandalone)
	topic := pubsub.NewTopic[string](newClient(b, target), "fan-out")
	var wg sync.WaitGroup
	for range listeners {
		wg.Add(1)
		remainingCount := b.N
		_, err := topic.Subscribe(b.Context(), func(context.Context, string) {
			if remainingCount--; remainingCount == 0 {
				wg.Done()
			}
		}, pubsub.WithErrorHandler(func(_ context.Context, err error) { b.Error(err) }))
		require.NoError(b, err)
	}
	b.ReportAllocs()
	b.ResetTimer()
	var sent atomic.Int64
	for range publishers {
		wg.Go(func() {
			for sent.Add(1) <= int64(b.N) {
				assert.NoError(b, topic.Publish(b.Context(), "sixteen bytes ok"))
			}
		})
	}
	wg.Wait()
	b.ReportMetric(float64(b.N)*listeners/b.Elapsed().Seconds(), "deliveries/s")
}

// BenchmarkIdleTopic reports what a topic with one idle listener costs.
func BenchmarkIdleTopic(b *testing.B) {
	const topics = 10_000
	target := testutil.Shared(b, properties.ModeStandalone)
	getHeapBytes := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for b.Loop() {
		c := newClient(b, target)
		before, goroutines := getHeapBytes(), runtime.NumGoroutine()
		for i := range topics {
			_, err := pubsub.NewTopic[string](c, "topic-"+strconv.Itoa(i)).Subscribe(b.Context(), func(context.Context, string) {})
			require.NoError(b, err)
		}
		b.ReportMetric((getHeapBytes()-before)/topics, "heap-B/topic")
		b.ReportMetric(float64(runtime.NumGoroutine()-goroutines), "goroutines")
	}
}
