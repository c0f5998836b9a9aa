package node

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/resp"
	"github.com/rediboot/rediboot/pool"
)

// maxExclusiveWaits limits the pooled connections that WAIT can block where the ack pipeline cannot be used.
const maxExclusiveWaits = 4

// sendExclusive runs callCmds and the trailer through go-redis, on a connection that no other call uses meanwhile.
func (n *Node) sendExclusive(ctx context.Context, callCmds []redis.Cmder, options *SendOptions) {
	cmds, discardConn := slices.Concat(callCmds, options.Trailer), options.DiscardConn // the copy keeps callCmds off the heap
	if options.BlockTimeout > 0 && options.Route != Reserved {
		select {
		case n.waitSlots <- struct{}{}:
			defer func() { <-n.waitSlots }()
		case <-ctx.Done():
			Fail(cmds, ctx.Err())
			return
		case <-time.After(n.getCallTimeout(options)):
			Fail(cmds, n.newTimeoutError(false))
			return
		}
	}
	if options.Route != Blocking {
		n.health.startedCount.Add(1)
		defer n.health.endedCount.Add(1)
	}
	if n.config.Adopted != nil {
		if options.Route != Reserved || !n.isAdoptedPoolFull(ctx) {
			n.sendAdopted(ctx, cmds, options)
			return
		}
		discardConn = true // only a new dial follows a failover client to its present master
	}
	lease, err := n.borrowConn(ctx, options.Route)
	if err != nil {
		Fail(cmds, err)
		return
	}
	defer lease.Destroy() // no effect after Release
	c := lease.Conn()

	c.socket.extraTimeout = options.BlockTimeout
	if options.Route == Blocking {
		c.socket.isBlocked.Store(true)
		// go-redis knows the timeout only of a single typed command.
		if _, isUntyped := cmds[0].(*redis.Cmd); isUntyped || len(cmds) > 1 {
			c.socket.extraTimeout = noReadDeadline
		}
	}
	isReusable := n.runExchange(ctx, c.socket, cmds, func() {
		if slices.ContainsFunc(cmds, runsCallerCode) {
			c.run(ctx, cmds, options) // a panic belongs to the caller
		} else {
			runRecovered(cmds, func() { c.run(ctx, cmds, options) })
		}
	})
	// A rejected MULTI or EXEC fails every command, and may leave the transaction open.
	if isReusable && !discardConn && (!options.Transaction || slices.ContainsFunc(cmds, hasSucceeded)) {
		c.socket.extraTimeout = 0
		c.socket.isBlocked.Store(false)
		lease.Release()
	}
}

// runsCallerCode reports whether encoding or decoding cmd may call a method of the caller's, such as MarshalBinary.
func runsCallerCode(cmd redis.Cmder) bool {
	_, isEncodable := resp.EstimateSize(cmd.Args())
	return !isEncodable || !isDecodable(cmd)
}

// runRecovered makes a panic in a hook or an option the error of cmds, because the caller may be a background goroutine.
func runRecovered(cmds []redis.Cmder, run func()) {
	var err error
	defer func() {
		if err != nil {
			Fail(cmds, err)
		}
	}()
	defer rediserr.RecoverPanic(&err)
	run()
}

func hasSucceeded(cmd redis.Cmder) bool { return cmd.Err() == nil || errors.Is(cmd.Err(), redis.Nil) }

func (n *Node) borrowConn(ctx context.Context, route Route) (pool.Lease[*conn], error) {
	switch route {
	case Blocking:
		return n.pool.AcquireLong(ctx)
	case Reserved:
		return n.reservedPool.Acquire(ctx)
	default:
		return n.pool.Acquire(ctx)
	}
}

func (c *conn) run(ctx context.Context, cmds []redis.Cmder, options *SendOptions) {
	if !options.Transaction {
		processCommands(ctx, c.pinned, cmds)
		return
	}
	if options.Asking {
		_ = c.pinned.Do(ctx, "asking") // a failure shows in the replies that follow
	}
	execPipeline(ctx, c.pinned.TxPipeline(), cmds)
}

// processor is a go-redis client or connection.
type processor interface {
	Process(ctx context.Context, cmd redis.Cmder) error
	Pipeline() redis.Pipeliner
}

func processCommands(ctx context.Context, client processor, cmds []redis.Cmder) {
	if len(cmds) > 1 {
		execPipeline(ctx, client.Pipeline(), cmds)
		return
	}
	cmds[0].SetErr(nil) // go-redis's JSON commands would return an earlier attempt's error, with their reply unread
	_ = client.Process(ctx, cmds[0])
}

