package collections

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/sdk"
)

// expiry is a TTL in milliseconds, or one of these constants, which store.lua also defines.
type expiry int64

const (
	noExpiry    expiry = 0
	keepExpiry  expiry = -1
	removeEntry expiry = -2
)

// maxTTL keeps a deadline within a time.Duration, which the embedded server uses.
const maxTTL = 250 * 365 * 24 * time.Hour

// encodeExpiry rounds up, so that a short TTL never becomes noExpiry.
func (s *store) encodeExpiry(ttl time.Duration) (expiry, error) {
	if ttl < 0 {
		return 0, s.wrapError(fmt.Errorf("the TTL %v is negative", ttl))
	}
	return expiry((min(ttl, maxTTL) + time.Millisecond - 1) / time.Millisecond), nil
}

// change stores or removes one entry.
type change struct {
	field, value string
	expiry       expiry
}

func newRemoval(field string) change { return change{field: field, expiry: removeEntry} }

// precondition is what a write requires of the entry. write.lua uses the same values.
type precondition string

const (
	ifAbsent precondition = "absent"
	ifEqual  precondition = "equal"
	// ifPresentKeepValue changes only the entry's expiry.
	ifPresentKeepValue precondition = "present"
)

// writeOptions qualify a write. Only a single change may have a precondition.
type writeOptions struct {
	precondition precondition
	expected     string // for ifEqual
	// countExisting is set if the caller uses writeResult.existingCount.
	countExisting bool
}

func (o writeOptions) isSatisfiedBy(current readResult) bool {
	switch o.precondition {
	case ifAbsent:
		return !current.found
	case ifEqual:
		return current.found && current.value == o.expected
	case ifPresentKeepValue:
		return current.found
	default:
		return true
	}
}

type writeResult struct {
	applied       bool
	existingCount int64
}

// isUnchanged reports whether batch only removed absent entries or only added present members.
func (r writeResult) isUnchanged(batch []change) bool {
	if batch[0].expiry == removeEntry {
		return r.existingCount == 0
	}
	return r.existingCount == int64(len(batch))
}

// writeChanges applies changes, which all have the same expiry, in order.
func (s *store) writeChanges(ctx context.Context, options writeOptions, changes ...change) (total writeResult, err error) {
	joined, err := s.joinTransaction(ctx, func(p *participant, tx sdk.LockedTransaction) (err error) {
		total, err = p.writeChanges(ctx, tx, options, changes)
		return err
	})
	if joined || err != nil {
		return total, err
	}
	// After an error too, since the write may have run.
	defer s.localCaches.invalidateFields(s, changes)
	for batch := range splitIntoBatches(changes, change.getSize) {
		result, err := s.sendBatch(ctx, options, batch)
		if err == nil && options.countExisting && !s.kind.isCache() && result.isUnchanged(batch) {
			err = s.wrapError(s.rt.ConfirmReplication(ctx, s.key, s.replication))
		}
		if err != nil {
			return total, err
		}
		total = writeResult{result.applied, total.existingCount + result.existingCount}
	}
	return total, nil
}

func (c change) getSize() int { return len(c.field) + len(c.value) }

// maxSetGetBytes is the largest value for SET with GET. That form rejects a key of
// another type without a script, but its reply holds the old value.
const maxSetGetBytes = 4 << 10

// sendBatch uses a plain command if no auxiliary key or subscriber is affected.
func (s *store) sendBatch(ctx context.Context, options writeOptions, batch []change) (writeResult, error) {
	first, script := batch[0], writeScript
	switch {
	case options.precondition != "":
		script = conditionalWriteScript
	case s.kind == kindBucket && first.expiry == noExpiry && len(first.value) <= maxSetGetBytes:
		if err := s.sendCommand(ctx, []any{"set", s.keyArg, first.value, "get"}).Err(); err != nil && !errors.Is(err, redis.Nil) {
			return writeResult{}, s.wrapError(err)
		}
		return writeResult{applied: true}, nil
	case s.kind == kindMap && first.expiry != removeEntry, s.kind == kindSet:
		return s.sendPlainBatch(ctx, batch)
	}
	args := append(make([]any, 0, 3+2*len(batch)), string(options.precondition), options.expected, int64(first.expiry))
	for _, c := range batch {
		args = append(args, c.field, c.value)
	}
	reply, err := s.sendScript(ctx, script, s.getWriteReplication(), args...)
	return writeResult{applied: reply.getInt(0) == 1, existingCount: reply.getInt(1)}, err
}

func (s *store) sendPlainBatch(ctx context.Context, batch []change) (writeResult, error) {
	commands, isRemoval := s.kind.getCommands(), batch[0].expiry == removeEntry
	args := append(make([]any, 0, 2+2*len(batch)), commands.add, s.keyArg)
	if isRemoval {
		args[0] = commands.remove
	}
	for _, c := range batch {
		if args = append(args, c.field); s.kind == kindMap {
			args = append(args, c.value)
		}
	}
	count, err := s.sendCommand(ctx, args).Int64()
	if err != nil {
		return writeResult{}, s.wrapError(err)
	}
	if !isRemoval {
		count = int64(len(batch)) - count
	}
	return writeResult{applied: true, existingCount: count}, nil
}

func (s *store) sendCommand(ctx context.Context, args []any) *redis.Cmd {
	return s.rt.RunCommand(ctx, sdk.Command{Key: s.key, Args: args, Replication: s.getWriteReplication()})
}

func (s *store) setExpiry(ctx context.Context, field string, ttl time.Duration) (bool, error) {
	newExpiry, err := s.encodeExpiry(ttl)
	if err != nil {
		return false, err
	}
	result, err := s.writeChanges(ctx, writeOptions{precondition: ifPresentKeepValue}, change{field: field, expiry: newExpiry})
	return result.applied, err
}

// removeFields returns how many of fields had a value.
func (s *store) removeFields(ctx context.Context, fields ...string) (int64, error) {
	changes := make([]change, len(fields))
	for i, field := range fields {
		changes[i] = newRemoval(field)
	}
	result, err := s.writeChanges(ctx, writeOptions{countExisting: true}, changes...)
	return result.existingCount, err
}

func (s *store) clearEntries(ctx context.Context) error {
	if joined, err := s.joinTransaction(ctx, (*participant).clearEntries); joined || err != nil {
		return err
	}
	defer s.localCaches.invalidateAll(s)
	_, err := s.sendScript(ctx, clearScript, s.getWriteReplication())
	return err
}
