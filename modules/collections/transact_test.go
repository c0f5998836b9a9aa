package collections_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/collections"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

func incrementEntry(ctx context.Context, m *collections.Map[int, int], k, n int) error {
	v, err := m.Get(ctx, k)
	if err != nil && !errors.Is(err, collections.ErrNotFound) {
		return err
	}
	return m.Put(ctx, k, v+n)
}

// runTransfers moves money among accounts from two apps, while auditors check the total.
// Each worker also counts its transfers in Redis, which shows one applied twice.
func runTransfers(t *testing.T, target *testutil.Target, beforeWork, afterWork func()) {
	const accounts, initialBalance, workers, transfers = 5, 100, 6, 20
	ctx, name := testutil.Context(t), newHashTag(t, target)
	shortBackoff := []string{"redis.retry.min-backoff=1ms", "redis.retry.max-backoff=10ms"}
	clients := []*collections.Client{newClient(t, target, shortBackoff...), newClient(t, target, shortBackoff...)}
	open := func(c *collections.Client) (balances, counts *collections.Map[int, int]) {
		return collections.NewMap[int, int](c, name+"balances"), collections.NewMap[int, int](c, name+"counts")
	}
	total := func(ctx context.Context, balances *collections.Map[int, int]) (sum int, _ error) {
		for k := range accounts {
			v, err := balances.Get(ctx, k)
			if err != nil {
				return 0, err
			}
			sum += v
		}
		return sum, nil
	}
	balances, counts := open(clients[0])
	for k := range accounts {
		require.NoError(t, balances.Put(ctx, k, initialBalance))
	}

	beforeWork()
	var applied, unknown [workers]int
	var running sync.WaitGroup
	for w := range workers {
		running.Go(func() {
			c, r := clients[w%2], rand.New(rand.NewPCG(1, uint64(w)))
			balances, counts := open(c)
			for i := range transfers {
				from, to, amount := r.IntN(accounts), r.IntN(accounts), r.IntN(20)
				switch err := c.Transact(ctx, func(ctx context.Context) error {
					return errors.Join(incrementEntry(ctx, balances, from, -amount), incrementEntry(ctx, balances, to, amount), incrementEntry(ctx, counts, w, 1))
				}); {
				case err == nil:
					applied[w]++
				case errors.Is(err, factory.ErrOutcomeUnknown):
					unknown[w]++
				default:
					assert.ErrorIs(t, err, factory.ErrUnavailable)
				}
				var sum int
				if i%5 == 0 && c.Transact(ctx, func(ctx context.Context) (err error) {
					sum, err = total(ctx, balances)
					return err
				}) == nil {
					assert.Equal(t, accounts*initialBalance, sum)
				}
			}
		})
	}
	running.Wait()
	afterWork()

	resultOf(total(ctx, balances)).requireEqual(t, accounts*initialBalance)
	for w := range workers {
		n := resultOf(counts.Get(ctx, w)).requireValue(t)
		assert.GreaterOrEqual(t, n, applied[w])
		assert.LessOrEqual(t, n, applied[w]+unknown[w])
		assert.Greater(t, applied[w], transfers/2)
	}
}

func TestTransfersKeepTheirTotal(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) { runTransfers(t, target, func() {}, func() {}) })
}

func TestTransfersKeepTheirTotalUnderLostReplies(t *testing.T) {
	t.Parallel()
	for _, kind := range []redistest.Kind{redistest.KindStandalone, redistest.KindMasterReplica, redistest.KindSentinel, redistest.KindCluster} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			d := redistest.New(t, kind, redistest.WithRelays())
			masters, lost := d.Masters(), 0
			runTransfers(t, testutil.On(t, d), func() {
				for _, m := range masters {
					m.Relay().LoseReplies(0.05, 7)
				}
			}, func() {
				for _, m := range masters {
					m.Relay().LoseReplies(0, 0)
					lost += m.Relay().Stats().LostReplies
				}
			})
			assert.Positive(t, lost)
		})
	}
}

