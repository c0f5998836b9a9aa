package lease

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rediboot/rediboot/internal/router"
	"github.com/rediboot/rediboot/sdk/internal/deadline"
)

// Kind is what the leases of one type share. Leases are batched by its pointer.
type Kind struct {
	// NewRenewal returns the command that renews batch. Its Cmd is a *redis.Cmd, whose
	// reply has 1 for each lease that was renewed and 0 for each that is gone.
	NewRenewal func(ctx context.Context, batch []*Lease) router.Op
	// Acks is the replica acknowledgement that a renewal needs, or nil.
	Acks *router.Acks
	// ErrLost is the cause with which a lost lease ends.
	ErrLost error
	// LostEvent, if set, names the counter of lost leases.
	LostEvent string
	// LogsLoss has a lost lease logged as a warning, unless it is a fixed one that expired.
	LogsLoss bool
}

// Spec describes a lease that the server has granted.
type Spec struct {
	Kind *Kind
	// Keys share a slot. There is at least one.
	Keys    []string
	ID      string
	GetArgs func() []string
	TTL     time.Duration
	// Fixed leases are never extended.
	Fixed bool
	Owner Owner
}

// Owner is notified when its lease is lost.
type Owner interface {
	// OnLeaseLost runs at most once, on one of the engine's goroutines, after the
	// lease's contexts have ended. It must not block. It does not run for a lease that End ended first.
	OnLeaseLost()
}

// Lease is the local state of one grant. Pass a zero Lease to [Engine.Start] once, and do not copy it.
type Lease struct {
	spec     Spec
	engine   *Engine
	sendTime atomic.Int64 // of the last acknowledged grant or renewal, on the engine's clock
	ended    atomic.Bool
	// lastRenewalTime is the send time from which no renewal extends the lease any more.
	lastRenewalTime atomic.Int64

	mu       sync.Mutex
	cause    error
	contexts map[*Context]struct{} // only those that have created a Done channel

	// Guarded by the engine's mutex.
	heapIndex    deadline.Index
	failureCount uint8
	renewing     bool
	renewAgain   bool // the renewal in flight was sent too early to count as the requested one
	unbatched    bool // its last batch was rejected as a whole
}

// Spec returns the lease's description.
func (l *Lease) Spec() *Spec { return &l.spec }

// Err returns nil while the lease is live, and then the cause of its end. It reads the clock.
func (l *Lease) Err() error {
	if !l.ended.Load() {
		if l.engine.now() < l.getDeadline() {
			return nil
		}
		// The scheduler notifies the owner a moment later, so Err is safe under the owner's locks.
		l.finish(l.spec.Kind.ErrLost, true)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cause
}

// Age returns the time since the last acknowledged grant or renewal was sent.
func (l *Lease) Age() time.Duration { return l.engine.now() - time.Duration(l.sendTime.Load()) }

// IsRenewed reports whether a renewal would extend the lease.
func (l *Lease) IsRenewed() bool { return l.sendTime.Load() < l.lastRenewalTime.Load() }

// GetRenewalTTL returns the TTL for a renewal. A fixed lease is only verified, so it keeps the time that it has left.
func (l *Lease) GetRenewalTTL() time.Duration {
	if l.IsRenewed() {
		return l.spec.TTL
	}
	return max(l.spec.TTL-l.Age(), time.Millisecond)
}

// RenewOnce renews the lease now, and never extends it after that.
func (l *Lease) RenewOnce() {
	e := l.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if l.IsRenewed() {
		l.lastRenewalTime.Store(int64(e.now()))
		e.requestRenewal(l)
	}
}

// End stops the renewals and ends the lease's contexts with cause, or with
// context.Canceled if that is nil. It returns nil if the lease was live until
// now, and otherwise the cause with which it had ended.
func (l *Lease) End(cause error) error {
	if err := l.Err(); err != nil {
		return err
	}
	if cause == nil {
		cause = context.Canceled
	}
	if !l.finish(cause, false) {
		return l.Err()
	}
	l.engine.unschedule(l)
	return nil
}

// GetSafetyMargin returns how long before its key expires a lease ends locally: 1% for
// clock drift, and a little more so that a late timer still closes Done in time.
func GetSafetyMargin(ttl time.Duration) time.Duration {
	return ttl/100 + min(ttl/10, 100*time.Millisecond)
}

func (l *Lease) getDeadline() time.Duration {
	sendTime := time.Duration(l.sendTime.Load())
	return sendTime + min(l.spec.TTL-GetSafetyMargin(l.spec.TTL), never-max(sendTime, 0)) // without overflow
}

// finish reports whether this call ended the lease.
func (l *Lease) finish(cause error, onlyIfExpired bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause != nil || onlyIfExpired && l.engine.now() < l.getDeadline() {
		return false
	}
	l.cause = cause
	l.ended.Store(true)
	// Under the mutex, so that nobody learns of the end before Done is closed.
	for c := range l.contexts {
		c.standard.Load().cancel(cause)
	}
	l.contexts = nil
	return true
}

// extend moves the deadline, unless it has passed or is fixed.
func (l *Lease) extend(sendTime time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause == nil && l.IsRenewed() && l.engine.now() < l.getDeadline() {
		l.sendTime.Store(int64(sendTime))
	}
}

// FormatMillis writes a TTL for the server, rounded up so that the key outlives the local deadline.
func FormatMillis(ttl time.Duration) string {
	return strconv.FormatInt(int64((ttl-1)/time.Millisecond)+1, 10)
}
