package lock_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/redistest"
)

func TestFairLockServesWaitersInOrder(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, name := testutil.Context(t), target.Name(t)
		a, b := newClient(t, target), newClient(t, target)
		h := mustLock(ctx, t, a.Mutex(name))

		impatient, cancel := context.WithCancel(ctx)
		defer cancel()
		cancelled := lockAsync(impatient, b.Fair(name))
		var waiters []<-chan result
		for i, c := range []*lock.Client{a, a, b, a, b, b} {
			waitForQueueEntries(ctx, t, target, "fair", name, int64(i+1))
			waiters = append(waiters, lockAsync(ctx, c.Fair(name)))
		}
		waitForQueueEntries(ctx, t, target, "fair", name, 7)
		cancel()
		require.ErrorIs(t, testutil.Receive(t, cancelled).err, context.Canceled)
		waitForQueueEntries(ctx, t, target, "fair", name, 6)

		for _, waiter := range waiters {
			require.NoError(t, h.Unlock(ctx))
			requireLocked(ctx, t, a.Fair(name))
			h = requireGranted(t, waiter)
		}
		require.NoError(t, h.Unlock(ctx))
		waitForNoKeys(ctx, t, target, name)
	})
}

func TestLiveQueueEntriesOutlastTheirLeaseAndCrashedOnesExpireTogether(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), getStandaloneTarget(t)
	name, live := target.Name(t), newClient(t, target, "redis.lock.lease=2s")
	doomed, relay := newProxiedClient(t, target, "redis.lock.lease=2s")
	h := mustLock(ctx, t, live.Fair(name))

	dying, kill := context.WithCancel(ctx)
	var waiters []<-chan result
	for i := range 24 {
		if i%6 == 5 {
			waiters = append(waiters, lockAsync(ctx, live.Fair(name)))
		} else {
			lockAsync(dying, doomed.Fair(name))
		}
		waitForQueueEntries(ctx, t, target, "fair", name, int64(i+1))
	}
	relay.DropAll()
	kill()

	// One lease for each of the 20 dead would take longer than the test's timeout.
	require.NoError(t, h.Unlock(ctx))
	for _, waiter := range waiters {
		require.NoError(t, requireGranted(t, waiter).Unlock(ctx))
	}
	waitForNoKeys(ctx, t, target, name)
}

func TestReadersShareAndAWaitingWriterHoldsNewOnesBack(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, name := testutil.Context(t), target.Name(t)
		a, b := newClient(t, target).ReadWrite(name), newClient(t, target).ReadWrite(name)
		r1, r2 := mustLock(ctx, t, a.Read()), mustLock(ctx, t, b.Read())
		readers, err := a.Read().Holders(ctx)
		require.NoError(t, err)
		require.Len(t, readers, 2)
		_, err = a.Write().Lock(r1.Context())
		require.ErrorIs(t, err, lock.ErrUpgrade)

		writer := lockAsync(ctx, b.Write())
		waitForQueueEntries(ctx, t, target, "rwlock", name, 1)
		requireLocked(ctx, t, a.Read())
		lockAndUnlock(r1.Context(), t, a.Read()) // re-entry does not queue behind the writer
		late1, late2 := lockAsync(ctx, a.Read()), lockAsync(ctx, b.Read())
		waitForQueueEntries(ctx, t, target, "rwlock", name, 3)
		lastWriter := lockAsync(ctx, a.Write())
		waitForQueueEntries(ctx, t, target, "rwlock", name, 4)

		require.NoError(t, r1.Unlock(ctx))
		require.NoError(t, r2.Unlock(ctx))
		require.NoError(t, requireGranted(t, writer).Unlock(ctx))
		r1, r2 = requireGranted(t, late1), requireGranted(t, late2)
		require.NoError(t, r1.Unlock(ctx))
		require.NoError(t, r2.Unlock(ctx))
		require.NoError(t, requireGranted(t, lastWriter).Unlock(ctx))
		waitForNoKeys(ctx, t, target, name)
	})
}

