package collections

import (
	"context"
	"iter"
	"time"

	"github.com/rediboot/rediboot/sdk"
)

// Set is a set in a Redis set.
type Set[V comparable] struct{ members[V] }

// NewSet returns the set called name. It sends no command; an invalid name or
// option is reported by every call.
func NewSet[V comparable](c *Client, name string, opts ...Option) *Set[V] {
	return &Set[V]{newMembers[V](newStore(c, kindSet, name, opts))}
}

// Add adds v and reports whether it was new.
func (s *Set[V]) Add(ctx context.Context, v V) (bool, error) {
	count, err := s.AddAll(ctx, v)
	return count == 1, err
}

// AddAll adds members, in batches, and returns how many were new.
func (s *Set[V]) AddAll(ctx context.Context, members ...V) (int64, error) {
	return s.addMembers(ctx, Forever, members)
}

// SetCache is a set whose members each have a TTL, by the server's clock. An expired
// member is never returned or counted, and the keys expire with the last member.
type SetCache[V comparable] struct{ members[V] }

// NewSetCache returns the cache called name. It sends no command; an invalid name
// or option is reported by every call.
func NewSetCache[V comparable](c *Client, name string, opts ...Option) *SetCache[V] {
	return &SetCache[V]{newMembers[V](newStore(c, kindSetCache, name, opts))}
}

// Add adds v for ttl and reports whether it was new. A present member gets the new TTL.
func (s *SetCache[V]) Add(ctx context.Context, v V, ttl time.Duration) (bool, error) {
	count, err := s.AddAll(ctx, ttl, v)
	return count == 1, err
}

// AddAll adds members for ttl, in batches, and returns how many were new.
func (s *SetCache[V]) AddAll(ctx context.Context, ttl time.Duration, members ...V) (int64, error) {
	return s.addMembers(ctx, ttl, members)
}

// TTL returns the remaining time of v, Forever, or ErrNotFound. It is not allowed
// inside a transaction.
func (s *SetCache[V]) TTL(ctx context.Context, v V) (time.Duration, error) {
	field, err := s.codec.Encode(v)
	if err != nil {
		return 0, s.wrapError(err)
	}
	return s.readTTL(ctx, field)
}

// Sweep frees the memory of all expired members now, in batches. Caches in use do
// this by themselves.
func (s *SetCache[V]) Sweep(ctx context.Context) error { return s.sweepExpired(ctx) }

// members has the methods that both kinds of set share.
type members[V comparable] struct {
	*store
	codec sdk.ValueCodec[V]
}

func newMembers[V comparable](s *store, config settings) members[V] {
	return members[V]{s, newKeyCodec[V](config.valueCodec)}
}

// Contains reports whether v is a member.
func (s *members[V]) Contains(ctx context.Context, v V) (bool, error) {
	field, err := s.codec.Encode(v)
	if err != nil {
		return false, s.wrapError(err)
	}
	result, err := s.readField(ctx, field)
	return result.found, err
}

// ContainsEach reports, for each of vs in turn, whether it is a member.
func (s *members[V]) ContainsEach(ctx context.Context, vs ...V) ([]bool, error) {
	fields, err := s.encodeKeys(s.codec, vs)
	if err != nil {
		return nil, err
	}
	results, err := s.readFields(ctx, fields)
	if err != nil {
		return nil, err
	}
	found := make([]bool, len(results))
	for i, result := range results {
		found[i] = result.found
	}
	return found, nil
}

// Remove removes v and reports whether it was a member.
func (s *members[V]) Remove(ctx context.Context, v V) (bool, error) {
	count, err := s.RemoveAll(ctx, v)
	return count == 1, err
}

// RemoveAll removes vs, in batches, and returns how many were members.
func (s *members[V]) RemoveAll(ctx context.Context, vs ...V) (int64, error) {
	fields, err := s.encodeKeys(s.codec, vs)
	if err != nil {
		return 0, err
	}
	return s.removeFields(ctx, fields...)
}

// Len returns the number of members.
func (s *members[V]) Len(ctx context.Context) (int64, error) { return s.readSize(ctx) }

// Clear removes every member.
func (s *members[V]) Clear(ctx context.Context) error { return s.clearEntries(ctx) }

// All iterates over the members, a page at a time and in no order. A member with
// ErrUndecodable or ErrKeyEncoding does not end it, and any other error does.
// A member that stays throughout comes at least once, and more than once only
// if the set changes size meanwhile. It is not allowed inside a transaction.
func (s *members[V]) All(ctx context.Context) iter.Seq2[V, error] {
	return s.iterateEntries(ctx, func(field, _ string) (V, error) { return decodeKey(s.codec, field) })
}

func (s *members[V]) addMembers(ctx context.Context, ttl time.Duration, vs []V) (int64, error) {
	newExpiry, err := s.encodeExpiry(ttl)
	if err != nil {
		return 0, err
	}
	fields, err := s.encodeKeys(s.codec, vs)
	if err != nil {
		return 0, err
	}
	changes := make([]change, len(fields))
	for i, field := range fields {
		changes[i] = change{field: field, expiry: newExpiry}
	}
	result, err := s.writeChanges(ctx, writeOptions{countExisting: true}, changes...)
	if err != nil {
		return 0, err
	}
	return int64(len(vs)) - result.existingCount, nil
}
