package node

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/rediboot/rediboot/internal/rediserr"
)

// setTimer makes expireBatches run by deadline. One timer serves all calls, and is not reset while they succeed.
func (p *pipeline) setTimer(deadline time.Time) {
	if !p.timerDeadline.IsZero() && !deadline.Before(p.timerDeadline) {
		return
	}
	p.timerDeadline = deadline
	if p.timer == nil {
		p.timer = time.AfterFunc(time.Until(deadline), p.expireBatches)
	} else {
		p.timer.Reset(time.Until(deadline))
	}
}

// expireBatches fails the batches whose deadline has passed.
func (p *pipeline) expireBatches() {
	p.mu.Lock()
	defer p.mu.Unlock()
	n, now := p.node, time.Now()
	p.timerDeadline = time.Time{}

	for _, b := range p.inFlight {
		// A batch may have spent most of its time in the queue, so its expiry alone does not show a dead connection.
		switch silenceDeadline := p.progressTime.Add(n.timeout/2 + p.inFlight[0].blockTimeout); {
		case b.deadline.After(now):
			p.setTimer(b.deadline)
		case silenceDeadline.After(now):
			b.complete(0, n.newTimeoutError(true))
			p.setTimer(silenceDeadline)
		default:
			p.breakConn(os.ErrDeadlineExceeded)
		}
	}
	p.unsent = slices.DeleteFunc(p.unsent, func(b *batch) bool {
		switch {
		case b.deadline.After(now):
			p.setTimer(b.deadline)
		case p.socket == nil && n.pool.HasWaiters():
			b.complete(0, fmt.Errorf("%w for all of redis.timeout (%v)", rediserr.ErrPoolExhausted, n.Stats()))
		default:
			b.complete(0, n.newTimeoutError(false))
		}
		return b.isDone
	})
	p.schedule()
}
