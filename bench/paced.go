package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
)

// pacedDurationFactor lengthens the rounds of a paced row, which has few samples for a p99.
const pacedDurationFactor = 5

// newPacedRow measures GETs that arrive at random times, as in a service. Every subject gets cancellable contexts.
func newPacedRow(callsPerSecond int) row {
	return row{name: fmt.Sprintf("Paced GET, 300 B, %d calls a second", callsPerSecond), isPaced: true, subjects: func(d *deployment) []subject {
		w := d.newWorkload("GET", "key", 300)
		newSubject := func(name string, op operation) subject {
			return subject{name: name, measure: func(duration time.Duration) result {
				return runPaced(op, callsPerSecond, pacedDurationFactor*duration)
			}}
		}
		generator := newSubject(generatorName, func(context.Context, int, int) error { return nil })
		return append(d.newClientSubjects(pacedPoolSize,
			func(name string, client redis.UniversalClient) subject {
				return newSubject(name, w.newGoRedisOperation(client))
			},
			func(client rueidis.Client) subject { return newSubject("rueidis", w.newRueidisOperation(client)) }), generator)
	}}
}

const (
	// generatorName is the subject whose calls do nothing. Its CPU time is subtracted from that of the others.
	generatorName = "generator"
	pacedPoolSize = 64
)

// runPaced starts each call on a new goroutine, at Poisson arrival times.
// Calls that fall due during one sleep start together, and a latency runs from that start.
func runPaced(op operation, callsPerSecond int, duration time.Duration) result {
	random := rand.New(rand.NewPCG(1, 2)) // every subject gets the same arrivals
	latencies := make([]time.Duration, max(int(duration.Seconds()*float64(callsPerSecond)), 1))
	var calls sync.WaitGroup
	initialAllocs, initialCPU, arrival := getAllocCount(), getCPUTime(), time.Now()
	for i := range latencies {
		arrival = arrival.Add(time.Duration(random.ExpFloat64() * float64(time.Second) / float64(callsPerSecond)))
		time.Sleep(time.Until(arrival))
		start := time.Now()
		calls.Go(func() {
			ctx, cancel := context.WithCancel(background)
			defer cancel()
			check(op(ctx, 0, i))
			latencies[i] = time.Since(start)
		})
	}
	calls.Wait()
	return result{
		CPU:    (getCPUTime() - initialCPU) / time.Duration(len(latencies)),
		Allocs: float64(getAllocCount()-initialAllocs) / float64(len(latencies)),
		P50:    getQuantile(latencies, 0.5), P99: getQuantile(latencies, 0.99),
	}
}

// getCPUTime returns the user and system time of this process, which excludes the servers and the delay proxy.
func getCPUTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
