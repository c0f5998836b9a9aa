package chaos

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/rediboot/rediboot/redistest"
)

// runFullSync restarts one or all replicas. Their synchronization lasts until the master has granted without them.
func runFullSync(ctx context.Context, t *faultTarget) error {
	replicas := t.replicas[:pickElement(t.random, 1, 1, len(t.replicas))]
	err := setConfig(ctx, t.master, "rdb-key-save-delay", stepTimeout.Microseconds())
	for _, replica := range replicas {
		err = errors.Join(err, restartWithoutData(ctx, replica))
	}
	if err != nil {
		return err
	}
	if err := t.waitForExclusion(ctx); err != nil {
		return err
	}
	// The master aborts the slow snapshot once no replica waits for it.
	if err := setConfig(ctx, t.master, "rdb-key-save-delay", 0); err != nil {
		return err
	}
	for _, replica := range replicas {
		replica.Kill()
	}
	return nil
}

// waitForExclusion waits until the master serves without a replica that has just failed.
// The first grant can have been acknowledged before the failure.
func (t *faultTarget) waitForExclusion(ctx context.Context) error {
	return errors.Join(t.sleepBetween(ctx, 500*time.Millisecond, time.Second), t.waitForNewGrant(ctx), t.waitForNewGrant(ctx))
}

// promoteStaleReplica disconnects a replica until the master grants without it, and then leaves only that replica to promote.
func promoteStaleReplica(ctx context.Context, t *faultTarget) error {
	stale := t.replicas[0]
	err := stale.Isolate()
	if t.random.IntN(3) == 0 {
		err = errors.Join(err, restartWithoutData(ctx, stale))
	}
	if err := errors.Join(err, t.waitForExclusion(ctx), t.prepareDataLoss(ctx)); err != nil {
		return err
	}
	for _, replica := range t.replicas[1:] {
		replica.Kill()
	}
	t.master.Kill()
	stale.Rejoin()
	if t.random.IntN(3) == 0 {
		return t.waitForPromotion(ctx)
	}
	return t.requestFailover(ctx, "takeover")
}

// restartFromSnapshot restarts the master before it is replaced. Its replicas then copy the older data.
func restartFromSnapshot(ctx context.Context, t *faultTarget) error {
	err := retryUntilSuccess(ctx, func() error { return t.master.Client().Save(ctx).Err() })
	if err := errors.Join(err, t.waitForNewGrant(ctx), t.prepareDataLoss(ctx)); err != nil {
		return err
	}
	return errors.Join(t.master.Restart(), t.sleepBetween(ctx, time.Second, longestLease*3/4))
}

func restartEmpty(ctx context.Context, t *faultTarget) error {
	if err := t.prepareDataLoss(ctx); err != nil {
		return err
	}
	return errors.Join(restartWithoutData(ctx, t.master), t.sleepBetween(ctx, time.Second, longestLease*3/4))
}

// prepareDataLoss partitions a holder whose leases outlast the loss, so that no renewal tells it of the loss.
func (t *faultTarget) prepareDataLoss(ctx context.Context) error {
	if err := t.accumulateHolds(ctx); err != nil {
		return err
	}
	return t.partitionWorker()
}

func restartWithoutData(ctx context.Context, s *redistest.Server) error {
	config, err := s.Client().ConfigGet(ctx, "dir").Result()
	if err != nil {
		return err
	}
	s.Kill()
	if err := os.Remove(filepath.Join(config["dir"], "dump.rdb")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return s.Restart()
}
