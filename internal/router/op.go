package router

import (
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/command"
	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
)

// Op is one command and the rules for resending it.
type Op struct {
	Cmd redis.Cmder
	// Key routes the command on a cluster.
	Key string
	// Replay allows a resend after a lost reply, but none that begins after Until, if that is set. Reads always allow it.
	Replay bool
	Until  time.Time
	// Script is the source to send if the server answers an EVALSHA with NOSCRIPT.
	Script string

	// Resent reports that an earlier send may have run.
	Resent bool
	// Unacked reports that the command ran but too few replicas acknowledged it.
	Unacked error

	traits         command.Traits
	canReadReplica bool // read-from applies
	isKeyless      bool // any master can run it
	// isIsolated sends the op on a connection of its own, because its reply may be what broke the shared one.
	isIsolated bool

	// action is what follows the last attempt.
	action retryAction
	// target and isAsking route the next attempt, after a redirect.
	target        *node.Node
	isAsking      bool
	redirectCount int
}

// hasFailed reports whether cmd has an error other than redis.Nil.
func hasFailed(cmd redis.Cmder) bool {
	err := cmd.Err()
	return err != nil && err != redis.Nil //nolint:errorlint // go-redis never wraps it
}

// canResend reports whether op is inside its replay window.
func (op *Op) canResend() bool {
	return !op.Resent || op.Until.IsZero() || time.Now().Before(op.Until)
}

// unknownOutcomeError is the error of an op whose earlier attempt may have run.
type unknownOutcomeError struct{ lastErr error }

func (e *unknownOutcomeError) Error() string {
	return rediserr.ErrOutcomeUnknown.Error() + "; then: " + e.lastErr.Error()
}

// Is hides ErrUnavailable, which promises that nothing ran.
func (e *unknownOutcomeError) Is(kind error) bool {
	return kind == rediserr.ErrOutcomeUnknown || kind != rediserr.ErrUnavailable && errors.Is(e.lastErr, kind)
}
