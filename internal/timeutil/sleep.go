// Package timeutil waits for a time, or less if a context ends.
package timeutil

import (
	"context"
	"time"
)

// SleepContext waits for d, and returns the error of ctx.
func SleepContext(ctx context.Context, d time.Duration) error { return SleepUntilSignal(ctx, d, nil) }

// SleepUntilSignal is SleepContext, but also ends when wake is ready.
func SleepUntilSignal(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err()
}
