package router

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/command"
	"github.com/rediboot/rediboot/internal/keys"
	"github.com/rediboot/rediboot/internal/node"
)

// Pipeline runs a pipeline of the application, in order for each node. Read-from applies if it holds only reads.
func (r *Router) Pipeline(ctx context.Context, cmds []redis.Cmder) error {
	ops := r.buildOps(cmds)
	if r.reads != nil && !slices.ContainsFunc(ops, func(op *Op) bool { return !op.traits.Has(command.Data) }) {
		r.pinReads(ctx, ops)
	}
	r.runOps(ctx, ops, Options{isOrdered: true})
	return node.PipelineError(cmds)
}

// buildOps routes each keyless command with the keyed one before it, or else with the first. Any node can PUBLISH.
func (r *Router) buildOps(cmds []redis.Cmder) []*Op {
	storage, ops := make([]Op, len(cmds)), make([]*Op, len(cmds))
	key, hasKey := "", false
	for i, cmd := range cmds {
		op := &storage[i]
		op.Cmd, op.traits, ops[i] = cmd, command.Of(cmd), op
		if r.clustered && !op.traits.Has(command.Keyless) && cmd.Name() != "publish" {
			key = command.Key(cmd)
			for j := 0; !hasKey && j < i; j++ {
				storage[j].Key = key
			}
			hasKey = true
		}
		op.Key = key
	}
	for _, op := range ops {
		op.isKeyless = !hasKey
	}
	return ops
}

// pinReads selects one node for each shard. A resend goes to the master.
func (r *Router) pinReads(ctx context.Context, ops []*Op) {
	if r.layout.Load() == nil {
		return
	}
	nodeByShard := map[*shard]*node.Node{}
	for _, op := range ops {
		if s, err := r.shardFor(ctx, op.Key); err == nil {
			if nodeByShard[s] == nil {
				nodeByShard[s] = r.reads.selectNode(s)
			}
			op.target = nodeByShard[s]
		}
	}
}

func (op *Op) isWrite() bool { return !op.traits.Has(command.Read | command.Wait) }

// cancelRetry makes the present result of op final.
func (r *Router) cancelRetry(ctx context.Context, op *Op) {
	r.setFinalError(ctx, op)
	op.action = noRetry
}

// preserveOrder changes the actions of one node's ops, so that no resend is reordered with a command that it could affect.
// A command is not resent if a later write to its slot may have run. The reads behind a resent command are repeated.
func (r *Router) preserveOrder(ctx context.Context, ops []*Op) {
	if !slices.ContainsFunc(ops, func(op *Op) bool { return op.action != noRetry }) {
		return
	}
	isStateful := slices.ContainsFunc(ops, func(op *Op) bool { return op.traits.Has(command.Stateful) })
	hasFinalOp := slices.ContainsFunc(ops, func(op *Op) bool { return op.action == noRetry })
	isWritten := map[int]bool{} // by slot; off a cluster every key is empty
	for i, op := range slices.Backward(ops) {
		switch slot := keys.Slot(op.Key); {
		case op.action == noRetry:
			isWritten[slot] = isWritten[slot] || op.isWrite()
		case isStateful && hasFinalOp, // a resend would lack the connection state that the others set
			op.action == retryAfterBackoff && isWritten[slot],
			op.action == retryAfterMigration && isOvertaken(op, ops[i+1:]):
			r.cancelRetry(ctx, op)
		}
	}
	r.keepWaitWithWrites(ctx, ops)
	isDelayed := map[int]bool{}
	for _, op := range ops {
		switch slot := keys.Slot(op.Key); {
		case op.action > retryNow:
			isDelayed[slot] = true
		case op.action == retryNow && isDelayed[slot]:
			op.target, op.isAsking = nil, false // it must not follow its redirect ahead of the delayed command
		case op.action == noRetry && op.traits.Has(command.Read) && isDelayed[slot] && !isWritten[slot]:
			op.action = retryNow
		}
	}
}

// isOvertaken reports whether one of laterOps has written to a key of op.
func isOvertaken(op *Op, laterOps []*Op) bool {
	return slices.ContainsFunc(laterOps, func(later *Op) bool {
		return later.action == noRetry && later.isWrite() && (command.HasArg(op.Cmd, later.Key) || command.HasArg(later.Cmd, op.Key))
	})
}

// keepWaitWithWrites resends the writes and WAITs of ops all together or not at all.
// WAIT reports only on its own connection, so apart from the writes it would confirm what it has not seen.
func (r *Router) keepWaitWithWrites(ctx context.Context, ops []*Op) {
	if !slices.ContainsFunc(ops, func(op *Op) bool { return op.traits.Has(command.Wait) }) {
		return
	}
	index := slices.IndexFunc(ops, (*Op).isWrite)
	if index < 0 {
		return
	}
	first := ops[index]
	canResend := first.action != noRetry && !slices.ContainsFunc(ops, func(op *Op) bool {
		return op.isWrite() && (op.action == noRetry || op.target != first.target)
	})
	for _, op := range ops {
		switch {
		case op.traits.Has(command.Wait) && canResend:
			op.action, op.target, op.Resent = retryNow, first.target, false
		case !op.traits.Has(command.Read) && !canResend:
			r.cancelRetry(ctx, op)
		}
	}
}
