package pool

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/puddle/v2"
)

// Fill opens connections until MinIdle of them are idle or the pool is full.
func (p *Pool[T]) Fill(ctx context.Context) error {
	targetCount := p.config.MinIdle
	if p.config.MaxIdle >= 0 {
		targetCount = min(targetCount, p.config.MaxIdle)
	}
	for p.config.Enabled && int(p.idle.Load()) < targetCount && ctx.Err() == nil {
		if err := p.inner.CreateResource(ctx); errors.Is(err, puddle.ErrNotAvailable) {
			break
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// trimDelay is how long connections beyond MaxIdle stay. Closing them at once
// would make a busy pool dial again for the next caller.
const trimDelay = 25 * time.Millisecond

func (p *Pool[T]) scheduleTrim() {
	select {
	case p.trimSignal <- struct{}{}:
	default:
	}
}

func (p *Pool[T]) sweepUntilClosed() {
	var sweep, trim <-chan time.Time
	if p.config.EvictionInterval > 0 {
		ticker := time.NewTicker(p.config.EvictionInterval)
		defer ticker.Stop()
		sweep = ticker.C
	}
	for trimSignal := p.trimSignal; ; {
		select {
		case <-p.closing.Done():
			return
		case <-trimSignal:
			trimSignal, trim = nil, time.After(trimDelay)
		case <-trim:
			trimSignal = p.trimSignal
			p.evict(p.config.MaxIdle, -1)
		case <-sweep:
			p.evict(p.config.MinIdle, p.config.MaxIdleTime)
			_ = p.Fill(p.closing) // borrowers report a node that is down
		}
	}
}

// evict closes connections that have been idle for longer than minIdleTime, but keeps minCount of them.
func (p *Pool[T]) evict(minCount int, minIdleTime time.Duration) {
	idle := p.inner.AcquireAllIdle()
	excessCount := len(idle) - minCount
	for _, resource := range slices.Backward(idle) { // the longest idle first
		if excessCount > 0 && resource.IdleDuration() > minIdleTime {
			excessCount--
			resource.Value().markActive()
			resource.Destroy()
		} else {
			resource.ReleaseUnused()
		}
	}
}
