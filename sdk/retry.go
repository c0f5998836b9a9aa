package sdk

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/router"
	"github.com/rediboot/rediboot/internal/timeutil"
)

// minBackoff keeps an endless retry loop from spinning when redis.retry.min-backoff is 0.
const minBackoff = 5 * time.Millisecond

// IsTransient reports whether a later attempt may succeed where one failed with
// err: an outage, a timeout, an exhausted pool or a missing acknowledgement. That
// includes factory.ErrOutcomeUnknown, so repeat only what is safe to repeat.
func IsTransient(err error) bool { return router.IsTransient(err) }

// IsReply reports whether err is the server's reply, and not a failure to get one.
func IsReply(err error) bool { return rediserr.IsReply(err) }

// WithErrorKind returns an error with the text of err that also matches kind in errors.Is.
func WithErrorKind(err, kind error) error { return rediserr.WithKind(err, kind) }

// AsReadError restates the error of a call that changes nothing that its caller can
// observe, such as a coalesced read: factory.ErrOutcomeUnknown becomes factory.ErrUnavailable.
func AsReadError(err error) error {
	if err = rediserr.AsReadError(err); errors.Is(err, rediserr.ErrOutcomeUnknown) {
		return noReplyError{err}
	}
	return err
}

type noReplyError struct{ error }

func (e noReplyError) Is(kind error) bool {
	return kind == rediserr.ErrUnavailable || kind != rediserr.ErrOutcomeUnknown && errors.Is(e.error, kind)
}

// Attempts yields 0 at once, and then 1, 2, … each after the backoff that
// redis.retry sets, until ctx ends. The caller limits the count.
func (rt *Runtime) Attempts(ctx context.Context) iter.Seq[int] {
	return func(yield func(int) bool) {
		for attempt := 0; yield(attempt); attempt++ {
			if rt.sleepBackoff(ctx, attempt+1) != nil {
				return
			}
		}
	}
}

// sleepBackoff waits before retry number attempt. A change of topology ends the wait early.
func (rt *Runtime) sleepBackoff(ctx context.Context, attempt int) error {
	return timeutil.SleepUntilSignal(ctx, max(rt.router.Backoff(attempt), minBackoff), rt.router.Changed())
}
