package conformance_test

import (
	"context"

	"github.com/rediboot/rediboot/modules/collections"
)

func (r *run) loadText(context.Context) (string, error) { return r.chooseText(), nil }

func buildBucketCalls(r *run) map[string]call {
	c := must(collections.New(r.factory))
	bucket := func() *collections.Bucket[string] { return collections.NewBucket[string](c, r.chooseName()) }
	return map[string]call{
		"Get":              func() []any { return list(bucket().Get(r.ctx)) },
		"Set":              func() []any { return list(bucket().Set(r.ctx, r.chooseText())) },
		"SetWithTTL":       func() []any { return list(bucket().SetWithTTL(r.ctx, r.chooseText(), r.chooseTTL())) },
		"SetIfAbsent":      func() []any { return list(bucket().SetIfAbsent(r.ctx, r.chooseText(), r.chooseTTL())) },
		"CompareAndSet":    func() []any { return list(bucket().CompareAndSet(r.ctx, r.chooseText(), r.chooseText())) },
		"CompareAndDelete": func() []any { return list(bucket().CompareAndDelete(r.ctx, r.chooseText())) },
		"GetAndDelete":     func() []any { return list(bucket().GetAndDelete(r.ctx)) },
		"GetOrLoad":        func() []any { return list(bucket().GetOrLoad(r.ctx, r.chooseTTL(), r.loadText)) },
		"Expire":           func() []any { return list(bucket().Expire(r.ctx, r.chooseTTL())) },
		"TTL":              func() []any { return list(bucket().TTL(r.ctx)) },
		"Transact": func() (results []any) {
			err := c.Transact(r.ctx, func(ctx context.Context) error {
				results = list(bucket().Get(ctx))
				return bucket().SetWithTTL(ctx, r.chooseText(), r.chooseTTL())
			})
			return append(results, err)
		},
	}
}

func buildMapCalls(r *run) map[string]call {
	c := must(collections.New(r.factory))
	plain, cache := collections.NewMap[string, string](c, "map"), collections.NewMapCache[string, string](c, "cache")
	local, text := collections.NewLocalMap[string, string](c, "cache"), r.chooseText
	return map[string]call{
		"Map.Put":            func() []any { return list(plain.Put(r.ctx, text(), text())) },
		"Map.PutIfAbsent":    func() []any { return list(plain.PutIfAbsent(r.ctx, text(), text())) },
		"Map.CompareAndSet":  func() []any { return list(plain.CompareAndSet(r.ctx, text(), text(), text())) },
		"Map.GetAll":         func() []any { return list(plain.GetAll(r.ctx, text(), text())) },
		"Map.GetAndRemove":   func() []any { return list(plain.GetAndRemove(r.ctx, text())) },
		"Map.All":            func() []any { return collectSorted(plain.All(r.ctx)) },
		"MapCache.Put":       func() []any { return list(cache.Put(r.ctx, text(), text(), r.chooseTTL())) },
		"MapCache.Expire":    func() []any { return list(cache.Expire(r.ctx, text(), r.chooseTTL())) },
		"MapCache.TTL":       func() []any { return list(cache.TTL(r.ctx, text())) },
		"MapCache.GetOrLoad": func() []any { return list(cache.GetOrLoad(r.ctx, text(), r.chooseTTL(), r.loadText)) },
		"MapCache.RemoveAll": func() []any { return list(cache.RemoveAll(r.ctx, text(), text())) },
		"MapCache.Len":       func() []any { return list(cache.Len(r.ctx)) },
		"MapCache.All":       func() []any { return collectSorted(cache.All(r.ctx)) },
		"LocalMap.Get":       func() []any { return list(local.Get(r.ctx, text())) },
		"LocalMap.Remove":    func() []any { return list(local.Remove(r.ctx, text())) },
		"Transact": func() (results []any) {
			err := c.Transact(r.ctx, func(ctx context.Context) error {
				results = list(plain.Remove(ctx, text()))
				return cache.Put(ctx, text(), text(), r.chooseTTL())
			})
			return append(results, err)
		},
	}
}

func buildSetCalls(r *run) map[string]call {
	c := must(collections.New(r.factory))
	plain, cache, text := collections.NewSet[string](c, "set"), collections.NewSetCache[string](c, "cache"), r.chooseText
	return map[string]call{
		"Set.AddAll":            func() []any { return list(plain.AddAll(r.ctx, text(), text())) },
		"Set.Remove":            func() []any { return list(plain.Remove(r.ctx, text())) },
		"Set.ContainsEach":      func() []any { return list(plain.ContainsEach(r.ctx, text(), text())) },
		"Set.Clear":             func() []any { return list(plain.Clear(r.ctx)) },
		"Set.All":               func() []any { return collectSorted(plain.All(r.ctx)) },
		"SetCache.Add":          func() []any { return list(cache.Add(r.ctx, text(), r.chooseTTL())) },
		"SetCache.Remove":       func() []any { return list(cache.Remove(r.ctx, text())) },
		"SetCache.ContainsEach": func() []any { return list(cache.ContainsEach(r.ctx, text(), text())) },
		"SetCache.TTL":          func() []any { return list(cache.TTL(r.ctx, text())) },
		"SetCache.Len":          func() []any { return list(cache.Len(r.ctx)) },
		"SetCache.All":          func() []any { return collectSorted(cache.All(r.ctx)) },
	}
}
