package collections

import (
	"context"
	"reflect"
	"time"

	"github.com/rediboot/rediboot/sdk"
)

// valueStore is a store whose values are of type V.
type valueStore[V any] struct {
	*store
	valueCodec sdk.ValueCodec[V]
}

// decodeResult converts the result of a read to that of a Get.
func (s valueStore[V]) decodeResult(result readResult, err error) (v V, _ error) {
	switch {
	case err != nil:
		return v, err
	case !result.found:
		return v, ErrNotFound
	}
	v, err = s.valueCodec.Decode(result.value)
	return v, s.wrapError(err)
}

func (s valueStore[V]) encodeChange(field string, v V, ttl time.Duration) (change, error) {
	newExpiry, err := s.encodeExpiry(ttl)
	if err != nil {
		return change{}, err
	}
	value, err := s.valueCodec.Encode(v)
	return change{field: field, value: value, expiry: newExpiry}, s.wrapError(err)
}

// putValue reports whether the precondition of options was satisfied.
func (s valueStore[V]) putValue(ctx context.Context, options writeOptions, field string, v V, ttl time.Duration) (bool, error) {
	c, err := s.encodeChange(field, v, ttl)
	if err != nil {
		return false, err
	}
	result, err := s.writeChanges(ctx, options, c)
	return result.applied, err
}

func (s valueStore[V]) compareAndSet(ctx context.Context, field string, old, v V) (bool, error) {
	c, err := s.encodeChange(field, v, Forever)
	if err != nil {
		return false, err
	}
	c.expiry = keepExpiry
	return s.compareAndWrite(ctx, old, c)
}

// compareAndWrite applies c if the entry's value equals old. The server compares bytes, and
// another encoder or an older type may have written an equal value with other bytes.
// So after a mismatch the stored value is decoded and compared here.
func (s valueStore[V]) compareAndWrite(ctx context.Context, old V, c change) (bool, error) {
	encodedOld, err := s.valueCodec.Encode(old)
	if err != nil {
		return false, s.wrapError(err)
	}
	for expected := encodedOld; ; {
		result, err := s.writeChanges(ctx, writeOptions{precondition: ifEqual, expected: expected}, c)
		if err != nil || result.applied || result.existingCount == 0 {
			return result.applied, err
		}
		current, err := s.readField(ctx, c.field)
		if err != nil || !current.found || !s.decodesTo(current.value, old, encodedOld) {
			return false, err
		}
		expected = current.value
	}
}

// decodesTo reports whether stored decodes to v, whose encoding is encoded. DeepEqual
// covers codecs that are not deterministic, and the encodings cover values such as NaN.
func (s valueStore[V]) decodesTo(stored string, v V, encoded string) bool {
	decoded, err := s.valueCodec.Decode(stored)
	if err != nil {
		return false
	}
	if reflect.DeepEqual(decoded, v) {
		return true
	}
	reencoded, err := s.valueCodec.Encode(decoded)
	return err == nil && reencoded == encoded
}

// getAndRemove decodes the value first, so that an undecodable one is not removed.
// It also removes an absent entry, which revokes the claim of a running loader.
func (s valueStore[V]) getAndRemove(ctx context.Context, field string) (zero V, _ error) {
	for {
		current, err := s.readField(ctx, field)
		if err != nil {
			return zero, err
		}
		v, ifUnchanged := zero, writeOptions{precondition: ifAbsent}
		if current.found {
			if v, err = s.decodeResult(current, nil); err != nil {
				return zero, err
			}
			ifUnchanged = writeOptions{precondition: ifEqual, expected: current.value}
		}
		switch result, err := s.writeChanges(ctx, ifUnchanged, newRemoval(field)); {
		case err != nil:
			return zero, err
		case result.applied && current.found:
			return v, nil
		case result.applied:
			return zero, ErrNotFound
		}
	}
}
