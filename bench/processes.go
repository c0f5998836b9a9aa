package main

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"os"
	"time"
)

const processCallers = 8

// workerRequest asks a worker process to contend for a lock for Duration, or else to acquire it once.
type workerRequest struct {
	Locker   int
	Duration time.Duration
}

type workerResponse struct {
	Result  result
	Granted time.Time
}

// runWorker is the worker process.
func runWorker(properties string) {
	var values map[string]string
	check(json.Unmarshal([]byte(properties), &values))
	d := newDeployment(values)
	defer d.reset()
	lockers := d.newLockers(processCallers)

	requests, responses := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	check(responses.Encode(workerResponse{}))
	for o := (workerRequest{}); requests.Decode(&o) == nil; {
		var a workerResponse
		if l := lockers[o.Locker]; o.Duration > 0 {
			a.Result = runContention(l, o.Duration)
		} else {
			check(l.cycle(background, "lock", func() { a.Granted = time.Now() }))
		}
		check(responses.Encode(a))
	}
}

func runContention(l locker, duration time.Duration) result {
	return load{callers: processCallers, sampleInterval: 1}.run(l.name, func(ctx context.Context, _, _ int) error {
		return l.cycle(ctx, "lock", nil)
	}, duration)
}

type worker struct {
	requests  *json.Encoder
	responses *json.Decoder
}

func (d *deployment) startWorker() worker {
	stdin, stdout, stop := startProcess("-worker", string(must(json.Marshal(d.properties))))
	d.addCloser(stop)
	p := worker{json.NewEncoder(stdin), json.NewDecoder(stdout)}
	p.readResponse()
	return p
}

func (p worker) readResponse() (a workerResponse) {
	check(p.responses.Decode(&a))
	return a
}

func newMultiProcessLockRow() row {
	return row{name: "Lock and unlock, one name, 4 processes of 8 callers", subjects: func(d *deployment) (all []subject) {
		workers := []worker{d.startWorker(), d.startWorker(), d.startWorker(), d.startWorker()}
		for i, l := range d.newLockers(1) {
			all = append(all, subject{name: l.name, measure: func(duration time.Duration) (total result) {
				for _, p := range workers {
					check(p.requests.Encode(workerRequest{Locker: i, Duration: duration}))
				}
				var rates []float64
				for _, p := range workers {
					r := p.readResponse().Result
					rates = append(rates, r.Rate)
					total.Rate, total.P99, total.Allocs = total.Rate+r.Rate, max(total.P99, r.P99), total.Allocs+r.Allocs*r.Rate
				}
				total.Allocs, total.Share = total.Allocs/total.Rate, getQuantile(rates, 0)/total.Rate
				return total
			}})
		}
		return all
	}}
}

// newLockHandoffRow times from the call that releases a lock to the grant in a process that was waiting.
// A round trip, for comparison, is plain go-redis's after the same sleep, because waking an idle core is much of it.
func newLockHandoffRow() row {
	return row{name: "Release in one process to grant in another", ranksByDelay: true, subjects: func(d *deployment) (all []subject) {
		other, plain := d.startWorker(), d.newGoRedis(1)
		roundTrip := func() time.Duration {
			start := time.Now()
			check(plain.Exists(background, "lock").Err())
			return time.Since(start)
		}
		roundTrip()
		settleDelay := 3*time.Millisecond + 6*roundTrip()
		for i, l := range d.newLockers(1) {
			all = append(all, subject{name: l.name, measure: func(duration time.Duration) result {
				var delays, roundTrips []time.Duration
				for start := time.Now(); time.Since(start) < duration; {
					var released time.Time
					check(l.cycle(background, "lock", func() {
						check(other.requests.Encode(workerRequest{Locker: i}))
						time.Sleep(settleDelay + rand.N(pollInterval)) // uncorrelated with the peers' polling
						released = time.Now()
					}))
					delays = append(delays, other.readResponse().Granted.Sub(released))
					time.Sleep(settleDelay)
					roundTrips = append(roundTrips, roundTrip())
				}
				r := result{Delay: getQuantile(delays, 0.5), P99: getQuantile(delays, 0.99)}
				if isProduct(l.name) {
					r.RoundTrips = float64(r.Delay) / float64(getQuantile(roundTrips, 0.5))
				}
				return r
			}})
		}
		return all
	}}
}
