package collections

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/sdk"
)

// MaxTransactionEntries is the most entries that one transaction may read and
// write. Its commit is one script, during which the server does nothing else.
const MaxTransactionEntries = sdk.MaxTransactionEntries

// Transact runs fn as one serializable transaction over every collection that is
// called with fn's context. Reads see the transaction's own writes, and the writes
// are applied together when fn returns nil. An error or a panic discards them.
//
// If anything that fn read has changed by then, fn runs again, until ctx ends. So fn
// must have no other effect. Its error is returned only if its reads are still valid.
// After factory.ErrOutcomeUnknown the writes were applied once or not at all.
//
// A call inside another joins it, and its error discards only its own writes.
func (c *Client) Transact(ctx context.Context, fn func(context.Context) error) error {
	return c.shared.rt.Transact(ctx, "collections", fn)
}

// WithoutTransaction returns a context whose calls take effect at once, whatever
// transaction ctx carries.
func WithoutTransaction(ctx context.Context) context.Context { return sdk.WithoutTransaction(ctx) }

// participant is one collection's read set and buffered writes in a transaction.
type participant struct {
	store *store
	reads map[string]readResult
	size  *sizeResult // nil unless it was read

	writes        map[string]bufferedChange
	clearSequence int // of the latest clear, or 0
	lastSequence  int
	sizeDelta     *sizeDelta // nil until the size is read, and after a rollback
}

// bufferedChange has a sequence number, by which a rollback detects a concurrent overwrite.
type bufferedChange struct {
	change
	sequence int
}

// sizeDelta is what the buffered writes add to the size. It is kept between calls,
// so that Len after every write takes linear time in total.
type sizeDelta struct {
	total     int64
	byField   map[string]int64
	uncounted []string
}

// joinTransaction calls use if ctx carries a transaction, and reports whether it does. It also checks configErr.
func (s *store) joinTransaction(ctx context.Context, use func(*participant, sdk.LockedTransaction) error) (bool, error) {
	tx := sdk.GetTransaction(ctx)
	if tx == nil || s.configErr != nil {
		return false, s.configErr
	}
	newParticipant := func() *participant {
		return &participant{store: s, reads: map[string]readResult{}, writes: map[string]bufferedChange{}}
	}
	return true, tx.Join(s.rt, s.key, newParticipant, func(p *participant, tx sdk.LockedTransaction) error {
		if first := p.store.kind; first != s.kind && (!first.isMapCache() || !s.kind.isMapCache()) {
			return tx.Abort(s.wrapError(fmt.Errorf("%w: one transaction uses it as a %s and as a %s", factory.ErrWrongType, first, s.kind)))
		}
		if s.kind == kindLocal {
			p.store = s
		}
		return use(p, tx)
	})
}

func (p *participant) isCleared() bool { return p.clearSequence != 0 }

// lookUpField returns field as the transaction sees it, if that is known without a command.
func (p *participant) lookUpField(field string) (_ readResult, known bool) {
	if c, ok := p.writes[field]; ok {
		return readResult{value: c.value, found: c.expiry != removeEntry}, true
	}
	if p.isCleared() {
		return readResult{}, true
	}
	result, ok := p.reads[field]
	return result, ok
}

// fetchIntoReadSet reads those of fields that the read set lacks. It modifies fields.
func (p *participant) fetchIntoReadSet(ctx context.Context, tx sdk.LockedTransaction, fields []string) error {
	slices.Sort(fields)
	fields = slices.DeleteFunc(slices.Compact(fields), func(field string) bool {
		_, ok := p.reads[field]
		return ok
	})
	if err := tx.AddEntries(len(fields)); err != nil {
		return err
	}
	results, err := p.store.fetchFields(ctx, fields)
	if err != nil {
		return err
	}
	for i, field := range fields {
		p.reads[field] = results[i]
	}
	return nil
}

