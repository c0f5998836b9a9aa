package conformance_test

import (
	"context"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/latch"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/modules/pubsub"
	"github.com/rediboot/rediboot/modules/semaphore"
	"github.com/rediboot/rediboot/modules/tree"
)

func buildLockCalls(r *run) map[string]call {
	// With two clients, the server decides and not only the local queue.
	clients := []*lock.Client{must(lock.New(r.factory)), must(lock.New(r.factory))}
	chooseMutex := func() *lock.Mutex {
		c, name := choose(r, clients...), r.chooseName()
		return choose(r, c.Mutex(name), c.Fenced("fenced"+name), c.Fair("fair"+name), c.Multi("a", "c"),
			c.ReadWrite("rw"+name).Read(), c.ReadWrite("rw"+name).Write())
	}
	var holds []*lock.Hold
	r.t.Cleanup(func() {
		for _, hold := range holds {
			require.NoError(r.t, hold.Unlock(context.Background()))
		}
	})
	return map[string]call{
		"TryLock": func() []any {
			mutex, lease := chooseMutex().WithLabel(choose(r, "", "label")), r.chooseTTL()
			hold, err := choose(r, mutex, mutex.WithLease(lease), mutex.WithFixedLease(lease)).TryLock(r.ctx)
			if err != nil {
				return list(err)
			}
			holds = append(holds, hold)
			return list(hold.Token() > 0)
		},
		"Unlock": func() []any {
			if hold, ok := removeRandom(r, &holds); ok {
				return list(hold.Unlock(r.ctx))
			}
			return nil
		},
		"IsLocked": func() []any { return list(chooseMutex().IsLocked(r.ctx)) },
		"Holders": func() []any {
			holders, err := chooseMutex().Holders(r.ctx)
			var texts []string
			for _, holder := range holders {
				texts = append(texts, formatResults(list(holder.Key, holder.Label, holder.TimeLeft)))
			}
			return list(slices.Sorted(slices.Values(texts)), err)
		},
	}
}

func buildSemaphoreCalls(r *run) map[string]call {
	c := must(semaphore.New(r.factory))
	chooseSemaphore := func() *semaphore.Semaphore {
		return c.Semaphore(r.chooseName(), choose(r, 1, 2, 3), semaphore.WithLease(r.chooseTTL()))
	}
	var permits []*semaphore.Permit
	r.t.Cleanup(func() {
		for _, permit := range permits {
			require.NoError(r.t, permit.Release(context.Background()))
		}
	})
	return map[string]call{
		"TryAcquire": func() []any {
			permit, err := chooseSemaphore().TryAcquire(r.ctx)
			if err == nil {
				permits = append(permits, permit)
			}
			return list(err)
		},
		"Release": func() []any {
			if permit, ok := removeRandom(r, &permits); ok {
				return list(permit.Release(r.ctx))
			}
			return nil
		},
		"Status": func() []any { return list(chooseSemaphore().Status(r.ctx)) },
	}
}

func buildLatchCalls(r *run) map[string]call {
	c := must(latch.New(r.factory))
	chooseLatch := func() *latch.Latch { return c.Latch(r.chooseName()) }
	chooseCount := func() int64 { return choose[int64](r, 0, 1, 2, 1<<62) }
	return map[string]call{
		"TrySetCount":    func() []any { return list(chooseLatch().TrySetCount(r.ctx, chooseCount())) },
		"TrySetCountFor": func() []any { return list(chooseLatch().TrySetCountFor(r.ctx, chooseCount(), r.chooseTTL())) },
		"CountDown":      func() []any { return list(chooseLatch().CountDown(r.ctx)) },
		"Delete":         func() []any { return list(chooseLatch().Delete(r.ctx)) },
		"Count": func() []any {
			l := chooseLatch()
			count, err := l.Count(r.ctx)
			if count == 0 {
				return list(err, l.Wait(r.ctx))
			}
			return list(count, err)
		},
	}
}

func buildPubSubCalls(r *run) map[string]call {
	c := must(pubsub.New(r.factory))
	// Every pattern matches the topic "a.end", whose message ends what a listener collects.
	globs := []string{"*", "a*", "*.end", "[a-Z]*", "[^b]?*", `[\]a]*`, "[b-a].*"}
	var inboxes []chan pubsub.Message[string]
	for _, glob := range globs {
		inbox := make(chan pubsub.Message[string], 2*stepCount)
		must(pubsub.NewPattern[string](c, glob).Subscribe(r.ctx, func(_ context.Context, m pubsub.Message[string]) { inbox <- m }))
		inboxes = append(inboxes, inbox)
	}
	return map[string]call{
		"Publish": func() []any {
			return list(pubsub.NewTopic[string](c, choose(r, "a", "b.", "_", "]", "Z.end", "\xff\n")).Publish(r.ctx, r.chooseText()))
		},
		"Receive": func() (results []any) {
			require.NoError(r.t, pubsub.NewTopic[string](c, "a.end").Publish(r.ctx, ""))
			for _, inbox := range inboxes {
				for message := (pubsub.Message[string]{}); message.Topic != "a.end"; {
					message = testutil.Receive(r.t, inbox)
					results = append(results, message)
				}
			}
			return results
		},
	}
}

func buildTreeCalls(r *run) map[string]call {
	t := must(tree.New(r.factory)).Tree("t")
	watcher := must(t.Watch(r.ctx, "/", tree.Subtree()))
	choosePath := func() string { return choose(r, "/a", "/a/b", "/a/b/*", "/a0", "/\xff", "/") }
	chooseVersion := func(path string) int64 {
		node, _ := t.Get(r.ctx, path) // the version of a missing node is 0
		return choose(r, tree.AnyVersion, node.Version, 1)
	}
	return map[string]call{
		"Create": func() []any {
			options := []tree.CreateOption{tree.Ephemeral(), tree.Sequential(), tree.MakeParents()}
			options = slices.DeleteFunc(options, func(tree.CreateOption) bool { return r.random.IntN(3) > 0 })
			return list(t.Create(r.ctx, choosePath(), []byte(r.chooseText()), options...))
		},
		"MakePath": func() []any { return list(t.MakePath(r.ctx, choosePath())) },
		"Get": func() []any {
			node, err := t.Get(r.ctx, choosePath())
			return list(node.Data, node.Ephemeral(), node.Version == node.Created, err)
		},
		"Set": func() []any {
			path := choosePath()
			node, err := t.Set(r.ctx, path, []byte(r.chooseText()), chooseVersion(path))
			return list(node.Data, err)
		},
		"Delete": func() []any {
			path := choosePath()
			return list(t.Delete(r.ctx, path, chooseVersion(path)))
		},
		"DeleteAll":    func() []any { return list(t.DeleteAll(r.ctx, choosePath())) },
		"Children":     func() []any { return list(t.Children(r.ctx, choosePath())) },
		"CloseSession": func() []any { return list(must(t.Session(r.ctx)).Close(r.ctx)) },
		"Watch": func() (results []any) {
			marker := must(t.Set(r.ctx, "/", nil, tree.AnyVersion))
			ctx, cancel := context.WithTimeout(r.ctx, time.Minute)
			defer cancel()
			for event := (tree.Event{}); event.Version != marker.Version; {
				event = must(watcher.Next(ctx))
				results = append(results, event.Type, event.Path, event.Data)
			}
			return results
		},
	}
}
