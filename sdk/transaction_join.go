package sdk

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/rediboot/rediboot/factory"
)

// Participant is one object's read set and buffered writes in a transaction.
type Participant interface {
	// PrepareCommit adds the object's checks and writes to commit, starting with the
	// key that it joined with. It is called once, after the transaction's function has returned.
	PrepareCommit(ctx context.Context, commit *Commit) error
}

// Transaction is one call of [Runtime.Transact], outermost or nested. It is safe for concurrent use.
type Transaction struct {
	state *transactionState
	outer *Transaction

	// Guarded by state.mu.
	undoLog []func() bool
	ended   bool
}

// transactionState is shared by the nested calls of one run of a transaction's function.
type transactionState struct {
	rt *Runtime

	// mu is held during a participant's reads too, so calls from several goroutines run one at a time.
	mu           sync.Mutex
	keys         []string // in the order of joining
	participants map[string]Participant
	entryCount   int
	ended        bool
	abortErr     error // fails the transaction even if its function ignores the error
	readErr      error // of the last read that Redis did not answer
}

// Write joins the object at key with writes that depend on no read. addWrites runs at
// the commit, in the order of the calls, unless the writes were rolled back.
func (tx *Transaction) Write(rt *Runtime, key string, addWrites func(*Commit)) error {
	return tx.Join(rt, key, func() *writeList { return new(writeList) }, func(list *writeList, locked LockedTransaction) error {
		index := len(*list)
		*list = append(*list, addWrites)
		locked.OnRollback(func() bool {
			(*list)[index] = func(*Commit) {}
			return true
		})
		return locked.AddEntries(1)
	})
}

type writeList []func(*Commit)

func (l *writeList) PrepareCommit(_ context.Context, commit *Commit) error {
	if !commit.IsCheckOnly() {
		for _, addWrites := range *l {
			addWrites(commit)
		}
	}
	return nil
}

// Join calls use with the participant of the object at key, which newParticipant creates
// on the first call. The transaction is locked meanwhile, so use must not call the user's code.
// A key of another factory, cluster slot or participant type aborts the transaction.
func (tx *Transaction) Join[P Participant](rt *Runtime, key string, newParticipant func() P, use func(P, LockedTransaction) error) error {
	state, locked := tx.state, LockedTransaction{tx}
	state.mu.Lock()
	defer state.mu.Unlock()
	if err := locked.checkJoin(rt); err != nil {
		return err
	}
	if state.participants[key] == nil {
		state.keys = append(state.keys, key)
		if err := rt.CheckSameSlot(state.keys[0], key); err != nil {
			return locked.Abort(err)
		}
		state.participants[key] = newParticipant()
	}
	participant, ok := state.participants[key].(P)
	if !ok {
		return locked.Abort(fmt.Errorf("%w: one transaction uses %q as two kinds of object", factory.ErrWrongType, key))
	}
	err := use(participant, locked)
	if err != nil && !errors.Is(err, factory.ErrWrongType) {
		state.readErr = err
	}
	return err
}

// Reject returns the error of an operation that cannot take part in a transaction:
// [ErrInTransaction], or [ErrTransactionEnded]. The transaction can continue.
func (tx *Transaction) Reject(operation string) error {
	tx.state.mu.Lock()
	defer tx.state.mu.Unlock()
	if tx.ended || tx.state.ended {
		return ErrTransactionEnded
	}
	return fmt.Errorf("%s is %w", operation, ErrInTransaction)
}

func (tx *Transaction) runNested(ctx context.Context, rt *Runtime, fn func(context.Context) error) error {
	tx.state.mu.Lock()
	err := LockedTransaction{tx}.checkJoin(rt)
	tx.state.mu.Unlock()
	if err != nil {
		return err
	}
	return (&Transaction{state: tx.state, outer: tx}).run(ctx, fn)
}

// run calls fn and then ends tx, also if fn panics.
func (tx *Transaction) run(ctx context.Context, fn func(context.Context) error) error {
	succeeded := false
	defer func() { tx.end(succeeded) }()
	err := fn(context.WithValue(ctx, transactionKey{}, tx))
	succeeded = err == nil
	return err
}

// end rolls back the writes of a nested call that failed. Its reads stay, since the caller may act on its error.
func (tx *Transaction) end(succeeded bool) {
	state := tx.state
	state.mu.Lock()
	defer state.mu.Unlock()
	tx.ended = true
	switch {
	case state.ended || tx.outer == nil:
		state.ended = true
	case succeeded:
		tx.outer.undoLog = append(tx.outer.undoLog, tx.undoLog...)
	default:
		for _, undo := range slices.Backward(tx.undoLog) {
			if !undo() {
				state.abortErr = fmt.Errorf("%w: a nested call failed after a concurrent call had overwritten its write", ErrInTransaction)
				return
			}
		}
	}
}

// LockedTransaction is valid only inside the function that [Transaction.Join] passes it to.
type LockedTransaction struct{ tx *Transaction }

// OnRollback registers undo for a buffered write. If the enclosing nested call fails, undo functions
// run newest first. One returns false, which aborts the transaction, if a concurrent call has overwritten its write.
func (l LockedTransaction) OnRollback(undo func() bool) {
	if l.tx.outer != nil {
		l.tx.undoLog = append(l.tx.undoLog, undo)
	}
}

// Abort makes the transaction fail with err, even if its function ignores the error. It returns err.
func (l LockedTransaction) Abort(err error) error {
	l.tx.state.abortErr = err
	return err
}

// AddEntries counts entries that are read or written, and aborts the transaction beyond [MaxTransactionEntries].
func (l LockedTransaction) AddEntries(count int) error {
	if l.tx.state.entryCount += count; l.tx.state.entryCount > MaxTransactionEntries {
		return l.Abort(fmt.Errorf("%w: the limit is %d entries read or written", ErrTransactionTooLarge, MaxTransactionEntries))
	}
	return nil
}

func (l LockedTransaction) checkJoin(rt *Runtime) error {
	switch state := l.tx.state; {
	case l.tx.ended || state.ended:
		return ErrTransactionEnded
	case state.abortErr != nil:
		return state.abortErr
	case rt.router != state.rt.router:
		return l.Abort(fmt.Errorf("a client of another factory is %w; pass it WithoutTransaction(ctx)", ErrInTransaction))
	}
	return nil
}