func (p *participant) readFields(ctx context.Context, tx sdk.LockedTransaction, fields []string) ([]readResult, error) {
	unknown := slices.DeleteFunc(slices.Clone(fields), func(field string) bool {
		_, known := p.lookUpField(field)
		return known
	})
	if err := p.fetchIntoReadSet(ctx, tx, unknown); err != nil {
		return nil, err
	}
	results := make([]readResult, len(fields))
	for i, field := range fields {
		results[i], _ = p.lookUpField(field)
	}
	return results, nil
}

func (p *participant) writeChanges(ctx context.Context, tx sdk.LockedTransaction, options writeOptions, changes []change) (result writeResult, _ error) {
	if options != (writeOptions{}) {
		fields := make([]string, len(changes))
		for i, c := range changes {
			fields[i] = c.field
		}
		if _, err := p.readFields(ctx, tx, fields); err != nil {
			return result, err
		}
	}
	for _, c := range changes {
		current, _ := p.lookUpField(c.field)
		if current.found {
			result.existingCount++
		}
		if !options.isSatisfiedBy(current) {
			return result, nil
		}
		if options.precondition == ifPresentKeepValue {
			c.value = current.value
		}
		if err := p.bufferChange(tx, c); err != nil {
			return writeResult{}, err
		}
	}
	result.applied = true
	return result, nil
}

func (p *participant) bufferChange(tx sdk.LockedTransaction, c change) error {
	previous, overwrites := p.writes[c.field]
	if overwrites && c.expiry == keepExpiry {
		c.expiry = previous.expiry
	}
	p.lastSequence++
	buffered := bufferedChange{c, p.lastSequence}
	p.writes[c.field] = buffered
	if p.sizeDelta != nil {
		p.sizeDelta.uncounted = append(p.sizeDelta.uncounted, c.field)
	}
	tx.OnRollback(func() bool {
		isLatest := p.writes[buffered.field].sequence == buffered.sequence
		if p.sizeDelta = nil; overwrites {
			p.writes[buffered.field] = previous
		} else {
			delete(p.writes, buffered.field)
		}
		return isLatest
	})
	if overwrites {
		return nil
	}
	return tx.AddEntries(1)
}

func (p *participant) clearEntries(tx sdk.LockedTransaction) error {
	p.lastSequence++
	sequence, previousSequence, previousWrites := p.lastSequence, p.clearSequence, p.writes
	p.clearSequence, p.writes, p.sizeDelta = sequence, map[string]bufferedChange{}, nil
	tx.OnRollback(func() bool {
		isLatest := p.clearSequence == sequence && len(p.writes) == 0
		p.clearSequence, p.writes, p.sizeDelta = previousSequence, previousWrites, nil
		return isLatest
	})
	return tx.AddEntries(1)
}

// readSize returns the stored size, which the commit checks, adjusted for the buffered writes.
func (p *participant) readSize(ctx context.Context, tx sdk.LockedTransaction) (int64, error) {
	if p.sizeDelta == nil {
		p.sizeDelta = &sizeDelta{byField: map[string]int64{}, uncounted: slices.Collect(maps.Keys(p.writes))}
	}
	delta, storedCount := p.sizeDelta, int64(0)
	if !p.isCleared() {
		if p.size == nil {
			size, err := p.store.fetchSize(ctx)
			if err != nil {
				return 0, err
			}
			p.size = &size
		}
		if err := p.fetchIntoReadSet(ctx, tx, slices.Clone(delta.uncounted)); err != nil {
			return 0, err
		}
		storedCount = p.size.count
	}
	for _, field := range delta.uncounted {
		var added int64
		if p.writes[field].expiry != removeEntry {
			added++
		}
		if !p.isCleared() && p.reads[field].found {
			added--
		}
		delta.total += added - delta.byField[field]
		delta.byField[field] = added
	}
	delta.uncounted = nil
	return max(storedCount+delta.total, 0), nil
}
