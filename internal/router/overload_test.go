package router_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/router"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/redistest"
)

func getLiveHeapSize() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// It measures the heap of the process, so it is not parallel.
func TestFrozenServerBoundsMemoryAndWaitOf10000Callers(t *testing.T) {
	const callerCount = 10_000
	d, target := startServers(t, redistest.KindStandalone)
	f := target.Factory(t, "redis.timeout=1s", "redis.connect-timeout=1s")
	client, coalescer := f.Client(), router.NewCoalescer(router.From(f), newReadSpec())
	require.NoError(t, client.Ping(t.Context()).Err())
	value := strings.Repeat("x", 16<<10) // a copy for each caller would be 160 MiB
	initialSize := getLiveHeapSize()
	d.Master("").Pause()

	done := make(chan struct{})
	go func() {
		defer close(done)
		runConcurrently(callerCount, func(i int) {
			switch i % 4 {
			case 0:
				for range 3 {
					ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
					assert.Error(t, client.Set(ctx, "key", value, 0).Err())
					cancel()
				}
			case 1:
				assert.ErrorIs(t, coalescer.Do(t.Context(), newRead("key")), factory.ErrTimeout)
			default:
				assert.ErrorIs(t, client.Set(t.Context(), "key", value, 0).Err(), factory.ErrTimeout)
			}
		})
	}()
	peakSize := 0
	testutil.WaitUntil(t, func() bool {
		peakSize = max(peakSize, getLiveHeapSize()-initialSize)
		select {
		case <-done:
			return true
		case <-time.After(200 * time.Millisecond):
			return false
		}
	}, "every caller must time out")
	assert.Less(t, peakSize, 48<<20)

	d.Master("").Resume()
	testutil.WaitUntil(t, func() bool { return client.Ping(t.Context()).Err() == nil })
}

func TestConcurrentReadsOfLargeValuesBoundServerMemory(t *testing.T) {
	t.Parallel()
	const callerCount, valueSize = 400, 256 << 10 // all replies at once would be 100 MiB
	for _, name := range []string{"client", "coalescer", "coalescer without merging"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d, target := startServers(t, redistest.KindStandalone)
			ctx, f := testutil.Context(t), target.Factory(t, "redis.timeout=30s")
			spec := newReadSpec()
			if name == "coalescer" {
				spec.ReadID = func(*read) string { return "" }
			}
			coalescer := router.NewCoalescer(router.From(f), spec)
			get := func(key string) (string, error) {
				if name == "client" {
					return f.Client().Get(ctx, key).Result()
				}
				call := newRead(key)
				err := coalescer.Do(ctx, call)
				return call.Item.value, err
			}
			require.NoError(t, d.Client().MSet(ctx, "large", strings.Repeat("x", valueSize), "small", "x").Err())
			warmUpKeys := slices.Repeat([]string{"small"}, 100) // the size estimates adapt to small replies
			if spec.ReadID == nil {
				warmUpKeys = append(warmUpKeys, "large")
			}
			for _, key := range warmUpKeys {
				_, err := get(key)
				require.NoError(t, err)
			}
			runConcurrently(callerCount, func(int) {
				value, err := get("large")
				assert.NoError(t, err)
				assert.Len(t, value, valueSize)
			})
			assert.Less(t, getInfoNumber(t, d.Master(""), "used_memory_peak:"), 32<<20)
		})
	}
}

func TestOversizedReplyFailsOtherCallersAtMostOnce(t *testing.T) {
	t.Parallel()
	const writerCount = 8
	d, target := startServers(t, redistest.KindStandalone, redistest.WithConfig("client-output-buffer-limit normal 1mb 0 0"))
	ctx, client := testutil.Context(t), target.Factory(t, "redis.timeout=30s").Client()
	require.NoError(t, d.Client().Set(ctx, "large", strings.Repeat("x", 4<<20), 0).Err())

	var isStopped atomic.Bool
	var successCount, failureCount atomic.Int64
	var writers sync.WaitGroup
	for range writerCount {
		writers.Go(func() {
			for ; !isStopped.Load(); time.Sleep(100 * time.Microsecond) {
				if client.Incr(ctx, "n").Err() != nil {
					failureCount.Add(1)
				} else {
					successCount.Add(1)
				}
			}
		})
	}
	testutil.WaitUntil(t, func() bool { return successCount.Load() > writerCount })
	assert.ErrorIs(t, client.Get(ctx, "large").Err(), factory.ErrUnavailable)
	isStopped.Store(true)
	writers.Wait()
	assert.LessOrEqual(t, failureCount.Load(), int64(writerCount))
}

func TestBusyPipelineSharesOneConnectionWithBorrowers(t *testing.T) {
	t.Parallel()
	_, target := startServers(t, redistest.KindStandalone)
	ctx, f := testutil.Context(t), target.Factory(t, "redis.pool.max-active=1", "redis.pool.max-wait=-1", "redis.timeout=30s")
	var isStopped atomic.Bool
	runConcurrently(32, func(i int) {
		if i > 0 {
			for !isStopped.Load() {
				assert.NoError(t, f.Client().Incr(ctx, "n").Err())
			}
			return
		}
		defer isStopped.Store(true)
		for range 20 {
			assert.NoError(t, f.WithConn(ctx, "", func(conn *factory.Conn) error { return conn.Ping(ctx).Err() }))
		}
	})
	assert.Equal(t, int64(1), f.Nodes()[0].Pool.Dials)
}

func TestCancellationClosesNoConnectionAndMixesNoReplies(t *testing.T) {
	t.Parallel()
	_, target := startServers(t, redistest.KindStandalone)
	f := target.Factory(t, "redis.timeout=30s", "redis.pool.test-on-borrow=false")
	require.NoError(t, f.Client().Ping(t.Context()).Err())
	for _, callerCount := range []int{1, 16} {
		runConcurrently(callerCount, func(caller int) {
			for i := range 200 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*2*time.Microsecond)
				expected := strings.Repeat(strconv.Itoa(caller*1000+i), 1+i)
				if actual, err := f.Client().Echo(ctx, expected).Result(); !errors.Is(err, context.DeadlineExceeded) {
					assert.Equal(t, expected, actual, err)
				}
				cancel()
			}
		})
	}
	assert.Equal(t, "last", f.Client().Echo(t.Context(), "last").Val())
	assert.Equal(t, int64(1), f.Nodes()[0].Pool.Dials)
}

func TestCommandCanceledInQueueIsNeverSent(t *testing.T) {
	t.Parallel()
	d, target := startServers(t, redistest.KindStandalone)
	ctx, f := testutil.Context(t), target.Factory(t, "redis.pool.max-active=1", "redis.pool.max-wait=-1", "redis.timeout=30s")
	conn, err := f.Conn(ctx, "")
	require.NoError(t, err)
	remaining := make(chan *redis.IntCmd)
	go func() { remaining <- f.Client().Incr(ctx, "sent") }()
	testutil.WaitUntil(t, func() bool { return f.Nodes()[0].Pool.Waiting == 1 })

	shortCtx, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	err = f.Client().Incr(shortCtx, "canceled").Err()
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NotErrorIs(t, err, factory.ErrOutcomeUnknown)
	require.NoError(t, conn.Close())
	assert.Equal(t, int64(1), testutil.Receive(t, remaining).Val())
	assert.Equal(t, []string{"sent"}, d.Client().Keys(ctx, "*").Val())
}
