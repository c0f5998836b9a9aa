package router

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/timeutil"
	"github.com/rediboot/rediboot/internal/topology"
	"github.com/rediboot/rediboot/properties"
)

// retryAction is what follows an attempt. A higher value waits longer.
type retryAction uint8

const (
	noRetry retryAction = iota
	retryNow
	retryAfterBackoff
	// retryAfterMigration waits for a migrating slot, for up to redis.timeout and without counting attempts.
	retryAfterMigration
)

// retryState counts the retries of one call.
type retryState struct {
	// isDisabled allows only retryNow.
	isDisabled, hasTimedOut      bool
	attemptCount, migrationCount int
	migrationStart               time.Time
}

// runWithRetries is the one retry loop. It repeats attempt for as long as its action and the retry properties allow.
func (r *Router) runWithRetries(ctx context.Context, state *retryState, attempt func(isRetry bool) (retryAction, error)) {
	for isRetry := false; ; isRetry = true {
		if action, cause := attempt(isRetry); !r.waitBeforeRetry(ctx, state, action, cause) {
			return
		}
	}
}

// waitBeforeRetry sleeps as action requires, and reports whether another attempt may follow.
func (r *Router) waitBeforeRetry(ctx context.Context, state *retryState, action retryAction, cause error) bool {
	switch {
	case action <= retryNow:
		return action == retryNow
	case state.isDisabled || r.config.Retry.Attempts <= 0 || r.closed.Load() || ctx.Err() != nil:
		return false
	case action == retryAfterMigration:
		if state.migrationCount++; state.migrationStart.IsZero() {
			state.migrationStart = time.Now()
		}
		delay := time.Duration(min(state.migrationCount, 20)) * time.Millisecond
		return time.Since(state.migrationStart) < max(r.config.Timeout, time.Second) && timeutil.SleepContext(ctx, delay) == nil
	case errors.Is(cause, rediserr.ErrTimeout):
		if state.hasTimedOut {
			return false // one retry covers a half-open socket; more would only multiply the timeout
		}
		state.hasTimedOut = true
	}
	if state.attemptCount++; state.attemptCount > r.config.Retry.Attempts {
		return false
	}
	r.Count("retry", 1)
	return timeutil.SleepUntilSignal(ctx, r.Backoff(state.attemptCount), r.Changed()) == nil
}

// Backoff returns the delay before retry number attempt, counted from 1.
func (r *Router) Backoff(attempt int) time.Duration { return Backoff(r.config.Retry, attempt) }

// Backoff doubles with each attempt, up to the limit, and is spread over its upper half.
func Backoff(retry properties.Retry, attempt int) time.Duration {
	d := retry.MinBackoff
	for ; attempt > 1 && 0 < d && d < retry.MaxBackoff; attempt-- {
		d *= 2
	}
	d = max(min(d, retry.MaxBackoff), 0)
	return d/2 + rand.N(d/2+1)
}

// Permanent reports whether err comes from settings or application code, so that a retry cannot succeed.
func Permanent(err error) bool {
	var certificate *tls.CertificateVerificationError
	return errors.Is(err, rediserr.ErrDenied) || errors.Is(err, node.ErrHandshake) ||
		errors.Is(err, rediserr.ErrPanic) || errors.Is(err, node.ErrAdoptedClosed) ||
		errors.Is(err, rediserr.ErrWaitUnsupported) || errors.Is(err, topology.ErrMisconfigured) || errors.As(err, &certificate)
}

// IsTransient reports whether a later attempt may succeed where one failed with err.
// The router has already given these kinds to the rejections that pass, such as LOADING.
func IsTransient(err error) bool {
	if errors.Is(err, rediserr.ErrClosed) || Permanent(err) {
		return false
	}
	for _, kind := range [...]error{
		rediserr.ErrUnavailable, rediserr.ErrTimeout, rediserr.ErrOutcomeUnknown, rediserr.ErrPoolExhausted, rediserr.ErrUnacknowledged,
	} {
		if errors.Is(err, kind) {
			return true
		}
	}
	return false
}
