package collections

import (
	"errors"

	"github.com/rediboot/rediboot/sdk"
)

var (
	// ErrNotFound means that the value is missing or has expired.
	ErrNotFound = errors.New("collections: not found")
	// ErrUndecodable means that the stored bytes do not decode to the collection's
	// type. The error also wraps the codec's own error.
	ErrUndecodable = sdk.ErrUndecodable
	// ErrKeyEncoding is yielded by iteration for a key or member that is stored with
	// other bytes than it encodes to, so that no call with that key can address it.
	ErrKeyEncoding = errors.New("the stored key or member differs from its current encoding")
	// ErrConflict is returned, with the context's error, by a transaction whose
	// read set changed on every attempt.
	ErrConflict = sdk.ErrConflict
	// ErrInTransaction is returned by calls that a transaction cannot check at
	// commit, such as iteration.
	ErrInTransaction = sdk.ErrInTransaction
	// ErrTransactionEnded is returned for a context whose transaction has ended.
	ErrTransactionEnded = sdk.ErrTransactionEnded
	// ErrTooLarge is returned by a transaction that exceeds MaxTransactionEntries.
	ErrTooLarge = sdk.ErrTransactionTooLarge
)
