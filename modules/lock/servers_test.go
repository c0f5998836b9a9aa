package lock_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/redistest"
)

func TestGrantsAndRenewalsNeedAReplica(t *testing.T) {
	t.Parallel()
	ctx, d := testutil.Context(t), redistest.MasterReplica(t)
	target := testutil.On(t, d)
	c, patient := newClient(t, target, "redis.lock.replica-timeout=100ms"), newClient(t, target)
	renewed := mustLock(ctx, t, patient.Mutex("renewed").WithLease(shortLease))
	replica := d.Replicas("")[0]
	require.EqualValues(t, 1, replica.Client().Exists(ctx, "renewed").Val())
	replica.Pause()

	waiters := make(chan (<-chan result), len(kinds))
	runForEachKind(t, func(t *testing.T, k kind) {
		name := target.Name(t)
		_, err := k.holder(c, name).TryLock(ctx)
		require.ErrorIs(t, err, factory.ErrUnacknowledged)
		require.ErrorContains(t, err, "redis.lock.replicas")
		waitForNoKeys(ctx, t, target, name)

		short, cancel := context.WithTimeout(ctx, shortLease)
		defer cancel()
		_, err = k.holder(c, name).Lock(short)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, factory.ErrUnacknowledged)
		waiters <- lockAsync(ctx, k.holder(c, target.Name(t)))
	})
	requireLost(t, renewed)
	lockAndUnlock(ctx, t, newClient(t, target, "redis.lock.replicas=0").Mutex("unreplicated"))

	replica.Resume()
	for range len(waiters) {
		require.NoError(t, requireGranted(t, <-waiters).Unlock(ctx))
	}
}

func TestLocksSurviveMasterCrash(t *testing.T) {
	t.Parallel()
	ctx, d := testutil.Context(t), redistest.MasterReplica(t)
	target := testutil.On(t, d)
	a, b := newClient(t, target), newClient(t, target)
	var holds []*lock.Hold
	var waiters []<-chan result
	for _, k := range kinds {
		holds = append(holds, mustLock(ctx, t, k.holder(a, k.name)))
		waiters = append(waiters, lockAsync(ctx, k.rival(b, k.name)))
	}

	old := d.Master("")
	old.Kill()
	_, err := d.AwaitPromotion(ctx, old)
	require.NoError(t, err)
	for i, h := range holds {
		require.Empty(t, waiters[i])
		require.NoError(t, h.Unlock(ctx))
		require.NoError(t, requireGranted(t, waiters[i]).Unlock(ctx))
	}
}

func TestLocksSurviveASlotMove(t *testing.T) {
	t.Parallel()
	ctx, d := testutil.Context(t), redistest.Cluster(t)
	target := testutil.On(t, d)
	a, b := newClient(t, target, "redis.lock.lease=3s"), newClient(t, target)
	var holds []*lock.Hold
	var waiters []<-chan result
	for _, k := range kinds {
		holds = append(holds, mustLock(ctx, t, k.holder(a, "{s}"+k.name)))
		waiters = append(waiters, lockAsync(ctx, k.rival(b, "{s}"+k.name)))
	}

	from := d.Master("{s}")
	to := d.Masters()[slices.IndexFunc(d.Masters(), func(s *redistest.Server) bool { return s != from })]
	require.NoError(t, d.BeginMove(ctx, d.Slot("{s}"), to, "{s}mutex", "{s}fenced", "{s}read"))
	lockAndUnlock(ctx, t, a.Mutex("{s}new"))
	select {
	case <-holds[0].Context().Done():
		t.Fatal("lost")
	case <-time.After(3300 * time.Millisecond):
	}
	require.NoError(t, d.FinishMove(ctx, d.Slot("{s}"), to))

	for i, h := range holds {
		require.Empty(t, waiters[i])
		require.NoError(t, h.Unlock(ctx))
		require.NoError(t, requireGranted(t, waiters[i]).Unlock(ctx))
	}
}

func TestStalledNodeDelaysNoOtherNodesRenewals(t *testing.T) {
	t.Parallel()
	ctx, d := testutil.Context(t), redistest.Cluster(t, redistest.WithFailureTimeout(time.Minute))
	c := newClient(t, testutil.On(t, d), "redis.lock.lease=2s")
	stalled := d.Master("0")
	holds := map[bool][]*lock.Hold{}
	for i := range 20 {
		name := fmt.Sprint(i)
		doomed := d.Master(name) == stalled
		holds[doomed] = append(holds[doomed], mustLock(ctx, t, c.Mutex(name)))
	}
	stalled.Pause()
	defer stalled.Resume()
	for _, h := range holds[true] {
		requireLost(t, h)
	}
	select {
	case <-holds[false][0].Context().Done():
	case <-time.After(shortLease / 2):
	}
	for _, h := range holds[false] {
		require.NoError(t, h.Unlock(ctx))
	}
}

func TestFlushedScriptsAreNeverNoticed(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), testutil.On(t, redistest.Standalone(t))
	c := newClient(t, target)
	for _, k := range kinds {
		lockAndUnlock(ctx, t, k.holder(c, k.name))
		require.NoError(t, target.DirectClient().ScriptFlush(ctx).Err())
		h := mustLock(ctx, t, k.holder(c, k.name))
		require.NoError(t, target.DirectClient().ScriptFlush(ctx).Err())
		require.NoError(t, h.Unlock(ctx))
	}
}

func TestRestrictedUser(t *testing.T) {
	t.Parallel()
	rules := []string{"+@all", "-@dangerous", "-client", "+info", "+role", "~app:*", "~redisson_lock_token:{app:*", "resetchannels"}
	d := redistest.Standalone(t,
		redistest.WithUser("hearing", "secret", append(slices.Clone(rules), "&redisson_lock__channel:{app:*")...),
		redistest.WithUser("deaf", "secret", rules...))
	ctx, target := testutil.Context(t), testutil.On(t, d)

	// Without its channels a lock still works, by polling.
	for _, user := range []string{"hearing", "deaf"} {
		settings := []string{"redis.username=" + user, "redis.key-prefix=app:"}
		a, b := newClient(t, target, settings...), newClient(t, target, settings...)
		runForEachKind(t, func(t *testing.T, k kind) {
			name := target.Name(t)
			h := mustLock(ctx, t, k.holder(a, name))
			waiter := lockAsync(ctx, k.rival(b, name))
			requireLocked(ctx, t, k.rival(b, name))
			if user == "hearing" {
				waitForSubscribers(ctx, t, target, "app:"+name, 1)
			}
			require.NoError(t, h.Unlock(ctx))
			require.NoError(t, requireGranted(t, waiter).Unlock(ctx))
		})
	}

	_, err := newClient(t, target).Mutex("outside").Lock(ctx)
	require.ErrorIs(t, err, factory.ErrDenied)
	require.ErrorContains(t, err, "NOPERM")
}
