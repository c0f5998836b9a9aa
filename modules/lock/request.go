package lock

import (
	"context"

	"github.com/rediboot/rediboot/sdk"
)

// status is a request's outcome. The values match those in lua/common.lua.
type status int8

const (
	statusOK        status = iota // the value is the fencing token, or the subscribers that a release reached
	statusBusy                    // the value is the holder's remaining milliseconds
	statusBehind                  // the value is the remaining milliseconds of the queue entry ahead
	statusWrongType               // the key is not a lock of this layout
	statusNotHeld                 // a release found no grant
)

// request is one caller's part in a call of a batchScript.
type request struct {
	script         *batchScript
	grant          *grant
	id             string
	action         action
	publishCommand string
	mayEvict       bool
}

type action uint8

const (
	actionAcquire action = iota
	actionDequeue        // removes the queue entry
	actionRelease
)

type response struct {
	status status
	value  int64
	rank   int64 // see sdk.Attempt.Rank
}

type call = sdk.Call[request, response]

// batchScript is a script that serves many requests in one call. lua/common.lua describes its input and output.
type batchScript struct {
	order      int // among the scripts of one batch
	script     *sdk.Script
	appendArgs argsAppender
}

// argsAppender appends one request's ARGV. It passes strings by pointer, which needs no allocation.
type argsAppender func(args []any, r *request) []any

func appendAcquireArgs(args []any, r *request) []any {
	return append(args, &r.id, &r.grant.mutex.options.ttlMillis)
}

func appendReleaseArgs(args []any, r *request) []any { return append(args, &r.id, &r.grant.channel) }

func appendQueueArgs(args []any, r *request) []any {
	g := r.grant
	var ttl, entryTTL any = "", ""
	if r.action == actionAcquire {
		if ttl = &g.mutex.options.ttlMillis; g.enqueues() {
			entryTTL = &g.getQueueEntryOptions().ttlMillis
		}
	}
	return append(args, &r.id, &g.channel, g.mutex.kind.getAccessMode(), ttl, entryTTL, &g.queue.writeHoldID)
}

// newCoalescer returns the one coalescer for all scripts, so that a caller's next request joins the next batch.
func newCoalescer(runtime *sdk.Runtime) *sdk.Coalescer[request, response] {
	return sdk.NewCoalescer(runtime, sdk.CoalescerConfig[request, response]{
		BuildCommand: buildCommand, ParseReply: parseReply, Replication: runtime.DefaultReplication(),
		GetGroup: func(r *request) int {
			if r.mayEvict {
				return 2*r.script.order + 1
			}
			return 2 * r.script.order
		},
	})
}

func buildCommand(calls []*call) sdk.SharedCommand {
	first := &calls[0].In
	auxiliaryCount, backupCount := len(first.grant.auxiliaryKeys), 0
	if first.action == actionRelease {
		auxiliaryCount = 0
	}
	if first.mayEvict && first.grant.mutex.kind.hasBackup {
		backupCount = 1
	}
	command := first.script.script.NewSharedCommand(len(calls)*(1+auxiliaryCount+backupCount), 2+2*len(calls))
	args := command.Args
	for _, c := range calls {
		args = append(args, &c.In.grant.key[0])
	}
	for column := range auxiliaryCount {
		for _, c := range calls {
			args = append(args, &c.In.grant.auxiliaryKeys[column])
		}
	}
	for range backupCount {
		for _, c := range calls {
			g := c.In.grant
			args = append(args, g.mutex.client.runtime.BuildSlotKey(g.key[0], backupKind))
		}
	}
	args = append(args, first.mayEvict, &first.publishCommand)
	for _, c := range calls {
		args = first.script.appendArgs(args, &c.In)
	}
	command.Args = args
	return command
}

func parseReply(reply sdk.Values, calls []*call) {
	for _, c := range calls {
		if c.Out = (response{}); c.In.action != actionAcquire {
			c.Err = nil // it only shared a batch with an acquire, and needs no acknowledgement
		}
	}
	for i := 0; i+3 < reply.Len(); i += 4 {
		c := calls[reply.Int(i)-1]
		c.Out = response{status: status(reply.Int(i + 1)), value: reply.Int(i + 2), rank: reply.Int(i + 3)}
		if c.Out.status != statusOK {
			c.Err = nil // nothing was granted, so no replica had to acknowledge
		}
	}
}

// send runs one request. An acquire waits for the replicas.
func (c *Client) send(ctx context.Context, r request) (_ response, err error) {
	if r.script = r.grant.mutex.kind.acquire; r.action == actionRelease {
		r.script = r.grant.mutex.kind.release
	}
	if r.publishCommand, err = c.runtime.GetPublishCommand(ctx); err != nil {
		return response{}, err
	}
	if !r.mayEvict {
		if r.mayEvict, err = c.runtime.MayEvict(ctx); err != nil {
			return response{}, err
		}
	}
	if r.action == actionAcquire {
		return c.coalescer.DoReplicated(ctx, r.grant.key[0], r)
	}
	return c.coalescer.Do(ctx, r.grant.key[0], r)
}
