package collections

import (
	"context"
	"errors"
	"reflect"
	"runtime"
	"time"

	"github.com/rediboot/rediboot/sdk"
)

// LocalMap is a MapCache that also keeps the entries it reads in this process.
// Get and GetOrLoad use that local cache; all else, and everything inside a transaction,
// goes to Redis.
//
// Writes through any LocalMap or MapCache of the name drop the entry from every
// local cache: before they return for clients of the same factory, and by a message for
// others. The local cache is not used while messages cannot arrive.
//
// No caller can change what another sees. A value that holds a pointer, slice, map
// or interface is decoded for each call, unless WithSharedValues is given.
type LocalMap[K comparable, V any] struct {
	MapCache[K, V]
	local *localCache[K, V]
	// cachesDecoded is set if one decoded value may serve every hit.
	cachesDecoded bool
}

// NewLocalMap returns the map called name, with an empty local cache of its own, so
// keep it and do not create one for each request. It sends no command; an invalid
// name or option is reported by every call.
func NewLocalMap[K comparable, V any](c *Client, name string, opts ...Option) *LocalMap[K, V] {
	s, config := newStore(c, kindLocal, name, opts)
	m := &LocalMap[K, V]{
		MapCache:      MapCache[K, V]{newEntries[K, V](s, config)},
		local:         &localCache[K, V]{store: s, maxSize: config.LocalSize, maxAge: config.LocalTTL, startTime: time.Now()},
		cachesDecoded: config.sharedValues || isCopiedByAssignment(reflect.TypeFor[V]()),
	}
	runtime.AddCleanup(m, (*localCache[K, V]).close, m.local)
	return m
}

// Get returns the value of k, from the local cache if it is there, or ErrNotFound.
func (m *LocalMap[K, V]) Get(ctx context.Context, k K) (v V, _ error) {
	if sdk.GetTransaction(ctx) != nil || m.configErr != nil {
		return m.MapCache.Get(ctx, k)
	}
	if entry := m.local.getEntry(k); entry != nil {
		if m.cachesDecoded {
			return entry.value, nil
		}
		return m.decodeResult(readResult{value: entry.encoded, found: true}, nil)
	}
	field, err := m.encodeKey(k)
	if err != nil {
		return v, err
	}
	m.rt.CountEvent("collections.local.misses", 1)
	snapshot := m.local.beginRead(ctx, field)
	result, err := m.fetchField(ctx, field)
	if v, err = m.decodeResult(result, err); err != nil {
		return v, err
	}
	entry := &localEntry[K, V]{key: k, field: field}
	if m.cachesDecoded {
		entry.value = v
	} else {
		entry.encoded = result.value
	}
	m.local.putEntry(snapshot, entry, result.getValidity())
	return v, nil
}

// GetOrLoad returns the value of k, from the local cache if it is there. If Redis
// lacks it too, one caller among all processes runs load and stores the result for
// ttl, while the others wait for it.
func (m *LocalMap[K, V]) GetOrLoad(ctx context.Context, k K, ttl time.Duration, load func(context.Context) (V, error)) (V, error) {
	if ttl >= 0 {
		if v, err := m.Get(ctx, k); !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrUndecodable) {
			return v, err
		}
	}
	return m.MapCache.GetOrLoad(ctx, k, ttl, load)
}

// LocalLen returns about how many entries the local cache holds.
func (m *LocalMap[K, V]) LocalLen() int {
	if entries := m.local.entries.Load(); entries != nil {
		return entries.byKey.EstimatedSize()
	}
	return 0
}

// Close frees the local cache and its subscription; later reads go to Redis. The
// same happens when the map is garbage-collected or the factory is closed.
func (m *LocalMap[K, V]) Close() error {
	m.local.close()
	return nil
}

// isCopiedByAssignment reports whether copies of a value share no memory that can change.
func isCopiedByAssignment(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return false
	case reflect.Array:
		return isCopiedByAssignment(t.Elem())
	case reflect.Struct:
		if t == reflect.TypeFor[time.Time]() {
			return true // its location never changes
		}
		for field := range t.Fields() {
			if !isCopiedByAssignment(field.Type) {
				return false
			}
		}
		return true
	default:
		return true
	}
}
