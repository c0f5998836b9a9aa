package factory

import (
	"errors"

	"github.com/rediboot/rediboot/internal/keys"
	"github.com/rediboot/rediboot/internal/rediserr"
)

// The kinds of error, for errors.Is. The server's own replies, redis.Nil among them, keep their go-redis form.
var (
	// ErrUnavailable says that no server could take the command. A write that fails with it did not run.
	ErrUnavailable = rediserr.ErrUnavailable
	// ErrOutcomeUnknown says that a write was sent and no reply came. It ran once or not at all.
	ErrOutcomeUnknown = rediserr.ErrOutcomeUnknown
	// ErrTimeout comes with either of those when the server did not answer in time.
	ErrTimeout = rediserr.ErrTimeout
	// ErrPoolExhausted says that no connection became free within pool.max-wait.
	ErrPoolExhausted = rediserr.ErrPoolExhausted
	// ErrDenied is a refused login or a missing permission.
	ErrDenied = rediserr.ErrDenied
	// ErrClosed says that the factory, or a borrowed connection, is closed.
	ErrClosed = rediserr.ErrClosed
	// ErrWrongMode is a call that the topology in use does not have.
	ErrWrongMode = rediserr.ErrWrongMode
	// ErrCrossSlot says that keys which must be used together are in different cluster slots.
	ErrCrossSlot = rediserr.ErrCrossSlot
	// ErrUnacknowledged says that too few replicas confirmed a grant or a renewal.
	ErrUnacknowledged = rediserr.ErrUnacknowledged
	// ErrWaitUnsupported says that a write needs replica acknowledgement, and the server or the ACL refuses WAIT.
	ErrWaitUnsupported = rediserr.ErrWaitUnsupported
	// ErrUnsafeEviction says that the server has a memory limit and an allkeys-* policy, under which no lock or stored value is safe.
	ErrUnsafeEviction = rediserr.ErrUnsafeEviction
	// ErrWrongType says that a name holds another kind of object.
	ErrWrongType = rediserr.ErrWrongType
	// ErrPanic is a panic in a callback of the application, such as its dialer. The text has the value and the stack.
	ErrPanic = rediserr.ErrPanic
	// ErrBadName says that an object's name is empty or too long.
	ErrBadName = keys.ErrBadName
	// ErrUnsupportedClient is a client that Adopt cannot keep the modules' guarantees on.
	ErrUnsupportedClient = errors.New("unsupported redis client")
)

// StartError is a failure to start, as a short description and what to do about it.
type StartError struct {
	Description string
	Action      string
	Err         error
}

func (e *StartError) Error() string { return e.Description + "\nAction: " + e.Action }

// Unwrap returns the cause.
func (e *StartError) Unwrap() error { return e.Err }
