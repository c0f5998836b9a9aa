package router

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/command"
	"github.com/rediboot/rediboot/internal/keys"
	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/resp"
)

// CoalescerSpec says how items of type T share a command. Items must be safe to replay.
// A panic in BuildCommand or ParseReply is the error of the calls in its batch.
type CoalescerSpec[T any] struct {
	// BuildCommand returns one command for items. The Coalescer sets its Key and Replay.
	BuildCommand func(ctx context.Context, items []*T) Op
	// ParseReply stores each item's result. It is called only if the command succeeded or returned redis.Nil.
	ParseReply func(op *Op, items []*T)
	// ByKey coalesces only items with the same key. Otherwise they need only share a slot of one Redis server.
	ByKey bool
	// Group, if set, coalesces only items with the same number. Lower groups run first within a batch.
	Group func(item *T) int
	// ReadID, if set, merges reads: of the items in a batch with the same key, group and ID, one is sent,
	// and the others are overwritten with a copy of it.
	ReadID func(item *T) string
	// MinItems is the fewest that share a command. Fewer get one each, in the same batch.
	MinItems int
	// MaxItems limits a batch. Zero means 256.
	MaxItems int
	Acks     *Acks
}

// Call is one item for a Coalescer.
type Call[T any] struct {
	Item T
	// Key routes the item.
	Key string
	// Acked follows the command with a WAIT where replicas are required.
	Acked bool
}

// Coalescer lets concurrent calls share one command.
// If that fails, each caller retries its own item, so that none waits for the retries of another.
type Coalescer[T any] struct {
	router *Router
	spec   CoalescerSpec[T]
	queues atomic.Pointer[[]*masterQueue[T]]
}

// NewCoalescer returns a Coalescer for the commands that spec builds.
func NewCoalescer[T any](r *Router, spec CoalescerSpec[T]) *Coalescer[T] {
	spec.MaxItems = cmp.Or(spec.MaxItems, 256)
	c := &Coalescer[T]{router: r, spec: spec}
	c.queues.Store(new([]*masterQueue[T]))
	return c
}

// Do stores the result in call.Item. If ctx ends after the item was sent, the error also matches ErrOutcomeUnknown.
func (c *Coalescer[T]) Do(ctx context.Context, call *Call[T]) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s, err := c.router.shardFor(ctx, call.Key)
	if err != nil {
		return c.sendUncoalesced(ctx, call, &Op{}, retryState{})
	}
	result, err := c.getQueue(s.master, call.Acked && c.router.NeedsWait(c.spec.Acks, s.master)).submit(ctx, call)
	if err != nil {
		return err
	}
	call.Item = result.Item
	failedOp := result.failedOp
	if failedOp == nil {
		return nil
	}
	err = failedOp.Cmd.Err()
	var state retryState
	// An error reply to a shared command may be due to another item.
	isSharedError := failedOp.action == noRetry && result.isShared && rediserr.IsReply(err) && ctx.Err() == nil
	if !isSharedError && !c.router.waitBeforeRetry(ctx, &state, failedOp.action, err) {
		return addContextError(ctx, err)
	}
	return c.sendUncoalesced(ctx, call, failedOp, state)
}

// sendUncoalesced runs call with a command of its own. lastOp is the attempt before, or zero.
func (c *Coalescer[T]) sendUncoalesced(ctx context.Context, call *Call[T], lastOp *Op, state retryState) error {
	items := []*T{new(call.Item)} // the copy keeps call off the heap
	op := c.spec.BuildCommand(ctx, items)
	op.Key, op.Replay, op.traits = call.Key, true, command.Of(op.Cmd)
	op.Resent, op.isIsolated = lastOp.Resent, lastOp.isIsolated
	if !op.canResend() {
		return addContextError(ctx, lastOp.Cmd.Err())
	}
	var options Options
	if call.Acked {
		options.Acks = c.spec.Acks
	}
	_ = c.router.runOp(ctx, &op, &options, &state)
	if call.Item = *items[0]; hasFailed(op.Cmd) {
		return addContextError(ctx, op.Cmd.Err())
	}
	c.spec.ParseReply(&op, items)
	call.Item = *items[0]
	return nil
}

// addContextError makes err match the error of ctx, if ctx has ended.
func addContextError(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return rediserr.WithKind(err, ctx.Err())
}

// getQueue returns the queue for master. Calls that wait for replicas have their own, so that they delay no others.
func (c *Coalescer[T]) getQueue(master *node.Node, needsWait bool) *masterQueue[T] {
	for {
		queues := c.queues.Load()
		for _, q := range *queues {
			if q.master == master && q.needsWait == needsWait {
				return q
			}
		}
		updated := slices.DeleteFunc(slices.Clone(*queues), func(q *masterQueue[T]) bool { return q.master.State() == node.Closed })
		q := &masterQueue[T]{coalescer: c, master: master, needsWait: needsWait}
		q.replySize.Store(initialItemReplySize)
		if c.queues.CompareAndSwap(queues, new(append(updated, q))) {
			return q
		}
	}
}

