package lock_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/lock"
)

// fixture is one name, as two apps see it.
type fixture struct {
	*testutil.Target
	kind
	name          string
	a, b          *lock.Client
	holder, rival *lock.Mutex // in a and in b
}

type requirement struct {
	name  string
	check func(ctx context.Context, t *testing.T, s fixture)
}

func TestContract(t *testing.T) {
	t.Parallel()
	requirements := []requirement{
		{"excludes and wakes", checkExclusionAndWakeup},
		{"one holder at a time", checkOneHolderAtATime},
		{"context", checkHoldContext},
		{"re-entry", checkReentry},
		{"children take turns", checkChildrenExcludeEachOther},
		{"cancelled wait", checkCanceledWait},
		{"renewal", checkRenewal},
		{"fixed lease", checkFixedLease},
		{"deleted key", checkDeletedKey},
		{"do", checkDo},
		{"inspect and force", checkInspectAndForceUnlock},
		{"wrong type", checkWrongType},
	}
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		a, b := newClient(t, target), newClient(t, target)
		// The embedded server compiles each script on every call. With all kinds at once, its queue would outlast a short lease.
		var embeddedMu sync.Mutex
		runForEachKind(t, func(t *testing.T, k kind) {
			if target.Deployment == nil {
				embeddedMu.Lock()
				defer embeddedMu.Unlock()
			}
			runConcurrently(t, requirements, func(c requirement) string { return c.name }, func(t *testing.T, c requirement) {
				name := target.Name(t)
				c.check(testutil.Context(t), t, fixture{target, k, name, a, b, k.holder(a, name), k.rival(b, name)})
			})
		})
	})
}

func checkExclusionAndWakeup(ctx context.Context, t *testing.T, s fixture) {
	h := mustLock(ctx, t, s.holder)
	requireLocked(ctx, t, s.rival)
	requireLocked(ctx, t, s.kind.rival(s.a, s.name))

	waiter := lockAsync(ctx, s.rival)
	waitForSubscribers(ctx, t, s.Target, s.name, 1)
	require.Empty(t, waiter)
	require.NoError(t, h.Unlock(ctx))
	next := requireGranted(t, waiter)
	require.ErrorIs(t, h.Unlock(ctx), lock.ErrNotHeld)
	requireLocked(ctx, t, s.holder)

	require.NoError(t, next.Unlock(ctx))
	waitForNoKeys(ctx, t, s.Target, s.name)
	waitForSubscribers(ctx, t, s.Target, s.name, 0)
}

func checkOneHolderAtATime(ctx context.Context, t *testing.T, s fixture) {
	var inside [2]atomic.Int32
	var lastToken atomic.Int64
	var workers sync.WaitGroup
	for side, m := range []*lock.Mutex{s.holder, s.rival} {
		shared := []string{"read", "write"}[side] == s.kind.name
		for range 3 {
			workers.Go(func() {
				for range 4 {
					h, err := m.Lock(ctx)
					if !assert.NoError(t, err) {
						return
					}
					assert.True(t, inside[side].Add(1) == 1 || shared)
					runtime.Gosched()
					assert.Zero(t, inside[1-side].Load())
					if s.kind.name == "fenced" {
						assert.Greater(t, h.Token(), lastToken.Swap(h.Token()))
					}
					inside[side].Add(-1)
					assert.NoError(t, h.Unlock(ctx))
				}
			})
		}
	}
	workers.Wait()
	waitForNoKeys(ctx, t, s.Target, s.name)
}

func checkHoldContext(ctx context.Context, t *testing.T, s fixture) {
	type key struct{}
	wait, cancel := context.WithCancel(context.WithValue(ctx, key{}, "kept"))
	h := mustLock(wait, t, s.holder)
	cancel()
	derived, stop := context.WithCancel(h.Context())
	defer stop()

	require.NoError(t, derived.Err())
	require.Equal(t, "kept", derived.Value(key{}))
	_, limited := h.Context().Deadline()
	require.False(t, limited)

	require.NoError(t, h.Unlock(h.Context()), "its own context ends on the way")
	require.ErrorIs(t, derived.Err(), context.Canceled)
	require.Equal(t, context.Canceled, context.Cause(h.Context()))
	require.NoError(t, mustLock(ctx, t, s.rival).Unlock(ctx))
}

