package router

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/command"
	"github.com/rediboot/rediboot/internal/node"
)

// Options configure Exec.
type Options struct {
	// Reserved uses the connections that application load cannot take.
	Reserved bool
	// Once follows redirects but makes no other retry.
	Once bool
	// Acks, if set, follows every attempt with a WAIT where replicas are required.
	Acks *Acks

	// isOrdered keeps a resend from changing what a later command of the same call read or wrote.
	isOrdered bool
	// pinnedNode, if set, receives every attempt.
	pinnedNode *node.Node
	// startTime, if set, is when the callers began to wait.
	startTime time.Time
}

// Do runs op on its master and returns the error of op.Cmd.
func (r *Router) Do(ctx context.Context, op *Op) error { return r.DoWithOptions(ctx, op, Options{}) }

// DoWithOptions is Exec for one op. It returns the error of op.Cmd.
func (r *Router) DoWithOptions(ctx context.Context, op *Op, options Options) error {
	op.traits = command.Of(op.Cmd)
	return r.runOp(ctx, op, &options, new(retryState))
}

// Exec runs ops on their masters, as one pipeline for each node, and stores each result in its op.
func (r *Router) Exec(ctx context.Context, ops []Op, options Options) {
	if len(ops) == 1 {
		_ = r.DoWithOptions(ctx, &ops[0], options)
		return
	}
	pending := make([]*Op, len(ops))
	for i := range ops {
		pending[i] = new(ops[i]) // the copy keeps a single op off the heap
		pending[i].traits = command.Of(ops[i].Cmd)
	}
	r.runOps(ctx, slices.Clone(pending), options)
	for i, op := range pending {
		ops[i] = *op
	}
}

// Process runs a command of the application, with read-from applied. A keyless one goes to keylessNode, if that is set.
func (r *Router) Process(ctx context.Context, cmd redis.Cmder, traits command.Traits, keylessNode *node.Node) error {
	op, options := new(Op), new(Options)
	op.Cmd, op.traits, op.canReadReplica, op.isKeyless = cmd, traits, traits.Has(command.Data), traits.Has(command.Keyless)
	if op.isKeyless {
		options.pinnedNode = keylessNode
	} else if r.clustered {
		op.Key = command.Key(cmd)
	}
	return r.runOp(ctx, op, options, new(retryState))
}

// runOp and its callees take pointers, because a new goroutine pays for large stack frames by copying its stack.
func (r *Router) runOp(ctx context.Context, op *Op, options *Options, state *retryState) error {
	state.isDisabled = options.Once
	r.runWithRetries(ctx, state, func(isRetry bool) (retryAction, error) {
		if isRetry && !op.canResend() {
			return noRetry, nil
		}
		n, err := r.routeOp(ctx, op, options.pinnedNode)
		if err != nil {
			op.Cmd.SetErr(err)
		} else {
			r.sendOps(ctx, n, []*Op{op}, options)
		}
		r.classifyResult(ctx, op, n)
		return op.action, op.Cmd.Err()
	})
	r.setFinalError(ctx, op)
	return op.Cmd.Err()
}

// runOps overwrites pending.
func (r *Router) runOps(ctx context.Context, pending []*Op, options Options) {
	dropFinished := func(isFinished func(*Op) bool) {
		pending = slices.DeleteFunc(pending, func(op *Op) bool {
			if !isFinished(op) {
				return false
			}
			r.setFinalError(ctx, op)
			return true
		})
	}
	r.runWithRetries(ctx, &retryState{isDisabled: options.Once}, func(isRetry bool) (action retryAction, cause error) {
		dropFinished(func(op *Op) bool { return isRetry && !op.canResend() })
		r.sendGroups(ctx, r.groupByNode(ctx, pending), options)
		dropFinished(func(op *Op) bool { return op.action == noRetry || options.Once && op.action != retryNow })
		for _, op := range pending {
			if op.action > action {
				action, cause = op.action, op.Cmd.Err()
			}
		}
		return action, cause
	})
	dropFinished(func(*Op) bool { return true })
}

// routeOp returns the node for the next attempt of op.
func (r *Router) routeOp(ctx context.Context, op *Op, pinnedNode *node.Node) (*node.Node, error) {
	switch {
	case pinnedNode != nil:
		return pinnedNode, nil
	case op.target != nil:
		return op.target, nil
	}
	s, err := r.shardFor(ctx, op.Key)
	switch {
	case err != nil:
		return nil, err
	case op.canReadReplica && r.reads != nil:
		return r.reads.selectNode(s), nil
	case op.isKeyless && r.clustered && s.master.State() != node.Connected:
		for _, other := range r.layout.Load().shards {
			if other.master.State() == node.Connected {
				return other.master, nil
			}
		}
	}
	return s.master, nil
}

