package router

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/command"
	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
)

// Transaction runs cmds between MULTI and EXEC. It is resent only if the server ran none of them.
func (r *Router) Transaction(ctx context.Context, cmds []redis.Cmder) error {
	ops := r.buildOps(cmds)
	options := node.SendOptions{Route: node.Exclusive, Transaction: true}
	for _, op := range ops {
		if err := r.SameSlot(ops[0].Key, op.Key); err != nil {
			node.Fail(cmds, err)
			return err
		}
		options.DiscardConn = options.DiscardConn || op.traits.Has(command.Stateful)
		op.traits &= command.Script // a read inside a transaction cannot be resent by itself
	}

	routingOp, action := ops[0], noRetry
	r.runWithRetries(ctx, new(retryState), func(bool) (retryAction, error) {
		n, err := r.routeOp(ctx, routingOp, nil)
		if options.Asking = routingOp.isAsking; err != nil {
			node.Fail(cmds, err)
		} else {
			n.Send(ctx, cmds, &options)
		}
		hasRun := false
		action = noRetry
		for _, op := range ops {
			op.isAsking = options.Asking
			r.classifyResult(ctx, op, n)
			if op.action > action {
				action, routingOp = op.action, op
			}
			hasRun = hasRun || op.action == noRetry && !redis.IsExecAbortError(op.Cmd.Err())
		}
		if hasRun {
			action = noRetry
		}
		return action, routingOp.Cmd.Err()
	})
	if action == noRetry {
		return node.PipelineError(cmds)
	}
	r.setFinalError(ctx, routingOp)
	return routingOp.Cmd.Err()
}

// Watch runs fn in an optimistic transaction on a pooled connection. Only the WATCH before fn is ever resent.
func (r *Router) Watch(ctx context.Context, hooks []redis.Hook, fn func(*redis.Tx) error, watchedKeys ...string) error {
	if err := r.SameSlot(watchedKeys...); err != nil {
		return err
	}
	op := Op{Cmd: redis.NewStatusCmd(ctx, "watch"), traits: command.Read}
	if len(watchedKeys) > 0 {
		op.Key = watchedKeys[0]
	}
	var isStarted, isRedirected bool
	watchAndRun := func(tx *redis.Tx) error {
		if len(watchedKeys) > 0 {
			if err := tx.Watch(ctx, watchedKeys...).Err(); err != nil {
				return err
			}
		}
		isStarted = true
		return fn(tx)
	}
	r.runWithRetries(ctx, new(retryState), func(bool) (retryAction, error) {
		n, err := r.routeOp(ctx, &op, nil)
		if err == nil {
			isRedirected, err = watchOnNode(ctx, n, hooks, watchAndRun)
		}
		if op.Cmd.SetErr(err); isStarted {
			return noRetry, nil
		}
		op.isIsolated = false
		if r.classifyResult(ctx, &op, n); op.isAsking { // a transaction cannot follow a migrating key
			op.action, op.target = retryAfterMigration, nil
		}
		return op.action, err
	})
	switch {
	case !isStarted:
		r.setFinalError(ctx, &op)
	case isRedirected && rediserr.IsReply(op.Cmd.Err()):
		return redis.TxFailedErr // the keys moved after WATCH, and the caller's loop tries again
	}
	return op.Cmd.Err()
}

func watchOnNode(ctx context.Context, n *node.Node, hooks []redis.Hook, fn func(*redis.Tx) error) (isRedirected bool, _ error) {
	session, err := n.Borrow(ctx)
	if err != nil {
		return false, err
	}
	defer session.End(true) // after a panic
	err = session.Watch(ctx, hooks, fn)
	session.End(false)
	return session.Redirected(), err
}
