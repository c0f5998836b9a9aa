package lease

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/router"
	"github.com/rediboot/rediboot/sdk/internal/deadline"
)

const never = time.Duration(math.MaxInt64)

// Engine renews and times all leases of one router.
type Engine struct {
	router    *router.Router
	startTime time.Time
	ctx       context.Context // ends on close
	cancel    context.CancelFunc
	wakeup    chan struct{}
	tasks     sync.WaitGroup

	mu        sync.Mutex
	schedule  deadline.Heap[*Lease]
	timerTime time.Duration            // when the scheduler next looks at the schedule
	queues    map[string]*renewalQueue // by node address
	running   bool
	closed    bool
}

// Of returns the engine of r. It closes after everything that registers with r later.
func Of(r *router.Router) *Engine {
	return router.Shared(r, func() *Engine {
		e := &Engine{router: r, startTime: time.Now(), wakeup: make(chan struct{}, 1), timerTime: never, queues: map[string]*renewalQueue{}}
		e.ctx, e.cancel = context.WithCancel(context.Background())
		r.OnClose(e.close)
		return e
	})
}

// Start begins to renew l. sendTime is a time.Now from before its request was first
// sent. If the lease is already over, Start returns Kind.ErrLost, and on a closed
// router rediserr.ErrClosed as well. Then l has ended and its Owner is not notified.
func (e *Engine) Start(l *Lease, spec Spec, sendTime time.Time) error {
	l.spec, l.engine = spec, e
	l.sendTime.Store(int64(sendTime.Sub(e.startTime)))
	if l.lastRenewalTime.Store(math.MaxInt64); spec.Fixed {
		l.lastRenewalTime.Store(math.MinInt64)
	}
	if err := l.Err(); err != nil {
		return err
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		l.finish(newClosedError(l), false)
		return l.Err()
	}
	if !e.running {
		e.running = true
		e.router.OnMasterChange(e.renewAll)
		e.tasks.Go(e.runScheduler)
	}
	e.scheduleLease(l, l.getNextRenewalTime())
	return nil
}

func (e *Engine) now() time.Duration { return time.Since(e.startTime) }

// getNextRenewalTime is rounded down, so that leases of about the same age share a batch.
func (l *Lease) getNextRenewalTime() time.Duration {
	if !l.IsRenewed() {
		return l.getDeadline()
	}
	ttl := l.spec.TTL
	return (time.Duration(l.sendTime.Load()) + ttl/3).Truncate(ttl / 24)
}

// scheduleLease has the scheduler look at l when it is due. A lease that is
// acquired and released before the timer fires does not wake it.
func (e *Engine) scheduleLease(l *Lease, due time.Duration) {
	e.schedule.Set(l, &l.heapIndex, due)
	if due >= e.timerTime {
		return
	}
	e.timerTime = due
	select {
	case e.wakeup <- struct{}{}:
	default:
	}
}

// requestRenewal renews a scheduled lease as soon as possible. It needs the mutex.
func (e *Engine) requestRenewal(l *Lease) {
	if l.renewAgain = l.renewing; !l.renewing && l.heapIndex.IsScheduled() {
		e.scheduleLease(l, e.now())
	}
}

func (e *Engine) renewAll() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, l := range e.schedule.Values() {
		e.requestRenewal(l)
	}
}

// unschedule reports whether l was still scheduled.
func (e *Engine) unschedule(l *Lease) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.schedule.Remove(&l.heapIndex)
}

// runScheduler does no I/O, so nothing can delay a deadline.
func (e *Engine) runScheduler() {
	timer := time.NewTimer(never)
	defer timer.Stop()
	for {
		select {
		case <-e.ctx.Done():
			return
		case <-e.wakeup:
		case <-timer.C:
		}
		due, expired, timerTime := e.takeDueLeases()
		for _, l := range expired {
			l.finish(l.spec.Kind.ErrLost, false)
		}
		e.reportLosses(expired, "no renewal was acknowledged in time")
		if len(due) > 0 {
			e.tasks.Go(func() { e.enqueueRenewals(due) })
		}
		timer.Reset(timerTime - e.now())
	}
}

// takeDueLeases returns the leases to renew and those that have expired. A lease
// stays scheduled, for its deadline, while its renewal is in flight.
func (e *Engine) takeDueLeases() (due, expired []*Lease, timerTime time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := e.now()
	for l, dueTime, ok := e.schedule.First(); ok && dueTime <= now; l, dueTime, ok = e.schedule.First() {
		deadline := l.getDeadline()
		if deadline <= now {
			e.schedule.Remove(&l.heapIndex)
			expired = append(expired, l)
			continue
		}
		e.schedule.Set(l, &l.heapIndex, deadline)
		if !l.renewing {
			l.renewing = true
			due = append(due, l)
		}
	}
	// A timer that has not fired stays, or each short lease would set it again.
	if e.timerTime <= now {
		e.timerTime = never
	}
	if _, dueTime, ok := e.schedule.First(); ok {
		e.timerTime = min(e.timerTime, dueTime)
	}
	return due, expired, e.timerTime
}

// reportLosses notifies the owners of leases that have ended and left the schedule.
func (e *Engine) reportLosses(ended []*Lease, reason string) {
	unexpectedCount := 0
	for _, l := range ended {
		kind := l.spec.Kind
		if l.Err() != kind.ErrLost { //nolint:errorlint // any other value came from End
			continue
		}
		if kind.LostEvent != "" {
			e.router.Count(kind.LostEvent, 1)
		}
		l.spec.Owner.OnLeaseLost()
		if kind.LogsLoss && l.IsRenewed() {
			unexpectedCount++
		}
	}
	if unexpectedCount > 0 {
		e.router.Logger().Warn("redis leases lost", "count", unexpectedCount, "reason", reason)
	}
}

func newClosedError(l *Lease) error {
	return fmt.Errorf("%w: %w", l.spec.Kind.ErrLost, rediserr.ErrClosed)
}

// close ends the leases that are still scheduled.
func (e *Engine) close(context.Context) error {
	e.mu.Lock()
	e.closed = true
	remaining := e.schedule.Values()
	e.mu.Unlock()
	e.cancel()
	for _, l := range remaining {
		_ = l.End(newClosedError(l)) // an earlier cause stands
	}
	e.tasks.Wait()
	return nil
}
