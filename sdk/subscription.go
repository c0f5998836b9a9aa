package sdk

import (
	"context"

	"github.com/rediboot/rediboot/sdk/internal/subs"
)

// ChannelKind says which commands carry a channel.
type ChannelKind uint8

// The kinds of channel.
const (
	// PlainChannel uses SUBSCRIBE.
	PlainChannel = ChannelKind(subs.Plain)
	// PatternChannel uses PSUBSCRIBE.
	PatternChannel = ChannelKind(subs.Pattern)
	// ShardedChannel uses SSUBSCRIBE.
	ShardedChannel = ChannelKind(subs.Sharded)
	// SignalChannel is the kind that [Runtime.GetPublishCommand] reaches: sharded
	// on a cluster that has SPUBLISH and plain elsewhere, as in Redisson.
	SignalChannel = ChannelKind(subs.Signal)
)

// Channel is a full channel name or pattern, with the key prefix.
type Channel struct {
	Name string
	Kind ChannelKind
}

// EventKind says what happened to a subscription.
type EventKind uint8

// The kinds of event.
const (
	// MessageEvent is a published message.
	MessageEvent = EventKind(subs.Message)
	// DownEvent says that the subscription is lost. No message arrives before UpEvent.
	DownEvent = EventKind(subs.Down)
	// UpEvent says that the server has confirmed it again. Messages may have been missed.
	UpEvent = EventKind(subs.Up)
)

// Event is what a listener receives. For a pattern's message, Channel is the channel that matched.
type Event struct {
	Kind    EventKind
	Channel string
	Payload string
}

// Subscription is one listener of a channel.
type Subscription struct{ subscription *subs.Subscription }

// Close removes the listener. It never blocks and can be repeated, also from the
// listener. An event that is already being delivered may still arrive.
func (s *Subscription) Close() { s.subscription.Close() }

// Subscribe adds a listener and returns once the server has confirmed the channel.
// ctx bounds only that wait. The subscription follows failovers and slot moves until
// the caller closes it. Listeners of one channel share one server subscription.
//
// listener receives one event at a time, possibly before Subscribe returns. It must not block or call Subscribe.
func (rt *Runtime) Subscribe(ctx context.Context, channel Channel, listener func(Event)) (*Subscription, error) {
	subscription, err := rt.subscriptions.Subscribe(ctx, subs.Channel{Name: channel.Name, Kind: subs.Kind(channel.Kind)},
		func(e subs.Event) { listener(Event{Kind: EventKind(e.Kind), Channel: e.Channel, Payload: e.Payload}) })
	if err != nil {
		return nil, err
	}
	return &Subscription{subscription}, nil
}

// SyncChannel calls synced once every message published on channel so far has been
// delivered or lost, so that any later message is newer than this call. synced runs
// like a listener, possibly before SyncChannel returns. It is not called after an error.
func (rt *Runtime) SyncChannel(ctx context.Context, channel Channel, synced func()) error {
	if channel.Kind == SignalChannel {
		sharded, err := rt.router.Sharded(ctx)
		if err != nil {
			return err
		}
		if channel.Kind = PlainChannel; sharded {
			channel.Kind = ShardedChannel
		}
	}
	rt.subscriptions.Sync(subs.Channel{Name: channel.Name, Kind: subs.Kind(channel.Kind)}, synced)
	return nil
}

// GetPublishCommand returns the command with which a script reaches the listeners of a [SignalChannel].
func (rt *Runtime) GetPublishCommand(ctx context.Context) (string, error) {
	sharded, err := rt.router.Sharded(ctx)
	if sharded {
		return "SPUBLISH", nil
	}
	return "PUBLISH", err
}
