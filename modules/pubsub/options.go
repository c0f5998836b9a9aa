package pubsub

import (
	"context"
	"errors"
	"fmt"

	"github.com/rediboot/rediboot/sdk"
)

// Properties are the keys under redis.pubsub.
type Properties struct {
	BufferMessages int `doc:"Most messages that wait for one listener before its oldest are dropped."`
	BufferBytes    int `doc:"Most bytes of messages that wait for one listener before its oldest are dropped."`
}

// DefaultProperties returns the values of an app that sets no key.
func DefaultProperties() Properties {
	return Properties{BufferMessages: 1 << 18, BufferBytes: 64 << 20}
}

// Validate reports every value that is out of range.
func (p Properties) Validate() error {
	var errs []error
	if p.BufferMessages < 1 {
		errs = append(errs, fmt.Errorf("buffer-messages must be at least 1, not %d", p.BufferMessages))
	}
	if p.BufferBytes < 1 {
		errs = append(errs, fmt.Errorf("buffer-bytes must be at least 1, not %d", p.BufferBytes))
	}
	return errors.Join(errs...)
}

// Codec encodes messages. It must be safe for concurrent use. Without one, strings
// and byte slices are sent as they are and everything else as JSON.
type Codec = sdk.Codec

// Option configures a topic or a pattern. Given to [New], it is the default for all of them.
type Option func(*settings)

type settings struct {
	codec Codec
}

func (s settings) apply(opts []Option) settings {
	for _, opt := range opts {
		opt(&s)
	}
	return s
}

// WithCodec replaces the default encoding.
func WithCodec(c Codec) Option {
	return func(s *settings) { s.codec = c }
}

// SubscribeOption configures one listener.
type SubscribeOption func(*listenerSettings)

type listenerSettings struct {
	buffer  Properties
	onError func(context.Context, error)
}

// WithBuffer bounds the messages that wait for the listener, in number and in
// bytes. Past either bound the oldest are dropped. The newest is always kept.
func WithBuffer(messages, bytes int) SubscribeOption {
	return func(s *listenerSettings) { s.buffer = Properties{BufferMessages: messages, BufferBytes: bytes} }
}

// WithErrorHandler passes [ErrGap], [DroppedError], [DecodeError] and [PanicError]
// to fn instead of the log. fn is never called concurrently with the listener, and
// gets each error at its position in the stream. An iterator yields these errors and ignores fn.
func WithErrorHandler(fn func(context.Context, error)) SubscribeOption {
	return func(s *listenerSettings) { s.onError = fn }
}
