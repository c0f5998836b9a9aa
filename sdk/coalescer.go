package sdk

import (
	"context"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/resp"
	"github.com/rediboot/rediboot/internal/router"
)

// Coalescer lets concurrent calls share one command, and gives each its own result.
// If the shared command fails as a whole, each call is resent by itself, so calls
// must be read-only or idempotent. Behind a sharding proxy, only calls with the same key share a command.
type Coalescer[In, Out any] struct {
	coalescer *router.Coalescer[Call[In, Out]]
}

// Call is one caller's part in a shared command.
type Call[In, Out any] struct {
	In  In
	Out Out
	// Err is what the caller gets. ParseReply finds it nil, or set if too few replicas
	// acknowledged the command, and may clear it for a call that wrote nothing.
	Err error

	wasSent bool
}

// CoalescerConfig says how calls become one command.
type CoalescerConfig[In, Out any] struct {
	// BuildCommand returns the one command for calls, whose keys share a cluster slot.
	BuildCommand func(calls []*Call[In, Out]) SharedCommand
	// ParseReply sets the result of each call. It runs only if the command succeeded.
	ParseReply func(reply Values, calls []*Call[In, Out])
	// ByKey combines only calls with the same key.
	ByKey bool
	// GetGroup, if set, combines only calls with the same number. Lower groups are sent first.
	GetGroup func(in *In) int
	// GetReadID, if set, merges equal reads: concurrent calls with the same key, group and ID
	// are sent once, and each gets a copy of that Out.
	GetReadID func(in *In) string
	// MinCalls is the fewest calls that share a command. MaxCalls is the most, and defaults to 256.
	MinCalls, MaxCalls int
	// Replication applies to the calls of [Coalescer.DoReplicated].
	Replication *Replication
}

// SharedCommand is the command that a [Coalescer] sends. Append to its Args. A
// *string argument is sent as its text, and needs no allocation.
type SharedCommand struct {
	Args []any
	// Scalar says that the reply is one value. Otherwise it must be a flat array.
	Scalar bool

	script *Script
}

// NewSharedCommand returns a call of s, to whose Args the caller appends keyCount
// keys and then about argCount arguments. s must be ReadOnly or Idempotent.
func (s *Script) NewSharedCommand(keyCount, argCount int) SharedCommand {
	return SharedCommand{Args: s.newArgs(keyCount, argCount), script: s}
}

// Values is a reply of strings, integers and nulls. It is valid only inside ParseReply; its strings stay valid.
type Values struct{ items []resp.Reply }

// Len returns the number of values.
func (v Values) Len() int { return len(v.items) }

// Text returns the value at index as text, which is empty for a null.
func (v Values) Text(index int) string { return v.items[index].Text }

// Int returns the value at index as an integer, or 0 if it is not one.
func (v Values) Int(index int) int64 {
	number, _ := strconv.ParseInt(v.items[index].Text, 10, 64)
	return number
}

// IsNull reports whether the value at index is null.
func (v Values) IsNull(index int) bool { return v.items[index].Kind == resp.Null }

// NewCoalescer returns a Coalescer for the commands that config builds.
func NewCoalescer[In, Out any](rt *Runtime, config CoalescerConfig[In, Out]) *Coalescer[In, Out] {
	spec := router.CoalescerSpec[Call[In, Out]]{
		ByKey: config.ByKey, MinItems: config.MinCalls, MaxItems: config.MaxCalls, Acks: config.Replication.getAcks(),
		BuildCommand: func(ctx context.Context, calls []*Call[In, Out]) router.Op {
			for _, call := range calls {
				if call.wasSent {
					rt.resendCount.Add(1)
				}
				call.wasSent = true
			}
			return config.BuildCommand(calls).newOp(ctx)
		},
		ParseReply: func(op *router.Op, calls []*Call[In, Out]) {
			if op.Resent {
				rt.resendCount.Add(1)
			}
			for _, call := range calls {
				call.Err = op.Unacked
			}
			config.ParseReply(getValues(op.Cmd), calls)
		},
	}
	if config.GetGroup != nil {
		spec.Group = func(call *Call[In, Out]) int { return config.GetGroup(&call.In) }
	}
	if config.GetReadID != nil {
		spec.ReadID = func(call *Call[In, Out]) string { return config.GetReadID(&call.In) }
	}
	return &Coalescer[In, Out]{router.NewCoalescer(rt.router, spec)}
}

func (c SharedCommand) newOp(ctx context.Context) (op router.Op) {
	if c.script != nil {
		op.Script = c.script.source
	}
	if c.Scalar {
		op.Cmd = redis.NewCmd(ctx, c.Args...)
	} else {
		op.Cmd = resp.NewList(ctx, c.Args)
	}
	return op
}

func getValues(cmd redis.Cmder) Values {
	if list, ok := cmd.(*resp.List); ok {
		return Values{list.Items()}
	}
	switch value := cmd.(*redis.Cmd).Val().(type) {
	case nil:
		return Values{[]resp.Reply{{Kind: resp.Null}}}
	case string:
		return Values{[]resp.Reply{{Text: value, Kind: resp.Bulk}}}
	default:
		return Values{[]resp.Reply{{Text: fmt.Sprint(value), Kind: resp.Integer}}}
	}
}

// Do runs one call on the master of key.
func (c *Coalescer[In, Out]) Do(ctx context.Context, key string, in In) (Out, error) {
	return c.do(ctx, key, in, false)
}

// DoReplicated is Do for a write that the config's Replication must acknowledge.
// If too few replicas do, the error is factory.ErrUnacknowledged, and the master has the write.
func (c *Coalescer[In, Out]) DoReplicated(ctx context.Context, key string, in In) (Out, error) {
	return c.do(ctx, key, in, true)
}

func (c *Coalescer[In, Out]) do(ctx context.Context, key string, in In, replicated bool) (out Out, _ error) {
	call := router.Call[Call[In, Out]]{Item: Call[In, Out]{In: in}, Key: key, Acked: replicated}
	if err := c.coalescer.Do(ctx, &call); err != nil {
		return out, err
	}
	return call.Item.Out, call.Item.Err
}
