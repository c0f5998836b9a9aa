package collections

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// invalidator is a localCache of any key and value type.
type invalidator interface {
	invalidateField(field string)
	invalidateAll()
	close()
}

// localRegistry lists the subscribed local caches by key, so that a write
// invalidates those of its own factory before it returns.
type localRegistry struct {
	mu    sync.RWMutex
	byKey map[string]map[invalidator]struct{}
}

// register reports false after the runtime has begun to close.
func (r *localRegistry) register(s *store, cache invalidator) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.rt.CheckOpen() != nil {
		return false
	}
	if r.byKey == nil {
		r.byKey = map[string]map[invalidator]struct{}{}
	}
	if r.byKey[s.key] == nil {
		r.byKey[s.key] = map[invalidator]struct{}{}
	}
	r.byKey[s.key][cache] = struct{}{}
	return true
}

func (r *localRegistry) unregister(s *store, cache invalidator) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.byKey[s.key], cache); len(r.byKey[s.key]) == 0 {
		delete(r.byKey, s.key)
	}
	if len(r.byKey) == 0 {
		r.byKey = nil // a Go map never shrinks
	}
}

func (r *localRegistry) listCaches(s *store) []invalidator {
	if !s.kind.isMapCache() {
		return nil
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Keys(r.byKey[s.key]))
}

func (r *localRegistry) invalidateFields(s *store, changes []change) {
	for _, cache := range r.listCaches(s) {
		for _, c := range changes {
			cache.invalidateField(c.field)
		}
	}
}

func (r *localRegistry) invalidateAll(s *store) {
	for _, cache := range r.listCaches(s) {
		cache.invalidateAll()
	}
}

func (r *localRegistry) closeAll(context.Context) error {
	r.mu.Lock()
	byKey := r.byKey
	r.byKey = nil
	r.mu.Unlock()
	for _, caches := range byKey {
		for cache := range caches {
			cache.close()
		}
	}
	return nil
}
