package collections

import (
	"context"
	"time"
)

// MapCache is a map whose entries each have a TTL, by the server's clock. An expired
// entry is never returned or counted, and the keys expire with the last entry.
type MapCache[K comparable, V any] struct{ entries[K, V] }

// NewMapCache returns the cache called name. It sends no command; an invalid name
// or option is reported by every call.
func NewMapCache[K comparable, V any](c *Client, name string, opts ...Option) *MapCache[K, V] {
	return &MapCache[K, V]{newEntries[K, V](newStore(c, kindCache, name, opts))}
}

// Put stores v under k for ttl.
func (m *MapCache[K, V]) Put(ctx context.Context, k K, v V, ttl time.Duration) error {
	_, err := m.putKey(ctx, writeOptions{}, k, v, ttl)
	return err
}

// PutIfAbsent stores v under k for ttl if k has no value, and reports whether it did.
func (m *MapCache[K, V]) PutIfAbsent(ctx context.Context, k K, v V, ttl time.Duration) (bool, error) {
	return m.putKey(ctx, writeOptions{precondition: ifAbsent}, k, v, ttl)
}

// PutAll stores every entry for ttl, in batches, which together are atomic only
// inside a transaction.
func (m *MapCache[K, V]) PutAll(ctx context.Context, all map[K]V, ttl time.Duration) error {
	return m.putAll(ctx, all, ttl)
}

// GetOrLoad returns the value of k. If it is missing, one caller among all
// processes runs load and stores the result for ttl, while the others wait for it.
func (m *MapCache[K, V]) GetOrLoad(ctx context.Context, k K, ttl time.Duration, load func(context.Context) (V, error)) (V, error) {
	return m.loadKey(ctx, k, ttl, load)
}

// Expire gives k a new TTL and reports whether it had a value.
func (m *MapCache[K, V]) Expire(ctx context.Context, k K, ttl time.Duration) (bool, error) {
	field, err := m.encodeKey(k)
	if err != nil {
		return false, err
	}
	return m.setExpiry(ctx, field, ttl)
}

// TTL returns the remaining time of k, Forever, or ErrNotFound. It is not allowed
// inside a transaction.
func (m *MapCache[K, V]) TTL(ctx context.Context, k K) (time.Duration, error) {
	field, err := m.encodeKey(k)
	if err != nil {
		return 0, err
	}
	return m.readTTL(ctx, field)
}

// Sweep frees the memory of all expired entries now, in batches. Caches in use do
// this by themselves.
func (m *MapCache[K, V]) Sweep(ctx context.Context) error { return m.sweepExpired(ctx) }

func (s *store) readTTL(ctx context.Context, field string) (time.Duration, error) {
	if err := s.checkOutsideTransaction(ctx, "TTL"); err != nil {
		return 0, err
	}
	result, err := s.fetchField(ctx, field)
	if err == nil && !result.found {
		err = ErrNotFound
	}
	return result.ttl, err
}
