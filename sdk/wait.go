package sdk

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	// fallbackPollInterval catches changes that no message reports, such as a deleted key.
	fallbackPollInterval = 2 * time.Second
	// unsubscribedPollInterval replaces messages while there is no subscription.
	unsubscribedPollInterval = 200 * time.Millisecond
	// subscribeTimeout keeps a silent subscriber connection from blocking the attempts.
	subscribeTimeout = time.Second
)

// ErrNotNeeded is the error of an attempt that finds that the reason to wait is gone, as when another
// process has done the work that a lease guards. Every waiter in the local queue then returns it.
var ErrNotNeeded = errors.New("the wait is no longer needed")

// WaitOrder says how the local waiters of one queue are ordered. Only the first of them polls and receives messages.
type WaitOrder uint8

const (
	// OrderLocal serves waiters in the order of their arrival. While nobody waits, callers attempt concurrently.
	OrderLocal WaitOrder = iota
	// OrderExclusive also lets only one caller attempt at a time, and the holder of a lease
	// stays first in the queue until it releases. Processes that compete take turns.
	OrderExclusive
	// OrderServer is for a queue on the server. Each caller attempts at once, and is then ordered by [Attempt.Rank].
	OrderServer
)

// WaitOptions describe what a caller waits for.
type WaitOptions struct {
	// Queue names the local queue within the Runtime. It is usually the object's key.
	Queue string
	Order WaitOrder
	// Channel is the [SignalChannel] whose messages wake the first waiter.
	Channel string
	// PollInterval is the longest time between the first waiter's attempts. It defaults to 2 s.
	PollInterval time.Duration
	// FailFast ends the wait on a transient error too, for a caller that should not wait out an outage.
	FailFast bool
	// OnEvent, if set, receives the channel's events like a listener, and reports whether a
	// message should wake the waiter. All waiters of a queue must pass an equivalent function.
	OnEvent func(Event) bool
}

// Attempt is the result of one attempt.
type Attempt struct {
	// Done ends the wait.
	Done bool
	// RetryAfter, if positive, is when the obstacle expires by itself.
	RetryAfter time.Duration
	// Channel, if set, replaces [WaitOptions.Channel] until the next attempt.
	Channel string
	// Rank, if positive, is the caller's ticket in a queue on the server, which
	// [LeaseType.AcquireLease] removes if the wait fails. With Done and [OrderServer],
	// every local waiter with a lower ticket is woken to share the grant.
	Rank int64
}

// WaitUntil calls attempt until it is done, fails with an error that is not transient,
// ctx ends or the Runtime closes. The first waiter of a queue attempts after it has
// subscribed, on each message, after a reconnect, after Attempt.RetryAfter and on a
// timer. When it returns, the next attempts. If ctx ends, the error wraps
// ctx's error and the transient error of the last attempt, its own or the queue's.
func (rt *Runtime) WaitUntil(ctx context.Context, options WaitOptions, attempt func(context.Context) (Attempt, error)) error {
	w := newWaiter(rt, &options)
	defer w.leave()
	return w.wait(ctx, &options, attempt)
}

// waiter is one call of WaitUntil or AcquireLease.
type waiter struct {
	rt        *Runtime
	queueName string
	order     WaitOrder

	// Guarded by the Runtime's mutex.
	queue     *waitQueue // nil until it joins
	element   *list.Element
	wakeup    chan struct{} // created before the first sleep
	rank      int64
	notNeeded bool // another waiter's attempt returned ErrNotNeeded
	// held is the exclusive lease that keeps it first in its queue.
	held *claim
	// transferKey says which leases it accepts from a local holder.
	transferKey transferKey
}

func newWaiter(rt *Runtime, options *WaitOptions) *waiter {
	return &waiter{rt: rt, queueName: options.Queue, order: options.Order}
}

func (w *waiter) wait(ctx context.Context, options *WaitOptions, attempt func(context.Context) (Attempt, error)) error {
	var lastErr error
	if !w.enter() {
		w.sleep(ctx, 0)
	}
	for failureCount := 0; ; {
		if transferred, err := w.beginAttempt(ctx, options); transferred {
			return nil
		} else if err != nil {
			return wrapLastError(err, cmp.Or(lastErr, w.getQueueFailure()))
		}
		result, err := attempt(ctx)
		switch {
		case err == nil && result.Done:
			w.wakeLowerRanks(result.Rank)
			return nil
		case err == nil:
			lastErr, failureCount = nil, 0
			w.waitForChange(ctx, options, result)
		case ctx.Err() != nil:
			return wrapLastError(ctx.Err(), cmp.Or(lastErr, w.getQueueFailure(), err))
		case errors.Is(err, ErrNotNeeded):
			w.endLocalWaits()
			return err
		case IsTransient(err) && !options.FailFast:
			// The waiter does not join a queue now: a grant that it may have would block those ahead of it.
			// It ignores messages too, since its own rollback publishes one.
			lastErr = err
			failureCount++
			w.recordFailure(err)
			_ = w.rt.sleepBackoff(ctx, failureCount) // beginAttempt checks ctx
		default:
			return err
		}
	}
}