func checkReentry(ctx context.Context, t *testing.T, s fixture) {
	outer := mustLock(ctx, t, s.holder)
	other := mustLock(outer.Context(), t, s.a.Mutex(s.name+"-other"))
	inner := mustLock(other.Context(), t, s.kind.holder(s.a, s.name))
	require.Equal(t, outer.Token(), inner.Token())
	require.NoError(t, other.Unlock(ctx))

	require.NoError(t, outer.Unlock(ctx))
	require.NoError(t, inner.Context().Err())
	requireLocked(ctx, t, s.rival)
	require.NoError(t, inner.Unlock(ctx))

	rival := mustLock(ctx, t, s.rival)
	requireLocked(context.WithoutCancel(inner.Context()), t, s.holder)
	require.NoError(t, rival.Unlock(ctx))
}

func checkChildrenExcludeEachOther(ctx context.Context, t *testing.T, s fixture) {
	parent := mustLock(ctx, t, s.holder)
	child := mustLock(parent.Context(), t, s.holder)
	grandchild := mustLock(child.Context(), t, s.holder)
	require.NoError(t, child.Unlock(ctx))
	if s.kind.name != "read" {
		requireLocked(parent.Context(), t, s.holder)
	}
	sibling := lockAsync(parent.Context(), s.holder)
	require.NoError(t, grandchild.Unlock(ctx))
	require.NoError(t, requireGranted(t, sibling).Unlock(ctx))
	require.NoError(t, parent.Unlock(ctx))
	lockAndUnlock(ctx, t, s.rival)
}

func checkCanceledWait(ctx context.Context, t *testing.T, s fixture) {
	h := mustLock(ctx, t, s.holder)
	wait, cancel := context.WithCancel(ctx)
	first, second := lockAsync(wait, s.rival), lockAsync(wait, s.rival)
	waitForSubscribers(ctx, t, s.Target, s.name, 1)
	patient := lockAsync(ctx, s.rival)
	cancel()
	require.ErrorIs(t, testutil.Receive(t, first).err, context.Canceled)
	require.ErrorIs(t, testutil.Receive(t, second).err, context.Canceled)

	require.NoError(t, h.Unlock(ctx))
	require.NoError(t, requireGranted(t, patient).Unlock(ctx))
	waitForNoKeys(ctx, t, s.Target, s.name)
}

// renewal also shows that a wait may be longer than the waiter's own lease.
func checkRenewal(ctx context.Context, t *testing.T, s fixture) {
	h := mustLock(ctx, t, s.holder.WithLease(2*shortLease))
	waiter := lockAsync(ctx, s.rival.WithLease(2*shortLease))
	select {
	case <-h.Context().Done():
		t.Fatal("lost")
	case <-waiter:
		t.Fatal("granted twice")
	case <-time.After(2*shortLease + 300*time.Millisecond):
	}
	require.NoError(t, h.Unlock(ctx))
	require.NoError(t, requireGranted(t, waiter).Unlock(ctx))
}

func checkFixedLease(ctx context.Context, t *testing.T, s fixture) {
	h := mustLock(ctx, t, s.holder.WithFixedLease(shortLease))
	next := mustLock(ctx, t, s.rival)
	require.Error(t, h.Context().Err(), "the context ends before a rival is granted")
	requireLost(t, h)
	require.ErrorIs(t, h.Unlock(ctx), lock.ErrLost)
	require.NoError(t, next.Unlock(ctx))
}

