package sdk

import "time"

const (
	// minYieldTimeout, plus two round trips, is the time that a woken process gets to take the lease.
	minYieldTimeout = 2 * time.Millisecond
	maxYieldTimeout = 250 * time.Millisecond
	// yieldPauseFactor bounds the cost of a subscriber that never takes the lease:
	// after an unanswered yield, there is none for this many times its length.
	yieldPauseFactor = 4
)

// yieldState makes processes take turns at an exclusive lease. Without it the
// releasing process would always win, because its next waiter needs no message.
//
// After a release that reached other processes, the local queue attempts only once
// each of them has released too, or when the channel has been quiet for the timeout.
// If none of them took the lease, the next timeout is twice as long, so that a distant process is not starved.
type yieldState struct {
	ownMessageCount   int // published by our releases and not yet received
	otherReleaseCount int // received from other processes
	targetCount       int // the otherReleaseCount that ends the yield
	timeout           time.Duration
	deadline          time.Time
	unanswered        bool // no other process has taken the lease since the last yield began
	deletionScheduled bool
}

// start begins a yield that lasts until otherReleaseCount reaches targetCount.
func (y *yieldState) start(targetCount int, roundTrip time.Duration) {
	timeout := minYieldTimeout + 2*roundTrip
	if y.unanswered {
		if y.getRetentionTime() > 0 {
			return
		}
		timeout = max(timeout, 2*y.timeout)
	}
	y.timeout = min(timeout, maxYieldTimeout)
	y.targetCount, y.deadline, y.unanswered = targetCount, time.Now().Add(y.timeout), true
}

func (y *yieldState) recordMessage() {
	if y.ownMessageCount > 0 {
		y.ownMessageCount--
		return
	}
	y.otherReleaseCount++
	y.unanswered = false
	if y.getRemainingTime() > 0 {
		y.deadline = time.Now().Add(y.timeout)
	}
}

// getRemainingTime is positive while the local queue must not attempt.
func (y *yieldState) getRemainingTime() time.Duration {
	if y.otherReleaseCount >= y.targetCount {
		return 0
	}
	return time.Until(y.deadline)
}

// getRetentionTime is positive until the pause after the last yield has passed.
func (y *yieldState) getRetentionTime() time.Duration {
	if y.timeout == 0 {
		return 0
	}
	return time.Until(y.deadline) + yieldPauseFactor*y.timeout
}

// pendingRelease is the state of an exclusive queue when its holder's release was sent.
type pendingRelease struct {
	queue              *waitQueue // nil for a lease with no exclusive queue
	leaseAge           time.Duration
	otherReleaseCount  int
	ownSubscriberCount int
}

func (q *waitQueue) beginRelease(leaseAge time.Duration) pendingRelease {
	release := pendingRelease{queue: q, leaseAge: leaseAge}
	if q.contention == nil {
		return release
	}
	if release.otherReleaseCount = q.yield.otherReleaseCount; q.subscription != nil {
		release.ownSubscriberCount = 1
		q.yield.ownMessageCount++
	}
	return release
}

// finish starts a yield if the release's message reached another process.
func (r pendingRelease) finish(subscriberCount int, leaseAge time.Duration) {
	if otherCount := subscriberCount - r.ownSubscriberCount; r.queue != nil && otherCount > 0 {
		r.queue.initContention()
		r.queue.yield.start(r.otherReleaseCount+otherCount, leaseAge-r.leaseAge)
	}
}
