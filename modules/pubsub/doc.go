// Package pubsub offers typed topics over Redis publish and subscribe: plain,
// sharded and by pattern.
//
// Subscribe returns once the server has confirmed, so a message published after
// that is delivered unless the listener receives an error. Each listener gets
// messages one at a time and in order, decoded for it alone. Listeners of a topic
// share one subscription, and topics share a few sockets.
//
// Redis stores no messages, so delivery is at most once. After a restart, a
// failover or a slot move every listener resumes by itself and receives [ErrGap].
// A listener that falls behind its buffer loses its oldest messages and receives
// their count in a [DroppedError]. A slow or panicking listener affects no other.
//
// A topic is the channel of the same name and a message is the encoded value
// alone, as in Redisson.
package pubsub
