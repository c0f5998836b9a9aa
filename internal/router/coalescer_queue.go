package router

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
)

const (
	// maxReplySize limits the expected replies of one round trip, which the server builds in memory.
	maxReplySize = 1 << 20
	// initialItemReplySize keeps the first round trips small, while reply sizes are unknown.
	initialItemReplySize = 64 << 10
	// A distant master gets one batch in flight for each batchInterval of its round trip, up to maxConcurrentBatches.
	batchInterval        = 125 * time.Microsecond
	maxConcurrentBatches = 8
)

// masterQueue collects the calls of one Coalescer to one master while earlier batches are in flight.
type masterQueue[T any] struct {
	coalescer *Coalescer[T]
	master    *node.Node
	needsWait bool
	// replySize estimates the reply size of an item.
	replySize atomic.Int64

	mu          sync.Mutex
	unsent      []*callBatch[T]
	senderCount int
	// batchLength estimates the calls of a batch.
	batchLength int
}

// callBatch is guarded by the mutex of its queue. While isSent and not isDone, its sender owns calls.
type callBatch[T any] struct {
	calls          []queuedCall[T]
	callerCount    int
	startTime      time.Time
	isSent, isDone bool
	done           chan struct{}
}

// queuedCall is a copy of a Call, so that nothing uses the original after its caller has left.
type queuedCall[T any] struct {
	Call[T]
	// failedOp is nil after success. isShared says that it served other items too.
	failedOp             *Op
	isShared, isCanceled bool
	group                int32 // by CoalescerSpec.Group, then slot
}

// submit sends call in a batch, and returns its copy with the result. It fails only if ctx ends first.
func (q *masterQueue[T]) submit(ctx context.Context, call *Call[T]) (*queuedCall[T], error) {
	q.mu.Lock()
	if len(q.unsent) == 0 && q.senderCount < q.getSenderLimit() {
		q.senderCount++
		q.mu.Unlock()
		return q.sendInline(ctx, call), nil
	}
	b := q.getOpenBatch()
	index := len(b.calls)
	b.calls = append(b.calls, queuedCall[T]{Call: *call})
	b.callerCount++
	q.startSender()
	q.mu.Unlock()

	select {
	case <-b.done:
	case <-ctx.Done():
		if err := q.cancelCall(b, index, ctx.Err()); err != nil {
			return nil, err
		}
	}
	return &b.calls[index], nil
}

func (q *masterQueue[T]) sendInline(ctx context.Context, call *Call[T]) *queuedCall[T] {
	queued := &queuedCall[T]{Call: *call}
	q.coalescer.sendBatch(ctx, q, []*queuedCall[T]{queued}, time.Time{})
	q.mu.Lock()
	defer q.mu.Unlock()
	q.senderCount--
	q.startSender()
	return queued
}

func (q *masterQueue[T]) getOpenBatch() *callBatch[T] {
	if last := len(q.unsent) - 1; last >= 0 && len(q.unsent[last].calls) < q.coalescer.spec.MaxItems {
		return q.unsent[last]
	}
	b := &callBatch[T]{calls: make([]queuedCall[T], 0, q.batchLength), startTime: time.Now(), done: make(chan struct{})}
	q.unsent = append(q.unsent, b)
	return b
}

// getItemLimit returns how many distinct items of a batch one round trip may carry.
func (q *masterQueue[T]) getItemLimit() int { return int(max(maxReplySize/(q.replySize.Load()+1), 1)) }

func (q *masterQueue[T]) recordReplySize(size int) {
	q.replySize.Store(max(int64(size), q.replySize.Load()/2))
}

// getSenderLimit returns how many batches may be in flight.
func (q *masterQueue[T]) getSenderLimit() int {
	if q.needsWait {
		return 1
	}
	limit := min(max(int(q.master.MinRoundTrip()/batchInterval), 1), maxConcurrentBatches)
	if len(q.unsent) > 0 && len(q.unsent[0].calls) >= q.coalescer.spec.MaxItems/4 {
		limit++ // the server works on a large batch while the callers of the one before are woken
	}
	return limit
}

func (q *masterQueue[T]) startSender() {
	if len(q.unsent) > 0 && q.senderCount < q.getSenderLimit() {
		q.senderCount++
		go q.runSender()
	}
}

func (q *masterQueue[T]) runSender() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.unsent) > 0 && q.senderCount <= q.getSenderLimit() {
		b := q.unsent[0]
		q.unsent, b.isSent, q.batchLength = slices.Delete(q.unsent, 0, 1), true, max(len(b.calls), q.batchLength*3/4)
		calls := make([]*queuedCall[T], 0, b.callerCount)
		for i := range b.calls {
			if !b.calls[i].isCanceled {
				calls = append(calls, &b.calls[i])
			}
		}

		q.mu.Unlock()
		q.coalescer.sendBatch(context.Background(), q, calls, b.startTime)
		q.mu.Lock()
		b.isDone = true
		q.mu.Unlock()
		close(b.done)
		q.mu.Lock()
	}
	q.senderCount--
}

// cancelCall removes a call whose context ended with cause, and returns its error. It returns nil if b is complete.
func (q *masterQueue[T]) cancelCall(b *callBatch[T], index int, cause error) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case b.isDone:
		return nil
	case b.isSent:
		return &rediserr.Transport{Addr: q.master.Addr(), Sent: true, Cause: cause}
	}
	b.calls[index] = queuedCall[T]{isCanceled: true}
	if b.callerCount--; b.callerCount == 0 {
		q.unsent = slices.DeleteFunc(q.unsent, func(other *callBatch[T]) bool { return other == b })
	}
	return cause
}