// nodeGroup is the ops of one attempt that go to one node. Ops without a route have a nil node, and already their error.
type nodeGroup struct {
	node *node.Node
	ops  []*Op
}

func (r *Router) groupByNode(ctx context.Context, ops []*Op) (groups []nodeGroup) {
	var discoveryErr error
	for i, op := range ops {
		var n *node.Node
		err := discoveryErr
		if err == nil {
			n, err = r.routeOp(ctx, op, nil)
		}
		if err != nil {
			op.Cmd.SetErr(err)
			if r.layout.Load() == nil {
				discoveryErr = err // or each op would wait for a discovery of its own
			}
		} else if i == 0 && !r.clustered {
			return []nodeGroup{{n, ops}}
		}
		index := slices.IndexFunc(groups, func(group nodeGroup) bool { return group.node == n })
		if index < 0 {
			index, groups = len(groups), append(groups, nodeGroup{n, make([]*Op, 0, min(len(ops)-i, 128))})
		}
		groups[index].ops = append(groups[index].ops, op)
	}
	return groups
}

// sendGroups sends the groups concurrently and classifies their results. A panic in any of them continues in the caller.
func (r *Router) sendGroups(ctx context.Context, groups []nodeGroup, options Options) {
	sendGroup := func(group nodeGroup) {
		if group.node != nil {
			r.sendOps(ctx, group.node, group.ops, &options)
		}
		for _, op := range group.ops {
			r.classifyResult(ctx, op, group.node)
		}
		if options.isOrdered {
			r.preserveOrder(ctx, group.ops)
		}
	}
	if len(groups) == 1 {
		sendGroup(groups[0])
		return
	}
	panicValues := make([]any, len(groups))
	var senders sync.WaitGroup
	for i, group := range groups {
		senders.Go(func() {
			defer func() { panicValues[i] = recover() }()
			sendGroup(group)
		})
	}
	senders.Wait()
	for _, value := range panicValues {
		if value != nil {
			panic(value)
		}
	}
}

// sendOps makes one attempt of ops on n.
func (r *Router) sendOps(ctx context.Context, n *node.Node, ops []*Op, options *Options) {
	sendOptions := new(node.SendOptions)
	sendOptions.StartTime = options.startTime
	cmds := prepareSend(ctx, ops, make([]redis.Cmder, 0, 1), sendOptions)
	if options.Reserved {
		sendOptions.Route = node.Reserved
	}
	if options.Acks == nil {
		n.Send(ctx, cmds, sendOptions)
		return
	}
	unacked := r.sendWithAcks(ctx, n, cmds, sendOptions, options.Acks)
	for _, op := range ops {
		op.Unacked = unacked
	}
}

// prepareSend appends the commands of ops to cmds, and selects their route.
func prepareSend(ctx context.Context, ops []*Op, cmds []redis.Cmder, options *node.SendOptions) []redis.Cmder {
	cmds = slices.Grow(cmds, len(ops))
	for _, op := range ops {
		if op.isAsking {
			cmds = append(cmds, redis.NewStatusCmd(ctx, "asking"))
		}
		cmds = append(cmds, op.Cmd)
		options.DiscardConn = options.DiscardConn || op.traits.Has(command.Stateful)
		if op.traits.Has(command.Blocking) {
			options.Route = node.Blocking
		} else if options.Route == node.Pipelined && (options.DiscardConn || op.isIsolated) {
			options.Route = node.Exclusive
		}
	}
	return cmds
}

// sendWithAcks returns why the required replicas did not acknowledge cmds, or nil.
func (r *Router) sendWithAcks(ctx context.Context, n *node.Node, cmds []redis.Cmder, options *node.SendOptions, acks *Acks) error {
	plan, err := r.planAcks(ctx, acks, n)
	if err != nil {
		node.Fail(cmds, err)
		return err
	}
	options.Trailer, options.BlockTimeout = plan.commands, plan.blockTimeout
	if options.Route == node.Exclusive && !options.DiscardConn && plan.blockTimeout > 0 {
		options.Route = node.Pipelined // isolated replays would each block a pooled connection
	}
	n.Send(ctx, cmds, options)
	return r.verifyAcks(&plan)
}
