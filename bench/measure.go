package main

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// row is one workload.
type row struct {
	name     string
	subjects func(*deployment) []subject
	// ranksByDelay ranks by result.Delay, lower being better, and not by rate.
	ranksByDelay bool
	// isPaced reports CPU time and latency at a fixed rate.
	isPaced bool
}

// subject is one library in one configuration. Configurations of a library share its name.
type subject struct {
	name    string
	measure func(time.Duration) result
}

const productName = "rediboot"

// result is one measurement.
type result struct {
	Rate, Allocs    float64
	P50, P99, Delay time.Duration
	// CPU is the CPU time of this process for each operation.
	CPU time.Duration
	// RoundTrips is round trips for each operation, and Share the smallest fraction of the grants that a process got.
	RoundTrips, Share float64
}

// medianResult is a subject's medians.
type medianResult struct {
	subject
	result
}

// runComparison measures the subjects in rotating order, after a short warm-up.
func runComparison(subjects []subject, rounds int, duration time.Duration) []medianResult {
	results := make([][]result, len(subjects))
	for _, c := range subjects {
		c.measure(duration / 4)
	}
	for round := range rounds {
		for i := range subjects {
			i = (i + round) % len(subjects)
			runtime.GC()
			results[i] = append(results[i], subjects[i].measure(duration))
		}
	}
	medians := make([]medianResult, len(subjects))
	for i, all := range results {
		medians[i] = medianResult{subjects[i], result{
			Rate:       getMedian(all, func(r result) float64 { return r.Rate }),
			Allocs:     getMedian(all, func(r result) float64 { return r.Allocs }),
			P50:        getMedian(all, func(r result) time.Duration { return r.P50 }),
			CPU:        getMedian(all, func(r result) time.Duration { return r.CPU }),
			P99:        getMedian(all, func(r result) time.Duration { return r.P99 }),
			Delay:      getMedian(all, func(r result) time.Duration { return r.Delay }),
			RoundTrips: getMedian(all, func(r result) float64 { return r.RoundTrips }),
			Share:      getMedian(all, func(r result) float64 { return r.Share }),
		}}
	}
	return medians
}

func getMedian[T cmp.Ordered](results []result, field func(result) T) T {
	values := make([]T, len(results))
	for i, r := range results {
		values[i] = field(r)
	}
	return getQuantile(values, 0.5)
}

func getQuantile[T cmp.Ordered](values []T, q float64) (value T) {
	if len(values) == 0 {
		return value
	}
	slices.Sort(values)
	return values[int(q*float64(len(values)))]
}

func getAllocCount() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}

// operation is one call by one caller, which has made n calls before it.
type operation func(ctx context.Context, caller, n int) error

// load describes callers in a closed loop.
type load struct {
	callers int
	// sampleInterval is the interval at which operations are timed. Timing all would slow the fastest subjects most.
	sampleInterval int
}

func (l load) newSubject(name string, op operation) subject {
	return subject{name: name, measure: func(duration time.Duration) result { return l.run(name, op, duration) }}
}

func (l load) run(name string, op operation, duration time.Duration) result {
	var (
		stop  atomic.Bool
		total atomic.Int64
		group sync.WaitGroup
	)
	latencies := make([][]time.Duration, l.callers)
	initialAllocs, initialCPU, start := getAllocCount(), getCPUTime(), time.Now()
	for caller := range l.callers {
		group.Go(func() {
			ctx := background
			if isProduct(name) {
				var cancel context.CancelFunc
				ctx, cancel = context.WithCancel(ctx)
				defer cancel()
			}
			var callerLatencies []time.Duration // in latencies, callers on other cores would share its cache line
			n := 0
			for ; n == 0 || !stop.Load(); n++ {
				if (n+caller)%l.sampleInterval != 0 {
					check(op(ctx, caller, n))
					continue
				}
				began := time.Now()
				check(op(ctx, caller, n))
				callerLatencies = append(callerLatencies, time.Since(began))
			}
			latencies[caller] = callerLatencies
			total.Add(int64(n))
		})
	}
	time.Sleep(duration)
	stop.Store(true)
	group.Wait()
	elapsed := time.Since(start)
	return result{
		Rate:   float64(total.Load()) / elapsed.Seconds(),
		Allocs: float64(getAllocCount()-initialAllocs) / float64(total.Load()),
		CPU:    (getCPUTime() - initialCPU) / time.Duration(total.Load()),
		P99:    getQuantile(slices.Concat(latencies...), 0.99),
	}
}
