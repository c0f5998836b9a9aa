package lease

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/keys"
	"github.com/rediboot/rediboot/internal/router"
)

const (
	// maxBatchSize bounds one script call, which blocks the server while it runs.
	maxBatchSize = 200
	// maxPipelineSize bounds the leases in one pipeline.
	maxPipelineSize = 10 * maxBatchSize
	// minRenewalTimeout is the least time that a pipeline gets.
	minRenewalTimeout = 200 * time.Millisecond
)

// renewalQueue holds the leases that wait for one node. It has a goroutine for as long as it exists.
type renewalQueue struct {
	leases []*Lease
	// combinesKeys says that one script call may renew different keys, which a sharding proxy would misroute.
	combinesKeys bool
}

// enqueueRenewals adds each lease to the queue of its master.
func (e *Engine) enqueueRenewals(due []*Lease) {
	bySlot := map[int][]*Lease{}
	for _, l := range due {
		slot := e.getSlot(l)
		bySlot[slot] = append(bySlot[slot], l)
	}
	ctx, cancel := context.WithTimeout(e.ctx, minRenewalTimeout)
	defer cancel()
	byAddr := map[string]*renewalQueue{}
	for _, leases := range bySlot {
		addr, combinesKeys := "", false // slots with no known master share a queue, where they delay no other
		if master, err := e.router.Master(ctx, leases[0].spec.Keys[0]); err == nil {
			addr, combinesKeys = master.Addr(), e.router.IsSingleServer(master)
		}
		if byAddr[addr] == nil {
			byAddr[addr] = &renewalQueue{combinesKeys: combinesKeys}
		}
		byAddr[addr].leases = append(byAddr[addr].leases, leases...)
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	for addr, added := range byAddr {
		if queue := e.queues[addr]; queue != nil {
			queue.leases = append(queue.leases, added.leases...)
		} else {
			e.queues[addr] = added
			e.tasks.Go(func() { e.drainQueue(addr) })
		}
	}
}

func (e *Engine) getSlot(l *Lease) int {
	if e.router.Clustered() {
		return keys.Slot(l.spec.Keys[0])
	}
	return 0
}

func (e *Engine) drainQueue(addr string) {
	for {
		e.mu.Lock()
		queue := e.queues[addr]
		if len(queue.leases) == 0 || e.closed {
			delete(e.queues, addr)
			e.mu.Unlock()
			return
		}
		count := min(len(queue.leases), maxPipelineSize)
		pipelines := e.groupLeases(queue.leases[:count], queue.combinesKeys)
		queue.leases = queue.leases[count:]
		e.mu.Unlock()

		for acks, batches := range pipelines {
			e.sendPipeline(acks, batches)
		}
	}
}

// groupLeases sorts live leases into script calls, and those into pipelines that can
// end in the same WAIT. The zero Acks stands for none.
func (e *Engine) groupLeases(leases []*Lease, combinesKeys bool) map[router.Acks][][]*Lease {
	type group struct {
		kind *Kind
		slot int
		key  string
	}
	pipelines := map[router.Acks][][]*Lease{}
	openBatches := map[group]int{}
	for _, l := range leases {
		if l.ended.Load() {
			continue
		}
		var acks router.Acks
		if l.spec.Kind.Acks != nil {
			acks = *l.spec.Kind.Acks
		}
		batches := pipelines[acks]
		g := group{kind: l.spec.Kind, slot: e.getSlot(l)}
		if !combinesKeys {
			g.key = l.spec.Keys[0]
		}
		if index, ok := openBatches[g]; ok && !l.unbatched && len(batches[index]) < maxBatchSize {
			batches[index] = append(batches[index], l)
			continue
		}
		if !l.unbatched {
			openBatches[g] = len(batches)
		}
		pipelines[acks] = append(batches, []*Lease{l})
	}
	return pipelines
}

// sendPipeline times out halfway to the nearest deadline, which leaves time to
// try a new connection when this one has gone silent.
func (e *Engine) sendPipeline(acks router.Acks, batches [][]*Lease) {
	sendTime := e.now()
	nearestDeadline := never
	for _, batch := range batches {
		for _, l := range batch {
			nearestDeadline = min(nearestDeadline, l.getDeadline())
		}
	}
	ctx, cancel := context.WithTimeout(e.ctx, max((nearestDeadline-sendTime)/2, minRenewalTimeout))
	defer cancel()

	ops := make([]router.Op, len(batches))
	for i, batch := range batches {
		ops[i] = batch[0].spec.Kind.NewRenewal(ctx, batch)
	}
	options := router.Options{Reserved: true, Once: true}
	if acks != (router.Acks{}) {
		options.Acks = &acks
	}
	e.router.Exec(ctx, ops, options)
	for i, batch := range batches {
		e.applyRenewalResult(batch, &ops[i], sendTime)
	}
}

// applyRenewalResult extends or ends the leases of one script call, and schedules what follows.
func (e *Engine) applyRenewalResult(batch []*Lease, op *router.Op, sendTime time.Duration) {
	renewed, err := op.Cmd.(*redis.Cmd).Int64Slice()
	if err == nil && len(renewed) != len(batch) {
		err = fmt.Errorf("the renewal script returned %d values for %d leases", len(renewed), len(batch))
	}
	if failure := errors.Join(err, op.Unacked); failure != nil && e.ctx.Err() == nil {
		e.router.Logger().Debug("redis lease renewal failed", "leases", len(batch), "error", failure)
	}
	// One key can have a whole call rejected: by an ACL, or in a slot that is half migrated.
	_, rejected := errors.AsType[redis.Error](err)

	var gone []*Lease
	for i, l := range batch {
		switch {
		case err != nil:
			e.reschedule(l, false, rejected)
		case renewed[i] == 0:
			if l.finish(l.spec.Kind.ErrLost, false) && e.unschedule(l) {
				gone = append(gone, l)
			}
		case op.Unacked != nil:
			e.reschedule(l, false, false)
		default:
			l.extend(sendTime)
			e.reschedule(l, true, false)
		}
	}
	e.reportLosses(gone, "the server no longer has them")
}

func (e *Engine) reschedule(l *Lease, renewed, rejected bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !l.heapIndex.IsScheduled() {
		return
	}
	l.renewing = false
	switch {
	case l.renewAgain:
		e.requestRenewal(l)
	case renewed:
		l.failureCount, l.unbatched = 0, false
		e.scheduleLease(l, l.getNextRenewalTime())
	default:
		// The retry times of a batch are rounded to the same instant, so that it stays one batch.
		delay := min(5*time.Millisecond<<l.failureCount, l.spec.TTL/20)
		l.failureCount = min(l.failureCount+1, 6)
		l.unbatched = l.unbatched || rejected
		e.scheduleLease(l, min((e.now()+delay).Truncate(delay)+delay/2, l.getDeadline()))
	}
}
