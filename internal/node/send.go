package node

import (
	"context"
	"os"
	"reflect"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/resp"
)

// A larger call takes the exclusive route, because it would delay the other calls of a pipeline.
const (
	maxPipelinedSize     = 32 << 10
	maxPipelinedCommands = 256
)

// Route selects the connection of a call.
type Route uint8

const (
	// Pipelined shares a connection with other calls if the commands allow it, and otherwise acts as Exclusive.
	Pipelined Route = iota
	// Exclusive borrows a pooled connection for one round trip.
	Exclusive
	// Blocking borrows a pooled connection for as long as the server blocks.
	Blocking
	// Reserved borrows one of the connections outside the pool, which application load cannot take.
	Reserved
)

// SendOptions configure one Send.
type SendOptions struct {
	Route Route
	// StartTime, if set, is when the caller began to wait. The timeout runs from it.
	StartTime time.Time
	// Trailer follows the commands on their connection. BlockTimeout is how long the server may block on it.
	// Pipelined calls with equal trailers share one.
	Trailer      []redis.Cmder
	BlockTimeout time.Duration
	// DiscardConn closes the connection afterwards. It needs a route other than Pipelined, as does Transaction.
	DiscardConn bool
	// Transaction wraps the commands in MULTI and EXEC, and Asking sends ASKING before MULTI.
	Transaction, Asking bool
}

// Send runs cmds in order on one connection, and stores each result in its command. It does not use cmds after it returns.
func (n *Node) Send(ctx context.Context, cmds []redis.Cmder, options *SendOptions) {
	err := ctx.Err()
	if err == nil && !options.StartTime.IsZero() && time.Since(options.StartTime) > n.getCallTimeout(options) {
		err = n.newTimeoutError(false)
	}
	if err != nil {
		Fail(cmds, err)
		Fail(options.Trailer, err)
		return
	}
	p, size := n.selectPipeline(cmds, options)
	if p == nil {
		n.sendExclusive(ctx, cmds, options)
		return
	}
	b, index, err := p.send(ctx, cmds, size, options)
	if err != nil {
		Fail(cmds, err)
		Fail(options.Trailer, err)
		return
	}
	n.decodeReplies(b, index, cmds)
	n.decodeReplies(b, len(b.slots)-len(options.Trailer), options.Trailer)
}

// selectPipeline returns the pipeline for cmds and their encoded size, or nil if they need the exclusive route.
func (n *Node) selectPipeline(cmds []redis.Cmder, options *SendOptions) (p *pipeline, size int) {
	if options.Route != Pipelined || !n.canPipeline {
		return nil, 0
	}
	p = &n.commandPipeline
	for _, cmd := range cmds {
		args := cmd.Args()
		commandSize, isEncodable := resp.EstimateSize(args)
		if !isEncodable || !isDecodable(cmd) {
			return nil, 0
		}
		if size += commandSize; size <= maxPipelinedSize && n.largeReplies.contains(args) {
			p = &n.largeReplyPipeline
		}
	}
	switch {
	case options.BlockTimeout > 0:
		return &n.ackPipeline, size
	case size > maxPipelinedSize || len(cmds) > maxPipelinedCommands:
		return nil, 0
	}
	return p, size
}

// isDecodable reports whether cmd can get its result from a reply that was read without it.
func isDecodable(cmd redis.Cmder) bool {
	switch cmd.(type) {
	case *redis.StringCmd, *redis.StatusCmd, *redis.IntCmd, *redis.Cmd, *redis.BoolCmd, *redis.SliceCmd, *resp.List:
		return true
	case *redis.RawCmd: // resp.Reply does not keep the encoding of a null
		return false
	}
	// go-redis marks with NoRetry the commands that write into the caller's buffer or stream.
	cmdType := reflect.TypeOf(cmd)
	return cmdType.Kind() == reflect.Pointer && !cmd.NoRetry() &&
		cmdType.Elem().PkgPath() == reflect.TypeFor[redis.Cmd]().PkgPath()
}

// decodeReplies stores the replies from b.slots[index:] in cmds.
// It runs on the caller's goroutine, so a reply of the wrong type affects no other call.
func (n *Node) decodeReplies(b *batch, index int, cmds []redis.Cmder) {
	for i, cmd := range cmds {
		if b.answeredCount == 0 || index+i >= b.answeredCount {
			cmd.SetErr(b.err)
			continue
		}
		reply := b.slots[index+i].reply
		n.largeReplies.record(cmd.Args(), len(reply.Text))
		n.decoder.Decode(cmd, reply)
	}
}

// getCallTimeout returns the time limit of a call. One with a blocking trailer may first wait for another.
func (n *Node) getCallTimeout(options *SendOptions) time.Duration {
	return n.timeout + 2*options.BlockTimeout
}

func (n *Node) newTimeoutError(isSent bool) error {
	return &rediserr.Transport{Addr: n.Addr(), Sent: isSent, Cause: os.ErrDeadlineExceeded}
}

// Fail sets err on every command.
func Fail(cmds []redis.Cmder, err error) {
	for _, cmd := range cmds {
		cmd.SetErr(err)
	}
}
