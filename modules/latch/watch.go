package latch

import (
	"context"
	"sync"
	"time"

	"github.com/rediboot/rediboot/sdk"
)

// watch is what a client's waiters on one latch have read and received. The sdk's
// queue decides who reads, and each read serves them all.
//
// A "0" message ends the generation of those who were waiting when it was published,
// unless it may come from another database, since channels are global.
type watch struct {
	waiterCount   int           // guarded by the client's mutex
	readSemaphore chan struct{} // full during a read

	mu               sync.Mutex
	joining          *waiterGroup   // waiters that arrived after the last read began
	groups           []*waiterGroup // the others, oldest first
	zeroMessageCount int64
}

func (c *Client) joinWatch(key string) *watch {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.watches[key]
	if w == nil {
		w = &watch{readSemaphore: make(chan struct{}, 1)}
		c.watches[key] = w
	}
	w.waiterCount++
	return w
}

func (c *Client) leaveWatch(key string, w *watch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if w.waiterCount--; w.waiterCount == 0 {
		delete(c.watches, key)
	}
}

// wait returns when the generation that the next read finds has ended.
func (l *Latch) wait(ctx context.Context) error {
	w := l.client.joinWatch(l.key)
	defer l.client.leaveWatch(l.key, w)
	group := w.joinGroup()

	// Another waiter's read can end the group.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(group.ctx, cancel)()

	isFirstAttempt := true
	options := sdk.WaitOptions{Queue: l.key, Order: sdk.OrderServer, Channel: l.channel, PollInterval: l.pollInterval, OnEvent: w.handleEvent}
	err := l.client.runtime.WaitUntil(ctx, options, func(ctx context.Context) (sdk.Attempt, error) {
		defer func() { isFirstAttempt = false }()
		return w.attempt(ctx, l, group, isFirstAttempt)
	})

	w.mu.Lock()
	defer w.mu.Unlock()
	if group.waiterCount--; group.hasEnded() {
		return group.err
	}
	return err
}

func (w *watch) joinGroup() *waiterGroup {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.joining == nil {
		w.joining = newWaiterGroup()
	}
	w.joining.waiterCount++
	return w.joining
}

func (w *watch) handleEvent(event sdk.Event) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if event.Kind == sdk.MessageEvent && event.Payload == "0" {
		w.zeroMessageCount++
	}
	return true
}

// attempt reads the latch for all groups. Waiters that arrive together share their first read.
func (w *watch) attempt(ctx context.Context, l *Latch, group *waiterGroup, isFirstAttempt bool) (sdk.Attempt, error) {
	select {
	case w.readSemaphore <- struct{}{}:
		defer func() { <-w.readSemaphore }()
	case <-ctx.Done():
		return sdk.Attempt{}, ctx.Err()
	}
	if !group.hasEnded() && (!isFirstAttempt || group.lastState.count == 0) {
		if err := w.updateGroups(ctx, l); err != nil {
			return sdk.Attempt{}, err
		}
	}
	result := sdk.Attempt{Done: group.hasEnded()}
	if expiryTime := group.lastState.expiryTime; !expiryTime.IsZero() {
		result.RetryAfter = max(time.Until(expiryTime), 0) + minPollInterval
	}
	return result, nil
}
