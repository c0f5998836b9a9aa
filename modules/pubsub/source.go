package pubsub

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/sdk"
)

var errIteratorUsed = errors.New("pubsub: an iterator can be ranged over only once")

// source is the channel of a topic or a pattern, whose listeners receive values of type M.
type source[M any] struct {
	client  *Client
	name    string
	nameErr error
	channel sdk.Channel
	decode  func(topic, payload string) (M, error)
}

func (src *source[M]) wrapError(action string, err error) error {
	if src.channel.Kind == sdk.ShardedChannel && redis.HasErrorPrefix(err, "unknown command") {
		err = ErrShardedUnsupported
	}
	return fmt.Errorf("pubsub: %s %.200q: %w", action, src.name, err)
}

// decodeRecord returns the value of a message, or the error that r stands for.
func (src *source[M]) decodeRecord(r *record) (zero M, _ error) {
	switch r.kind {
	case gapRecord:
		return zero, ErrGap
	case overflowRecord:
		return zero, &DroppedError{Count: r.count}
	default:
		topic := strings.TrimPrefix(r.channel, src.client.keyPrefix)
		value, err := src.decode(topic, r.payload)
		if err != nil {
			return zero, &DecodeError{Topic: topic, Payload: []byte(r.payload), Err: err}
		}
		return value, nil
	}
}

// startSubscription subscribes s, which has only its handleRecord or wakeup set.
func (src *source[M]) startSubscription(ctx context.Context, s *Subscription, opts []SubscribeOption) error {
	c := src.client
	s.client, s.buffer, s.done = c, c.props, make(chan struct{})
	for _, opt := range opts {
		opt(&s.listenerSettings)
	}
	// Not derived from ctx, whose values may carry a lock or a transaction.
	s.ctx, s.cancel = context.WithCancel(c.runtime.Context())
	err := errors.Join(src.nameErr, s.buffer.Validate())
	if err == nil {
		ctx, end := c.runtime.ObserveOperation(ctx, "pubsub.subscribe")
		err = c.addListener(ctx, src.channel, s)
		end(err)
	}
	if err != nil {
		s.cancel()
		return src.wrapError("subscribe to", err)
	}
	return nil
}

func (src *source[M]) subscribe(ctx context.Context, listener func(context.Context, M), opts []SubscribeOption) (*Subscription, error) {
	if listener == nil {
		return nil, src.wrapError("subscribe to", errors.New("the listener is nil"))
	}
	s := &Subscription{handleRecord: func(ctx context.Context, r *record) error {
		value, err := src.decodeRecord(r)
		if err == nil {
			listener(ctx, value)
		}
		return err
	}}
	if err := src.startSubscription(ctx, s, opts); err != nil {
		return nil, err
	}
	return s, nil
}

// newIterator subscribes until ctx ends or the loop exits.
func (src *source[M]) newIterator(ctx context.Context, opts []SubscribeOption) (iter.Seq2[M, error], error) {
	s := &Subscription{wakeup: make(chan struct{}, 1)}
	if err := src.startSubscription(ctx, s, opts); err != nil {
		return nil, err
	}
	unregister := context.AfterFunc(ctx, s.cancel)
	context.AfterFunc(s.ctx, func() { unregister() }) // or ctx would keep a closed client reachable

	var used atomic.Bool
	return func(yield func(M, error) bool) {
		var zero M
		if used.Swap(true) {
			yield(zero, errIteratorUsed)
			return
		}
		defer s.cancel()
		isOpen := func() bool { return ctx.Err() == nil && s.ctx.Err() == nil }
		for batch := []record(nil); isOpen(); {
			if len(batch) == 0 {
				select {
				case <-s.wakeup:
				case <-s.ctx.Done():
					continue // s is idle, so it must not take a batch
				}
			}
			clear(batch)
			batch, _ = s.log.takeBatch(s, batch[:0])
			for i := 0; i < len(batch) && isOpen(); i++ {
				if !yield(src.decodeRecord(&batch[i])) {
					return
				}
			}
		}
		if ctx.Err() == nil {
			yield(zero, src.wrapError("listen to", factory.ErrClosed))
		}
	}, nil
}
