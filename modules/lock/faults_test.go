package lock_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/lock"
)

func TestLostRepliesTakeEffectOnce(t *testing.T) {
	t.Parallel()
	runForEachKind(t, func(t *testing.T, k kind) {
		ctx, target := testutil.Context(t), getStandaloneTarget(t)
		c, relay := newProxiedClient(t, target)
		name := target.Name(t)
		m, rival := k.holder(c, name), k.rival(newClient(t, target), name)
		lockAndUnlock(ctx, t, m)

		lost := relay.LoseReply(name)
		h, err := m.TryLock(ctx)
		require.NoError(t, err)
		testutil.Receive(t, lost)
		requireLocked(ctx, t, rival)

		lost = relay.LoseReply(name)
		require.NoError(t, h.Unlock(ctx))
		testutil.Receive(t, lost)
		lockAndUnlock(ctx, t, rival)
	})
}

func TestGrantOfCanceledAcquireIsRolledBack(t *testing.T) {
	t.Parallel()
	runForEachKind(t, func(t *testing.T, k kind) {
		ctx, target := testutil.Context(t), getStandaloneTarget(t)
		c, relay := newProxiedClient(t, target, "redis.lock.lease=1h")
		name := target.Name(t)
		lockAndUnlock(ctx, t, k.holder(c, name))

		reply := relay.HoldReply(name)
		wait, cancel := context.WithCancel(ctx)
		caller := lockAsync(wait, k.holder(c, name))
		testutil.Receive(t, reply.Intercepted())
		cancel()
		require.ErrorIs(t, testutil.Receive(t, caller).err, context.Canceled)
		reply.Release()
		waitForNoKeys(ctx, t, target, name)

		require.NoError(t, mustLock(ctx, t, k.holder(c, name)).Unlock(wait), "an ended context still unlocks")
		waitForNoKeys(ctx, t, target, name)
	})
}

func TestGrantThatArrivesAfterItsRollbackIsReleased(t *testing.T) {
	t.Parallel()
	runForEachKind(t, func(t *testing.T, k kind) {
		ctx, target := testutil.Context(t), getStandaloneTarget(t)
		c, relay := newProxiedClient(t, target, "redis.lock.lease=1h")
		name := target.Name(t)
		lockAndUnlock(ctx, t, k.holder(c, name))

		request := relay.HoldRequest(name)
		waitCtx, cancel := context.WithCancel(ctx)
		caller := lockAsync(waitCtx, k.holder(c, name))
		testutil.Receive(t, request.Intercepted())
		cancel()
		require.Error(t, testutil.Receive(t, caller).err)
		request.Release()
		require.NoError(t, mustLock(ctx, t, k.rival(c, name)).Unlock(ctx))
		waitForNoKeys(ctx, t, target, name)
	})
}

func TestRandomCancellationLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	runForEachKind(t, func(t *testing.T, k kind) {
		ctx, target := testutil.Context(t), getStandaloneTarget(t)
		name := target.Name(t)
		var inside atomic.Int32
		var workers sync.WaitGroup
		for range 2 {
			m := k.holder(newClient(t, target, "redis.lock.lease=2s"), name)
			for range 4 {
				workers.Go(func() {
					for range 25 {
						wait, cancel := context.WithTimeout(ctx, rand.N(4*time.Millisecond))
						if h, err := m.Lock(wait); err == nil {
							assert.True(t, inside.Add(1) == 1 || k.name == "read" || h.Context().Err() != nil)
							inside.Add(-1)
							_ = h.Unlock(wait)
						} else {
							assert.ErrorIs(t, err, context.DeadlineExceeded)
						}
						cancel()
					}
				})
			}
		}
		workers.Wait()
		waitForNoKeys(ctx, t, target, name)
		waitForSubscribers(ctx, t, target, name, 0)
	})
}

func TestRenewalSurvivesBrokenSockets(t *testing.T) {
	t.Parallel()
	runForEachKind(t, func(t *testing.T, k kind) {
		ctx, target := testutil.Context(t), getStandaloneTarget(t)
		c, relay := newProxiedClient(t, target)
		name := target.Name(t)
		h := mustLock(ctx, t, k.holder(c, name).WithLease(2*shortLease))
		testutil.Receive(t, relay.LoseReply(name))
		silent := relay.HoldRequest(name) // and the retry's socket is half open
		testutil.Receive(t, silent.Intercepted())
		select {
		case <-h.Context().Done():
			t.Fatal("lost")
		case <-time.After(shortLease * 3 / 2):
		}
		require.NoError(t, h.Unlock(ctx))
	})
}

func TestFullPoolDoesNotStarveRenewal(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), getStandaloneTarget(t)
	f := target.Factory(t, "redis.pool.max-active=1", "redis.lock.lease=2s")
	c, err := lock.New(f)
	require.NoError(t, err)
	h := mustLock(ctx, t, c.Mutex(target.Name(t)))
	conn, err := f.Conn(ctx, "")
	require.NoError(t, err)
	select {
	case <-h.Context().Done():
		t.Error("lost")
	case <-time.After(shortLease + 300*time.Millisecond):
	}
	require.NoError(t, conn.Close())
	require.NoError(t, h.Unlock(ctx))
}

