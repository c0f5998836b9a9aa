package collections_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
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
)

// childEnvVar, in the environment, makes the test binary a process of 250 callers.
const childEnvVar = "COLLECTIONS_TEST_CHILD"

// runChild's loaders add their process id to the list NAME:loaders, and wait for
// a result in NAME:results. It succeeds if all callers but failed loaders get the value.
func runChild(name string) int {
	ctx, cancel := context.WithTimeout(context.Background(), 2*testutil.DefaultTimeout)
	defer cancel()
	exitOnError := func(err error) {
		if err != nil {
			fmt.Fprintln(os.Stderr, "child:", err)
			os.Exit(1)
		}
	}
	env, err := properties.Load()
	exitOnError(err)
	f, err := factory.New(env)
	exitOnError(err)
	c, err := collections.New(f, collections.WithLoadLease(3*time.Second))
	exitOnError(err)
	m, errLoadFailed := collections.NewMapCache[string, string](c, name), errors.New("injected load failure")
	var callers sync.WaitGroup
	for range 250 {
		callers.Go(func() {
			v, err := m.GetOrLoad(ctx, "k", time.Hour, func(ctx context.Context) (string, error) {
				exitOnError(f.Client().RPush(ctx, name+":loaders", os.Getpid()).Err())
				popped, err := f.Client().BLPop(ctx, testutil.DefaultTimeout, name+":results").Result()
				if exitOnError(err); popped[1] == "fail" {
					return "", errLoadFailed
				}
				return popped[1], nil
			})
			if !errors.Is(err, errLoadFailed) && v != "loaded" {
				exitOnError(fmt.Errorf("loaded %q: %w", v, err))
			}
		})
	}
	callers.Wait()
	exitOnError(f.Close(ctx))
	return 0
}

// waitForWaiterCount returns once n other apps or processes wait for the loader of a field.
func waitForWaiterCount(t *testing.T, target *testutil.Target, name, field string, n int64) {
	t.Helper()
	channel := "rediboot:loads:{" + name + "}:" + field
	testutil.WaitUntil(t, func() bool {
		if target.Mode != properties.ModeCluster {
			return target.DirectClient().PubSubNumSub(t.Context(), channel).Val()[channel] == n
		}
		var count int64
		for _, s := range target.Deployment.Masters() {
			count += s.Client().PubSubNumSub(t.Context(), channel).Val()[channel] + s.Client().PubSubShardNumSub(t.Context(), channel).Val()[channel]
		}
		return count == n
	})
}

func TestGetOrLoadAcrossFourProcesses(t *testing.T) {
	t.Parallel()
	run := func(t *testing.T, target *testutil.Target, withFailures bool) {
		ctx, raw, name := testutil.Context(t), target.DirectClient(), target.Name(t)
		children := map[string]*exec.Cmd{}
		for range 4 {
			cmd := exec.CommandContext(ctx, resultOf(os.Executable()).requireValue(t))
			cmd.Env = append(target.Deployment.Env(), childEnvVar+"="+name, "GORACE=atexit_sleep_ms=0")
			cmd.Stderr = os.Stderr
			require.NoError(t, cmd.Start())
			children[strconv.Itoa(cmd.Process.Pid)] = cmd
		}
		loads := int64(0)
		waitForNextLoader := func() string {
			loads++
			testutil.WaitUntil(t, func() bool { return raw.LLen(ctx, name+":loaders").Val() >= loads })
			return raw.LIndex(ctx, name+":loaders", loads-1).Val()
		}
		pid := waitForNextLoader()
		waitForWaiterCount(t, target, name, "k", 3)
		if withFailures {
			require.NoError(t, children[pid].Process.Kill())
			require.Error(t, children[pid].Wait())
			delete(children, pid)
			waitForNextLoader()
			require.NoError(t, raw.RPush(ctx, name+":results", "fail").Err())
			waitForNextLoader()
		}
		require.NoError(t, raw.RPush(ctx, name+":results", "loaded").Err())
		for _, child := range children {
			require.NoError(t, child.Wait())
		}
		assert.Equal(t, loads, raw.LLen(ctx, name+":loaders").Val())
		assert.Zero(t, raw.Exists(ctx, "rediboot:loads:{"+name+"}").Val())
	}
	t.Run("run the loader once", func(t *testing.T) {
		t.Parallel()
		testutil.RunOnEachRealMode(t, func(t *testing.T, target *testutil.Target) { run(t, target, false) })
	})
	t.Run("reassign the claim of a killed and a failed loader", func(t *testing.T) {
		t.Parallel()
		run(t, testutil.Shared(t, properties.ModeCluster), true)
	})
}

