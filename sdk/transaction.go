package sdk

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/timeutil"
)

// MaxTransactionEntries is the most entries that one transaction may read and
// write. Its commit is one script, during which the server does nothing else.
const MaxTransactionEntries = 100_000

// The delay before a rerun is random, below a limit that doubles between these.
const (
	minConflictDelay = 500 * time.Microsecond
	maxConflictDelay = 100 * time.Millisecond
)

var (
	// ErrConflict is returned, with the context's error, by a transaction that never committed because of conflicts.
	ErrConflict = errors.New("transaction read set changed on every attempt until ctx was done")
	// ErrInTransaction is returned by a call that cannot join the transaction of its context.
	ErrInTransaction = errors.New("not allowed inside a transaction")
	// ErrTransactionEnded is returned for a context whose transaction function has returned.
	ErrTransactionEnded = errors.New("the transaction of ctx has ended")
	// ErrTransactionTooLarge is returned by a transaction that exceeds [MaxTransactionEntries].
	ErrTransactionTooLarge = errors.New("the transaction is too large")
)

type transactionKey struct{}

// GetTransaction returns the transaction that ctx carries, or nil.
func GetTransaction(ctx context.Context) *Transaction {
	tx, _ := ctx.Value(transactionKey{}).(*Transaction)
	return tx
}

// WithoutTransaction returns a context that carries no transaction.
func WithoutTransaction(ctx context.Context) context.Context {
	return context.WithValue(ctx, transactionKey{}, (*Transaction)(nil))
}

// Transact runs fn as one optimistic, serializable transaction, which any module on
// the same factory can join through fn's context. The buffered writes are applied
// together when fn returns nil. An error or a panic discards them.
//
// If a read check fails at the commit, fn runs again, until ctx ends. An error of fn is
// returned only if the checks pass. A nested call joins, and its error discards only its own writes.
// Telemetry gets the operation "<module>.transact" and the event "<module>.conflicts".
func (rt *Runtime) Transact(ctx context.Context, module string, fn func(context.Context) error) (err error) {
	if outer := GetTransaction(ctx); outer != nil {
		return outer.runNested(ctx, rt, fn)
	}
	ctx, end := rt.ObserveOperation(ctx, module+".transact")
	defer func() { end(err) }()
	if err := ctx.Err(); err != nil {
		return err
	}
	for maxDelay, conflictCount := minConflictDelay, 0; ; maxDelay = min(2*maxDelay, maxConflictDelay) {
		conflict, err := rt.runTransaction(ctx, fn)
		if conflict {
			conflictCount++
			rt.CountEvent(module+".conflicts", 1)
			if err = timeutil.SleepContext(ctx, rand.N(maxDelay)); err == nil {
				continue
			}
		}
		if conflictCount > 0 && isContextError(ctx, err) && !errors.Is(err, factory.ErrOutcomeUnknown) {
			return fmt.Errorf("%w (%d attempts): %w", ErrConflict, conflictCount, err)
		}
		return err
	}
}

// runTransaction runs fn once and reports whether it must run again.
func (rt *Runtime) runTransaction(ctx context.Context, fn func(context.Context) error) (conflict bool, _ error) {
	state := &transactionState{rt: rt, participants: map[string]Participant{}}
	err := (&Transaction{state: state}).run(ctx, fn)
	switch {
	case state.abortErr != nil && !errors.Is(err, state.abortErr):
		return false, state.abortErr
	case err == nil:
		return state.commit(ctx, false)
	case state.abortErr != nil, isContextError(ctx, err), errors.Is(err, state.readErr):
		return false, err // fn passed on a failure, which does not depend on the values that it read
	}
	conflict, checkErr := state.commit(ctx, true)
	switch {
	case checkErr != nil:
		return false, fmt.Errorf("%w (while checking the reads that led to: %s)", checkErr, err.Error())
	case conflict:
		return true, nil
	}
	return false, err
}

func isContextError(ctx context.Context, err error) bool {
	return ctx.Err() != nil && errors.Is(err, ctx.Err())
}
