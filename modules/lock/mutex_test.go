package lock_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/properties"
)

func TestBadInputIsRefused(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), getStandaloneTarget(t)
	c := newClient(t, target)
	for expected, m := range map[string]*lock.Mutex{
		"it is empty":       c.Mutex(""),
		"the limit is":      c.Fair(strings.Repeat("x", 5000)),
		"not 0":             c.Multi(),
		"not 1025":          c.Multi(make([]string, 1025)...),
		"bad name":          c.Multi("a", ""),
		"at least 10ms":     c.Mutex("a").WithFixedLease(-time.Second),
		"label may have 25": c.Mutex("a").WithLabel(strings.Repeat("x", 257)),
	} {
		_, err := m.Lock(ctx)
		require.ErrorContains(t, err, expected)
		_, err = m.Holders(ctx)
		require.ErrorContains(t, err, expected)
	}
	_, err := lock.New(target.Factory(t), lock.WithLease(0))
	require.ErrorContains(t, err, "lock.lease")
	_, err = lock.New(target.Factory(t, "redis.lock.replica-timeout=0"))
	require.ErrorContains(t, err, "replica-timeout")
}

func TestUnusualNames(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, c := testutil.Context(t), newClient(t, target)
		runForEachKind(t, func(t *testing.T, k kind) {
			base := target.Name(t)
			var holds []*lock.Hold
			for _, name := range []string{base, "{" + base + "}", "{" + base + "}:x", base + "\x00\r\n*]]'"} {
				h, err := k.holder(c, name).TryLock(ctx)
				require.NoError(t, err, "%q", name)
				holds = append(holds, h)
			}
			for _, h := range holds {
				require.NoError(t, h.Unlock(ctx))
			}
			for _, name := range []string{base + "{", base + "}", "{}" + base} {
				if target.Mode != properties.ModeCluster {
					lockAndUnlock(ctx, t, k.holder(c, name))
					continue
				}
				_, err := k.holder(c, name).Lock(ctx)
				require.ErrorIs(t, err, factory.ErrCrossSlot)
			}
		})
	})
}

func TestCallersThatShareAScriptGetTheirOwnResults(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, a, b := testutil.Context(t), newClient(t, target), newClient(t, target)
		runForEachKind(t, func(t *testing.T, k kind) {
			base := "{" + target.Name(t) + "}"
			names := make([]string, 24)
			for i := range names {
				names[i] = fmt.Sprint(base, i)
				switch i % 3 {
				case 1:
					mustLock(ctx, t, k.rival(b, names[i]))
				case 2:
					require.NoError(t, target.DirectClient().RPush(ctx, names[i], "x").Err())
				}
			}
			var callers sync.WaitGroup
			for i, name := range names {
				callers.Go(func() {
					h, err := k.holder(a, name).TryLock(ctx)
					if assert.ErrorIs(t, err, []error{nil, lock.ErrLocked, factory.ErrWrongType}[i%3]) && err == nil {
						assert.NoError(t, h.Unlock(ctx))
					}
				})
			}
			callers.Wait()
		})
	})
}

func TestOneOfManySimultaneousTriesWins(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), getStandaloneTarget(t)
	c := newClient(t, target)
	for range 20 {
		m := c.Mutex(target.Name(t))
		var won atomic.Int32
		var callers sync.WaitGroup
		for range 16 {
			callers.Go(func() {
				if _, err := m.TryLock(ctx); err == nil {
					won.Add(1)
				} else {
					assert.ErrorIs(t, err, lock.ErrLocked)
				}
			})
		}
		callers.Wait()
		require.EqualValues(t, 1, won.Load())
	}
}

func TestBusyProcessesAllGetTheLockWithRisingTokens(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), getStandaloneTarget(t)
	name := target.Name(t)
	var mu sync.Mutex
	var last int64
	var grants [4]int
	var workers sync.WaitGroup
	for p := range grants {
		m := newClient(t, target).Fenced(name)
		for range 8 {
			// Each goes on until the slowest process has had its share, so one that starves fails the test.
			workers.Go(func() {
				for done := false; !done; {
					h, err := m.Lock(ctx)
					if !assert.NoError(t, err) {
						return
					}
					mu.Lock()
					assert.Greater(t, h.Token(), last)
					last = h.Token()
					grants[p]++
					done = min(grants[0], grants[1], grants[2], grants[3]) >= 300
					mu.Unlock()
					assert.NoError(t, h.Unlock(ctx))
				}
			})
		}
	}
	workers.Wait()
	t.Log(grants)
	waitForNoKeys(ctx, t, target, name)
}