// wrapLastError adds to err the failure that delayed the wait.
func wrapLastError(err, lastErr error) error {
	switch {
	case err == nil || lastErr == nil:
		return err
	case errors.Is(lastErr, err):
		return lastErr
	}
	return fmt.Errorf("%w (last attempt: %w)", err, lastErr)
}

// beginAttempt returns when the waiter may attempt, or has been given a lease and need not.
func (w *waiter) beginAttempt(ctx context.Context, options *WaitOptions) (transferred bool, _ error) {
	for {
		w.rt.mu.Lock()
		select {
		case <-w.wakeup: // the attempt sees all that earlier messages reported
		default:
		}
		err := cmp.Or(w.rt.CheckOpen(), ctx.Err())
		if err == nil && w.notNeeded {
			err = ErrNotNeeded
		}
		transferred = w.held != nil
		var yieldTime time.Duration
		if w.queue != nil && w.queue.contention != nil {
			yieldTime = w.queue.yield.getRemainingTime()
		}
		if yieldTime > 0 {
			w.initWakeup()
		}
		w.rt.mu.Unlock()

		switch {
		case transferred:
			return true, nil
		case err != nil || yieldTime <= 0:
			return false, err
		case !w.subscribe(ctx, options.Channel, options.OnEvent):
			w.sleep(ctx, yieldTime)
		}
	}
}

// waitForChange returns when another attempt is worthwhile after a blocked one.
func (w *waiter) waitForChange(ctx context.Context, options *WaitOptions, blocked Attempt) {
	if !w.enqueue(blocked.Rank) {
		w.sleep(ctx, 0)
		return
	}
	if w.subscribe(ctx, cmp.Or(blocked.Channel, options.Channel), options.OnEvent) {
		return // a message may have been published before the subscription
	}
	interval := cmp.Or(options.PollInterval, fallbackPollInterval)
	if !w.isSubscribed() {
		interval = min(interval, unsubscribedPollInterval)
	}
	interval -= rand.N(interval/4 + 1) // spreads the polls of several processes
	if blocked.RetryAfter > 0 {
		interval = min(interval, blocked.RetryAfter)
	}
	w.sleep(ctx, interval)
}

// sleep returns on a wake-up, when ctx ends, or after timeout if that is positive.
func (w *waiter) sleep(ctx context.Context, timeout time.Duration) {
	if w.rt.CheckOpen() != nil {
		return // Close may have woken the waiters before this one joined
	}
	var expired <-chan time.Time
	if timeout > 0 {
		timer := time.NewTimer(timeout)
		defer timer.Stop()
		expired = timer.C
	}
	select {
	case <-w.wakeup:
	case <-expired:
	case <-ctx.Done():
	}
}

// subscribe moves the queue's subscription to channel. It reports whether it tried, which takes time.
func (w *waiter) subscribe(ctx context.Context, channel string, onEvent func(Event) bool) bool {
	rt := w.rt
	rt.mu.Lock()
	q := w.queue // it has blocked or yielded, so it has its contention
	unchanged := channel == "" || q.subscription != nil && q.channel == channel || time.Now().Before(q.nextSubscribeTime)
	rt.mu.Unlock()
	if unchanged {
		return false
	}

	subscribeCtx, cancel := context.WithTimeout(ctx, subscribeTimeout)
	defer cancel()
	subscription, err := rt.Subscribe(subscribeCtx, Channel{Name: channel, Kind: SignalChannel}, func(event Event) {
		if onEvent == nil || onEvent(event) || event.Kind != MessageEvent {
			q.handleEvent(event)
		}
	})
	if err != nil && ctx.Err() == nil {
		rt.Logger().Debug("redis waiter cannot subscribe and polls instead", "error", err)
	}

	rt.mu.Lock()
	defer rt.mu.Unlock()
	q.unsubscribe()
	if err == nil {
		q.subscription, q.channel = subscription, channel
	} else if ctx.Err() == nil {
		q.nextSubscribeTime = time.Now().Add(fallbackPollInterval)
	}
	if first := q.getFirst(); first != w {
		signal(first.wakeup) // it overtook w meanwhile, and may need another channel
	}
	return true
}

func (w *waiter) isSubscribed() bool {
	w.rt.mu.Lock()
	defer w.rt.mu.Unlock()
	return w.queue.subscription != nil && !w.queue.disconnected
}
