package router_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/resp"
	"github.com/rediboot/rediboot/internal/router"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/redistest"
)

// read is a coalescer item that gets one string value.
type read struct {
	key, value string
	isResent   bool
}

func newRead(key string) *router.Call[read] {
	return &router.Call[read]{Item: read{key: key}, Key: key}
}

// newReadSpec coalesces reads into a script, which fails as a whole if a key has another type.
func newReadSpec() router.CoalescerSpec[read] {
	const script = "local values = {} for i, key in ipairs(KEYS) do values[i] = redis.call('get', key) end return values"
	return router.CoalescerSpec[read]{
		BuildCommand: func(ctx context.Context, items []*read) router.Op {
			args := []any{"eval", script, len(items)}
			for _, item := range items {
				args = append(args, item.key)
			}
			return router.Op{Cmd: resp.NewList(ctx, args)}
		},
		ParseReply: func(op *router.Op, items []*read) {
			for i, reply := range op.Cmd.(*resp.List).Items() {
				items[i].value, items[i].isResent = reply.Text, op.Resent
			}
		},
	}
}

func TestCoalescedCallsShareCommandsAndKeepOwnResults(t *testing.T) {
	t.Parallel()
	const callerCount = 300
	for _, kind := range []redistest.Kind{redistest.KindStandalone, redistest.KindCluster} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			d, target := startServers(t, kind, redistest.WithRelays())
			ctx, spec := testutil.Context(t), newReadSpec()
			var commandCount atomic.Int64
			parseReply := spec.ParseReply
			spec.ParseReply = func(op *router.Op, items []*read) { commandCount.Add(1); parseReply(op, items) }
			coalescer := router.NewCoalescer(router.From(target.Factory(t)), spec)
			getKey := func(i int) string { return "{" + strconv.Itoa(i%2) + "}" + strconv.Itoa(i) }
			for i := range callerCount {
				require.NoError(t, d.Client().Set(ctx, getKey(i), i, 0).Err())
			}
			require.NoError(t, d.Client().LPush(ctx, "{0}list", 1).Err())
			for _, master := range d.Masters() {
				master.Relay().SetDelay(20 * time.Millisecond)
			}
			checkRead := func(i int) {
				call := newRead(getKey(i))
				assert.NoError(t, coalescer.Do(ctx, call))
				assert.Equal(t, strconv.Itoa(i), call.Item.value)
			}
			runConcurrently(callerCount, checkRead)
			assert.Less(t, commandCount.Load(), int64(callerCount/2))

			runConcurrently(callerCount, func(i int) {
				if i%50 != 25 {
					checkRead(i)
				} else {
					assert.ErrorContains(t, coalescer.Do(ctx, newRead("{0}list")), "WRONGTYPE")
				}
			})
		})
	}
}

func TestCoalescerReplaysAfterLostReply(t *testing.T) {
	t.Parallel()
	d, target := startServers(t, redistest.KindStandalone, redistest.WithRelays())
	ctx, coalescer := testutil.Context(t), router.NewCoalescer(router.From(target.Factory(t)), newReadSpec())
	require.NoError(t, d.Client().Set(ctx, "key", "value", 0).Err())
	d.Master("").Relay().LoseReply("eval")
	call := newRead("key")
	require.NoError(t, coalescer.Do(ctx, call))
	assert.Equal(t, read{key: "key", value: "value", isResent: true}, call.Item)
}

func TestCanceledCallIsUnknownIfSentAndDroppedOtherwise(t *testing.T) {
	t.Parallel()
	d, target := startServers(t, redistest.KindMasterReplica, redistest.WithRelays())
	ctx, spec := testutil.Context(t), newReadSpec()
	builtKeys, buildCommand := make(chan string, 4), spec.BuildCommand
	spec.BuildCommand = func(ctx context.Context, items []*read) router.Op {
		for _, item := range items {
			builtKeys <- item.key
		}
		return buildCommand(ctx, items)
	}
	spec.Acks = &router.Acks{Replicas: 1, Timeout: testutil.DefaultTimeout} // one batch at a time
	coalescer := router.NewCoalescer(router.From(target.Factory(t)), spec)
	do := func(ctx context.Context, key string) error {
		call := newRead(key)
		call.Acked = true
		return coalescer.Do(ctx, call)
	}

	heldReply, firstErr := d.Master("").Relay().HoldReply("eval"), make(chan error, 1)
	go func() { firstErr <- do(ctx, "first") }()
	testutil.Receive(t, heldReply.Intercepted())
	queuedCtx, cancelQueued := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancelQueued()
	err := do(queuedCtx, "queued")
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NotErrorIs(t, err, factory.ErrOutcomeUnknown)
	heldReply.Release()
	require.NoError(t, testutil.Receive(t, firstErr))

	heldReply = d.Master("").Relay().HoldReply("eval")
	sentCtx, cancelSent := context.WithCancel(ctx)
	go func() { <-heldReply.Intercepted(); cancelSent() }()
	err = do(sentCtx, "sent")
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, err, factory.ErrOutcomeUnknown)
	heldReply.Release()
	require.NoError(t, do(ctx, "later"))
	assert.Equal(t, []string{"first", "sent", "later"}, []string{<-builtKeys, <-builtKeys, <-builtKeys})
}

func TestPanicInSpecIsErrorOfItsCalls(t *testing.T) {
	t.Parallel()
	_, target := startServers(t, redistest.KindStandalone)
	spec := newReadSpec()
	spec.ParseReply = func(*router.Op, []*read) { panic("in ParseReply") }
	spec.BuildCommand = func(ctx context.Context, _ []*read) router.Op { return router.Op{Cmd: redis.NewCmd(ctx, "ping")} }
	coalescer := router.NewCoalescer(router.From(target.Factory(t)), spec)
	runConcurrently(32, func(int) {
		assert.ErrorIs(t, coalescer.Do(testutil.Context(t), newRead("key")), factory.ErrPanic)
	})
}
