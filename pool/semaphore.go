package pool

import (
	"context"
	"fmt"
	"time"
)

// semaphore counts slots. Nil has no limit.
type semaphore chan struct{}

func (s semaphore) tryAcquire() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return s == nil
	}
}

func (s semaphore) release() {
	if s != nil {
		<-s
	}
}

// acquireSlot waits for a slot. The first wait of an Acquire sets the deadline that its second shares.
func (p *Pool[T]) acquireSlot(ctx context.Context, s semaphore, deadline *time.Time) error {
	if s.tryAcquire() {
		return nil
	}

	var expired <-chan time.Time
	if p.config.MaxWait >= 0 {
		if deadline.IsZero() {
			*deadline = time.Now().Add(p.config.MaxWait)
		}
		expired = time.After(time.Until(*deadline))
	}
	p.waits.Add(1)
	waiterCount := &p.waiting
	if s == p.longSlots {
		waiterCount = &p.longWaiting
	}
	waiterCount.Add(1)
	defer waiterCount.Add(-1)
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-p.closing.Done():
		return ErrClosed
	case <-expired:
		p.exhaustion.Add(1)
		return fmt.Errorf("%w after %v (%v): raise pool.max-active or pool.max-wait, or return connections sooner",
			ErrExhausted, p.config.MaxWait, p.Stats())
	}
}