func TestLocalTransferIsBoundedAndKeepsToOneKind(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), getStandaloneTarget(t)
	c, name := newClient(t, target), target.Name(t)
	var mu sync.Mutex
	holds := map[string]int{} // by owner field
	var workers sync.WaitGroup
	for i := range 12 {
		workers.Go(func() {
			m := c.Mutex(name)
			if i == 0 {
				m = c.Fenced(name)
			}
			for range 40 {
				h, err := m.Lock(ctx)
				if !assert.NoError(t, err) {
					return
				}
				assert.Equal(t, i == 0, h.Token() > 0)
				mu.Lock()
				holds[strings.Join(target.DirectClient().HKeys(ctx, name).Val(), ",")]++
				mu.Unlock()
				assert.NoError(t, h.Unlock(ctx))
			}
		})
	}
	workers.Wait()
	for owner, n := range holds {
		require.NotEmpty(t, owner)
		require.LessOrEqual(t, n, 16)
	}
}

func TestTokens(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, c, name := testutil.Context(t), newClient(t, target), target.Name(t)
		counter := "redisson_lock_token:{" + name + "}"
		next := func() int64 {
			h := mustLock(ctx, t, c.Fenced(name))
			require.NoError(t, h.Unlock(ctx))
			return h.Token()
		}

		plain := mustLock(ctx, t, c.Mutex(name))
		require.Zero(t, plain.Token())
		_, err := c.Fenced(name).Lock(plain.Context())
		require.ErrorIs(t, err, lock.ErrUpgrade)
		require.NoError(t, plain.Unlock(ctx))
		require.Zero(t, target.DirectClient().Exists(ctx, counter).Val())

		startMicros := target.DirectClient().Time(ctx).Val().UnixMicro()
		first := next()
		require.GreaterOrEqual(t, first, startMicros)
		second := next()
		require.Greater(t, second, first)
		require.Equal(t, strconv.FormatInt(second, 10), target.DirectClient().Get(ctx, counter).Val())
		require.NoError(t, target.DirectClient().Del(ctx, counter).Err())
		require.Greater(t, next(), second, "tokens keep rising after the counter is lost")
		require.NoError(t, target.DirectClient().Set(ctx, counter, int64(1<<60), 0).Err())
		require.Equal(t, int64(1<<60+1), next())

		require.NoError(t, target.DirectClient().Set(ctx, counter, "text", 0).Err())
		_, err = c.Fenced(name).Lock(ctx)
		require.ErrorContains(t, err, "not an integer")
		require.Zero(t, target.DirectClient().Exists(ctx, name).Val())
	})
}

func TestMultiInAnyOrderNeverDeadlocks(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeCluster)
	ctx, a, b := testutil.Context(t), newClient(t, target), newClient(t, target)
	x, y, z := target.Name(t)+"x", target.Name(t)+"y", target.Name(t)+"z"
	var workers sync.WaitGroup
	for _, m := range []*lock.Mutex{a.Multi(x, y), b.Multi(y, z), a.Multi(z, x), b.Multi(z, y, x, y)} {
		workers.Go(func() {
			for range 20 {
				assert.NoError(t, m.Do(ctx, func(context.Context) error { return nil }))
			}
		})
	}
	workers.Wait()

	held := mustLock(ctx, t, b.Mutex(max(x, y, z)))
	requireLocked(ctx, t, a.Multi(x, y, z))
	require.NoError(t, held.Unlock(ctx))
	lockAndUnlock(ctx, t, b.Multi(x, y, z))
}

