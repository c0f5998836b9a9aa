package latch

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rediboot/rediboot/sdk"
)

// Latch is one named latch. It holds no state and is safe for concurrent use.
type Latch struct {
	client                      *Client
	name                        string
	key, generationKey, channel string
	pollInterval                time.Duration
	replication                 *sdk.Replication
	err                         error // why the name or the options cannot be used
}

// Name returns the latch's name, without the key prefix.
func (l *Latch) Name() string { return l.name }

// TrySetCount begins a generation of n count-downs. It reports false, and changes
// nothing, if a generation is in progress. A generation of 0 is over at once and stores nothing.
func (l *Latch) TrySetCount(ctx context.Context, n int64) (bool, error) {
	return l.set(ctx, n, 0)
}

// TrySetCountFor is like [Latch.TrySetCount], but the generation ends by itself after
// expiry. Those who are waiting then get [ErrExpired], and the latch is open.
func (l *Latch) TrySetCountFor(ctx context.Context, n int64, expiry time.Duration) (bool, error) {
	if expiry <= 0 {
		return false, l.wrapError("set", fmt.Errorf("the expiry must be positive, not %v", expiry))
	}
	return l.set(ctx, n, expiry)
}

func (l *Latch) set(ctx context.Context, n int64, expiry time.Duration) (bool, error) {
	return runOperation(ctx, l, "latch.set", "set", func(ctx context.Context) (bool, error) {
		switch {
		case n < 0:
			return false, fmt.Errorf("the count must not be negative, not %d", n)
		case n == 0:
			s, err := l.read(ctx)
			return err == nil && s.count == 0, err
		default:
			return l.write(ctx, "set", n, expiry)
		}
	})
}

// CountDown lowers the count by one, and at zero releases the waiters. On an open
// latch it does nothing. After [factory.ErrOutcomeUnknown] it may have counted.
func (l *Latch) CountDown(ctx context.Context) error {
	_, err := runOperation(ctx, l, "latch.count_down", "count down", func(ctx context.Context) (bool, error) {
		return l.write(ctx, "down", 0, 0)
	})
	return err
}

// Delete ends the generation now and releases its waiters, as if the count had reached
// zero. It reports whether there was a generation.
func (l *Latch) Delete(ctx context.Context) (bool, error) {
	return runOperation(ctx, l, "latch.delete", "delete", func(ctx context.Context) (bool, error) {
		return l.write(ctx, "delete", 0, 0)
	})
}

// Count returns the count on the master, which is 0 for an open latch.
func (l *Latch) Count(ctx context.Context) (int64, error) {
	return runOperation(ctx, l, "latch.count", "read", func(ctx context.Context) (int64, error) {
		s, err := l.read(ctx)
		return s.count, err
	})
}

// Wait returns nil when the generation in progress has ended, or at once if the latch is
// open. It waits through outages, until ctx ends or the client is closed.
func (l *Latch) Wait(ctx context.Context) error {
	_, err := runOperation(ctx, l, "latch.wait", "wait for", func(ctx context.Context) (struct{}, error) {
		return struct{}{}, l.wait(ctx)
	})
	return err
}

// runOperation runs one operation with the checks, telemetry and error wording that all share.
func runOperation[T any](ctx context.Context, l *Latch, operation, action string, fn func(context.Context) (T, error)) (T, error) {
	var result T
	err := cmp.Or(l.client.runtime.CheckOpen(), l.err)
	if err == nil {
		ctx, end := l.client.runtime.ObserveOperation(ctx, operation)
		result, err = fn(ctx)
		end(err)
	}
	if err != nil {
		return result, l.wrapError(action, err)
	}
	return result, nil
}

func (l *Latch) wrapError(action string, err error) error {
	return fmt.Errorf("latch: %s %.200q: %w", action, l.name, err)
}
