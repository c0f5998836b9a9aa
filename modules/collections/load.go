package collections

import (
	"context"
	"errors"
	"time"

	"github.com/rediboot/rediboot/sdk"
)

// loadingKey marks the context of an entry's loader.
type loadingKey struct {
	shared  *sharedState
	entryID string
}

func (s valueStore[V]) getOrLoad(ctx context.Context, field string, ttl time.Duration, load func(context.Context) (V, error)) (zero V, _ error) {
	if _, err := s.encodeExpiry(ttl); err != nil {
		return zero, err
	}
	for counted := false; ; {
		// A waiter reads again and does not share the loader's value, since it
		// may have removed the entry after that value was stored.
		current, err := s.readField(ctx, field)
		if err != nil {
			return zero, err
		}
		if current.found {
			if v, err := s.valueCodec.Decode(current.value); err == nil {
				return v, nil
			}
			if !counted {
				s.rt.CountEvent("collections.loads.undecodable", 1)
				counted = true
			}
		}
		if sdk.GetTransaction(ctx) != nil {
			return s.loadInTransaction(ctx, field, ttl, load)
		}
		marker := loadingKey{s.sharedState, s.getEntryID(field)}
		if ctx.Value(marker) != nil {
			return zero, s.wrapError(errors.New("a loader called GetOrLoad for the entry that it is loading"))
		}
		switch claim, err := s.acquireClaim(ctx, field, current); {
		case err == nil:
			return s.loadWithClaim(context.WithValue(ctx, marker, true), claim, ttl, load)
		case !errors.Is(err, sdk.ErrNotNeeded):
			return zero, err
		}
	}
}

// loadInTransaction needs no claim, since the commit checks that the entry is unchanged.
func (s valueStore[V]) loadInTransaction(ctx context.Context, field string, ttl time.Duration, load func(context.Context) (V, error)) (zero V, _ error) {
	v, err := load(ctx)
	if err == nil {
		_, err = s.putValue(ctx, writeOptions{}, field, v, ttl)
	}
	if err != nil {
		return zero, err
	}
	return v, nil
}

// loadWithClaim runs load, and releases claim even if load or the codec panics.
func (s valueStore[V]) loadWithClaim(ctx context.Context, claim *loadClaim, ttl time.Duration, load func(context.Context) (V, error)) (zero V, err error) {
	ctx, end := s.rt.ObserveOperation(ctx, "collections.load")
	loaded := false
	defer func() {
		if !loaded {
			_ = claim.lease.Release(ctx) // it continues in the background if it fails
		}
		end(err)
	}()
	v, err := load(ctx)
	if err != nil {
		return zero, err
	}
	c, err := s.encodeChange(claim.field, v, ttl)
	if err != nil {
		return zero, err
	}
	loaded = true
	if other := claim.storeAndRelease(ctx, c); other.found {
		if otherValue, err := s.valueCodec.Decode(other.value); err == nil {
			return otherValue, nil
		}
	}
	return v, nil
}
