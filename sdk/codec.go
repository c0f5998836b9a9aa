package sdk

import "github.com/rediboot/rediboot/sdk/internal/codec"

// ErrUndecodable matches every error of [ValueCodec.Decode], which also wraps the decoder's own error.
var ErrUndecodable = codec.ErrUndecodable

// Codec is a user's own encoding. It must be safe for concurrent use.
type Codec interface {
	Marshal(value any) ([]byte, error)
	// Unmarshal decodes data into the pointer into. It may retain data.
	Unmarshal(data []byte, into any) error
}

// ValueCodec converts values of one type to and from the text that Redis stores.
type ValueCodec[T any] interface {
	Encode(value T) (string, error)
	Decode(text string) (T, error)
}

// NewValueCodec returns the encoding of T through custom. If custom is nil, strings
// and byte slices are stored as they are, and every other type as JSON.
func NewValueCodec[T any](custom Codec) ValueCodec[T] { return codec.For[T](custom) }
