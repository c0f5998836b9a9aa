package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rediboot/rediboot/internal/timeutil"
)

// minHoldCount is how often each kind must be granted in a round.
const minHoldCount = 20

// waitForService waits until, since start, each kind has been granted, and each worker has had
// a grant and acknowledged writes of each kind and on each shard. Its earlier writes have then all returned.
func (r *run) waitForService(ctx context.Context, start historyIndex) error {
	return r.waitForHistory(ctx, start, func(h history) (missing []string) {
		for _, kind := range ListHoldKinds() {
			if !slices.ContainsFunc(h.holds, func(hold Hold) bool { return hold.Kind == kind }) {
				missing = append(missing, fmt.Sprintf("a %s grant", kind))
			}
		}
		for _, worker := range r.pool.workers {
			if !slices.ContainsFunc(h.holds, func(hold Hold) bool { return hold.Worker == worker.id }) && !h.isSlowerThanLease(worker) {
				missing = append(missing, fmt.Sprintf("a grant to worker %d", worker.id))
			}
			for _, kind := range ListWriteKinds() {
				if !h.hasAcknowledged(func(w Write) bool { return w.Worker == worker.id && w.Kind == kind }) {
					missing = append(missing, fmt.Sprintf("a %s by worker %d", kind, worker.id))
				}
			}
			for _, tag := range listHashTags() {
				if !h.hasAcknowledged(func(w Write) bool { return w.Worker == worker.id && w.HashTag == tag }) {
					missing = append(missing, fmt.Sprintf("a write to {%s} by worker %d", tag, worker.id))
				}
			}
		}
		return missing
	})
}

// waitForContention waits until each kind has had minHoldCount grants since start, to at least two workers.
func (r *run) waitForContention(ctx context.Context, start historyIndex) error {
	return r.waitForHistory(ctx, start, func(h history) (missing []string) {
		for _, kind := range ListHoldKinds() {
			holdCount, workers := 0, map[int]bool{}
			for _, hold := range h.holds {
				if hold.Kind == kind {
					holdCount, workers[hold.Worker] = holdCount+1, true
				}
			}
			if holdCount < minHoldCount || len(workers) < 2 {
				missing = append(missing, fmt.Sprintf("%d %s grants to two workers", minHoldCount, kind))
			}
		}
		return missing
	})
}

// waitForHistory polls the history since start until listMissing returns nothing. It is a violation if that takes stepTimeout.
func (r *run) waitForHistory(ctx context.Context, start historyIndex, listMissing func(history) []string) error {
	for deadline := time.Now().Add(stepTimeout); ; {
		missing := listMissing(r.pool.copyHistory(start))
		if len(missing) == 0 {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%w: service did not resume within %v: missing %q", ErrViolation, stepTimeout, missing)
		}
		if err := errors.Join(r.pool.checkWorkers(), timeutil.SleepContext(ctx, 50*time.Millisecond)); err != nil {
			return fmt.Errorf("wait for %q: %w", missing, err)
		}
	}
}

// isSlowerThanLease reports whether most of at least 10 acknowledged puts took longer than the worker's lease,
// as on an overloaded machine. Its grants then expire before their replies arrive, and it must not use them.
func (h history) isSlowerThanLease(worker *workerProcess) bool {
	var latencies []time.Duration
	for _, w := range h.writes {
		if w.Worker == worker.id && w.Kind == Put && w.Outcome == Acknowledged {
			latencies = append(latencies, w.Until-w.From)
		}
	}
	slices.Sort(latencies)
	return len(latencies) >= 10 && latencies[len(latencies)/2] > worker.lease
}

func (h history) hasAcknowledged(matches func(Write) bool) bool {
	return slices.ContainsFunc(h.writes, func(w Write) bool { return w.Outcome == Acknowledged && matches(w) })
}
