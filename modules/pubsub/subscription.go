package pubsub

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"sync"
)

// batchPool holds the buffers of running listeners, so that idle ones need none.
var batchPool = sync.Pool{New: func() any { return new([]record) }}

// Subscription is one listener. It has a goroutine only while it has messages.
type Subscription struct {
	listenerSettings
	cursor
	client *Client
	log    *messageLog
	ctx    context.Context // ends when the subscription or the client is closed
	cancel context.CancelFunc
	done   chan struct{}

	// A listener has handleRecord, which decodes a record and calls the app's function. An iterator has wakeup.
	handleRecord func(context.Context, *record) error
	wakeup       chan struct{}
}

// Close stops the listener, ends its context and discards its buffered messages.
// It does not wait for a call in progress, so the listener itself may call it.
// [Subscription.Done] reports when that call has returned. Closing again does nothing.
func (s *Subscription) Close() error {
	s.cancel()
	return nil
}

// Done is closed once the subscription is closed and its last call has returned.
func (s *Subscription) Done() <-chan struct{} { return s.done }

// Dropped returns how many messages the listener has lost to a full buffer.
func (s *Subscription) Dropped() int64 { return s.log.getDroppedCount(s) }

// wake is called when a record arrives for an idle listener. It does not block.
func (s *Subscription) wake() {
	if s.wakeup != nil {
		s.wakeup <- struct{}{} // it has capacity 1, and the iterator receives before it is idle again
	} else {
		s.startDelivery(batchPool.Get().(*[]record), 0)
	}
}

// startDelivery starts the goroutine that delivers batch from nextIndex, and then the rest of the log.
func (s *Subscription) startDelivery(batch *[]record, nextIndex int) {
	if err := s.client.runtime.StartTask(func(context.Context) { s.deliverRecords(batch, nextIndex) }); err != nil {
		go s.deliverRecords(batch, nextIndex) // the client is closed, so this only discards the records
	}
}

func (s *Subscription) deliverRecords(batch *[]record, nextIndex int) {
	returned := false
	defer func() {
		if returned {
			return
		}
		// Delivery continues on a new goroutine, because runtime.Goexit cannot be recovered.
		defer s.startDelivery(batch, nextIndex+1)
		if value := recover(); value != nil {
			s.reportError(&PanicError{Value: value, Stack: debug.Stack()})
		}
	}()

	for {
		for ; nextIndex < len(*batch) && s.ctx.Err() == nil; nextIndex++ {
			if err := s.handleRecord(s.ctx, &(*batch)[nextIndex]); err != nil {
				s.reportError(err)
			}
		}
		clear(*batch)
		var isRemoved bool
		*batch, isRemoved = s.log.takeBatch(s, (*batch)[:0])
		if nextIndex = 0; len(*batch) == 0 {
			returned = true
			batchPool.Put(batch)
			if isRemoved {
				close(s.done)
			}
			return
		}
	}
}

// reportError passes err to the error handler, or else to the log.
func (s *Subscription) reportError(err error) {
	if s.onError == nil {
		s.logError(err)
		return
	}
	defer func() {
		if value := recover(); value != nil {
			s.logError(&PanicError{Value: value, Stack: debug.Stack()})
		}
	}()
	s.onError(s.ctx, err)
}

func (s *Subscription) logError(err error) {
	level, attrs := slog.LevelWarn, []any{"channel", s.log.channel.Name, "error", err}
	if panicked, ok := errors.AsType[*PanicError](err); ok {
		level, attrs = slog.LevelError, append(attrs, "stack", string(panicked.Stack))
	}
	s.client.runtime.Logger().Log(s.ctx, level, "redis listener missed messages", attrs...)
}