// sendBatch makes one attempt of calls, and stores their results.
func (c *Coalescer[T]) sendBatch(ctx context.Context, q *masterQueue[T], calls []*queuedCall[T], startTime time.Time) {
	var panicErr error
	defer func() {
		if panicErr != nil {
			failedOp := &Op{Cmd: redis.NewCmd(ctx), Resent: true}
			failedOp.Cmd.SetErr(rediserr.WithKind(panicErr, rediserr.ErrOutcomeUnknown))
			for _, call := range calls {
				call.failedOp = failedOp
			}
		}
	}()
	defer rediserr.RecoverPanic(&panicErr)

	options := Options{Once: true, startTime: startTime}
	for _, call := range calls {
		if call.Acked { // not by needsWait: the master may have gained a replica since the call was queued
			options.Acks = c.spec.Acks
		}
		if c.spec.Group != nil {
			call.group = int32(c.spec.Group(&call.Item)) * keys.Slots
		}
		if c.router.clustered {
			call.group += int32(keys.Slot(call.Key))
		}
	}
	pending, duplicates := c.mergeReads(calls)
	byKey := c.spec.ByKey || !c.router.IsSingleServer(q.master)
	slices.SortFunc(pending, func(a, b *queuedCall[T]) int { return a.compare(b, byKey) }) // concurrent calls have no order
	for len(pending) > 0 {
		count := min(len(pending), q.getItemLimit())
		q.recordReplySize(c.execCalls(ctx, pending[:count], byKey, options) / count)
		pending = pending[count:]
	}
	for _, pair := range duplicates {
		pair.duplicate.Item, pair.duplicate.failedOp, pair.duplicate.isShared = pair.sent.Item, pair.sent.failedOp, pair.sent.isShared
	}
}

// execCalls sends sorted calls in one round trip, and returns the size of the replies.
func (c *Coalescer[T]) execCalls(ctx context.Context, calls []*queuedCall[T], byKey bool, options Options) (replySize int) {
	ops, items, ends := c.buildOps(ctx, calls, byKey)
	c.router.Exec(ctx, ops, options)
	start := 0
	for i, end := range ends {
		if op := &ops[i]; hasFailed(op.Cmd) {
			for _, call := range calls[start:end] {
				call.failedOp, call.isShared = op, end-start > 1
			}
		} else {
			replySize += resp.GetReplySize(op.Cmd)
			c.spec.ParseReply(op, items[start:end])
		}
		start = end
	}
	return replySize
}

// compare returns 0 for calls that can share a command.
func (call *queuedCall[T]) compare(other *queuedCall[T], byKey bool) int {
	if call.group != other.group || !byKey {
		return int(call.group - other.group)
	}
	return strings.Compare(call.Key, other.Key)
}

type mergedRead[T any] struct{ sent, duplicate *queuedCall[T] }

// mergeReads separates the calls that repeat an earlier one. None has been sent, so each still reads after it began.
func (c *Coalescer[T]) mergeReads(calls []*queuedCall[T]) (distinct []*queuedCall[T], duplicates []mergedRead[T]) {
	if c.spec.ReadID == nil || len(calls) == 1 {
		return calls, nil
	}
	type readKey struct {
		key, id string
		group   int32
	}
	distinct = make([]*queuedCall[T], 0, len(calls))
	seen := make(map[readKey]*queuedCall[T], len(calls))
	for _, call := range calls {
		key := readKey{call.Key, c.spec.ReadID(&call.Item), call.group}
		if sent := seen[key]; sent != nil {
			duplicates = append(duplicates, mergedRead[T]{sent, call})
		} else {
			seen[key], distinct = call, append(distinct, call)
		}
	}
	return distinct, duplicates
}

// buildOps returns the commands for sorted calls. ops[i] serves calls and items from ends[i-1] to ends[i].
func (c *Coalescer[T]) buildOps(ctx context.Context, calls []*queuedCall[T], byKey bool) (ops []Op, items []*T, ends []int) {
	items = make([]*T, len(calls))
	for i, start := 0, 0; i < len(calls); i++ {
		items[i] = &calls[i].Item
		if i+1 < len(calls) && calls[i].compare(calls[i+1], byKey) == 0 {
			continue
		}
		itemCount := i + 1 - start
		if itemCount < c.spec.MinItems {
			itemCount = 1
		}
		for ; start <= i; start += itemCount {
			op := c.spec.BuildCommand(ctx, items[start:start+itemCount])
			op.Key, op.Replay = calls[start].Key, true
			ops, ends = append(ops, op), append(ends, start+itemCount)
		}
	}
	return ops, items, ends
}
