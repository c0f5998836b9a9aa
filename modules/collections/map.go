package collections

import "context"

// Map is a map in a Redis hash.
type Map[K comparable, V any] struct{ entries[K, V] }

// NewMap returns the map called name. It sends no command; an invalid name or
// option is reported by every call.
func NewMap[K comparable, V any](c *Client, name string, opts ...Option) *Map[K, V] {
	return &Map[K, V]{newEntries[K, V](newStore(c, kindMap, name, opts))}
}

// Put stores v under k.
func (m *Map[K, V]) Put(ctx context.Context, k K, v V) error {
	_, err := m.putKey(ctx, writeOptions{}, k, v, Forever)
	return err
}

// PutIfAbsent stores v under k if k has no value, and reports whether it did.
func (m *Map[K, V]) PutIfAbsent(ctx context.Context, k K, v V) (bool, error) {
	return m.putKey(ctx, writeOptions{precondition: ifAbsent}, k, v, Forever)
}

// PutAll stores every entry, in batches, which together are atomic only inside a
// transaction.
func (m *Map[K, V]) PutAll(ctx context.Context, all map[K]V) error {
	return m.putAll(ctx, all, Forever)
}

// GetOrLoad returns the value of k. If it is missing, one caller among all
// processes runs load and stores the result, while the others wait for it.
func (m *Map[K, V]) GetOrLoad(ctx context.Context, k K, load func(context.Context) (V, error)) (V, error) {
	return m.loadKey(ctx, k, Forever, load)
}
