package semaphore

import (
	"context"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/sdk"
)

// The statuses of lua/apply.lua. An inspection's status is the number of permits held.
const (
	statusWrongType = -1
	statusYes       = 1
)

type action uint8

const (
	actionAcquire action = iota
	actionRelease
	actionInspect
)

// request is one caller's part in a call of lua/apply.lua.
type request struct {
	semaphore      *Semaphore
	action         action
	id             string
	waiterTTL      string
	publishCommand string
	mayEvict       bool
}

type response struct{ status, value int64 }

type call = sdk.Call[request, response]

func buildCommand(calls []*call) sdk.SharedCommand {
	command := applyScript.NewSharedCommand(len(calls), 2+4*len(calls))
	args, mayEvict := command.Args, false
	for _, c := range calls {
		args, mayEvict = append(args, &c.In.semaphore.key[0]), mayEvict || c.In.mayEvict
	}
	args = append(args, mayEvict, &calls[0].In.publishCommand)
	for _, c := range calls {
		switch r, s := &c.In, c.In.semaphore; r.action {
		case actionAcquire:
			args = append(args, &s.limitText, &r.id, &s.leaseMillis, &r.waiterTTL)
		case actionRelease:
			args = append(args, "", &r.id, &s.channel, "")
		case actionInspect:
			args = append(args, &s.limitText, "", "", "")
		}
	}
	command.Args = args
	return command
}

func parseReply(reply sdk.Values, calls []*call) {
	for i, c := range calls {
		c.Out = response{status: reply.Int(2 * i), value: reply.Int(2*i + 1)}
		if c.Out.status == statusWrongType {
			c.Err = factory.ErrWrongType
		} else if c.In.action != actionAcquire || c.Out.status != statusYes {
			c.Err = nil // nothing was granted, so no replica had to acknowledge
		}
	}
}

// send runs one request. An acquire waits for the replicas.
func (s *Semaphore) send(ctx context.Context, r request) (_ response, err error) {
	r.semaphore = s
	if r.publishCommand, err = s.runtime.GetPublishCommand(ctx); err != nil {
		return response{}, err
	}
	if r.mayEvict, err = s.runtime.MayEvict(ctx); err != nil {
		return response{}, err
	}
	if r.action == actionAcquire {
		return s.store.coalescer.DoReplicated(ctx, s.key[0], r)
	}
	return s.store.coalescer.Do(ctx, s.key[0], r)
}