func checkDeletedKey(ctx context.Context, t *testing.T, s fixture) {
	h := mustLock(ctx, t, s.holder)
	require.NoError(t, s.DirectClient().Del(ctx, s.name).Err())
	require.ErrorIs(t, h.Unlock(ctx), lock.ErrLost, "Unlock notices before any renewal")

	h = mustLock(ctx, t, s.holder.WithLease(2*shortLease))
	child := mustLock(h.Context(), t, s.holder)
	require.NoError(t, s.DirectClient().Del(ctx, s.name).Err())
	waiter := lockAsync(ctx, s.rival)
	requireLost(t, h)
	requireLost(t, child)
	require.ErrorIs(t, child.Unlock(ctx), lock.ErrLost)
	require.ErrorIs(t, h.Unlock(ctx), lock.ErrLost)

	next := requireGranted(t, waiter)
	if s.kind.name == "fenced" {
		require.Greater(t, next.Token(), h.Token())
	}
	require.NoError(t, next.Unlock(ctx))
}

func checkDo(ctx context.Context, t *testing.T, s fixture) {
	failed := errors.New("failed")
	call, cancel := context.WithCancel(ctx)
	defer cancel()
	err := s.holder.Do(call, func(outer context.Context) error {
		require.NoError(t, s.holder.Do(outer, func(inner context.Context) error {
			cancel()
			testutil.Receive(t, inner.Done())
			return nil
		}))
		requireLocked(ctx, t, s.rival)
		return failed
	})
	require.Equal(t, failed, err)

	require.Panics(t, func() { _ = s.holder.Do(ctx, func(context.Context) error { panic("in fn") }) })

	err = s.holder.Do(ctx, func(outer context.Context) error {
		return s.holder.Do(outer, func(inner context.Context) error {
			done := inner.Done()
			_, err := s.holder.ForceUnlock(ctx)
			testutil.Receive(t, done)
			require.ErrorIs(t, context.Cause(inner), lock.ErrLost)
			return err
		})
	})
	require.ErrorIs(t, err, lock.ErrLost)
	lockAndUnlock(ctx, t, s.rival)
}

func checkInspectAndForceUnlock(ctx context.Context, t *testing.T, s fixture) {
	seen := s.kind.holder(s.b, s.name)
	h := mustLock(ctx, t, s.holder.WithLabel("me@host"))
	holders, err := seen.Holders(ctx)
	require.NoError(t, err)
	require.NotEmpty(t, holders)
	require.Equal(t, s.name, holders[0].Key)
	require.Equal(t, "me@host", holders[0].Label)
	require.Positive(t, holders[0].TimeLeft)
	require.LessOrEqual(t, holders[0].TimeLeft, 30*time.Second)

	forced, err := seen.ForceUnlock(ctx)
	require.NoError(t, err)
	require.True(t, forced)
	locked, err := seen.IsLocked(ctx)
	require.NoError(t, err)
	require.False(t, locked)
	forced, err = seen.ForceUnlock(ctx)
	require.NoError(t, err)
	require.False(t, forced)

	next := mustLock(ctx, t, s.rival)
	require.ErrorIs(t, h.Unlock(ctx), lock.ErrLost)
	require.NoError(t, next.Unlock(ctx), "the late unlock left it alone")
}

func checkWrongType(ctx context.Context, t *testing.T, s fixture) {
	for _, create := range [][]any{
		{"set", s.name, "text"},
		{"hset", s.name, "field", "text"},
		{"hset", s.name, "mode", "read", "java:1", "1"},
		{"zadd", s.name, 1, "member"},
	} {
		require.NoError(t, s.DirectClient().Do(ctx, create...).Err())
		_, err := s.holder.Lock(ctx)
		require.ErrorIs(t, err, factory.ErrWrongType)
		require.ErrorContains(t, err, s.name)
		_, err = s.holder.ForceUnlock(ctx)
		require.ErrorIs(t, err, factory.ErrWrongType)
		require.Equal(t, time.Duration(-1), s.DirectClient().PTTL(ctx, s.name).Val(), "it is untouched")
		require.NoError(t, s.DirectClient().Del(ctx, s.name).Err())
	}
}