func TestDowngrade(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, name := testutil.Context(t), target.Name(t)
		a, b := newClient(t, target).ReadWrite(name), newClient(t, target).ReadWrite(name)
		w := mustLock(ctx, t, a.Write())
		reader := lockAsync(ctx, b.Read())
		waitForQueueEntries(ctx, t, target, "rwlock", name, 1)
		writer := lockAsync(ctx, b.Write())
		waitForQueueEntries(ctx, t, target, "rwlock", name, 2)

		r := mustLock(w.Context(), t, a.Read())
		requireLocked(w.Context(), t, a.Write())
		require.NoError(t, w.Unlock(ctx))
		require.NoError(t, requireGranted(t, reader).Unlock(ctx))
		require.NoError(t, r.Context().Err())
		require.Empty(t, writer)
		require.NoError(t, r.Unlock(ctx))
		require.NoError(t, requireGranted(t, writer).Unlock(ctx))
	})
}

func TestEachReaderHasItsOwnLease(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), getStandaloneTarget(t)
	c, name := newClient(t, target), target.Name(t)
	doomed, relay := newProxiedClient(t, target)
	long := mustLock(ctx, t, getReadLock(c, name).WithFixedLease(time.Hour))
	short := mustLock(ctx, t, getReadLock(c, name).WithLease(shortLease))
	dead := mustLock(ctx, t, getReadLock(doomed, name).WithLease(shortLease))
	relay.DropAll()

	testutil.WaitUntil(t, func() bool {
		readers, err := getReadLock(c, name).Holders(ctx)
		require.NoError(t, err)
		return len(readers) == 2
	})
	requireLost(t, dead)
	require.Greater(t, target.DirectClient().PTTL(ctx, name).Val(), 50*time.Minute)
	require.NoError(t, long.Unlock(ctx))
	requireLocked(ctx, t, getWriteLock(c, name))
	require.NoError(t, short.Unlock(ctx))
	lockAndUnlock(ctx, t, getWriteLock(c, name))
}

// On the slow timer alone, this many wake-ups would outlast the context.
func TestReleasesWakeWaitersByMessage(t *testing.T) {
	t.Parallel()
	const rounds = 50
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, a, b := testutil.Context(t), newClient(t, target), newClient(t, target)
		for range rounds {
			name := target.Name(t)
			h := mustLock(ctx, t, a.Mutex(name))
			waiter := lockAsync(ctx, b.Mutex(name))
			waitForSubscribers(ctx, t, target, name, 1)
			require.NoError(t, h.Unlock(ctx))
			require.NoError(t, requireGranted(t, waiter).Unlock(ctx))
		}

		name := target.Name(t)
		h := mustLock(ctx, t, getWriteLock(a, name))
		var waiters []<-chan result
		for i := range 2 * rounds {
			waiters = append(waiters, lockAsync(ctx, []func(*lock.Client, string) *lock.Mutex{getReadLock, getWriteLock}[i%2](b, name)))
			waitForQueueEntries(ctx, t, target, "rwlock", name, int64(i+1))
		}
		for _, waiter := range waiters {
			require.NoError(t, h.Unlock(ctx))
			h = requireGranted(t, waiter)
		}
		require.NoError(t, h.Unlock(ctx))
	})
}

func TestOnlyTheFirstQueuedWaiterSubscribesAndPolls(t *testing.T) {
	t.Parallel()
	const waiterCount = 300
	for queue, k := range map[string]kind{"fair": kinds[2], "rwlock": kinds[3]} {
		t.Run(queue, func(t *testing.T) {
			t.Parallel()
			ctx, target := testutil.Context(t), testutil.On(t, redistest.Standalone(t))
			c, direct := newClient(t, target, "redis.lock.lease=1h"), target.DirectClient()
			h := mustLock(ctx, t, k.holder(c, "job"))
			results := make(chan error, waiterCount)
			for range waiterCount {
				go func() { results <- k.rival(c, "job").Do(ctx, func(context.Context) error { return nil }) }()
			}
			waitForQueueEntries(ctx, t, target, queue, "job", waiterCount)
			testutil.WaitUntil(t, func() bool { return len(direct.PubSubChannels(ctx, "*").Val()) == 1 })

			// Each attempt reads its ticket once, and a waiter that polled would do so within 2 s.
			require.NoError(t, direct.ConfigResetStat(ctx).Err())
			time.Sleep(2200 * time.Millisecond)
			_, stats, _ := strings.Cut(direct.Info(ctx, "commandstats").Val(), "cmdstat_zscore:calls=")
			callCount, _ := strconv.Atoi(stats[:max(strings.IndexByte(stats, ','), 0)])
			require.Less(t, callCount, waiterCount/2)

			require.NoError(t, h.Unlock(ctx))
			for range waiterCount {
				require.NoError(t, testutil.Receive(t, results))
			}
			waitForNoKeys(ctx, t, target, "job")
		})
	}
}
