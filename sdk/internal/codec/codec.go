// Package codec converts the values of modules to the bytes that
// Redis stores, and back.
//
// By default strings and byte slices, named types included, are stored unchanged,
// and everything else as JSON. The choice follows the declared type, not the
// value, so a string held in an interface is JSON. A decoded value never shares
// mutable memory with the input or with another decoded value.
package codec

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
)

// ErrUndecodable matches every error of Typed.Decode, which also wraps the decoder's own error.
var ErrUndecodable = errors.New("cannot decode")

// Codec is a user's own encoding. It must be safe for concurrent use.
type Codec interface {
	Marshal(v any) ([]byte, error)
	// Unmarshal decodes data into the pointer into. It may keep data.
	Unmarshal(data []byte, into any) error
}

// Typed encodes and decodes values of one type.
type Typed[T any] interface {
	Encode(v T) (string, error)
	Decode(s string) (T, error)
}

// For returns the encoding of T: custom, or the default if custom is nil.
func For[T any](custom Codec) Typed[T] {
	if custom != nil {
		return customCodec[T]{custom}
	}
	// string and []byte need no reflection or boxing.
	if typed, ok := any(rawCodec[string]{}).(Typed[T]); ok {
		return typed
	}
	if typed, ok := any(rawCodec[[]byte]{}).(Typed[T]); ok {
		return typed
	}
	switch t := reflect.TypeFor[T](); {
	case t.Kind() == reflect.String:
		return namedString[T]{}
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return namedBytes[T]{}
	}
	return jsonCodec[T]{}
}

type rawCodec[T string | []byte] struct{}

func (rawCodec[T]) Encode(v T) (string, error) { return string(v), nil }
func (rawCodec[T]) Decode(s string) (T, error) { return T(s), nil }

type namedString[T any] struct{}

func (namedString[T]) Encode(v T) (string, error) { return reflect.ValueOf(v).String(), nil }

func (namedString[T]) Decode(s string) (v T, _ error) {
	reflect.ValueOf(&v).Elem().SetString(s)
	return v, nil
}

type namedBytes[T any] struct{}

func (namedBytes[T]) Encode(v T) (string, error) { return string(reflect.ValueOf(v).Bytes()), nil }

func (namedBytes[T]) Decode(s string) (v T, _ error) {
	reflect.ValueOf(&v).Elem().SetBytes([]byte(s))
	return v, nil
}

type jsonCodec[T any] struct{}

// Encode passes a pointer, as Decode does. Otherwise a MarshalJSON with a pointer receiver would be skipped.
func (jsonCodec[T]) Encode(v T) (string, error) { return wrapEncodeResult[T](json.Marshal(&v)) }

func (jsonCodec[T]) Decode(s string) (T, error) {
	var v T
	err := json.Unmarshal([]byte(s), &v)
	return wrapDecodeResult(v, err)
}

type customCodec[T any] struct{ custom Codec }

func (t customCodec[T]) Encode(v T) (string, error) { return wrapEncodeResult[T](t.custom.Marshal(v)) }

func (t customCodec[T]) Decode(s string) (T, error) {
	var v T
	err := t.custom.Unmarshal([]byte(s), &v)
	return wrapDecodeResult(v, err)
}

func wrapDecodeResult[T any](v T, err error) (T, error) {
	if err != nil {
		var zero T
		return zero, fmt.Errorf("%w %v: %w", ErrUndecodable, reflect.TypeFor[T](), err)
	}
	return v, nil
}

func wrapEncodeResult[T any](data []byte, err error) (string, error) {
	if err != nil {
		return "", fmt.Errorf("encode %v: %w", reflect.TypeFor[T](), err)
	}
	return string(data), nil
}
