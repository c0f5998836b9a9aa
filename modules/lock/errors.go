package lock

import (
	"errors"
	"fmt"
)

var (
	// ErrLocked is returned by TryLock when another holds the lock or is ahead in its queue.
	ErrLocked = errors.New("lock: held by another")
	// ErrLost says that a hold ended before it was unlocked.
	ErrLost = errors.New("lock: lost")
	// ErrNotHeld is returned by a second Unlock.
	ErrNotHeld = errors.New("lock: already unlocked")
	// ErrUpgrade rejects a lock that would wait for the caller's own hold: a write
	// lock under a read hold, or a fenced lock under a hold with no token.
	ErrUpgrade = errors.New("cannot upgrade a hold")
	// ErrNoLeader says that an election has no leader.
	ErrNoLeader = errors.New("lock: no leader")
)

// wrapError names the operation and the lock in err. Errors that callers may compare directly are not wrapped.
func wrapError(operation, key string, err error) error {
	if err == nil || err == ErrLocked || err == ErrLost { //nolint:errorlint // only the unwrapped values
		return err
	}
	return fmt.Errorf("lock: %s %q: %w", operation, key, err)
}
