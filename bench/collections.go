package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rediboot/rediboot/modules/collections"
)

func ignoreValue[V any](_ V, err error) error { return err }

func listCollectionRows() []row {
	return []row{
		(&typedReads[product]{value: sample, decode: decodeProduct}).newRow("Bucket.Get, JSON"),
		(&typedReads[product]{value: sample, decode: decodeProduct, inMap: true}).newRow("Map.Get, JSON"),
		(&typedReads[string]{value: sample.Name, decode: ignoreValue[[]byte]}).newRow("Bucket.Get, text"),
		(&typedReads[string]{value: sample.Name, decode: ignoreValue[[]byte], inMap: true}).newRow("Map.Get, text"),
		(&typedReads[string]{value: sample.Name, decode: ignoreValue[[]byte], missEvery: 10}).newRow("Bucket.Get, text, one in ten missing"),
		(&typedReads[string]{value: strings.Repeat("x", 1<<10), decode: ignoreValue[[]byte]}).newRow("Bucket.Get, 1 KiB of text"),
		newLocalHitsRow(),
		newScalingRow("Map: put and get", []int{10_000, 1_000_000}, func(a app, name string, keys []string) operation {
			m := collections.NewMap[string, string](a.Collections, name)
			check(m.PutAll(background, buildEntries(keys, "value")))
			return func(ctx context.Context, _, n int) error {
				check(m.Put(ctx, selectKey(keys, n), "value"))
				return ignoreValue(m.Get(ctx, selectKey(keys, n+1)))
			}
		}),
		newScalingRow("MapCache: put and get", []int{10_000, 1_000_000}, func(a app, name string, keys []string) operation {
			m := collections.NewMapCache[string, string](a.Collections, name)
			check(m.PutAll(background, buildEntries(keys, "value"), time.Hour))
			return func(ctx context.Context, _, n int) error {
				check(m.Put(ctx, selectKey(keys, n), "value", time.Hour))
				return ignoreValue(m.Get(ctx, selectKey(keys, n+1)))
			}
		}),
		newScalingRow("SetCache: add and contains", []int{10_000, 1_000_000}, func(a app, name string, keys []string) operation {
			set := collections.NewSetCache[string](a.Collections, name)
			must(set.AddAll(background, time.Hour, keys...))
			return func(ctx context.Context, _, n int) error {
				must(set.Add(ctx, selectKey(keys, n), time.Hour))
				return ignoreValue(set.Contains(ctx, selectKey(keys, n+1)))
			}
		}),
		newScalingRow("Transact: read and write one entry", []int{10_000, 1_000_000}, func(a app, name string, keys []string) operation {
			m := collections.NewMap[string, int](a.Collections, name)
			check(m.PutAll(background, buildEntries(keys, 0)))
			return func(ctx context.Context, _, n int) error {
				return a.Collections.Transact(ctx, func(ctx context.Context) error {
					return m.Put(ctx, selectKey(keys, n), must(m.Get(ctx, selectKey(keys, n)))+1)
				})
			}
		}),
	}
}

func listTreeRows() []row {
	return []row{newScalingRow("Tree: create, get, list a small directory, delete", []int{1_000, 100_000}, func(a app, name string, keys []string) operation {
		t := a.Trees.Tree(name)
		check(t.MakePath(background, "/big"))
		check(t.MakePath(background, "/small/child"))
		var writers sync.WaitGroup
		for part := range slices.Chunk(keys, len(keys)/50) {
			writers.Go(func() {
				for _, key := range part {
					must(t.Create(background, "/big/"+key, []byte("value")))
				}
			})
		}
		writers.Wait()
		return func(ctx context.Context, _, _ int) error {
			path := must(t.Create(ctx, "/big/new", []byte("value")))
			must(t.Children(ctx, "/small"))
			return t.Delete(ctx, path, must(t.Get(ctx, path)).Version)
		}
	})}
}

func buildEntries[V any](keys []string, value V) map[string]V {
	all := make(map[string]V, len(keys))
	for _, key := range keys {
		all[key] = value
	}
	return all
}

func selectKey(keys []string, n int) string { return keys[n*7919%len(keys)] }

// newScalingRow shows one caller's rate on a small and on a large object.
func newScalingRow(title string, sizes []int, fill func(a app, name string, keys []string) operation) row {
	return row{name: title, subjects: func(d *deployment) (all []subject) {
		a := d.startApp()
		for _, size := range sizes {
			all = append(all, d.newRoundTripSubject(fmt.Sprintf("%s at %d:", productName, size), fill(a, fmt.Sprint("object", size), generateKeys("k", size))))
		}
		return all
	}}
}

// newLocalHitsRow uses text, so that rueidis has nothing to decode.
func newLocalHitsRow() row {
	return row{name: "Local cache hits, text, 4 callers", subjects: func(d *deployment) []subject {
		w, l := d.newWorkload("GET", "key", 16), load{callers: 4, sampleInterval: 251}
		local := collections.NewLocalMap[string, string](d.startApp().Collections, "local")
		check(local.PutAll(background, buildEntries(w.keys, w.value), time.Hour))
		all := []subject{l.newSubject(productName, func(ctx context.Context, caller, n int) error { return w.verify(local.Get(ctx, w.key(caller, n))) })}
		for _, r := range d.newRueidisClients()[:2] {
			all = append(all, l.newSubject("rueidis", func(ctx context.Context, caller, n int) error {
				return w.verify(r.DoCache(ctx, r.B().Get().Key(w.key(caller, n)).Cache(), time.Hour).ToString())
			}))
		}
		return all
	}}
}
