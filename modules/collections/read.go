package collections

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/sdk"
)

// These bound one command, so that none blocks the server for long.
const (
	maxBatchEntries = 512
	maxBatchBytes   = 1 << 20
)

// readResult is the state of one field.
type readResult struct {
	value string
	found bool

	// For a cache only.
	storedText string        // with its deadline prefix, also if it has expired
	deadline   int64         // in Unix milliseconds, or 0
	ttl        time.Duration // or Forever
}

// getValidity returns how long after its read was sent the entry is certain to be live.
// The server's time is rounded down, so up to a millisecond may have passed already.
func (r readResult) getValidity() time.Duration {
	if r.ttl == Forever {
		return math.MaxInt64
	}
	return r.ttl - time.Millisecond
}

func (s *store) readField(ctx context.Context, field string) (readResult, error) {
	if s.configErr == nil && sdk.GetTransaction(ctx) == nil {
		return s.fetchField(ctx, field)
	}
	results, err := s.readFields(ctx, []string{field})
	if err != nil {
		return readResult{}, err
	}
	return results[0], nil
}

func (s *store) readFields(ctx context.Context, fields []string) (results []readResult, err error) {
	joined, err := s.joinTransaction(ctx, func(p *participant, tx sdk.LockedTransaction) (err error) {
		results, err = p.readFields(ctx, tx, fields)
		return err
	})
	if joined || err != nil {
		return results, err
	}
	return s.fetchFields(ctx, fields)
}

// fetchField shares a command with concurrent reads.
func (s *store) fetchField(ctx context.Context, field string) (readResult, error) {
	stored, err := s.reader.Do(ctx, s.key, readRequest{store: s, field: field})
	if err == nil && stored.ambiguous {
		stored, err = s.reader.Do(ctx, s.key, readRequest{store: s, checkExists: true})
	}
	if err == nil && stored.ambiguous {
		stored.text, err = s.rt.RunCommand(ctx, sdk.Command{Key: s.key, Args: []any{"get", s.keyArg}, Mode: sdk.ReadOnly}).Text()
		if stored.found = err == nil; errors.Is(err, redis.Nil) {
			err = nil
		}
	}
	if err != nil {
		return readResult{}, s.wrapError(sdk.AsReadError(err))
	}
	return s.parseStoredValue(stored)
}

// fetchFields sends a command of its own for each batch.
func (s *store) fetchFields(ctx context.Context, fields []string) ([]readResult, error) {
	if len(fields) == 1 {
		result, err := s.fetchField(ctx, fields[0])
		return []readResult{result}, err
	}
	results := make([]readResult, 0, len(fields))
	for batch := range splitIntoBatches(fields, func(field string) int { return len(field) }) {
		reply, err := s.fetchBatch(ctx, batch)
		if err != nil {
			return nil, s.wrapError(err)
		}
		for i := range batch {
			stored := storedValue{text: reply.getText(i), found: reply[i] != nil, serverTime: reply.getInt(len(batch))}
			if s.kind == kindSet {
				stored.found = reply.getInt(i) == 1
			}
			result, err := s.parseStoredValue(stored)
			if err != nil {
				return nil, err
			}
			results = append(results, result)
		}
	}
	return results, nil
}

func (s *store) fetchBatch(ctx context.Context, fields []string) (scriptReply, error) {
	args := append(make([]any, 0, 2+len(fields)), "hmget", s.keyArg)
	for i := range fields {
		args = append(args, &fields[i])
	}
	if s.kind.isCache() {
		return s.rt.RunScript(ctx, readScript, sdk.ScriptCall{Keys: []string{s.key}, Args: args[2:]}).Slice()
	}
	if s.kind == kindSet {
		args[0] = "smismember"
	}
	return s.rt.RunCommand(ctx, sdk.Command{Key: s.key, Args: args, Mode: sdk.ReadOnly}).Slice()
}

// parseStoredValue removes the prefix "exp=<deadline>;" of a cache entry. The deadline is
// part of the value, so that eviction of the expiry index cannot revive an entry.
func (s *store) parseStoredValue(stored storedValue) (readResult, error) {
	if !stored.found || !s.kind.isCache() {
		return readResult{value: stored.text, found: stored.found}, nil
	}
	rest, hasPrefix := strings.CutPrefix(stored.text, "exp=")
	deadlineText, value, hasTerminator := strings.Cut(rest, ";")
	deadline, err := strconv.ParseInt(deadlineText, 10, 64)
	result := readResult{value: value, found: true, storedText: stored.text, deadline: deadline}
	switch {
	case !hasPrefix || !hasTerminator || err != nil:
		return readResult{}, s.wrapError(fmt.Errorf("%w: it is a plain hash, not a cache", factory.ErrWrongType))
	case deadline == 0:
	case deadline <= stored.serverTime:
		s.startSweep()
		return readResult{storedText: stored.text}, nil
	default:
		result.ttl = convertMillis(deadline - stored.serverTime)
	}
	return result, nil
}

// sizeResult is the number of live entries.
type sizeResult struct {
	count int64
	// indexCount is the same number by a cache's expiry index, which a commit can check with one command.
	indexCount int64
}

func (s *store) readSize(ctx context.Context) (count int64, err error) {
	joined, err := s.joinTransaction(ctx, func(p *participant, tx sdk.LockedTransaction) (err error) {
		count, err = p.readSize(ctx, tx)
		return err
	})
	if joined || err != nil {
		return count, err
	}
	size, err := s.fetchSize(ctx)
	return size.count, err
}

func (s *store) fetchSize(ctx context.Context) (sizeResult, error) {
	if s.kind.isCache() {
		reply, err := s.sendScript(ctx, sizeScript, nil)
		return sizeResult{reply.getInt(0), reply.getInt(1)}, err
	}
	count, err := s.fetchInt(ctx, s.kind.getCommands().size)
	return sizeResult{count: count}, err
}

// splitIntoBatches applies maxBatchEntries and maxBatchBytes.
func splitIntoBatches[T any](items []T, getSize func(T) int) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		start, byteCount := 0, 0
		for i, item := range items {
			byteCount += getSize(item)
			if end := i + 1; end == len(items) || end-start == maxBatchEntries || byteCount >= maxBatchBytes {
				if !yield(items[start:end]) {
					return
				}
				start, byteCount = end, 0
			}
		}
	}
}

func convertMillis(millis int64) time.Duration {
	return time.Duration(min(millis, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}
