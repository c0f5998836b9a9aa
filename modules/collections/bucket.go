package collections

import (
	"context"
	"time"

	"github.com/rediboot/rediboot/sdk"
)

// Bucket holds one value, in a Redis string.
type Bucket[V any] struct {
	valueStore[V]
	// inlineStore is what valueStore points to. It shares the allocation, which saves a CPU cache miss on each call.
	inlineStore store
}

// NewBucket returns the bucket called name. It sends no command; an invalid name
// or option is reported by every call.
func NewBucket[V any](c *Client, name string, opts ...Option) *Bucket[V] {
	b := new(Bucket[V])
	config := b.inlineStore.initialize(c, kindBucket, name, opts)
	b.valueStore = valueStore[V]{&b.inlineStore, sdk.NewValueCodec[V](config.valueCodec)}
	return b
}

// Get returns the value, or ErrNotFound.
func (b *Bucket[V]) Get(ctx context.Context) (V, error) {
	return b.decodeResult(b.readField(ctx, ""))
}

// GetOrLoad returns the value. If it is missing, one caller among all processes
// runs load and stores the result for ttl, while the others wait for it.
func (b *Bucket[V]) GetOrLoad(ctx context.Context, ttl time.Duration, load func(context.Context) (V, error)) (V, error) {
	return b.getOrLoad(ctx, "", ttl, load)
}

// Exists reports whether the bucket holds a value.
func (b *Bucket[V]) Exists(ctx context.Context) (bool, error) {
	result, err := b.readField(ctx, "")
	return result.found, err
}

// Set stores v with no expiry.
func (b *Bucket[V]) Set(ctx context.Context, v V) error {
	return b.SetWithTTL(ctx, v, Forever)
}

// SetWithTTL stores v for ttl.
func (b *Bucket[V]) SetWithTTL(ctx context.Context, v V, ttl time.Duration) error {
	_, err := b.putValue(ctx, writeOptions{}, "", v, ttl)
	return err
}

// SetIfAbsent stores v for ttl if the bucket is empty, and reports whether it did.
func (b *Bucket[V]) SetIfAbsent(ctx context.Context, v V, ttl time.Duration) (bool, error) {
	return b.putValue(ctx, writeOptions{precondition: ifAbsent}, "", v, ttl)
}

// CompareAndSet stores v if the value equals old, and reports whether
// it did. The expiry stays as it was.
func (b *Bucket[V]) CompareAndSet(ctx context.Context, old, v V) (bool, error) {
	return b.compareAndSet(ctx, "", old, v)
}

// CompareAndDelete empties the bucket if the value equals old, and
// reports whether it did.
func (b *Bucket[V]) CompareAndDelete(ctx context.Context, old V) (bool, error) {
	return b.compareAndWrite(ctx, old, newRemoval(""))
}

// Delete empties the bucket and reports whether it held a value.
func (b *Bucket[V]) Delete(ctx context.Context) (bool, error) {
	count, err := b.removeFields(ctx, "")
	return count == 1, err
}

// GetAndDelete empties the bucket and returns its value, or ErrNotFound. Of callers
// that race, one gets the value.
func (b *Bucket[V]) GetAndDelete(ctx context.Context) (V, error) {
	return b.getAndRemove(ctx, "")
}

// Expire gives the value a new TTL and reports whether there was a value.
func (b *Bucket[V]) Expire(ctx context.Context, ttl time.Duration) (bool, error) {
	return b.setExpiry(ctx, "", ttl)
}

// TTL returns the remaining time of the value, Forever, or ErrNotFound. It is
// refused inside a transaction.
func (b *Bucket[V]) TTL(ctx context.Context) (time.Duration, error) {
	if err := b.checkOutsideTransaction(ctx, "TTL"); err != nil {
		return 0, err
	}
	millis, err := b.fetchInt(ctx, "pttl")
	if err != nil {
		return 0, err
	}
	// PTTL accepts a key of any type, and STRLEN checks the type.
	if _, err := b.fetchInt(ctx, "strlen"); err != nil {
		return 0, err
	}
	switch millis {
	case -1:
		return Forever, nil
	case -2, 0:
		return 0, ErrNotFound
	}
	return convertMillis(millis), nil
}