func TestFixedLeaseOfMultiCountsFromTheLastName(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), getStandaloneTarget(t)
	c, other, name := newClient(t, target), newClient(t, target), target.Name(t)
	blocker := mustLock(ctx, t, other.Mutex(name+"-b").WithFixedLease(shortLease*3/2))
	h := mustLock(ctx, t, c.Multi(name+"-a", name+"-b").WithFixedLease(shortLease))
	requireLost(t, blocker)
	requireLocked(ctx, t, other.Mutex(name+"-a"))
	grantTime := time.Now()
	requireLost(t, h)
	require.Greater(t, time.Since(grantTime), shortLease*3/4)
	waitForNoKeys(ctx, t, target, name) // neither name is renewed
}

func TestForceUnlockLeavesOtherObjectsAlone(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, c, direct := testutil.Context(t), newClient(t, target), target.DirectClient()
		for _, field := range []string{"apples", "user:42", "2027-01-07T10:30"} {
			name := target.Name(t)
			require.NoError(t, direct.HSet(ctx, name, field, 7).Err())
			require.NoError(t, direct.Expire(ctx, name, time.Hour).Err())
			for _, k := range kinds {
				_, err := k.holder(c, name).ForceUnlock(ctx)
				require.ErrorIs(t, err, factory.ErrWrongType, "%s, field %q", k.name, field)
			}
			require.Equal(t, map[string]string{field: "7"}, direct.HGetAll(ctx, name).Val())
		}
		name := target.Name(t)
		require.NoError(t, direct.HSet(ctx, name, javaOwner, 2).Err())
		removed, err := c.Mutex(name).ForceUnlock(ctx)
		require.NoError(t, err)
		require.True(t, removed)
	})
}

func TestDistantWaiterIsNotStarved(t *testing.T) {
	t.Parallel()
	ctx, target := testutil.Context(t), getStandaloneTarget(t)
	local, name := newClient(t, target), target.Name(t)
	distant, relay := newProxiedClient(t, target)
	relay.SetDelay(15 * time.Millisecond)
	busyCtx, stop := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	for range 4 {
		workers.Go(func() {
			for local.Mutex(name).Do(busyCtx, func(context.Context) error { time.Sleep(time.Millisecond); return nil }) == nil {
				continue
			}
		})
	}
	for range 3 {
		require.NoError(t, mustLock(ctx, t, distant.Mutex(name)).Unlock(ctx))
	}
}

func TestElection(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, name := testutil.Context(t), target.Name(t)
		a, b := newClient(t, target), newClient(t, target)
		observer := b.Election(name, "")
		_, err := observer.Leader(ctx)
		require.ErrorIs(t, err, lock.ErrNoLeader)

		terms, resign := make(chan string), make(chan error)
		stand := func(ctx context.Context, c *lock.Client, candidate string) <-chan error {
			done := make(chan error, 1)
			go func() {
				done <- c.Election(name, candidate).Run(ctx, func(ctx context.Context) error {
					terms <- candidate
					select {
					case err := <-resign:
						return err
					case <-ctx.Done():
						return ctx.Err()
					}
				})
			}()
			return done
		}
		requireLeader := func(expected string) {
			require.Equal(t, expected, testutil.Receive(t, terms))
			leader, err := observer.Leader(ctx)
			require.NoError(t, err)
			require.Equal(t, expected, leader)
		}

		first := stand(ctx, a, "a")
		requireLeader("a")
		_, err = a.Mutex(name).ForceUnlock(ctx)
		require.NoError(t, err)
		requireLeader("a") // it stood again

		campaign, cancel := context.WithCancel(ctx)
		second := stand(campaign, b, "b")
		resign <- assert.AnError
		require.Equal(t, assert.AnError, testutil.Receive(t, first))
		requireLeader("b")
		cancel()
		require.ErrorIs(t, testutil.Receive(t, second), context.Canceled)
		waitForNoKeys(ctx, t, target, name)
	})
}

func TestNamesLeaveOutTheKeyPrefix(t *testing.T) {
	t.Parallel()
	c := newClient(t, getStandaloneTarget(t), "redis.key-prefix=app:")
	require.Equal(t, "app:a", c.Fenced("app:a").WithLabel("x").Name())
	require.Equal(t, "a,b", c.Multi("b", "a").Name())
	require.Equal(t, "a", c.ReadWrite("a").Name())
	require.Equal(t, "a", c.Election("a", "x").Name())
}
