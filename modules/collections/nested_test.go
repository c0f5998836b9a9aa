package collections_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/collections"
)

func TestNestedRollbackNeverDiscardsConcurrentWrite(t *testing.T) {
	t.Parallel()
	type write func(context.Context, *collections.Map[string, int]) error
	put := func(key string) write {
		return func(ctx context.Context, m *collections.Map[string, int]) error { return m.Put(ctx, key, 1) }
	}
	empty := func(ctx context.Context, m *collections.Map[string, int]) error { return m.Clear(ctx) }
	cases := map[string]struct {
		nested, other write
		expected      error
		left          map[string]int
	}{
		"another entry":   {put("a"), put("b"), nil, map[string]int{"b": 1}},
		"the same entry":  {put("a"), put("a"), collections.ErrInTransaction, map[string]int{}},
		"after its clear": {empty, put("b"), collections.ErrInTransaction, map[string]int{}},
		"two clears":      {empty, empty, collections.ErrInTransaction, map[string]int{}},
	}
	c := newClient(t, testutil.Embedded(t))
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, m, failure := testutil.Context(t), collections.NewMap[string, int](c, name), errors.New("failed")
			require.ErrorIs(t, c.Transact(ctx, func(outer context.Context) error {
				require.ErrorIs(t, c.Transact(outer, func(inner context.Context) error {
					require.NoError(t, tc.nested(inner, m))
					require.NoError(t, tc.other(outer, m)) // as another goroutine would
					return failure
				}), failure)
				return nil
			}), tc.expected)
			resultOf(m.GetAll(ctx, "a", "b")).requireEqual(t, tc.left)
		})
	}
}

func TestContextOfEndedTransactionIsRejected(t *testing.T) {
	t.Parallel()
	c := newClient(t, testutil.Embedded(t))
	leakedCtx := make(chan context.Context, 1)
	require.NoError(t, c.Transact(testutil.Context(t), func(ctx context.Context) error {
		leakedCtx <- ctx
		return nil
	}))
	resultOf(collections.NewBucket[int](c, "b").TTL(<-leakedCtx)).requireError(t, collections.ErrTransactionEnded)
}

func TestLenFollowsEveryWriteAndRollback(t *testing.T) {
	t.Parallel()
	c := newClient(t, testutil.Embedded(t))
	ctx, m, failure := testutil.Context(t), collections.NewMap[int, string](c, "m"), errors.New("failed")
	require.NoError(t, m.Put(ctx, 0, "stored"))
	require.NoError(t, c.Transact(ctx, func(ctx context.Context) error {
		for _, key := range []int{0, 1, 1} {
			require.NoError(t, m.Put(ctx, key, ""))
			resultOf(m.Len(ctx)).requireEqual(t, int64(key+1))
		}
		require.ErrorIs(t, c.Transact(ctx, func(ctx context.Context) error {
			resultOf(m.Remove(ctx, 0)).requireEqual(t, true)
			resultOf(m.Len(ctx)).requireEqual(t, 1)
			require.NoError(t, m.Clear(ctx))
			for key := range 20_000 {
				resultOf(m.Len(ctx)).requireEqual(t, int64(key))
				require.NoError(t, m.Put(ctx, key, ""))
			}
			return failure
		}), failure)
		resultOf(m.Len(ctx)).requireEqual(t, 2)
		return nil
	}))
	resultOf(m.Len(ctx)).requireEqual(t, 2)
}
