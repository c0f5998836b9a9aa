package semaphore

import "errors"

var (
	// ErrNoPermit is returned by [Semaphore.TryAcquire] when every permit is held.
	ErrNoPermit = errors.New("semaphore: no permit is free")
	// ErrLost says that a permit's lease ran out, or that the server no longer has it.
	ErrLost = errors.New("semaphore: the permit was lost")
	// ErrNotHeld is returned by a second [Permit.Release].
	ErrNotHeld = errors.New("semaphore: the permit is already released")
)
