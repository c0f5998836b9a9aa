package collections

import (
	"fmt"
	"reflect"
	"strconv"

	"github.com/rediboot/rediboot/sdk"
)

// newKeyCodec returns the encoding of map keys or set members. Distinct keys
// must never have the same bytes, as structs with unexported fields do in JSON. So unless
// the type rules that out, each is decoded again and compared.
func newKeyCodec[K comparable](custom Codec) sdk.ValueCodec[K] {
	base := sdk.NewValueCodec[K](custom)
	switch t := reflect.TypeFor[K](); {
	case custom != nil:
	case t.Kind() == reflect.String:
		return base
	case t.PkgPath() == "" && t.Kind() >= reflect.Int && t.Kind() <= reflect.Int64:
		return signedKeyCodec[K]{base}
	case t.PkgPath() == "" && t.Kind() >= reflect.Uint && t.Kind() <= reflect.Uint64:
		return unsignedKeyCodec[K]{base}
	}
	return checkedKeyCodec[K]{base, isCopiedByAssignment(reflect.TypeFor[K]())}
}

// signedKeyCodec and unsignedKeyCodec write the same digits as JSON, at a fraction of the cost.
type (
	signedKeyCodec[K any]   struct{ sdk.ValueCodec[K] }
	unsignedKeyCodec[K any] struct{ sdk.ValueCodec[K] }
)

func (signedKeyCodec[K]) Encode(k K) (string, error) {
	return strconv.FormatInt(reflect.ValueOf(k).Int(), 10), nil
}

func (unsignedKeyCodec[K]) Encode(k K) (string, error) {
	return strconv.FormatUint(reflect.ValueOf(k).Uint(), 10), nil
}

type checkedKeyCodec[K comparable] struct {
	sdk.ValueCodec[K]
	hasNoReferences bool
}

func (c checkedKeyCodec[K]) Encode(k K) (string, error) {
	var zero K
	if k == zero {
		k = zero // a negative zero is equal, but has another encoding
	}
	field, err := c.ValueCodec.Encode(k)
	if err != nil {
		return "", err
	}
	if decoded, err := c.Decode(field); err != nil || (!c.hasNoReferences && !reflect.ValueOf(k).Comparable()) || decoded != k {
		return "", fmt.Errorf("a key or member of type %T does not decode to an equal value, so it could be confused with another; "+
			"export its fields, avoid pointers, or supply a codec", k)
	}
	return field, nil
}

// decodeKey decodes a field that iteration found. It returns the key with
// ErrKeyEncoding if that key would address another field.
func decodeKey[K any](c sdk.ValueCodec[K], field string) (K, error) {
	k, err := c.Decode(field)
	if err != nil {
		return k, err
	}
	switch encoded, err := c.Encode(k); {
	case err != nil:
		return k, fmt.Errorf("%w: %w", ErrKeyEncoding, err)
	case encoded != field:
		return k, fmt.Errorf("%w as %T, so it cannot be looked up or removed; open the collection with string keys to migrate it", ErrKeyEncoding, k)
	}
	return k, nil
}

func (s *store) encodeKeys[K any](c sdk.ValueCodec[K], ks []K) ([]string, error) {
	fields := make([]string, len(ks))
	for i, k := range ks {
		var err error
		if fields[i], err = c.Encode(k); err != nil {
			return nil, s.wrapError(err)
		}
	}
	return fields, nil
}
