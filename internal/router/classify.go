package router

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/command"
	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/topology"
)

// classifyResult sets op.action from the result of sending op to n, and applies what the result says of the topology.
// n is nil if op had no route.
func (r *Router) classifyResult(ctx context.Context, op *Op, n *node.Node) {
	wasAsking := op.isAsking
	op.target, op.isAsking, op.action = nil, false, noRetry
	switch err := op.Cmd.Err(); {
	case !hasFailed(op.Cmd):
	case n == nil || !rediserr.IsReply(err):
		op.action = r.classifyFailure(op, err)
	default:
		op.action = r.classifyErrorReply(ctx, op, n, wasAsking)
	}
}

// classifyFailure handles an op that got no reply.
func (r *Router) classifyFailure(op *Op, err error) retryAction {
	switch {
	case errors.Is(err, rediserr.ErrPoolExhausted) && op.isIsolated:
		op.isIsolated = false
		return retryNow
	case errors.Is(err, rediserr.ErrPoolExhausted):
		r.Count("pool.exhausted", 1)
		if isLogDue(&r.exhaustionLogged) {
			r.Logger().Warn("redis pool exhausted", "cause", err)
		}
	case errors.Is(err, rediserr.ErrOutcomeUnknown):
		isRead := op.traits.Has(command.Read)
		if isRead {
			op.Cmd.SetErr(rediserr.AsReadError(err))
		}
		op.Resent = op.Resent || !isRead
		op.isIsolated = !errors.Is(err, rediserr.ErrTimeout)
		if (isRead || op.Replay) && !Permanent(err) {
			return retryAfterBackoff
		}
	case Permanent(err):
	case errors.Is(err, rediserr.ErrUnavailable), errors.Is(err, rediserr.ErrClosed):
		return retryAfterBackoff // a closed node may only have left the topology
	}
	return noRetry
}

func (r *Router) classifyErrorReply(ctx context.Context, op *Op, n *node.Node, wasAsking bool) retryAction {
	err := op.Cmd.Err()
	code, text, _ := strings.Cut(err.Error(), " ")
	rejection := node.ClassifyRejection(err)
	if rejection == node.Demoted {
		n.ReportDemotion()
	}
	if rejection == node.Demoted || rejection == node.NotReady {
		r.Refresh()
	}
	if rejection != node.NotRejected && op.traits.Has(command.Wait) {
		return noRetry // on another connection it would not cover the earlier writes
	}
	// A script that followed an ASK is known to be in a migrating slot.
	isConfirmed := wasAsking && rejection == node.Migrating
	if rejection != node.NotRejected && !isConfirmed && mayBeFromScript(ctx, op, n) {
		op.Cmd.SetErr(rediserr.WithKind(err, rediserr.ErrOutcomeUnknown))
		return noRetry
	}
	switch rejection {
	case node.Demoted:
		return retryAfterBackoff
	case node.NotReady:
		op.canReadReplica = false
		op.Cmd.SetErr(rediserr.WithKind(err, rediserr.ErrUnavailable))
		return retryAfterBackoff
	case node.Migrating:
		return retryAfterMigration
	case node.Moved, node.Ask:
		return r.followRedirect(op, n, rejection == node.Ask, text)
	case node.NotRejected:
	}

	switch code {
	case "NOSCRIPT":
		if args := op.Cmd.Args(); op.Script != "" && args[0] != "eval" {
			args[0], args[1] = "eval", op.Script
			return retryNow
		}
	case "NOAUTH", "WRONGPASS", "NOPERM":
		op.Cmd.SetErr(rediserr.WithKind(err, rediserr.ErrDenied))
	case "WRONGTYPE":
		op.Cmd.SetErr(rediserr.WithKind(err, rediserr.ErrWrongType))
	case "CROSSSLOT":
		op.Cmd.SetErr(rediserr.WithKind(err, rediserr.ErrCrossSlot))
	}
	return noRetry
}

// mayBeFromScript reports whether the rejection in op may have come from inside a script that is not safe to replay.
// A script can return any text, so the rejection counts only if n also rejects a call that runs nothing.
func mayBeFromScript(ctx context.Context, op *Op, n *node.Node) bool {
	if !op.traits.Has(command.Script) || op.Replay {
		return false
	}
	probe := command.NewScriptProbe(ctx, op.Cmd)
	n.Send(ctx, []redis.Cmder{probe}, &node.SendOptions{})
	return !rediserr.IsReply(probe.Err()) || node.ClassifyRejection(probe.Err()) == node.NotRejected
}

// followRedirect routes op by a MOVED or ASK reply from source. location is the reply's slot and address.
func (r *Router) followRedirect(op *Op, source *node.Node, isAsk bool, location string) retryAction {
	if !r.clustered {
		op.Cmd.SetErr(rediserr.WithKind(op.Cmd.Err(), rediserr.ErrWrongMode))
		return noRetry
	}
	slotText, addr, _ := strings.Cut(location, " ")
	target, err := r.nodes.get(topology.ResolveAddr(addr, source.Addr()))
	if err != nil {
		op.Cmd.SetErr(err)
		return noRetry
	}
	if slot, err := strconv.Atoi(slotText); err == nil && !isAsk {
		r.recordMove(slot, target)
	}
	if op.redirectCount++; op.redirectCount > r.config.Cluster.MaxRedirects {
		if r.config.Cluster.MaxRedirects == 0 {
			return noRetry
		}
		op.redirectCount = 0 // two nodes redirect to each other until both know of the move
		return retryAfterMigration
	}
	op.target, op.isAsking = target, isAsk
	return retryNow
}

// setFinalError adds to the error of op's last attempt why no other follows.
func (r *Router) setFinalError(ctx context.Context, op *Op) {
	err := op.Cmd.Err()
	switch {
	case !hasFailed(op.Cmd), op.action == noRetry && errors.Is(err, rediserr.ErrWrongType):
		return
	case op.action == noRetry:
	case ctx.Err() != nil && !errors.Is(err, ctx.Err()):
		err = rediserr.WithKind(err, ctx.Err())
	case r.closed.Load():
		err = rediserr.WithKind(err, rediserr.ErrClosed)
	case op.action == retryAfterMigration || rediserr.IsReply(err):
		err = rediserr.WithKind(err, rediserr.ErrUnavailable)
	}
	if op.Resent && !errors.Is(err, rediserr.ErrOutcomeUnknown) {
		err = &unknownOutcomeError{err}
	}
	op.Cmd.SetErr(err)
}
