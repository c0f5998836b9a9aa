package sdk

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/router"
)

// ReplayMode says whether a command or script may be sent again after its reply was lost.
type ReplayMode uint8

const (
	// AtMostOnce is never resent. A lost reply is factory.ErrOutcomeUnknown.
	AtMostOnce ReplayMode = iota
	// ReadOnly changes nothing that a caller can observe. It is resent, and its outcome is never unknown.
	ReadOnly
	// Idempotent has the same effect however often it runs. It is resent. With a
	// [Replication], a second run must also write, since WAIT confirms only writes.
	Idempotent
	// Deduplicated is for scripts. The script runs once, and a resend returns the first
	// run's result from the idempotency record. The script must return a value and
	// not raise an error after its first write. It may call bypassMemoryLimit()
	// before that write, to run on a full server, or checkMemoryLimit() to fail there.
	Deduplicated
)

// resendWindow is how long after its first attempt a write may be sent again.
const resendWindow = 20 * time.Second

// Command is a plain command with one or more keys in one cluster slot.
type Command struct {
	// Key routes the command.
	Key string
	// Args are the command's name and arguments.
	Args []any
	// Mode must not be Deduplicated.
	Mode ReplayMode
	// Replication, if set, makes the command succeed only once the replicas have it.
	Replication *Replication
}

// RunCommand runs command on the master of its key. The result has the reply or the error.
func (rt *Runtime) RunCommand(ctx context.Context, command Command) *redis.Cmd {
	if command.Mode == Deduplicated {
		return redis.NewCmdResult(nil, errors.New("sdk: Command.Mode is Deduplicated, which needs a script"))
	}
	return rt.send(ctx, command.Mode, command.Replication, func(bool) router.Op {
		return router.Op{Cmd: redis.NewCmd(ctx, command.Args...), Key: command.Key}
	})
}

// send runs the op that newOp builds, whose Cmd is a *redis.Cmd. The router resends
// what is safe to resend unchanged. send repeats a write that too few replicas
// acknowledged, and a Deduplicated one that may have run, with resent set.
func (rt *Runtime) send(ctx context.Context, mode ReplayMode, replication *Replication, newOp func(resent bool) router.Op) *redis.Cmd {
	deadline := time.Now().Add(resendWindow)
	acks := replication.getAcks()
	if acks != nil && mode == AtMostOnce {
		acks = new(*acks)
		acks.WaitsForExclusion = true
	}
	var unknownErr error
	for attempt := range rt.Attempts(ctx) {
		if attempt > 0 && time.Now().After(deadline) {
			break
		}
		op := newOp(attempt > 0)
		op.Replay, op.Until = mode == ReadOnly || mode == Idempotent, deadline
		err := rt.router.DoWithOptions(ctx, &op, router.Options{Acks: acks})
		if mode != ReadOnly && (op.Resent || attempt > 0) {
			rt.resendCount.Add(1)
		}

		cmd := op.Cmd.(*redis.Cmd)
		switch replied := err == nil || errors.Is(err, redis.Nil); {
		case replied && op.Unacked == nil:
			return cmd
		case replied:
			unknownErr = fmt.Errorf("%w: %w", factory.ErrOutcomeUnknown, op.Unacked)
		case mode == ReadOnly:
			cmd.SetErr(AsReadError(err))
			return cmd
		case mode == Deduplicated && errors.Is(err, factory.ErrOutcomeUnknown):
			unknownErr = err
		case unknownErr != nil:
			// Not wrapped: factory.ErrUnavailable would say that the write never ran.
			return redis.NewCmdResult(nil, errors.Join(fmt.Errorf("%w; then: %s", unknownErr, err.Error()), ctx.Err()))
		default:
			return cmd
		}
		if mode == AtMostOnce || !IsTransient(unknownErr) || attempt >= rt.router.Config().Retry.Attempts {
			break
		}
	}
	if ctx.Err() != nil && !errors.Is(unknownErr, ctx.Err()) {
		unknownErr = WithErrorKind(unknownErr, ctx.Err())
	}
	return redis.NewCmdResult(nil, unknownErr)
}
