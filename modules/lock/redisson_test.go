package lock_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/lock"
)

const (
	javaOwner = "6f1c7a52-3b0e-4d57-9a41-0c8e5d2b7f13:42"
	// lastJavaToken is ahead of the clock, so the next token is one more.
	lastJavaToken int64 = 1<<52 + 41
)

// The Java side is played by the keys and messages that Redisson uses.
func TestSharingWithRedisson(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, java := testutil.Context(t), target.DirectClient()
		subscribe, publish := java.Subscribe, java.Publish
		if isSharded(target) {
			subscribe, publish = java.SSubscribe, java.SPublish
		}
		for _, form := range []struct{ prefix, name string }{
			{"", target.Name(t)}, {"", "{" + target.Name(t) + "}:tagged"}, {"app:", target.Name(t)},
		} {
			c, key := newClient(t, target, "redis.key-prefix="+form.prefix), form.prefix+form.name
			counter := strings.Replace(getChannel(key), "redisson_lock__channel", "redisson_lock_token", 1)

			// Java holds it twice, with no expiry, and has had tokens.
			require.NoError(t, java.HSet(ctx, key, javaOwner, 2).Err())
			require.NoError(t, java.Set(ctx, counter, lastJavaToken, 0).Err())
			requireLocked(ctx, t, c.Mutex(form.name))
			requireLocked(ctx, t, c.Fenced(form.name))
			holders, err := c.Mutex(form.name).Holders(ctx)
			require.NoError(t, err)
			require.Equal(t, []lock.Holder{{Key: key, Owner: javaOwner, TimeLeft: -time.Millisecond}}, holders)

			waiter := lockAsync(ctx, c.Fenced(form.name))
			waitForSubscribers(ctx, t, target, key, 1)
			require.NoError(t, java.Del(ctx, key).Err())
			require.NoError(t, publish(ctx, getChannel(key), 0).Err())
			h := requireGranted(t, waiter)
			require.Equal(t, lastJavaToken+1, h.Token())
			require.Equal(t, strconv.FormatInt(h.Token(), 10), java.Get(ctx, counter).Val())

			child := mustLock(h.Context(), t, c.Fenced(form.name))
			require.Equal(t, []string{"1"}, java.HVals(ctx, key).Val())
			require.Positive(t, java.PTTL(ctx, key).Val())
			require.NoError(t, child.Unlock(ctx))

			listener := subscribe(ctx, getChannel(key))
			_, err = listener.Receive(ctx)
			require.NoError(t, err)
			require.NoError(t, h.Unlock(ctx))
			message, err := listener.ReceiveMessage(ctx)
			require.NoError(t, err)
			require.Equal(t, "0", message.Payload)
			require.NoError(t, listener.Close())
			require.Zero(t, java.Exists(ctx, key).Val())

			// Java crashes.
			require.NoError(t, java.HSet(ctx, key, javaOwner, 1).Err())
			require.NoError(t, java.PExpire(ctx, key, 100*time.Millisecond).Err())
			require.NoError(t, mustLock(ctx, t, c.Mutex(form.name)).Unlock(ctx))
		}
	})
}
