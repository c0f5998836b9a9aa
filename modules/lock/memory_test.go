package lock_test

import (
	"context"
	"math"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/redistest"
)

func getLiveHeapSize() float64 {
	runtime.GC()
	runtime.GC() // the second empties the sync.Pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkMemory measures memory, goroutines and sockets, not time. Run it with -benchtime 1x.
func BenchmarkMemory(b *testing.B) {
	const holds, waiters, limit = 100_000, 10_000, 1024
	target := testutil.On(b, redistest.Standalone(b))
	for b.Loop() {
		ctx, cancel := context.WithCancel(b.Context())
		holder, rival := newClient(b, target), newClient(b, target)
		names, held := make([]string, holds), make([]*lock.Hold, holds)
		for i := range names {
			names[i] = "order:" + strconv.Itoa(i)
		}

		heap, goroutines := getLiveHeapSize(), runtime.NumGoroutine()
		var callers sync.WaitGroup
		for first := range 100 {
			callers.Go(func() {
				for i := first; i < holds; i += 100 {
					var err error
					held[i], err = holder.Mutex(names[i]).Lock(ctx)
					assert.NoError(b, err)
				}
			})
		}
		callers.Wait()
		perHold, extraGoroutines := (getLiveHeapSize()-heap)/holds, runtime.NumGoroutine()-goroutines

		// The baseline has the callers' goroutines, blocked as any cancelable wait blocks them.
		start := make(chan struct{})
		var ready sync.WaitGroup
		ready.Add(waiters)
		for _, name := range names[:waiters] {
			callers.Go(func() {
				ready.Done()
				select {
				case <-start:
				case <-ctx.Done():
				}
				_, err := rival.Mutex(name).Lock(ctx)
				assert.ErrorIs(b, err, context.Canceled)
			})
		}
		ready.Wait()
		heap = getLiveHeapSize()
		close(start)
		testutil.WaitUntil(b, func() bool { return len(target.DirectClient().PubSubChannels(ctx, "*").Val()) == waiters })
		// The least of a few samples leaves out tries that happen to be in flight.
		perWaiter := math.Inf(1)
		for range 10 {
			time.Sleep(300 * time.Millisecond)
			perWaiter = min(perWaiter, (getLiveHeapSize()-heap)/waiters)
		}
		sockets := strings.Count(target.DirectClient().ClientList(ctx).Val(), "\n")

		time.Sleep(31 * time.Second) // more than a lease
		for _, h := range held {
			require.NoError(b, h.Context().Err())
		}
		require.EqualValues(b, holds, target.DirectClient().DBSize(ctx).Val())
		cancel()
		callers.Wait()
		for first := range 100 {
			callers.Go(func() {
				for i := first; i < holds; i += 100 {
					assert.NoError(b, held[i].Unlock(b.Context()))
				}
			})
		}
		callers.Wait()
		require.Zero(b, target.DirectClient().DBSize(b.Context()).Val())

		b.ReportMetric(perHold, "B/hold")
		b.ReportMetric(perWaiter, "B/waiter")
		b.ReportMetric(float64(extraGoroutines), "goroutines")
		b.ReportMetric(float64(sockets), "sockets")
		b.ReportMetric(0, "ns/op")
		assert.Less(b, perHold, float64(limit))
		assert.Less(b, perWaiter, float64(limit))
		assert.Less(b, extraGoroutines, 20)
		assert.Less(b, sockets, 50)
	}
}