// blockingLoader is a loader that blocks until its result is sent.
type blockingLoader struct {
	entered chan struct{}
	result  chan result[string]
}

func newBlockingLoader() *blockingLoader {
	return &blockingLoader{entered: make(chan struct{}, 1), result: make(chan result[string], 1)}
}

func (g *blockingLoader) load(ctx context.Context) (string, error) {
	g.entered <- struct{}{}
	select {
	case r := <-g.result:
		return r.value, r.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func TestFailedLoaderReleasesClaimImmediately(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		// No lease runs out within the test.
		a, b := newClient(t, target, "redis.collections.load-lease=1h"), newClient(t, target)
		for _, how := range []string{"error", "panic", "cancel"} {
			ctx, name, g := testutil.Context(t), target.Name(t), newBlockingLoader()
			own, cancel := context.WithCancel(ctx)
			first := runAsync(func() (v string, err error) {
				defer func() {
					if recover() != nil {
						err = errRollBack
					}
				}()
				return collections.NewBucket[string](a, name).GetOrLoad(own, 0, func(ctx context.Context) (string, error) {
					v, err := g.load(ctx)
					if how == "panic" {
						panic(err)
					}
					return v, err
				})
			})
			testutil.Receive(t, g.entered)
			var loads atomic.Int32
			var waiters []<-chan result[string]
			for i := range 20 {
				waiters = append(waiters, runAsync(func() (string, error) {
					return collections.NewBucket[string](([]*collections.Client{a, b})[i%2], name).GetOrLoad(ctx, 0, func(context.Context) (string, error) {
						loads.Add(1)
						return "second", nil
					})
				}))
			}
			waitForWaiterCount(t, target, name, "", 1)
			if how == "cancel" {
				cancel()
			} else {
				g.result <- resultOf("", errRollBack)
			}
			require.Error(t, testutil.Receive(t, first).err)
			for _, w := range waiters {
				testutil.Receive(t, w).requireEqual(t, "second")
			}
			assert.EqualValues(t, 1, loads.Load())
			cancel()
		}
	})
}

func TestLoadNeverOverwritesConcurrentWriteOrRemoval(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, name, other := testutil.Context(t), target.Name(t), newClient(t, target)
		otherMaps := openAllMapKinds(other, name)
		for kind, m := range openAllMapKinds(newClient(t, target), name) {
			otherMap := otherMaps[kind]
			remove := func(ctx context.Context) error { return resultOf(otherMap.Remove(ctx, 1)).err }
			loadDuring := func(race func(context.Context) error) result[string] {
				return resultOf(m.GetOrLoad(ctx, 1, time.Hour, func(context.Context) (string, error) { return "stale", race(ctx) }))
			}
			for _, race := range []func(context.Context) error{
				remove, otherMap.Clear,
				func(ctx context.Context) error { return other.Transact(ctx, remove) },
				func(ctx context.Context) error { return errors.Join(otherMap.Put(ctx, 1, "brief", 0), remove(ctx)) },
			} {
				loadDuring(race).requireEqual(t, "stale")
				resultOf(m.Get(ctx, 1)).requireError(t, collections.ErrNotFound)
			}
			loadDuring(func(ctx context.Context) error { return otherMap.Put(ctx, 1, "written", 0) }).requireEqual(t, "written")
			resultOf(m.Get(ctx, 1)).requireEqual(t, "written")
		}

		b := collections.NewBucket[string](other, name)
		resultOf(b.GetOrLoad(ctx, 0, func(context.Context) (string, error) { return "stale", resultOf(b.Delete(ctx)).err })).requireEqual(t, "stale")
		resultOf(b.Exists(ctx)).requireEqual(t, false)
	})
}

