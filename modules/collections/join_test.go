package collections_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/collections"
	"github.com/rediboot/rediboot/sdk"
)

// auditLog is a third party's module, which joins a transaction through the sdk alone.
type auditLog struct {
	rt  *sdk.Runtime
	key string
}

func (l auditLog) appendLine(ctx context.Context, line string) error {
	return sdk.GetTransaction(ctx).Write(l.rt, l.key, func(commit *sdk.Commit) {
		commit.DeclareKey(l.key, "list").Write("RPUSH", commit.FormatServerTime(0)+" "+line)
		commit.RequireReplication(l.rt.DefaultReplication())
	})
}

func TestForeignModuleJoinsTransaction(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, raw, f, name := testutil.Context(t), target.DirectClient(), target.Factory(t), newHashTag(t, target)
		c := resultOf(collections.New(f)).requireValue(t)
		m, log := collections.NewMap[int, int](c, name), auditLog{resultOf(sdk.NewRuntime(f)).requireValue(t), name + "log"}

		runCount := 0
		require.NoError(t, c.Transact(ctx, func(txCtx context.Context) error {
			require.NoError(t, errors.Join(log.appendLine(txCtx, "first"), incrementEntry(txCtx, m, 1, 1)))
			require.ErrorIs(t, c.Transact(txCtx, func(ctx context.Context) error {
				return errors.Join(log.appendLine(ctx, "rolled back"), errRollBack)
			}), errRollBack)
			if runCount++; runCount == 1 {
				require.NoError(t, m.Put(ctx, 1, 10)) // a conflict discards the foreign writes too
			}
			return log.appendLine(txCtx, "second")
		}))
		resultOf(m.Get(ctx, 1)).requireEqual(t, 11)
		lines := raw.LRange(ctx, log.key, 0, -1).Val()
		require.Len(t, lines, 2)
		commitTime := lines[0][:13]
		assert.Equal(t, []string{commitTime + " first", commitTime + " second"}, lines)
		assert.WithinDuration(t, raw.Time(ctx).Val(), time.UnixMilli(resultOf(strconv.ParseInt(commitTime, 10, 64)).requireValue(t)), time.Minute)

		require.ErrorIs(t, c.Transact(ctx, func(ctx context.Context) error {
			return errors.Join(log.appendLine(ctx, "failed"), incrementEntry(ctx, m, 1, 1), errRollBack)
		}), errRollBack)
		assert.EqualValues(t, 2, raw.LLen(ctx, log.key).Val())

		require.NoError(t, raw.Set(ctx, log.key, "not a list", 0).Err())
		require.ErrorIs(t, c.Transact(ctx, func(ctx context.Context) error {
			return errors.Join(incrementEntry(ctx, m, 1, 1), log.appendLine(ctx, "wrong type"))
		}), factory.ErrWrongType)
		resultOf(m.Get(ctx, 1)).requireEqual(t, 11)
	})
}
