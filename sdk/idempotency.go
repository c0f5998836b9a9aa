package sdk

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/keys"
	"github.com/rediboot/rediboot/internal/router"
)

//go:embed lua/idempotency.lua
var idempotencySource string

const (
	idempotencyPlaceholder = "--[[script]]"
	// recordTTL outlasts resendWindow by enough for the last resend to arrive.
	recordTTL = 3 * resendWindow
	// unknownEpoch matches no record.
	unknownEpoch = "unknown"
)

// idempotencyRecords is a factory's view of its records, one for each slot that it has written to.
type idempotencyRecords struct {
	kind string // of the records' keys, which includes the factory's id

	mu     sync.Mutex
	bySlot map[int]*idempotencyRecord
}

type idempotencyRecord struct {
	key          string
	lastSequence int64
	pending      []int64 // ascending
	epoch        string  // of the last reply
}

// beginRequest returns the record of key's slot, a new sequence number, the low-water mark and the last known epoch.
func (r *idempotencyRecords) beginRequest(rt *Runtime, key string) (_ *idempotencyRecord, sequence, low int64, epoch string) {
	slot := keys.Slot(key)
	r.mu.Lock()
	defer r.mu.Unlock()
	record := r.bySlot[slot]
	if record == nil {
		record = &idempotencyRecord{key: rt.BuildSlotKey(key, r.kind), epoch: unknownEpoch}
		r.bySlot[slot] = record
	}
	record.lastSequence++
	record.pending = append(record.pending, record.lastSequence)
	return record, record.lastSequence, record.pending[0], record.epoch
}

func (r *idempotencyRecords) endRequest(record *idempotencyRecord, sequence int64, epoch string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	index, _ := slices.BinarySearch(record.pending, sequence)
	record.pending = slices.Delete(record.pending, index, index+1)
	record.epoch = cmp.Or(epoch, record.epoch)
}

func (rt *Runtime) runDeduplicated(ctx context.Context, script *Script, call ScriptCall) *redis.Cmd {
	records := router.Shared(rt.router, func() *idempotencyRecords {
		return &idempotencyRecords{kind: "requests:" + NewID()[:16], bySlot: map[int]*idempotencyRecord{}}
	})
	record, sequence, low, knownEpoch := records.beginRequest(rt, call.Keys[0])
	var epoch string
	defer func() { records.endRequest(record, sequence, epoch) }()

	allKeys := append(slices.Clip(call.Keys), record.key)
	cmd := rt.send(ctx, Deduplicated, call.Replication, func(resent bool) router.Op {
		// A record without this request's result proves that it never ran only if nothing was evicted since.
		requiredEpoch := ""
		if resent {
			if mayEvict, err := rt.MayEvict(ctx); mayEvict || err != nil {
				requiredEpoch = knownEpoch
			}
		}
		return script.newOp(ctx, allKeys, append(slices.Clip(call.Args), sequence, low, recordTTL.Milliseconds(), requiredEpoch))
	})
	reply, err := cmd.StringSlice()
	switch {
	case err != nil:
		return cmd
	case len(reply) == 0:
		return redis.NewCmdResult(nil, fmt.Errorf("%w: the server may have evicted its idempotency record", factory.ErrOutcomeUnknown))
	}
	epoch = reply[0]
	value, _ := decodeResult(reply[1])
	switch value := value.(type) {
	case nil:
		return redis.NewCmdResult(nil, redis.Nil)
	case scriptError:
		return redis.NewCmdResult(nil, value)
	default:
		return redis.NewCmdResult(value, nil)
	}
}

// decodeResult reads one value in the format of encode in lua/idempotency.lua.
func decodeResult(text string) (value any, rest string) {
	header, rest, _ := strings.Cut(text, " ")
	number, _ := strconv.ParseInt(header[1:], 10, 64)
	switch header[0] {
	case ':':
		return number, rest
	case '$':
		return rest[:number], rest[number:]
	case '-':
		return scriptError(rest[:number]), rest[number:]
	case '*':
		elements := make([]any, number)
		for i := range elements {
			elements[i], rest = decodeResult(rest)
		}
		return elements, rest
	}
	return nil, rest
}

// scriptError is an error reply that a Deduplicated script returned.
type scriptError string

func (e scriptError) Error() string { return string(e) }

// RedisError implements redis.Error.
func (scriptError) RedisError() {}

// Is matches the kinds that the router gives to the same replies.
func (e scriptError) Is(kind error) bool {
	code, _, _ := strings.Cut(string(e), " ")
	return code == "WRONGTYPE" && kind == factory.ErrWrongType || code == "NOPERM" && kind == factory.ErrDenied
}
