package codec_test

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/sdk/internal/codec"
)

type (
	userID string
	order  struct{ ID int }
)

type xmlCodec struct{}

func (xmlCodec) Marshal(v any) ([]byte, error)         { return xml.Marshal(v) }
func (xmlCodec) Unmarshal(data []byte, into any) error { return xml.Unmarshal(data, into) }

func assertRoundTrip[T any](t *testing.T, custom codec.Codec, v T, stored string) {
	t.Helper()
	typed := codec.For[T](custom)
	text, err := typed.Encode(v)
	require.NoError(t, err)
	assert.Equal(t, stored, text)
	decoded, err := typed.Decode(text)
	require.NoError(t, err)
	assert.Equal(t, v, decoded)
}

func TestStoredForm(t *testing.T) {
	assertRoundTrip(t, nil, "a\xff\"", "a\xff\"")
	assertRoundTrip(t, nil, []byte{0, 255}, "\x00\xff")
	assertRoundTrip(t, nil, userID("u1"), "u1")
	assertRoundTrip(t, nil, json.RawMessage(`{"a":1}`), `{"a":1}`)
	assertRoundTrip(t, nil, int64(1)<<62, "4611686018427387904")
	assertRoundTrip(t, nil, order{7}, `{"ID":7}`)
	assertRoundTrip(t, nil, &order{7}, `{"ID":7}`)
	assertRoundTrip(t, nil, *big.NewInt(5), "5")
	assertRoundTrip[any](t, nil, "x", `"x"`)
	assertRoundTrip(t, xmlCodec{}, order{7}, "<order><ID>7</ID></order>")
	assertRoundTrip(t, xmlCodec{}, "x", "<string>x</string>")
}

func TestErrorsNameTheType(t *testing.T) {
	v, err := codec.For[[]int](nil).Decode(`[1,"x"]`)
	require.ErrorContains(t, err, "decode []int")
	assert.Nil(t, v, "a half-decoded value is not returned")

	_, err = codec.For[chan int](nil).Encode(nil)
	require.ErrorContains(t, err, "encode chan int")
}

func TestDecodeErrorMatchesSentinelAndCause(t *testing.T) {
	_, err := codec.For[int](nil).Decode(`"x"`)
	require.ErrorIs(t, err, codec.ErrUndecodable)
	_, isTypeError := errors.AsType[*json.UnmarshalTypeError](err)
	assert.True(t, isTypeError)

	_, err = codec.For[order](xmlCodec{}).Decode(`<order`)
	require.ErrorIs(t, err, codec.ErrUndecodable)
}

func TestEncoderAndDecoderAgreeOnStructTags(t *testing.T) {
	type product struct {
		Price int   `json:"price€"`
		Order order `json:",embed"`
	}
	assertRoundTrip(t, nil, product{Price: 7, Order: order{3}}, `{"price€":7,"ID":3}`)
}

// These types retain the slice that is passed to their unmarshal method.
type (
	retainingUnmarshaler     []byte
	retainingTextUnmarshaler []byte
)

func (h *retainingUnmarshaler) UnmarshalJSON(data []byte) error     { *h = data; return nil }
func (h *retainingTextUnmarshaler) UnmarshalText(data []byte) error { *h = data; return nil }

func decodeAndRetain[H ~[]byte](t *testing.T) string {
	t.Helper()
	decode := codec.For[map[string][]struct{ H *H }](nil).Decode
	first, err := decode(`{"a":[{"H":"111"}]}`)
	require.NoError(t, err)
	for range 10 {
		_, err = decode(`{"a":[{"H":"222"}]}`)
		require.NoError(t, err)
	}
	return string(*first["a"][0].H)
}

func TestRetainedInputIsNotOverwritten(t *testing.T) {
	assert.Equal(t, `"111"`, decodeAndRetain[retainingUnmarshaler](t))
	assert.Equal(t, `111`, decodeAndRetain[retainingTextUnmarshaler](t))
}

// mutatingUnmarshaler overwrites its input.
type mutatingUnmarshaler struct{}

func (*mutatingUnmarshaler) UnmarshalJSON(data []byte) error { clear(data); return nil }

func TestDecodeDoesNotModifyInput(t *testing.T) {
	text := strings.Clone(`[111]`)
	_, err := codec.For[[]mutatingUnmarshaler](nil).Decode(text)
	require.NoError(t, err)
	assert.Equal(t, `[111]`, text)
}
