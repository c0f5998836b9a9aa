package lock_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/redistest"
)

func TestEvictionFreesNoLock(t *testing.T) {
	t.Parallel()
	volatile := redistest.WithConfig("maxmemory 100mb", "maxmemory-policy volatile-lru")
	for name, opts := range map[string][]redistest.Option{
		"known policy":   {volatile},
		"unknown policy": {volatile, redistest.WithUser("app", "secret", "~*", "&*", "+@all", "-@dangerous")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, target := testutil.Context(t), testutil.On(t, redistest.Standalone(t, opts...))
			c, other, direct := newClient(t, target, "redis.lock.lease="+shortLease.String()), newClient(t, target), target.DirectClient()
			var holds []*lock.Hold
			for _, k := range kinds {
				holds = append(holds, mustLock(ctx, t, k.holder(c, k.name)))
			}

			testutil.EvictVolatileKeys(t, direct)
			for _, k := range kinds {
				requireLocked(ctx, t, k.rival(other, k.name))
				locked, err := k.holder(other, k.name).IsLocked(ctx)
				require.NoError(t, err)
				require.True(t, locked, k.name)
			}
			testutil.WaitUntil(t, func() bool { return direct.PTTL(ctx, "mutex").Val() > 0 }, "a renewal restores the key for Redisson")

			testutil.EvictVolatileKeys(t, direct)
			for i, k := range kinds {
				require.NoError(t, holds[i].Unlock(ctx), k.name)
				lockAndUnlock(ctx, t, k.rival(other, k.name))
			}
			require.Equal(t, []string{"redisson_lock_token:{fenced}"}, direct.Keys(ctx, "*").Val())

			h := mustLock(ctx, t, c.Mutex("forced"))
			testutil.EvictVolatileKeys(t, direct)
			removed, err := other.Mutex("forced").ForceUnlock(ctx)
			require.NoError(t, err)
			require.True(t, removed)
			requireLost(t, h)
		})
	}
}

func TestKeysWithoutTTLAreRemovedAfterTheirDeadlines(t *testing.T) {
	t.Parallel()
	ctx := testutil.Context(t)
	target := testutil.On(t, redistest.Standalone(t, redistest.WithConfig("maxmemory 100mb", "maxmemory-policy volatile-ttl")))
	c, direct := newClient(t, target), target.DirectClient()
	for _, k := range kinds {
		mustLock(ctx, t, k.holder(c, k.name).WithFixedLease(time.Second)) // never unlocked
	}
	testutil.WaitUntil(t, func() bool { return direct.DBSize(ctx).Val() == 1 }, "only the token counter remains")

	// Later grants in a slot remove the entries of crashed holders.
	h := mustLock(ctx, t, c.Mutex("{slot}held"))
	backup := direct.Keys(ctx, "rediboot:lock-holders:*").Val()[0]
	for i := range 20 {
		require.NoError(t, direct.HSet(ctx, backup, "{slot}crashed"+strconv.Itoa(i), "1000 owner:1").Err())
	}
	testutil.WaitUntil(t, func() bool {
		lockAndUnlock(ctx, t, c.Mutex("{slot}other"))
		return direct.HLen(ctx, backup).Val() == 1
	})
	require.NoError(t, h.Unlock(ctx))
}

func TestFullServerStillRenewsAndReleases(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"noeviction", "volatile-lru"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			ctx := testutil.Context(t)
			target := testutil.On(t, redistest.Standalone(t, redistest.WithConfig("maxmemory 100mb", "maxmemory-policy "+policy)))
			c := newClient(t, target, "redis.lock.lease="+shortLease.String())
			var holds []*lock.Hold
			for _, k := range kinds {
				holds = append(holds, mustLock(ctx, t, k.holder(c, k.name)))
			}
			waitCtx, cancel := context.WithCancel(ctx)
			defer cancel()
			waiter := lockAsync(waitCtx, c.Fair("fair"))
			waitForQueueEntries(ctx, t, target, "fair", "fair", 1)

			require.NoError(t, target.DirectClient().ConfigSet(ctx, "maxmemory", "1").Err())
			time.Sleep(shortLease * 3 / 2)
			cancel()
			require.ErrorIs(t, testutil.Receive(t, waiter).err, context.Canceled)
			for i, k := range kinds {
				require.NoError(t, holds[i].Unlock(ctx), k.name)
			}
			testutil.WaitUntil(t, func() bool {
				return strings.Join(target.DirectClient().Keys(ctx, "*").Val(), " ") == "redisson_lock_token:{fenced}"
			})
		})
	}
}

func TestServerThatEvictsAnyKeyIsRejected(t *testing.T) {
	t.Parallel()
	ctx := testutil.Context(t)
	target := testutil.On(t, redistest.Standalone(t, redistest.WithConfig("maxmemory 100mb", "maxmemory-policy allkeys-lru")))
	_, err := lock.New(target.Factory(t))
	require.ErrorIs(t, err, factory.ErrUnsafeEviction)
	require.ErrorContains(t, err, "redis.lock.allow-eviction")

	notStarted, err := factory.New(target.Environment(t))
	require.NoError(t, err)
	defer func() { require.NoError(t, notStarted.Close(ctx)) }()
	c, err := lock.New(notStarted)
	require.NoError(t, err)
	require.ErrorIs(t, notStarted.Start(ctx), factory.ErrUnsafeEviction)
	_, err = c.Mutex("job").Lock(ctx)
	require.ErrorIs(t, err, factory.ErrUnsafeEviction)

	lockAndUnlock(ctx, t, newClient(t, target, "redis.lock.allow-eviction=true").Mutex("job"))
}
