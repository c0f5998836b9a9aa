package collections

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// maxActiveSweeps bounds the background sweeps. A cache beyond it starts one when it is next used.
	maxActiveSweeps = 8
	// sweepRetryDelay follows a failed sweep, to limit the load on the server and the log.
	sweepRetryDelay = time.Second
)

// activeSweeps lists the keys of the caches that are being swept in the background.
type activeSweeps struct {
	mu   sync.Mutex
	keys []string
}

func (a *activeSweeps) tryAdd(key string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.keys) == maxActiveSweeps || slices.Contains(a.keys, key) {
		return false
	}
	a.keys = append(a.keys, key)
	return true
}

func (a *activeSweeps) remove(key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.keys = slices.DeleteFunc(a.keys, func(other string) bool { return other == key })
}

// startSweep deletes the cache's expired entries in the background.
func (s *store) startSweep() {
	if !s.sweeps.tryAdd(s.key) {
		return
	}
	_ = s.rt.StartTask(func(ctx context.Context) { // it fails only after Close
		defer s.sweeps.remove(s.key)
		if err := s.sweepExpired(ctx); err != nil && ctx.Err() == nil {
			s.rt.Logger().Warn("collections: could not sweep expired entries", "error", err)
			select {
			case <-time.After(sweepRetryDelay):
			case <-ctx.Done():
			}
		}
	})
}

// sweepExpired deletes all expired entries, in batches.
func (s *store) sweepExpired(ctx context.Context) (err error) {
	if err := s.checkOutsideTransaction(ctx, "sweeping"); err != nil {
		return err
	}
	ctx, end := s.rt.ObserveOperation(ctx, "collections.sweep")
	defer func() { end(err) }()
	for {
		if hasMore, err := s.sendSweep(ctx); !hasMore {
			return err
		}
	}
}

// sendSweep deletes one batch and reports whether more may remain.
func (s *store) sendSweep(ctx context.Context) (bool, error) {
	reply, err := s.sendScript(ctx, sweepScript, nil, maxBatchEntries)
	return reply.getInt(0) == 1, err
}
