package collections

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/rediboot/rediboot/sdk"
)

// Entry is a key and its value.
type Entry[K comparable, V any] struct {
	Key   K
	Value V
}

// entries has the methods that every kind of map shares.
type entries[K comparable, V any] struct {
	valueStore[V]
	keyCodec sdk.ValueCodec[K]
}

func newEntries[K comparable, V any](s *store, config settings) entries[K, V] {
	return entries[K, V]{valueStore[V]{s, sdk.NewValueCodec[V](config.valueCodec)}, newKeyCodec[K](config.keyCodec)}
}

func (m *entries[K, V]) encodeKey(k K) (string, error) {
	field, err := m.keyCodec.Encode(k)
	return field, m.wrapError(err)
}

func (m *entries[K, V]) readKey(ctx context.Context, k K) (readResult, error) {
	field, err := m.encodeKey(k)
	if err != nil {
		return readResult{}, err
	}
	return m.readField(ctx, field)
}

// Get returns the value of k, or ErrNotFound.
func (m *entries[K, V]) Get(ctx context.Context, k K) (V, error) {
	return m.decodeResult(m.readKey(ctx, k))
}

// Contains reports whether k has a value.
func (m *entries[K, V]) Contains(ctx context.Context, k K) (bool, error) {
	result, err := m.readKey(ctx, k)
	return result.found, err
}

// GetAll returns the values of those keys that have one. It reads in batches, which
// together are a snapshot only inside a transaction.
func (m *entries[K, V]) GetAll(ctx context.Context, keys ...K) (map[K]V, error) {
	fields, err := m.encodeKeys(m.keyCodec, keys)
	if err != nil {
		return nil, err
	}
	results, err := m.readFields(ctx, fields)
	if err != nil {
		return nil, err
	}
	found := make(map[K]V, len(keys))
	for i, result := range results {
		if !result.found {
			continue
		}
		if found[keys[i]], err = m.decodeResult(result, nil); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// CompareAndSet stores v under k if its value equals old, and reports
// whether it did. The entry's expiry, if it has one, stays as it was.
func (m *entries[K, V]) CompareAndSet(ctx context.Context, k K, old, v V) (bool, error) {
	field, err := m.encodeKey(k)
	if err != nil {
		return false, err
	}
	return m.compareAndSet(ctx, field, old, v)
}

// CompareAndRemove removes k if its value equals old, and reports
// whether it did.
func (m *entries[K, V]) CompareAndRemove(ctx context.Context, k K, old V) (bool, error) {
	field, err := m.encodeKey(k)
	if err != nil {
		return false, err
	}
	return m.compareAndWrite(ctx, old, newRemoval(field))
}

// Remove removes k and reports whether it had a value.
func (m *entries[K, V]) Remove(ctx context.Context, k K) (bool, error) {
	count, err := m.RemoveAll(ctx, k)
	return count == 1, err
}

// RemoveAll removes keys, in batches, and returns how many had a value.
func (m *entries[K, V]) RemoveAll(ctx context.Context, keys ...K) (int64, error) {
	fields, err := m.encodeKeys(m.keyCodec, keys)
	if err != nil {
		return 0, err
	}
	return m.removeFields(ctx, fields...)
}

// GetAndRemove removes k and returns its value, or ErrNotFound. Of callers that
// race, one gets the value.
func (m *entries[K, V]) GetAndRemove(ctx context.Context, k K) (v V, _ error) {
	field, err := m.encodeKey(k)
	if err != nil {
		return v, err
	}
	return m.getAndRemove(ctx, field)
}

// Len returns the number of entries.
func (m *entries[K, V]) Len(ctx context.Context) (int64, error) { return m.readSize(ctx) }

// Clear removes every entry.
func (m *entries[K, V]) Clear(ctx context.Context) error { return m.clearEntries(ctx) }

// All iterates over the entries, a page at a time and in no order. An entry with
// ErrUndecodable or ErrKeyEncoding does not end it, and any other error does.
// An entry that stays throughout comes at least once, and more than once only
// if the map changes size meanwhile. It is not allowed inside a transaction.
func (m *entries[K, V]) All(ctx context.Context) iter.Seq2[Entry[K, V], error] {
	return m.iterateEntries(ctx, func(field, value string) (Entry[K, V], error) {
		k, keyErr := decodeKey(m.keyCodec, field)
		v, valueErr := m.valueCodec.Decode(value)
		return Entry[K, V]{k, v}, errors.Join(keyErr, valueErr)
	})
}

func (m *entries[K, V]) putKey(ctx context.Context, options writeOptions, k K, v V, ttl time.Duration) (bool, error) {
	field, err := m.encodeKey(k)
	if err != nil {
		return false, err
	}
	return m.putValue(ctx, options, field, v, ttl)
}

// putAll encodes everything first, so that one invalid value writes nothing.
func (m *entries[K, V]) putAll(ctx context.Context, all map[K]V, ttl time.Duration) error {
	changes := make([]change, 0, len(all))
	for k, v := range all {
		field, err := m.encodeKey(k)
		if err != nil {
			return err
		}
		c, err := m.encodeChange(field, v, ttl)
		if err != nil {
			return err
		}
		changes = append(changes, c)
	}
	_, err := m.writeChanges(ctx, writeOptions{}, changes...)
	return err
}

func (m *entries[K, V]) loadKey(ctx context.Context, k K, ttl time.Duration, load func(context.Context) (V, error)) (v V, _ error) {
	field, err := m.encodeKey(k)
	if err != nil {
		return v, err
	}
	return m.getOrLoad(ctx, field, ttl, load)
}
