package embedded

import (
	"maps"
	"slices"
	"strings"

	"github.com/alicebob/miniredis/v2/server"
)

// channelKind is the prefix of the commands and messages of one kind of subscription.
type channelKind string

const (
	plainKind   channelKind = ""
	patternKind channelKind = "p"
	shardedKind channelKind = "s"
)

// broker holds the subscribers of each channel or pattern. It replaces the pub/sub of
// miniredis, which delivers a message to only one of a connection's matching patterns,
// does not order messages with replies, and has no sharded channels.
type broker map[channelKind]map[string][]*session

func newBroker() broker { return broker{plainKind: {}, patternKind: {}, shardedKind: {}} }

type subscription struct {
	kind channelKind
	name string
}

// executePublish runs PUBLISH and SPUBLISH.
func (b broker) executePublish(peer *server.Peer, cmd command) {
	if len(cmd.args) != 2 {
		peer.WriteError(cmd.formatArityError())
		return
	}
	channel, payload, receiverCount := cmd.args[0], cmd.args[1], 0
	deliver := func(subscribers []*session, message ...string) {
		for _, subscriber := range subscribers {
			subscriber.pushMessage(message)
		}
		receiverCount += len(subscribers)
	}
	if cmd.name == "SPUBLISH" {
		deliver(b[shardedKind][channel], "smessage", channel, payload)
	} else {
		deliver(b[plainKind][channel], "message", channel, payload)
		for pattern, subscribers := range b[patternKind] {
			if matchGlob(pattern, channel) {
				deliver(subscribers, "pmessage", pattern, channel, payload)
			}
		}
	}
	peer.WriteInt(receiverCount)
}

func (b broker) executePubSub(peer *server.Peer, cmd command) {
	if len(cmd.args) == 0 {
		peer.WriteError(cmd.formatArityError())
		return
	}
	channels, args := b[plainKind], cmd.args[1:]
	subcommand, isSharded := strings.CutPrefix(strings.ToUpper(cmd.args[0]), "SHARD")
	if isSharded {
		channels = b[shardedKind]
	}
	switch {
	case subcommand == "CHANNELS" && len(args) <= 1:
		peer.WriteStrings(slices.DeleteFunc(slices.Sorted(maps.Keys(channels)), func(channel string) bool {
			return len(args) == 1 && !matchGlob(args[0], channel)
		}))
	case subcommand == "NUMSUB":
		peer.WriteLen(2 * len(args))
		for _, channel := range args {
			peer.WriteBulk(channel)
			peer.WriteInt(len(channels[channel]))
		}
	case subcommand == "NUMPAT" && !isSharded && len(args) == 0:
		peer.WriteInt(len(b[patternKind]))
	default:
		peer.WriteError("ERR unknown subcommand or wrong number of arguments for '" + cmd.args[0] + "'")
	}
}

// parseSubscriptionCommand recognizes SUBSCRIBE and UNSUBSCRIBE with any prefix.
func parseSubscriptionCommand(cmd command) (kind channelKind, isSubscribe, ok bool) {
	switch cmd.name {
	case "SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE":
		return channelKind(strings.ToLower(strings.TrimSuffix(cmd.name, "SUBSCRIBE"))), true, true
	case "UNSUBSCRIBE", "PUNSUBSCRIBE", "SUNSUBSCRIBE":
		return channelKind(strings.ToLower(strings.TrimSuffix(cmd.name, "UNSUBSCRIBE"))), false, true
	}
	return "", false, false
}

func (s *session) executeSubscribe(cmd command, kind channelKind) {
	if len(cmd.args) == 0 {
		s.peer.WriteError(cmd.formatArityError())
	}
	for _, name := range cmd.args {
		if key := (subscription{kind, name}); !s.subscriptions[key] {
			s.subscriptions[key] = true
			s.subscriptionCounts[kind]++
			s.store.broker[kind][name] = append(s.store.broker[kind][name], s)
		}
		s.writeConfirmation(cmd, kind, &name)
	}
}

func (s *session) executeUnsubscribe(cmd command, kind channelKind) {
	names := cmd.args
	if len(names) == 0 {
		for key := range s.subscriptions {
			if key.kind == kind {
				names = append(names, key.name)
			}
		}
	}
	if len(names) == 0 {
		s.writeConfirmation(cmd, kind, nil)
	}
	for _, name := range names {
		s.removeSubscription(subscription{kind, name})
		s.writeConfirmation(cmd, kind, &name)
	}
}

func (s *session) removeSubscription(key subscription) {
	if !s.subscriptions[key] {
		return
	}
	delete(s.subscriptions, key)
	s.subscriptionCounts[key.kind]--
	channels := s.store.broker[key.kind]
	channels[key.name] = slices.DeleteFunc(channels[key.name], func(other *session) bool { return other == s })
	if len(channels[key.name]) == 0 {
		delete(channels, key.name)
	}
}

func (s *session) writeConfirmation(cmd command, kind channelKind, name *string) {
	s.peer.WritePushLen(3)
	s.peer.WriteBulk(strings.ToLower(cmd.name))
	if name == nil {
		s.peer.WriteNull()
	} else {
		s.peer.WriteBulk(*name)
	}
	if kind == shardedKind {
		s.peer.WriteInt(s.subscriptionCounts[shardedKind])
	} else {
		s.peer.WriteInt(s.subscriptionCounts[plainKind] + s.subscriptionCounts[patternKind])
	}
}

// executeInSubscriberMode runs a command of a RESP2 connection that has subscriptions.
func (s *session) executeInSubscriberMode(cmd command) {
	if cmd.name == "PING" && len(cmd.args) <= 1 {
		s.peer.WriteStrings([]string{"pong", strings.Join(cmd.args, "")})
		return
	}
	s.peer.WriteError("ERR Can't execute '" + strings.ToLower(cmd.name) +
		"': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT are allowed in this context")
}

// pushMessage bypasses the reply buffer, which may hold part of the reply to this session's own EXEC.
func (s *session) pushMessage(message []string) {
	s.pushPeer.Resp3 = s.peer.Resp3
	s.pushPeer.WritePushLen(len(message))
	for _, element := range message {
		s.pushPeer.WriteBulk(element)
	}
	s.pushPeer.Flush()
}
