package pubsub

import (
	"context"
	"iter"

	"github.com/rediboot/rediboot/sdk"
)

// Topic delivers values of type T to its current listeners. It is
// cheap to create and safe for concurrent use.
type Topic[T any] struct {
	source[T]
	codec sdk.ValueCodec[T]
	// The first arguments of every publish, boxed once.
	command, boxedChannel any
}

// NewTopic returns the topic of that name. On a cluster its messages reach every node.
func NewTopic[T any](c *Client, name string, opts ...Option) *Topic[T] {
	return newTopic[T](c, name, sdk.PlainChannel, "publish", opts)
}

// NewShardedTopic returns a topic whose messages stay in the cluster shard that
// owns its name. It is distinct from the plain topic of that name, and no pattern
// matches it. It needs Redis 7.
func NewShardedTopic[T any](c *Client, name string, opts ...Option) *Topic[T] {
	return newTopic[T](c, name, sdk.ShardedChannel, "spublish", opts)
}

func newTopic[T any](c *Client, name string, kind sdk.ChannelKind, command string, opts []Option) *Topic[T] {
	channel, nameErr := c.runtime.BuildKey(name)
	codec := sdk.NewValueCodec[T](c.settings.apply(opts).codec)
	return &Topic[T]{
		client: c, name: name, nameErr: nameErr, channel: sdk.Channel{Name: channel, Kind: kind},
		decode: func(_, payload string) (T, error) { return codec.Decode(payload) },
		codec:  codec, command: command, boxedChannel: channel,
	}
}

// Name returns the topic's name, without the key prefix.
func (t *Topic[T]) Name() string { return t.name }

// Publish sends v and returns once the master has accepted it, without waiting for replicas.
// It never sends twice: if the reply is lost, the error is [factory.ErrOutcomeUnknown].
func (t *Topic[T]) Publish(ctx context.Context, v T) error {
	if t.nameErr != nil {
		return t.wrapError("publish to", t.nameErr)
	}
	payload, err := t.codec.Encode(v)
	if err == nil {
		ctx, end := t.client.runtime.ObserveOperation(ctx, "pubsub.publish")
		command := sdk.Command{Key: t.channel.Name, Args: []any{t.command, t.boxedChannel, payload}, Mode: sdk.AtMostOnce}
		err = t.client.runtime.RunCommand(ctx, command).Err()
		end(err)
	}
	if err != nil {
		return t.wrapError("publish to", err)
	}
	return nil
}

// Subscribe calls fn with each message, one at a time and in order, until the
// subscription or the client is closed, which also ends fn's context.
//
// It returns once the server has confirmed. ctx bounds that wait and not the
// subscription. While Redis is unreachable it retries until ctx's deadline or, if
// there is none, redis.retry.attempts times.
func (t *Topic[T]) Subscribe(ctx context.Context, fn func(context.Context, T), opts ...SubscribeOption) (*Subscription, error) {
	return t.subscribe(ctx, fn, opts)
}

// Messages subscribes at once, and returns the messages for one range loop. The
// subscription lasts until ctx ends or the loop exits.
//
// [ErrGap], [DroppedError] and [DecodeError] are yielded at their position, and the
// loop may continue. If the client closes, the last error is [factory.ErrClosed].
func (t *Topic[T]) Messages(ctx context.Context, opts ...SubscribeOption) (iter.Seq2[T, error], error) {
	return t.newIterator(ctx, opts)
}