func TestPartitionedHolderIsNotifiedBeforeARivalIsGranted(t *testing.T) {
	t.Parallel()
	runForEachKind(t, func(t *testing.T, k kind) {
		ctx, target := testutil.Context(t), getStandaloneTarget(t)
		c, relay := newProxiedClient(t, target, "redis.lock.lease=2s")
		rival, name := newClient(t, target), target.Name(t)
		h := mustLock(ctx, t, k.holder(c, name))
		// The last renewal reaches the server, but the holder never hears so.
		testutil.Receive(t, relay.HoldReplies(name).Intercepted())
		relay.DropAll()

		next := mustLock(ctx, t, k.rival(rival, name))
		require.ErrorIs(t, context.Cause(h.Context()), lock.ErrLost)
		relay.Heal()
		require.ErrorIs(t, h.Unlock(ctx), lock.ErrLost)
		require.NoError(t, next.Unlock(ctx))
		require.NoError(t, mustLock(ctx, t, k.holder(c, name)).Unlock(ctx))
	})
}

func TestLocalWaiterMovesOnWhenAHolderIsLostAndNeverUnlocks(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), getStandaloneTarget(t)
	m := newClient(t, target).Mutex(target.Name(t))
	h := mustLock(ctx, t, m.WithFixedLease(500*time.Millisecond))
	next := mustLock(ctx, t, m)
	requireLost(t, h)
	require.NoError(t, next.Unlock(ctx))
}

func TestMissedReleaseStillWakesTheWaiter(t *testing.T) {
	t.Parallel()
	runForEachKind(t, func(t *testing.T, k kind) {
		ctx, target := testutil.Context(t), getStandaloneTarget(t)
		c, relay := newProxiedClient(t, target)
		name := target.Name(t)
		mine := k.holder(newClient(t, target, "redis.lock.lease=1h"), name)

		// Between the failed try and the subscription.
		h := mustLock(ctx, t, mine)
		subscribing := relay.HoldRequest("subscribe", name)
		waiter := lockAsync(ctx, k.rival(c, name))
		testutil.Receive(t, subscribing.Intercepted())
		require.NoError(t, h.Unlock(ctx))
		subscribing.Release()
		require.NoError(t, requireGranted(t, waiter).Unlock(ctx))
		waitForSubscribers(ctx, t, target, name, 0)

		// While nothing gets through.
		h = mustLock(ctx, t, mine)
		waiter = lockAsync(ctx, k.rival(c, name))
		waitForSubscribers(ctx, t, target, name, 1)
		relay.Refuse()
		relay.CloseAll()
		require.NoError(t, h.Unlock(ctx))
		relay.Heal()
		require.NoError(t, requireGranted(t, waiter).Unlock(ctx))
	})
}

func TestIdleWaitersSendFewCommands(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), getStandaloneTarget(t)
	c, relay := newProxiedClient(t, target)
	name := target.Name(t)
	mustLock(ctx, t, newClient(t, target).Mutex(name))

	wait, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var waiters []<-chan result
	for range 50 {
		waiters = append(waiters, lockAsync(wait, c.Mutex(name)))
	}
	for _, waiter := range waiters {
		require.ErrorIs(t, testutil.Receive(t, waiter).err, context.DeadlineExceeded)
	}
	require.Less(t, relay.Stats().Requests, 40, "handshakes and heartbeats included")
}

func TestWaitersOnManyNamesShareSocketsAndCleanUp(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), getStandaloneTarget(t)
	c, relay := newProxiedClient(t, target, "redis.pool.max-active=4")
	base := target.Name(t)
	channels := func() int { return len(target.DirectClient().PubSubChannels(ctx, "*"+base+"*").Val()) }
	names := make([]string, 1000)
	pipe := target.DirectClient().Pipeline()
	for i := range names {
		names[i] = fmt.Sprint(base, i)
		pipe.HSet(ctx, names[i], javaOwner, 1)
	}
	_, err := pipe.Exec(ctx)
	require.NoError(t, err)

	dropped := relay.LoseReply("subscribe")
	wait, cancel := context.WithCancel(ctx)
	var waiters []<-chan result
	for _, name := range names {
		waiters = append(waiters, lockAsync(wait, c.Mutex(name)))
	}
	testutil.Receive(t, dropped)
	testutil.WaitUntil(t, func() bool { return channels() == len(names) })
	require.LessOrEqual(t, relay.Stats().Open, 12)

	cancel()
	for _, waiter := range waiters {
		require.ErrorIs(t, testutil.Receive(t, waiter).err, context.Canceled)
	}
	testutil.WaitUntil(t, func() bool { return channels() == 0 })
	require.NoError(t, target.DirectClient().Del(ctx, names...).Err())
}
