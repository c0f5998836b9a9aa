package pubsub

import (
	"errors"
	"fmt"
)

var (
	// ErrGap reports that a subscription was lost and restored. Whatever
	// was published in between is missing.
	ErrGap = errors.New("pubsub: the subscription was interrupted and messages may be missing")
	// ErrShardedUnsupported is returned for a sharded topic on a server older than Redis 7.
	ErrShardedUnsupported = errors.New("sharded topics need Redis 7 or later")
)

// DroppedError reports that a listener's buffer overflowed.
type DroppedError struct {
	// Count is the number of messages missing at this point of the stream.
	Count int64
}

func (e *DroppedError) Error() string {
	return fmt.Sprintf("pubsub: the listener fell behind and %d messages were dropped", e.Count)
}

// DecodeError replaces a message that the codec rejected.
type DecodeError struct {
	Topic   string
	Payload []byte
	Err     error
}

func (e *DecodeError) Error() string {
	return fmt.Sprintf("pubsub: message on %q: %v", e.Topic, e.Err)
}

func (e *DecodeError) Unwrap() error { return e.Err }

// PanicError reports a panic in a listener, which continues with the next message.
type PanicError struct {
	Value any
	Stack []byte
}

func (e *PanicError) Error() string {
	return fmt.Sprintf("pubsub: the listener panicked: %v", e.Value)
}