func TestCommitWithLostReplyAppliesOnce(t *testing.T) {
	t.Parallel()
	target, proxy := startProxiedServer(t)
	ctx, c := testutil.Context(t), newClient(t, target)
	m, runs := collections.NewMap[int, int](c, "m"), 0
	increment := func(ctx context.Context) error { runs++; return incrementEntry(ctx, m, 1, 1) }
	require.NoError(t, c.Transact(ctx, increment))

	lost := proxy.LoseReply("rediboot:requests")
	require.NoError(t, c.Transact(ctx, increment))
	testutil.Receive(t, lost)
	resultOf(m.Get(ctx, 1)).requireEqual(t, 2)

	require.ErrorIs(t, c.Transact(ctx, func(ctx context.Context) error {
		defer proxy.LoseReplies(1, 1)
		return increment(ctx)
	}), factory.ErrOutcomeUnknown)
	proxy.Heal()
	resultOf(m.Get(ctx, 1)).requireEqual(t, 3)
	assert.Equal(t, 3, runs, "an unknown outcome never reruns the function")
}

func TestDelayedDuplicateOfConflictedCommitIsNotApplied(t *testing.T) {
	t.Parallel()
	target, proxy := startProxiedServer(t)
	ctx, raw, c := testutil.Context(t), target.DirectClient(), newClient(t, target)
	m, side := collections.NewMap[int, int](c, "m"), collections.NewBucket[string](c, "side")
	require.NoError(t, c.Transact(ctx, func(ctx context.Context) error { return m.Put(ctx, 1, 0) }))

	hold := proxy.HoldRequest("rediboot:requests")
	done := runAsync(func() (any, error) {
		return nil, c.Transact(ctx, func(ctx context.Context) error {
			if v, err := m.Get(ctx, 1); err != nil || v != 0 {
				return errors.Join(err, errRollBack)
			}
			return side.Set(ctx, "applied")
		})
	})
	testutil.Receive(t, hold.Intercepted())
	require.NoError(t, raw.HSet(ctx, "m", 1, 5).Err()) // the resend conflicts
	testutil.Receive(t, done).requireError(t, errRollBack)

	require.NoError(t, raw.HSet(ctx, "m", 1, 0).Err()) // the first copy would pass again
	require.NoError(t, raw.ConfigResetStat(ctx).Err())
	hold.Release()
	testutil.WaitUntil(t, func() bool { return strings.Contains(raw.Info(ctx, "commandstats").Val(), "cmdstat_evalsha") })
	resultOf(side.Get(ctx)).requireError(t, collections.ErrNotFound)
}

func TestExternalWriteRerunsTransaction(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, c, name := testutil.Context(t), newClient(t, target), newHashTag(t, target)
		out, b := collections.NewBucket[int](c, name+"out"), collections.NewBucket[string](c, name)
		type race struct{ read, write func(context.Context) error }
		races := []race{{
			func(ctx context.Context) error { return resultOf(b.Exists(ctx)).err },
			func(ctx context.Context) error { return target.DirectClient().Set(ctx, name, "", 0).Err() },
		}}
		for _, m := range openAllMapKinds(c, name) {
			get := func(ctx context.Context) error { return resultOf(m.Contains(ctx, 1)).err }
			races = append(races,
				race{get, func(ctx context.Context) error { return m.Put(ctx, 1, "a", 0) }},
				race{get, func(ctx context.Context) error { return m.Put(ctx, 1, "b", 0) }},
				race{
					func(ctx context.Context) error { return resultOf(m.Len(ctx)).err },
					func(ctx context.Context) error { return m.Put(ctx, 2, "", 0) },
				},
				race{get, m.Clear})
		}
		for _, s := range openAllSetKinds(c, name) {
			races = append(races, race{
				func(ctx context.Context) error { return resultOf(s.Contains(ctx, 1)).err },
				func(ctx context.Context) error { return resultOf(s.Add(ctx, 1, 0)).err },
			})
		}
		for i, r := range races {
			runs := 0
			require.NoError(t, c.Transact(ctx, func(ctx context.Context) error {
				require.NoError(t, r.read(ctx))
				if runs++; runs == 1 {
					require.NoError(t, r.write(collections.WithoutTransaction(ctx)))
				}
				return out.Set(ctx, runs)
			}))
			assert.Equal(t, resultOf(2, nil), resultOf(out.Get(ctx)), "race %d", i)
		}
	})
}

func TestNoIncrementIsLostAgainstARawClient(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, c, name := testutil.Context(t), newClient(t, target), target.Name(t)
		m := collections.NewMap[int, int](c, name)
		var writers sync.WaitGroup
		for range 3 {
			writers.Go(func() {
				for range 20 {
					assert.NoError(t, c.Transact(ctx, func(ctx context.Context) error { return incrementEntry(ctx, m, 1, 1) }))
				}
			})
			writers.Go(func() {
				for range 20 {
					assert.NoError(t, target.DirectClient().HIncrBy(ctx, name, "1", 1).Err())
				}
			})
		}
		writers.Wait()
		resultOf(m.Get(ctx, 1)).requireEqual(t, 120)
	})
}

