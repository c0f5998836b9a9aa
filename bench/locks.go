package main

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis/rueidislock"

	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/properties"
)

const (
	lease = 30 * time.Second
	// pollInterval is the retry interval of the peers that poll. Their defaults are far slower.
	pollInterval = time.Millisecond
)

// locker acquires a lock, calls onAcquired if that is not nil, and releases the lock.
type locker struct {
	name  string
	cycle func(ctx context.Context, name string, onAcquired func()) error
}

func callIfSet(onAcquired func()) {
	if onAcquired != nil {
		onAcquired()
	}
}

func newLockCycle(mutex func(string) *lock.Mutex) func(context.Context, string, func()) error {
	return func(ctx context.Context, name string, onAcquired func()) error {
		hold, err := mutex(name).Lock(ctx)
		if err != nil {
			return err
		}
		callIfSet(onAcquired)
		return hold.Unlock(ctx)
	}
}

// newLockers returns every subject's lock, in the same order in every process.
func (d *deployment) newLockers(callers int) []locker {
	all := []locker{{productName, newLockCycle(d.startApp().Locks.Mutex)}}
	if d.config.Mode() == properties.ModeSentinel { // the peers wait for no replica
		all = append(all, locker{productName + " with no WAIT", newLockCycle(d.startApp("redis.lock.replicas=0").Locks.Mutex)})
	}
	plain := d.newGoRedis(callers)
	all = append(all, newRedislockLocker("redislock", plain), newRedsyncLocker("redsync", plain))
	for _, client := range d.newAutoPipelines() {
		all = append(all, newRedislockLocker("redislock on AutoPipeline", client), newRedsyncLocker("redsync on AutoPipeline", client))
	}

	rueidisLocker := must(rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption: d.getRueidisOption(), KeyMajority: 1, KeyValidity: lease, NoLoopTracking: d.isRedis7OrLater(),
	}))
	d.addCloser(rueidisLocker.Close)
	return append(all, locker{"rueidislock", func(ctx context.Context, name string, onAcquired func()) error {
		for {
			// It can miss a wake-up and then wait forever, so it retries too.
			attemptCtx, cancel := context.WithTimeout(ctx, time.Second)
			_, release, err := rueidisLocker.WithContext(attemptCtx, name)
			if err == nil {
				callIfSet(onAcquired)
				release()
			}
			expired := attemptCtx.Err() != nil
			cancel()
			if err == nil || !expired {
				return err
			}
		}
	}})
}

func (d *deployment) isRedis7OrLater() bool {
	return d.newGoRedis(1).Do(background, "eval_ro", "return 1", 0).Err() == nil
}

func newRedislockLocker(title string, client redis.UniversalClient) locker {
	locks, options := redislock.New(client), &redislock.Options{RetryStrategy: redislock.LinearBackoff(pollInterval)}
	return locker{title, func(ctx context.Context, name string, onAcquired func()) error {
		hold, err := locks.Obtain(ctx, name, lease, options)
		if err != nil {
			return err
		}
		callIfSet(onAcquired)
		return hold.Release(ctx)
	}}
}

func newRedsyncLocker(title string, client redis.UniversalClient) locker {
	locks := redsync.New(goredis.NewPool(client))
	options := []redsync.Option{redsync.WithExpiry(lease), redsync.WithRetryDelay(pollInterval), redsync.WithTries(math.MaxInt)}
	return locker{title, func(ctx context.Context, name string, onAcquired func()) error {
		mutex := locks.NewMutex(name, options...)
		if err := mutex.LockContext(ctx); err != nil {
			return err
		}
		callIfSet(onAcquired)
		_, err := mutex.UnlockContext(ctx)
		return err
	}}
}

func newLockRow(name string, l load, locks int) row {
	return row{name: name, subjects: func(d *deployment) (all []subject) {
		keys := generateKeys("lock", locks)
		for _, locker := range d.newLockers(l.callers) {
			all = append(all, l.newSubject(locker.name, func(ctx context.Context, caller, _ int) error {
				return locker.cycle(ctx, keys[caller%locks], nil)
			}))
		}
		return all
	}}
}

func newDistinctLocksRow(callers int) row {
	return newLockRow("Lock and unlock, distinct names, "+formatCallerCount(callers), load{callers: callers, sampleInterval: 7}, callers)
}

func newContendedLockRow(callers int) row {
	return newLockRow(fmt.Sprintf("Lock and unlock, one name, %d callers", callers), load{callers: callers, sampleInterval: 1}, 1)
}
