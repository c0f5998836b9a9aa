package sdk

import (
	"container/list"
	"time"
)

// waitQueue is the local waiters of one name, and their one subscription. The Runtime's mutex guards it.
type waitQueue struct {
	rt      *Runtime
	name    string
	waiters list.List // of *waiter, by rank and then by arrival
	// contention is nil until a waiter is blocked, fails or yields, which keeps the queue of an uncontended lease small.
	*contention
}

type contention struct {
	subscription      *Subscription
	channel           string
	disconnected      bool
	nextSubscribeTime time.Time // after a failed subscribe

	wokenRank int64 // every waiter with a lower rank has been woken to share a grant
	yield     yieldState
	lastErr   error // of the last attempt, if that was transient
}

func (q *waitQueue) initContention() {
	if q.contention == nil {
		q.contention = new(contention)
	}
}

// getFirst returns nil if the queue is empty.
func (q *waitQueue) getFirst() *waiter {
	if element := q.waiters.Front(); element != nil {
		return element.Value.(*waiter)
	}
	return nil
}

func (q *waitQueue) wakeFirst() {
	if first := q.getFirst(); first != nil {
		signal(first.wakeup)
	}
}

func (q *waitQueue) handleEvent(event Event) {
	q.rt.mu.Lock()
	defer q.rt.mu.Unlock()
	if event.Kind == MessageEvent {
		q.yield.recordMessage()
	} else {
		q.disconnected = event.Kind == DownEvent
	}
	q.wakeFirst()
}

func (q *waitQueue) unsubscribe() {
	if q.subscription != nil {
		q.subscription.Close()
		q.subscription, q.disconnected, q.yield.ownMessageCount = nil, false, 0
	}
}

// deleteIfUnused removes an empty queue from the Runtime, once it has no yield to remember for the next caller.
func (q *waitQueue) deleteIfUnused() {
	if q.waiters.Len() > 0 || q.rt.queues[q.name] != q {
		return
	}
	var retention time.Duration
	if q.contention != nil {
		q.unsubscribe()
		retention = q.yield.getRetentionTime()
	}
	if retention <= 0 {
		delete(q.rt.queues, q.name)
	} else if !q.yield.deletionScheduled {
		q.yield.deletionScheduled = true
		time.AfterFunc(retention, func() {
			q.rt.mu.Lock()
			defer q.rt.mu.Unlock()
			q.yield.deletionScheduled = false
			q.deleteIfUnused()
		})
	}
}

func (rt *Runtime) wakeAllWaiters() {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	for _, q := range rt.queues {
		for element := q.waiters.Front(); element != nil; element = element.Next() {
			signal(element.Value.(*waiter).wakeup)
		}
	}
}

// getFirstWaiter returns the first waiter of the named queue, or nil. It needs the mutex.
func (rt *Runtime) getFirstWaiter(queue string) *waiter {
	if q := rt.queues[queue]; q != nil {
		return q.getFirst()
	}
	return nil
}

// enter joins the queue if the order demands that before the first attempt, and reports whether w may attempt now.
func (w *waiter) enter() bool {
	if w.order == OrderServer {
		return true
	}
	w.rt.mu.Lock()
	defer w.rt.mu.Unlock()
	empty := w.rt.getFirstWaiter(w.queueName) == nil
	if !empty {
		w.initWakeup()
	}
	if !empty || w.order == OrderExclusive {
		w.insert()
	}
	return empty
}

// enqueue puts w in the queue after a blocked attempt, or moves it to its new rank. It reports whether w is first.
func (w *waiter) enqueue(rank int64) bool {
	w.rt.mu.Lock()
	defer w.rt.mu.Unlock()
	w.initWakeup()
	if w.order != OrderServer {
		rank = 0
	}
	previousFirst := w.rt.getFirstWaiter(w.queueName)
	if w.element == nil || rank != w.rank {
		if w.element != nil {
			w.queue.waiters.Remove(w.element)
		}
		w.rank = rank
		w.insert()
	}
	q := w.queue
	q.initContention()
	// A waiter that has become first attempts again: earlier messages went to its predecessor.
	if first := q.getFirst(); first != previousFirst && (first != w || q.subscription != nil) {
		q.wakeFirst()
	}
	q.wokenRank = min(q.wokenRank, rank)
	q.yield.unanswered, q.lastErr = false, nil
	return q.getFirst() == w
}

// insert adds w behind every waiter whose rank is not higher. It needs the mutex.
func (w *waiter) insert() {
	q := w.rt.queues[w.queueName]
	if q == nil {
		q = &waitQueue{rt: w.rt, name: w.queueName}
		w.rt.queues[q.name] = q
	}
	previous := q.waiters.Back()
	for previous != nil && previous.Value.(*waiter).rank > w.rank {
		previous = previous.Prev()
	}
	if w.queue = q; previous == nil {
		w.element = q.waiters.PushFront(w)
	} else {
		w.element = q.waiters.InsertAfter(w, previous)
	}
}

func (w *waiter) initWakeup() {
	if w.wakeup == nil {
		w.wakeup = make(chan struct{}, 1)
	}
}

// recordFailure stores the transient error of an attempt for the waiters that make none of their own.
func (w *waiter) recordFailure(err error) {
	w.rt.mu.Lock()
	defer w.rt.mu.Unlock()
	if w.queue != nil {
		w.queue.initContention()
		w.queue.lastErr = err
	}
}

// getQueueFailure returns the transient error of the last attempt in w's queue, or nil.
func (w *waiter) getQueueFailure() error {
	w.rt.mu.Lock()
	defer w.rt.mu.Unlock()
	if w.queue == nil || w.queue.contention == nil {
		return nil
	}
	return w.queue.lastErr
}

// wakeLowerRanks wakes, once, the waiters that can share the grant that w has got.
func (w *waiter) wakeLowerRanks(rank int64) {
	if w.order != OrderServer || rank <= 0 {
		return
	}
	w.rt.mu.Lock()
	defer w.rt.mu.Unlock()
	q := w.queue
	if q == nil || rank <= q.wokenRank {
		return
	}
	q.wokenRank = rank
	for element := q.waiters.Front(); element != nil && element.Value.(*waiter).rank < rank; element = element.Next() {
		signal(element.Value.(*waiter).wakeup)
	}
}

// endLocalWaits makes the waiters in w's queue return ErrNotNeeded.
func (w *waiter) endLocalWaits() {
	w.rt.mu.Lock()
	defer w.rt.mu.Unlock()
	if q := w.rt.queues[w.queueName]; q != nil {
		for element := q.waiters.Front(); element != nil; element = element.Next() {
			other := element.Value.(*waiter)
			other.notNeeded = true
			signal(other.wakeup)
		}
	}
}

func (w *waiter) leave() {
	w.rt.mu.Lock()
	defer w.rt.mu.Unlock()
	w.leaveLocked()
}

// leaveLocked removes w from its queue, if it is in one, and lets the next waiter attempt.
func (w *waiter) leaveLocked() {
	if w.element == nil {
		return
	}
	q := w.queue
	wasFirst := q.getFirst() == w
	q.waiters.Remove(w.element)
	w.element = nil
	if wasFirst {
		q.wakeFirst()
	}
	q.deleteIfUnused()
}
