package pubsub

import (
	"context"
	"iter"

	"github.com/rediboot/rediboot/sdk"
)

// Pattern listens to every plain topic whose name matches a glob. It is cheap to
// create and safe for concurrent use.
type Pattern[T any] struct {
	source[Message[T]]
}

// Message is a value together with the topic it was published on.
type Message[T any] struct {
	// Topic is the topic's name, without the key prefix.
	Topic string
	Value T
}

// NewPattern returns the topics that match glob, in Redis's syntax: *, ?, [a-z]
// and \ to escape. The key prefix is matched literally.
func NewPattern[T any](c *Client, glob string, opts ...Option) *Pattern[T] {
	_, nameErr := c.runtime.BuildKey(glob)
	codec := sdk.NewValueCodec[T](c.settings.apply(opts).codec)
	return &Pattern[T]{
		client: c, name: glob, nameErr: nameErr, channel: sdk.Channel{Name: Escape(c.keyPrefix) + glob, Kind: sdk.PatternChannel},
		decode: func(topic, payload string) (Message[T], error) {
			value, err := codec.Decode(payload)
			return Message[T]{Topic: topic, Value: value}, err
		},
	}
}

// Escape returns a glob that matches text and nothing else.
func Escape(text string) string { return sdk.EscapeGlob(text) }

// Subscribe is like [Topic.Subscribe], for every matching topic.
func (p *Pattern[T]) Subscribe(
	ctx context.Context, fn func(context.Context, Message[T]), opts ...SubscribeOption,
) (*Subscription, error) {
	return p.subscribe(ctx, fn, opts)
}

// Messages is like [Topic.Messages], for every matching topic.
func (p *Pattern[T]) Messages(ctx context.Context, opts ...SubscribeOption) (iter.Seq2[Message[T], error], error) {
	return p.newIterator(ctx, opts)
}