func TestClaimIsRenewedDuringLoad(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		ctx, name, g := testutil.Context(t), target.Name(t), newBlockingLoader()
		b := collections.NewBucket[string](newClient(t, target), name, collections.WithLoadLease(3*time.Second))
		done := runAsync(func() (string, error) { return b.GetOrLoad(ctx, time.Hour, g.load) })
		testutil.Receive(t, g.entered)
		claim := func() string {
			return resultOf(target.DirectClient().HGet(ctx, "rediboot:loads:{"+name+"}", "").Result()).requireValue(t)
		}
		first := claim()
		testutil.WaitUntil(t, func() bool { return claim() > first })
		g.result <- resultOf("v", nil)
		testutil.Receive(t, done).requireEqual(t, "v")
		assert.Greater(t, resultOf(b.TTL(ctx)).requireValue(t), time.Minute)
	})
}

func TestLostRepliesDoNotRepeatALoad(t *testing.T) {
	t.Parallel()
	target, proxy := startProxiedServer(t)
	ctx, loads := testutil.Context(t), 0
	m := collections.NewMap[int, string](newClient(t, target, "redis.collections.load-lease=1h"), "m")
	resultOf(m.GetOrLoad(ctx, 0, newConstantLoader("loads the scripts"))).requireValue(t)
	proxy.LoseReply("rediboot:loads")
	resultOf(m.GetOrLoad(ctx, 1, func(context.Context) (string, error) {
		loads++
		proxy.LoseReply("rediboot:loads")
		return "v", nil
	})).requireEqual(t, "v")
	assert.Equal(t, 1, loads)
	assert.Equal(t, 2, proxy.Stats().LostReplies)
	resultOf(m.Get(ctx, 1)).requireEqual(t, "v")
}

func TestWaitersReturnOnCancellationOrClose(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	ctx, name, g, f := testutil.Context(t), target.Name(t), newBlockingLoader(), target.Factory(t)
	b := collections.NewBucket[string](newClient(t, target), name)
	done := runAsync(func() (string, error) {
		return b.GetOrLoad(ctx, 0, func(ctx context.Context) (string, error) {
			assert.ErrorContains(t, resultOf(b.GetOrLoad(ctx, 0, newConstantLoader("x"))).err, "that it is loading")
			return g.load(ctx)
		})
	})
	testutil.Receive(t, g.entered)

	short, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	resultOf(b.GetOrLoad(short, 0, newConstantLoader("x"))).requireError(t, context.DeadlineExceeded)

	other := collections.NewBucket[string](resultOf(collections.New(f)).requireValue(t), name)
	waiter := runAsync(func() (string, error) { return other.GetOrLoad(ctx, 0, newConstantLoader("x")) })
	waitForWaiterCount(t, target, name, "", 1)
	require.NoError(t, f.Close(ctx))
	testutil.Receive(t, waiter).requireError(t, factory.ErrClosed)

	g.result <- resultOf("v", nil)
	testutil.Receive(t, done).requireEqual(t, "v")
}

func TestGetAndRemoveOfAbsentEntryRevokesClaim(t *testing.T) {
	t.Parallel()
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		t.Helper()
		ctx := testutil.Context(t)
		cache := collections.NewMapCache[int, string](newClient(t, target), target.Name(t))
		resultOf(cache.GetOrLoad(ctx, 1, time.Hour, func(context.Context) (string, error) {
			resultOf(cache.GetAndRemove(ctx, 1)).requireError(t, collections.ErrNotFound)
			return "stale", nil
		})).requireEqual(t, "stale")
		resultOf(cache.Get(ctx, 1)).requireError(t, collections.ErrNotFound)
	})
}