func execPipeline(ctx context.Context, pipeliner redis.Pipeliner, cmds []redis.Cmder) {
	Fail(cmds, nil) // go-redis keeps an earlier attempt's error
	_ = pipeliner.BatchProcess(ctx, cmds...)
	_, _ = pipeliner.Exec(ctx)
}

// runExchange calls run, which sends cmds on s, and closes s if ctx ends first. It reports whether s is reusable.
func (n *Node) runExchange(ctx context.Context, s *socket, cmds []redis.Cmder, run func()) bool {
	s.hasWritten.Store(false)
	stop := func() bool { return true }
	if ctx.Done() != nil {
		stop = context.AfterFunc(ctx, s.abort)
		defer stop() // after a panic
	}
	run()
	isOpen := stop()
	return n.classifyErrors(ctx, cmds, s.hasWritten.Load()) && isOpen
}

// classifyErrors rewrites the errors of the commands that got no reply, and reports whether the connection is reusable.
func (n *Node) classifyErrors(ctx context.Context, cmds []redis.Cmder, isSent bool) bool {
	isReusable := true
	var noReplyErr error
	for i, cmd := range cmds {
		err := cmd.Err()
		switch {
		case err == nil:
		case err == redis.Nil: //nolint:errorlint // go-redis never wraps it
			if !isNilTopLevel(cmd) {
				Fail(cmds[i+1:], &rediserr.Transport{Addr: n.Addr(), Sent: true, Cause: errProtocolDesync})
				return false
			}
		case !isSent && strings.HasPrefix(err.Error(), "redis: Conn is in a bad state"): // from an earlier failure
			Fail(cmds, &rediserr.Transport{Addr: n.Addr(), Cause: errClosedWhileIdle})
			return false
		case rediserr.IsReply(err):
			isReusable = isReusable && ClassifyRejection(err) != Demoted
		case noReplyErr != nil:
			cmd.SetErr(noReplyErr)
		case ctx.Err() != nil && !isSent:
			noReplyErr = ctx.Err()
			cmd.SetErr(noReplyErr)
		case ctx.Err() != nil:
			noReplyErr = &rediserr.Transport{Addr: n.Addr(), Sent: true, Cause: ctx.Err()}
			cmd.SetErr(noReplyErr)
		case errors.Is(err, rediserr.ErrPanic):
			noReplyErr = &rediserr.Transport{Addr: n.Addr(), Sent: isSent, Cause: err}
			cmd.SetErr(noReplyErr)
		case isNetworkError(err):
			noReplyErr = n.recordFailure(err, isSent)
			cmd.SetErr(noReplyErr)
		case !isSent:
			return false // an argument that cannot be encoded
		default:
			// The reply does not match the type of cmd, and the later replies were not read.
			noReplyErr = &rediserr.Transport{Addr: n.Addr(), Sent: true, Cause: errProtocolDesync}
			if len(cmds) > 1 {
				cmd.SetErr(rediserr.WithKind(err, rediserr.ErrOutcomeUnknown))
			}
		}
	}
	if noReplyErr == nil {
		n.recordSuccess()
	}
	return isReusable && noReplyErr == nil
}

var errProtocolDesync = errors.New("an earlier reply on the connection could not be parsed")

func isNetworkError(err error) bool {
	_, isNetError := errors.AsType[net.Error](err)
	return isNetError || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, io.ErrClosedPipe) || errors.Is(err, redis.ErrClosed)
}

// isNilTopLevel reports whether redis.Nil from cmd means that the whole reply was null.
// The other parsers of go-redis also return it for a null element, and leave the rest of the reply unread.
func isNilTopLevel(cmd redis.Cmder) bool {
	switch cmd.GetCmdType() {
	case redis.CmdTypeString, redis.CmdTypeGeneric, redis.CmdTypeStatus, redis.CmdTypeInt, redis.CmdTypeUint,
		redis.CmdTypeBool, redis.CmdTypeFloat, redis.CmdTypeDuration, redis.CmdTypeSlice, redis.CmdTypeStringSlice,
		redis.CmdTypeXStreamSlice, redis.CmdTypeKeyValues, redis.CmdTypeZWithKey, redis.CmdTypeZSliceWithKey,
		redis.CmdTypeRankWithScore, redis.CmdTypeJSON, redis.CmdTypeJSONSlice, redis.CmdTypeIntPointerSlice,
		redis.CmdTypeMapStringInterface:
		return true
	}
	return false
}
