package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// sleepAroundLease waits for less or more than the target worker's lease.
func (t *faultTarget) sleepAroundLease(ctx context.Context) error {
	return t.sleepBetween(ctx, t.worker.lease/4, t.worker.lease*5/4)
}

func (t *faultTarget) partitionWorker() error {
	t.logf("worker %d is partitioned", t.worker.id)
	return t.worker.send(workerCommand{Action: setPartition, UnreachableAddrs: t.pool.config.Addrs})
}

// replaceWorker starts a new process for the target worker, which has exited.
func (t *faultTarget) replaceWorker() error {
	replacement, err := t.pool.startWorker(t.worker.lease, t.dataset)
	if err == nil {
		t.pool.workers[slices.Index(t.pool.workers, t.worker)] = replacement
	}
	return err
}

func partitionHolder(ctx context.Context, t *faultTarget) error {
	if err := errors.Join(t.worker.send(workerCommand{Action: setHoldMode, HoldMode: unlimitedHolds}), t.partitionWorker()); err != nil {
		return err
	}
	return t.sleepAroundLease(ctx)
}

func killHolder(_ context.Context, t *faultTarget) error {
	if err := t.pool.checkWorkers(); err != nil {
		return err
	}
	t.worker.kill()
	return t.replaceWorker()
}

func pauseHolder(ctx context.Context, t *faultTarget) error {
	process := t.worker.cmd.Process
	return errors.Join(suspendProcess(process), t.sleepAroundLease(ctx), resumeProcess(process))
}

// stopHolder shuts a worker down gracefully. Its holders finish before or after the shutdown's deadline.
func stopHolder(ctx context.Context, t *faultTarget) error {
	if err := t.accumulateHolds(ctx); err != nil {
		return err
	}
	if err := t.worker.send(workerCommand{Action: shutDown, Timeout: pickDuration(t.random, 200*time.Millisecond, 3*time.Second)}); err != nil {
		return err
	}
	select {
	case <-t.worker.exited:
	case <-ctx.Done():
		return fmt.Errorf("%w: worker %d did not shut down: %w", ErrViolation, t.worker.id, ctx.Err())
	}
	if !t.worker.cmd.ProcessState.Success() {
		return t.pool.checkWorkers()
	}
	return t.replaceWorker()
}