func TestFunctionErrorIsReturnedOnlyIfReadSetIsValid(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, c := testutil.Context(t), newClient(t, target)
		m := collections.NewMap[int, int](c, target.Name(t))
		require.NoError(t, m.PutAll(ctx, map[int]int{1: 0, 2: 0}))
		runs := 0
		require.NoError(t, c.Transact(ctx, func(tx context.Context) error {
			first := resultOf(m.Get(tx, 1)).requireValue(t)
			if runs++; runs == 1 {
				require.NoError(t, m.PutAll(ctx, map[int]int{1: 1, 2: 1}))
			}
			if resultOf(m.Get(tx, 2)).requireValue(t) != first {
				return errors.New("read an inconsistent state")
			}
			return nil
		}))
		assert.Equal(t, 2, runs)

		require.NoError(t, c.Transact(ctx, func(tx context.Context) error {
			if resultOf(m.Contains(tx, 3)).requireValue(t) {
				return nil
			}
			require.NoError(t, m.Put(ctx, 3, 1))
			return errors.New("it was missing, but no longer is")
		}))
	})
}

func TestFailedTransactionWritesNothing(t *testing.T) {
	t.Parallel()
	target := testutil.On(t, redistest.Standalone(t))
	ctx, raw, c := testutil.Context(t), target.DirectClient(), newClient(t, target)
	m, b := collections.NewMapCache[int, int](c, "m"), collections.NewBucket[int](c, "b")
	write := func(ctx context.Context) { require.NoError(t, errors.Join(m.Put(ctx, 1, 1, 0), b.Set(ctx, 1))) }

	require.Equal(t, errRollBack, c.Transact(ctx, func(ctx context.Context) error { write(ctx); return errRollBack }))
	require.PanicsWithValue(t, "boom", func() {
		_ = c.Transact(ctx, func(ctx context.Context) error { write(ctx); panic("boom") })
	})
	short, cancel := context.WithCancel(ctx)
	require.ErrorIs(t, c.Transact(short, func(ctx context.Context) error { write(ctx); cancel(); return nil }), context.Canceled)
	require.ErrorIs(t, c.Transact(ctx, func(ctx context.Context) error {
		write(ctx)
		_ = collections.NewSet[int](c, "b").Clear(ctx)
		return nil
	}), factory.ErrWrongType)
	require.ErrorIs(t, c.Transact(ctx, func(ctx context.Context) error {
		write(ctx)
		_ = collections.NewBucket[int](newClient(t, target), "elsewhere").Set(ctx, 1)
		return nil
	}), collections.ErrInTransaction)
	require.ErrorIs(t, c.Transact(ctx, func(ctx context.Context) error {
		all, _ := buildNumberedEntries(collections.MaxTransactionEntries + 1)
		_ = collections.NewMap[int, string](c, "huge").PutAll(ctx, all)
		return nil
	}), collections.ErrTooLarge)
	assert.Empty(t, raw.Keys(ctx, "*").Val())

	// Removing what is absent leaves only the idempotency record, which expires.
	require.NoError(t, c.Transact(ctx, func(ctx context.Context) error { return resultOf(m.Remove(ctx, 1)).err }))
	left := raw.Keys(ctx, "*").Val()
	require.Len(t, left, 1)
	assert.Positive(t, raw.PTTL(ctx, left[0]).Val())
}

func TestWrongTypeAtCommitWritesNothing(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, c, name := testutil.Context(t), newClient(t, target), newHashTag(t, target)
		first, second := collections.NewBucket[int](c, name+"1"), collections.NewMap[int, int](c, name+"2")
		err := c.Transact(ctx, func(ctx context.Context) error {
			return errors.Join(first.Set(ctx, 1), second.Put(ctx, 1, 1), target.DirectClient().Set(ctx, name+"2", "text", 0).Err())
		})
		require.ErrorIs(t, err, factory.ErrWrongType)
		require.ErrorContains(t, err, name+"2")
		resultOf(first.Exists(ctx)).requireEqual(t, false)
	})
}

