// Package rediserr holds the kinds of error that every layer reports.
package rediserr

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/redis/go-redis/v9"
)

// The kinds. Package factory exports and documents them.
var (
	ErrUnavailable     = errors.New("redis is unavailable")
	ErrTimeout         = errors.New("redis did not answer in time")
	ErrOutcomeUnknown  = errors.New("outcome unknown: the command was sent and may have run")
	ErrPoolExhausted   = errors.New("connection pool exhausted")
	ErrDenied          = errors.New("redis denied access")
	ErrClosed          = errors.New("redis connections are closed")
	ErrWrongMode       = errors.New("not available in this mode")
	ErrCrossSlot       = errors.New("keys are in different cluster slots")
	ErrUnacknowledged  = errors.New("too few replicas acknowledged the write")
	ErrWaitUnsupported = errors.New("the server refuses WAIT, so replicas cannot acknowledge writes")
	ErrUnsafeEviction  = errors.New("the server may evict any key, held locks and stored data included")
	ErrWrongType       = errors.New("the name belongs to another kind of object")
	ErrPanic           = errors.New("panic in application code")
)

// Transport is the failure of an exchange with one node.
type Transport struct {
	Addr string
	// Sent is set if a write may have reached the server.
	Sent  bool
	Cause error
}

func (e *Transport) Error() string {
	kind := ErrUnavailable
	switch {
	case e.Sent:
		kind = ErrOutcomeUnknown
	case e.Timeout():
		kind = ErrTimeout
	}
	return kind.Error() + ": " + e.Addr + ": " + e.Cause.Error()
}

// Unwrap returns the cause.
func (e *Transport) Unwrap() error { return e.Cause }

// Timeout reports whether the node did not answer in time.
func (e *Transport) Timeout() bool {
	var cause interface{ Timeout() bool }
	return errors.As(e.Cause, &cause) && cause.Timeout()
}

// Is matches the kinds that describe the failure.
func (e *Transport) Is(kind error) bool {
	switch kind {
	case ErrOutcomeUnknown:
		return e.Sent
	case ErrUnavailable:
		return !e.Sent
	case ErrTimeout:
		return e.Timeout()
	}
	return false
}

// AsReadError removes ErrOutcomeUnknown from the error of a command that changes nothing.
func AsReadError(err error) error {
	transport, isTransport := errors.AsType[*Transport](err)
	switch {
	case !isTransport || !transport.Sent:
		return err
	case errors.Is(transport.Cause, context.Canceled), errors.Is(transport.Cause, context.DeadlineExceeded):
		return transport.Cause
	}
	return &Transport{Addr: transport.Addr, Cause: transport.Cause}
}

// WithKind makes err match kind in errors.Is, and keeps its text.
func WithKind(err, kind error) error {
	if _, ok := err.(redis.Error); ok { //nolint:errorlint // apps assert this type on the error itself
		return &kindReplyError{kindError{err, kind}}
	}
	return &kindError{err, kind}
}

type kindReplyError struct{ kindError }

func (*kindReplyError) RedisError() {}

type kindError struct{ err, kind error }

func (e *kindError) Error() string   { return e.err.Error() }
func (e *kindError) Unwrap() []error { return []error{e.err, e.kind} }

// IsReply reports whether err is the server's answer, and not a failure to get one.
func IsReply(err error) bool {
	_, isReply := errors.AsType[redis.Error](err)
	return isReply
}

// RecoverPanic stores a panic in *err as an ErrPanic with its value and stack. Defer it directly.
func RecoverPanic(err *error) {
	if value := recover(); value != nil {
		// Not %w: go-redis unwraps the error of a handshake once, which would drop the text.
		*err = WithKind(fmt.Errorf("%s: %v\n%s", ErrPanic.Error(), value, debug.Stack()), ErrPanic)
	}
}
