package node

import (
	"context"
	"errors"
	"net"
	"reflect"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/resp"
)

// ErrAdoptedClosed reports that the application closed the client that it gave to the factory.
var ErrAdoptedClosed = rediserr.WithKind(errors.New("the adopted redis client is closed"), rediserr.ErrClosed)

// commandCopy is sent in place of a command, so that nothing uses the original after its caller has left.
type commandCopy struct {
	redis.Cmder
	args []any
}

func (c *commandCopy) Args() []any { return c.args }

// NoRetry stops go-redis from resending the command, whatever the options of the client.
func (*commandCopy) NoRetry() bool { return true }

// getResultStruct returns the go-redis struct that holds the result of cmd.
func getResultStruct(cmd redis.Cmder) reflect.Value {
	switch cmd := cmd.(type) {
	case *resp.List:
		return getResultStruct(cmd.SliceCmd)
	case *commandCopy:
		return getResultStruct(cmd.Cmder)
	}
	return reflect.ValueOf(cmd).Elem()
}

func copyCommand(cmd redis.Cmder) redis.Cmder {
	original := getResultStruct(cmd)
	clone := reflect.New(original.Type())
	clone.Elem().Set(original)
	args := slices.Clone(cmd.Args())
	for i, arg := range args {
		switch arg := arg.(type) {
		case []byte:
			args[i] = string(arg)
		case *string:
			if arg != nil {
				args[i] = *arg
			}
		}
	}
	return &commandCopy{Cmder: clone.Interface().(redis.Cmder), args: args}
}

// isAdoptedPoolFull reports whether the application's load has taken every connection of its client.
func (n *Node) isAdoptedPoolFull(ctx context.Context) bool {
	client, err := n.config.Adopted(ctx, false)
	if err != nil {
		return false
	}
	stats := client.PoolStats()
	return int(stats.TotalConns)-int(stats.IdleConns) >= client.Options().PoolSize
}

// sendAdopted sends through the application's client. go-redis ignores cancellation, so it runs on another goroutine.
func (n *Node) sendAdopted(ctx context.Context, cmds []redis.Cmder, options *SendOptions) {
	client, err := n.config.Adopted(ctx, n.State() == Disconnected)
	switch {
	case n.isClosed.Load():
		Fail(cmds, rediserr.ErrClosed)
		return
	case ctx.Err() != nil:
		Fail(cmds, ctx.Err())
		return
	case errors.Is(err, redis.ErrClosed):
		Fail(cmds, n.recordAdoptedClosed())
		return
	case err != nil:
		Fail(cmds, n.recordFailure(err, false))
		return
	}

	copies := make([]redis.Cmder, len(cmds))
	for i, cmd := range cmds {
		copies[i] = copyCommand(cmd)
	}
	sender := client
	if timeout := client.Options().ReadTimeout; options.BlockTimeout > 0 && timeout > 0 {
		sender = client.WithTimeout(timeout + options.BlockTimeout)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		runRecovered(copies, func() { processCommands(context.WithoutCancel(ctx), sender, copies) })
	}()
	select {
	case <-ctx.Done():
		Fail(cmds, &rediserr.Transport{Addr: n.Addr(), Sent: true, Cause: ctx.Err()})
		return
	case <-done:
	}

	for i, cmd := range cmds {
		getResultStruct(cmd).Set(getResultStruct(copies[i]))
	}
	err = cmds[0].Err()
	opErr, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, redis.ErrPoolTimeout), errors.Is(err, redis.ErrPoolExhausted):
		Fail(cmds, rediserr.WithKind(err, rediserr.ErrPoolExhausted))
	case errors.Is(err, redis.ErrClosed) && n.isAdoptedClosed(ctx, client):
		Fail(cmds, n.recordAdoptedClosed())
	case opErr != nil && opErr.Op == "dial", errors.Is(err, redis.ErrClosed):
		Fail(cmds, n.recordFailure(wrapDialTimeout(err), false))
	default:
		n.classifyErrors(ctx, cmds, true)
	}
}

// isAdoptedClosed reports whether closedClient has no replacement. An open cluster client also closes node clients.
func (n *Node) isAdoptedClosed(ctx context.Context, closedClient *redis.Client) bool {
	client, err := n.config.Adopted(ctx, true)
	return client == closedClient || errors.Is(err, redis.ErrClosed)
}

func (n *Node) recordAdoptedClosed() error {
	n.setState(Disconnected, ErrAdoptedClosed)
	return ErrAdoptedClosed
}
