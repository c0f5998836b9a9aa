package collections

import (
	"github.com/rediboot/rediboot/sdk"
)

// minMGetKeys is the fewest buckets for an MGET. For fewer it saves little, and a missing one would take a second round trip.
const minMGetKeys = 16

// readRequest is the read of one field.
type readRequest struct {
	store *store
	field string
	// checkExists repeats the read of a bucket whose storedValue was ambiguous, to share an EXISTS.
	checkExists bool
}

// storedValue is a field as Redis has it.
type storedValue struct {
	text  string
	found bool
	// ambiguous marks a null from MGET, which a key of another type gives too.
	ambiguous  bool
	serverTime int64 // for a cache
}

type (
	reader   = sdk.Coalescer[readRequest, storedValue]
	readCall = sdk.Call[readRequest, storedValue]
)

// readers has a coalescer for each layout.
type readers struct{ buckets, maps, sets, caches *reader }

func newReaders(rt *sdk.Runtime) readers {
	type config = sdk.CoalescerConfig[readRequest, storedValue]
	newReader := func(c config) *reader {
		c.MaxCalls, c.GetReadID = maxBatchEntries, func(request *readRequest) string { return request.field }
		return sdk.NewCoalescer(rt, c)
	}
	return readers{
		buckets: newReader(config{BuildCommand: buildBucketRead, ParseReply: parseBucketReply, GetGroup: groupByExistsCheck, MinCalls: minMGetKeys}),
		maps:    newReader(config{BuildCommand: buildMapRead, ParseReply: parseValues, ByKey: true}),
		sets:    newReader(config{BuildCommand: buildSetRead, ParseReply: parseSetReply, ByKey: true}),
		caches:  newReader(config{BuildCommand: buildCacheRead, ParseReply: parseCacheReply, ByKey: true}),
	}
}

func (r *readers) getReader(k kind) *reader {
	switch k {
	case kindBucket:
		return r.buckets
	case kindMap:
		return r.maps
	case kindSet:
		return r.sets
	default:
		return r.caches
	}
}

func groupByExistsCheck(request *readRequest) int {
	if request.checkExists {
		return 1
	}
	return 0
}

func buildBucketRead(calls []*readCall) sdk.SharedCommand {
	command := sdk.SharedCommand{Args: make([]any, 1, 1+len(calls))}
	switch {
	case len(calls) == 1:
		command.Args[0], command.Scalar = "get", true
	case calls[0].In.checkExists:
		command.Args[0], command.Scalar = "exists", true
	default:
		command.Args[0] = "mget"
	}
	for _, call := range calls {
		command.Args = append(command.Args, call.In.store.keyArg)
	}
	return command
}

func parseBucketReply(reply sdk.Values, calls []*readCall) {
	if len(calls) > 1 && calls[0].In.checkExists {
		for _, call := range calls {
			call.Out = storedValue{ambiguous: reply.Int(0) != 0}
		}
		return
	}
	parseValues(reply, calls)
	for _, call := range calls {
		call.Out.ambiguous = len(calls) > 1 && !call.Out.found
	}
}

// appendKeyAndFields completes a command that reads fields of one collection.
func appendKeyAndFields(command sdk.SharedCommand, calls []*readCall) sdk.SharedCommand {
	command.Args = append(command.Args, calls[0].In.store.keyArg)
	for _, call := range calls {
		command.Args = append(command.Args, &call.In.field) // a pointer needs no allocation
	}
	return command
}

func buildMapRead(calls []*readCall) sdk.SharedCommand {
	command := sdk.SharedCommand{Args: append(make([]any, 0, 2+len(calls)), "hmget")}
	if len(calls) == 1 {
		command.Args[0], command.Scalar = "hget", true
	}
	return appendKeyAndFields(command, calls)
}

func parseValues(reply sdk.Values, calls []*readCall) {
	for i, call := range calls {
		call.Out = storedValue{text: reply.Text(i), found: !reply.IsNull(i)}
	}
}

func buildSetRead(calls []*readCall) sdk.SharedCommand {
	return appendKeyAndFields(sdk.SharedCommand{Args: append(make([]any, 0, 2+len(calls)), "smismember")}, calls)
}

func parseSetReply(reply sdk.Values, calls []*readCall) {
	for i, call := range calls {
		call.Out = storedValue{found: reply.Int(i) == 1}
	}
}

func buildCacheRead(calls []*readCall) sdk.SharedCommand {
	return appendKeyAndFields(readScript.NewSharedCommand(1, len(calls)), calls)
}

func parseCacheReply(reply sdk.Values, calls []*readCall) {
	parseValues(reply, calls)
	serverTime := reply.Int(len(calls))
	for _, call := range calls {
		call.Out.serverTime = serverTime
	}
}
