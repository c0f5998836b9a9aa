package chaos

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/timeutil"
	"github.com/rediboot/rediboot/modules/semaphore"
)

// runAuditor calls audit with new clients, which no fault has affected.
func (r *run) runAuditor(ctx context.Context, audit func(context.Context, *clients) error) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	auditor, err := newClients(r.deployment.Properties(), func(c *factory.Config) { c.Logger = slog.New(slog.DiscardHandler) })
	if err != nil {
		return err
	}
	return errors.Join(audit(ctx, auditor), auditor.factory.Close(ctx))
}

// auditWrites compares the dataset with the writes that have returned, and then replaces it.
func (r *run) auditWrites(ctx context.Context) error {
	// The history is copied before the data is read, so the workers can keep writing.
	writes := slices.DeleteFunc(r.pool.copyHistory(historyIndex{}).writes, func(w Write) bool { return w.Dataset != r.dataset })
	err := r.runAuditor(ctx, func(ctx context.Context, auditor *clients) error {
		var applyCounts map[string]int
		err := retryUntilSuccess(ctx, func() (err error) {
			applyCounts, err = auditor.readApplyCounts(ctx, r.dataset, writes)
			return err
		})
		if err != nil {
			return fmt.Errorf("read dataset %d: %w", r.dataset, err)
		}
		r.result.AuditedWrites = append(r.result.AuditedWrites, writes...)
		return CheckWrites(writes, applyCounts)
	})
	if err != nil {
		return err
	}
	r.logf("audit: the data matches %d writes", len(writes))
	return r.replaceDataset(ctx)
}

// replaceDataset moves the workers to new objects. It deletes the old ones, so that full synchronizations stay fast.
func (r *run) replaceDataset(ctx context.Context) error {
	pattern := "*" + formatDataset(r.dataset) + "*"
	r.dataset++
	if err := r.pool.sendToAll(workerCommand{Action: setDataset, Dataset: r.dataset}); err != nil {
		return err
	}
	for _, master := range r.deployment.Masters() {
		pipeline := master.Client().Pipeline()
		for _, key := range master.Client().Keys(ctx, pattern).Val() {
			pipeline.Unlink(ctx, key)
		}
		_, _ = pipeline.Exec(ctx) // keys that remain are never read again
	}
	return nil
}

// auditLeases acquires everything at once, while the workers are alive but hold nothing. Whatever
// a fault left on the servers must expire, and no worker may still be renewing it.
func (r *run) auditLeases(ctx context.Context) error {
	if err := r.runAuditor(ctx, acquireEverything); err != nil {
		return err
	}
	r.result.AuditCount++
	r.logf("audit: every lock is free, and there are %d permits", PermitCount)
	return nil
}

func acquireEverything(ctx context.Context, auditor *clients) error {
	var grants []grant
	defer func() {
		for _, g := range grants {
			_ = g.release(ctx) // or it expires
		}
	}()
	for _, kind := range ListHoldKinds() {
		expectedCount := 1
		switch kind {
		case ReadLock:
			continue
		case Permit:
			expectedCount = PermitCount
		}
		for actualCount := range expectedCount {
			g, err := auditor.acquire(ctx, kind, kind.listNames())
			if err != nil {
				return fmt.Errorf("%w: no worker holds a %s, but only %d of %d were granted: %w", ErrViolation, kind, actualCount, expectedCount, err)
			}
			grants = append(grants, g)
		}
	}

	var extra *semaphore.Permit
	err := retryUntilSuccess(ctx, func() (err error) {
		if extra, err = auditor.semaphore.TryAcquire(ctx); errors.Is(err, semaphore.ErrNoPermit) {
			return nil
		}
		return err
	})
	if extra == nil {
		return err
	}
	grants = append(grants, grant{release: extra.Release})
	return fmt.Errorf("%w: a permit was granted beyond the limit of %d", ErrViolation, PermitCount)
}

// retryUntilSuccess returns the last error of attempt if ctx ends first.
func retryUntilSuccess(ctx context.Context, attempt func() error) error {
	for {
		if err := attempt(); err == nil || timeutil.SleepContext(ctx, 100*time.Millisecond) != nil {
			return err
		}
	}
}