func TestDeniedCommandAtCommitWritesNothing(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t, redistest.WithUser("app", "secret", "~*", "&*", "+@all", "-hset"))
	ctx, c := testutil.Context(t), newClient(t, testutil.On(t, d))
	b := collections.NewBucket[int](c, "b")
	err := c.Transact(ctx, func(ctx context.Context) error {
		return errors.Join(b.Set(ctx, 1), collections.NewMap[int, int](c, "m").Put(ctx, 1, 1))
	})
	require.Error(t, err)
	if d.Version().AtLeast(7, 0) { // before that, a script cannot ask what it may do
		require.ErrorIs(t, err, factory.ErrDenied)
		require.ErrorContains(t, err, "HSET")
		resultOf(b.Exists(ctx)).requireEqual(t, false)
	}
}

func TestCrossSlotTransactionIsRejectedBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeCluster)
	ctx, c, name := testutil.Context(t), newClient(t, target), target.Name(t)
	a, b := collections.NewBucket[int](c, "{a}"+name), collections.NewBucket[int](c, "{b}"+name)
	err := c.Transact(ctx, func(ctx context.Context) error {
		require.NoError(t, a.Set(ctx, 1))
		_ = b.Set(ctx, 1) // ignoring the error must not commit the rest
		return nil
	})
	require.ErrorIs(t, err, factory.ErrCrossSlot)
	require.ErrorContains(t, err, "hash tag")
	resultOf(a.Exists(ctx)).requireEqual(t, false)
}

func TestConflictsEndWithTheContext(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	c := newClient(t, target)
	m := collections.NewMap[int, int](c, target.Name(t))
	ctx, cancel := context.WithCancel(testutil.Context(t))
	defer cancel()
	runs := 0
	err := c.Transact(ctx, func(tx context.Context) error {
		if runs++; runs == 5 {
			cancel()
		}
		return errors.Join(incrementEntry(tx, m, 1, 1000), m.Put(ctx, 1, runs))
	})
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, err, collections.ErrConflict)
	resultOf(m.Get(t.Context(), 1)).requireEqual(t, 4)
}

func TestOperationsAllowedInTransaction(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	ctx, c := testutil.Context(t), newClient(t, target)
	m := collections.NewMapCache[int, string](c, target.Name(t))
	all, keys := buildNumberedEntries(20_000)
	var leakedCtx context.Context
	var rejectionCount atomic.Int32
	require.NoError(t, c.Transact(ctx, func(tx context.Context) error {
		leakedCtx = tx
		for _, err := range m.All(tx) {
			require.ErrorIs(t, err, collections.ErrInTransaction)
			rejectionCount.Add(1)
		}
		var goroutines sync.WaitGroup
		for k := range 8 {
			goroutines.Go(func() { assert.NoError(t, resultOf(m.PutIfAbsent(tx, -1-k, "v", time.Hour)).err) })
		}
		goroutines.Wait()
		resultOf(m.CompareAndSet(tx, -1, "v", "w")).requireEqual(t, true)
		assert.Empty(t, resultOf(m.GetAll(tx, keys...)).requireValue(t))
		resultOf(m.Len(ctx)).requireEqual(t, 0)
		return m.PutAll(tx, all, time.Hour)
	}))
	assert.EqualValues(t, 1, rejectionCount.Load())
	resultOf(m.Len(ctx)).requireEqual(t, 20_008)
	assert.Greater(t, resultOf(m.TTL(ctx, -1)).requireValue(t), time.Minute)
	require.ErrorIs(t, m.Put(leakedCtx, 1, "late", 0), collections.ErrTransactionEnded)
}

func TestEntryThatExpiresBeforeCommitRerunsTransaction(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, raw, c, name := testutil.Context(t), target.DirectClient(), newClient(t, target), target.Name(t)
		cache := collections.NewMapCache[int, string](c, name)
		require.NoError(t, cache.Put(ctx, 0, "keeps the keys alive", collections.Forever))
		for _, isPresent := range []func(context.Context) bool{
			func(ctx context.Context) bool { return resultOf(cache.Contains(ctx, 1)).requireValue(t) },
			func(ctx context.Context) bool { return resultOf(cache.Len(ctx)).requireValue(t) == 2 },
		} {
			require.NoError(t, cache.Put(ctx, 1, "v", 300*time.Millisecond))
			deadline := raw.Time(ctx).Val().Add(301 * time.Millisecond)
			var present bool
			require.NoError(t, c.Transact(ctx, func(ctx context.Context) error {
				present = isPresent(ctx)
				testutil.WaitUntil(t, func() bool { return raw.Time(ctx).Val().After(deadline) })
				return nil
			}))
			assert.False(t, present)
		}
	})
}
