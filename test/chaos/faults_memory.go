package chaos

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rediboot/rediboot/internal/timeutil"
)

const (
	// cacheValueSize is the size of an entry, and cacheCapacity the memory that is left for entries.
	cacheValueSize = 64 << 10
	cacheCapacity  = 512 << 10
)

// evictKeys writes cache entries to masters that have little free memory, until each has evicted keys.
// In half of the cases replies are lost as well, so that resent writes meet evicted idempotency records.
func evictKeys(ctx context.Context, t *faultTarget) error {
	masters := t.deployment.Masters()
	initialCounts := make([]int, len(masters))
	for i, master := range masters {
		usedMemory, memoryErr := readInfoField(ctx, master, "Memory", "used_memory")
		evictedCount, statsErr := readInfoField(ctx, master, "Stats", "evicted_keys")
		if err := errors.Join(memoryErr, statsErr, setConfig(ctx, master, "maxmemory", usedMemory+cacheCapacity)); err != nil {
			return err
		}
		initialCounts[i] = evictedCount
	}
	if t.random.IntN(2) == 0 {
		t.startDroppingReplies(0.05)
	}

	end := time.Now().Add(pickDuration(t.random, 1500*time.Millisecond, 2500*time.Millisecond))
	for batch := 0; ; batch++ {
		isDone := time.Now().After(end)
		t.writeCacheEntries(ctx, batch)
		for i := 0; isDone && i < len(masters); i++ {
			evictedCount, err := readInfoField(ctx, masters[i], "Stats", "evicted_keys")
			isDone = err == nil && evictedCount > initialCounts[i]
		}
		if isDone {
			return t.resetServerConfig(ctx)
		}
		if err := timeutil.SleepContext(ctx, 50*time.Millisecond); err != nil {
			return fmt.Errorf("wait until every master has evicted a key: %w", err)
		}
	}
}

func (t *faultTarget) writeCacheEntries(ctx context.Context, batch int) {
	// SETRANGE allocates the value on the server, which keeps it out of the replication stream.
	const script = `redis.call('setrange', KEYS[1], ARGV[1], 'x') return redis.call('expire', KEYS[1], 5)`
	pipeline := t.deployment.Client().Pipeline()
	for _, tag := range listHashTags() {
		for i := range 3 {
			pipeline.Eval(ctx, script, []string{fmt.Sprintf("{%s}cache:%d:%d", tag, batch, i)}, cacheValueSize)
		}
	}
	_, _ = pipeline.Exec(ctx) // a server with nothing left to evict refuses some
}

// fillMemory puts the masters over their memory limit, with no key that they may evict.
func fillMemory(ctx context.Context, t *faultTarget) (err error) {
	for _, master := range t.deployment.Masters() {
		err = errors.Join(err, setConfig(ctx, master, "maxmemory-policy", "noeviction"), setConfig(ctx, master, "maxmemory", 1))
	}
	if err != nil {
		return err
	}
	// Holds are first renewed, and then released, while the server is full.
	return errors.Join(t.sleepBetween(ctx, 500*time.Millisecond, 2*time.Second),
		t.pool.setHoldMode(shortHolds), t.sleepBetween(ctx, 200*time.Millisecond, 400*time.Millisecond), t.resetServerConfig(ctx))
}
