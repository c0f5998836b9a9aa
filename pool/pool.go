package pool

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/puddle/v2"

	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/properties"
)

var (
	// ErrExhausted is a wait for a connection that outlasted MaxWait.
	ErrExhausted = rediserr.ErrPoolExhausted
	// ErrClosed is an Acquire on a closed pool.
	ErrClosed = rediserr.ErrClosed
)

// Config says how a pool opens, checks and closes its connections.
// A panic in Dial or Check counts as its error, and one in Close is ignored.
type Config[T any] struct {
	properties.Pool
	// Dial opens a connection. Its context ends only with the pool, so it needs a timeout of its own.
	Dial  func(context.Context) (T, error)
	Close func(T)
	// Check, if set, validates a reused connection. One that fails is closed and another is tried.
	Check func(ctx context.Context, conn T, idle time.Duration) error
}

// Pool holds connections of type T.
type Pool[T any] struct {
	config Config[T]
	inner  *puddle.Pool[*entry[T]]
	// Callers wait on these and not in puddle, whose wait would count the dial and outlast Close.
	slots, longSlots semaphore

	idle, active, waiting, longWaiting atomic.Int64
	dials, waits, exhaustion           atomic.Int64

	closing    context.Context
	close      context.CancelFunc
	once       sync.Once
	sweeper    sync.WaitGroup
	trimSignal chan struct{}
	closed     chan struct{}
}

// New returns an empty pool. Close it to stop its sweeps.
func New[T any](config Config[T]) (*Pool[T], error) {
	if config.MaxActive == 0 {
		return nil, errors.New("pool: max-active must not be 0")
	}
	p := &Pool[T]{config: config, trimSignal: make(chan struct{}, 1), closed: make(chan struct{})}
	size := int32(math.MaxInt32)
	if config.MaxActive > 0 && config.MaxActive < math.MaxInt32 {
		size = int32(config.MaxActive)
		p.slots = make(semaphore, size)
		p.longSlots = make(semaphore, max(size-1, 1))
	}
	var err error
	p.inner, err = puddle.NewPool(&puddle.Config[*entry[T]]{Constructor: p.open, Destructor: p.destroy, MaxSize: size})
	if err != nil {
		return nil, fmt.Errorf("pool: %w", err)
	}
	p.closing, p.close = context.WithCancel(context.Background())
	if config.Enabled {
		p.sweeper.Go(p.sweepUntilClosed)
	}
	return p, nil
}

func (p *Pool[T]) open(context.Context) (_ *entry[T], err error) {
	defer rediserr.RecoverPanic(&err) // puddle calls this on a goroutine of its own
	conn, err := p.config.Dial(p.closing)
	if err != nil {
		return nil, err
	}
	p.dials.Add(1)
	e := &entry[T]{conn: conn, pool: p, dialTime: time.Now()}
	if e.markIdle() > p.config.MaxIdle && p.config.MaxIdle >= 0 { // its caller may have left
		p.scheduleTrim()
	}
	return e, nil
}

func (p *Pool[T]) destroy(e *entry[T]) {
	defer rediserr.RecoverPanic(new(error))
	e.markActive()
	p.config.Close(e.conn)
}

// Acquire borrows a connection for a short exchange.
func (p *Pool[T]) Acquire(ctx context.Context) (Lease[T], error) {
	return p.acquire(ctx, nil)
}

// AcquireLong borrows a connection for blocking or exclusive work.
// Such borrowers may take all of the pool's connections but one.
func (p *Pool[T]) AcquireLong(ctx context.Context) (Lease[T], error) {
	return p.acquire(ctx, p.longSlots)
}

// TryAcquire borrows an idle connection if there is one that passes Check. It does not wait for a slot or a dial.
func (p *Pool[T]) TryAcquire(ctx context.Context) (_ Lease[T], ok bool) {
	if p.idle.Load() == 0 || !p.slots.tryAcquire() {
		return Lease[T]{}, false
	}
	resource, err := p.inner.TryAcquire(ctx)
	if err != nil || !p.activate(ctx, resource, false) {
		p.slots.release()
		return Lease[T]{}, false
	}
	return p.newLease(resource.Value(), nil), true
}

func (p *Pool[T]) acquire(ctx context.Context, longSlots semaphore) (Lease[T], error) {
	var deadline time.Time
	if err := p.acquireSlot(ctx, longSlots, &deadline); err != nil {
		return Lease[T]{}, err
	}
	if err := p.acquireSlot(ctx, p.slots, &deadline); err != nil {
		longSlots.release()
		return Lease[T]{}, err
	}
	e, err := p.acquireEntry(ctx)
	if err != nil {
		p.slots.release()
		longSlots.release()
		return Lease[T]{}, err
	}
	return p.newLease(e, longSlots), nil
}

func (p *Pool[T]) newLease(e *entry[T], longSlots semaphore) Lease[T] {
	e.longSlots = longSlots
	p.active.Add(1)
	return Lease[T]{entry: e, generation: e.generation.Load()}
}

func (p *Pool[T]) acquireEntry(ctx context.Context) (*entry[T], error) {
	for isRetry := false; p.closing.Err() == nil; isRetry = true {
		resource, err := p.inner.Acquire(ctx)
		switch {
		case err == nil && p.activate(ctx, resource, isRetry):
			return resource.Value(), nil
		case err != nil && p.closing.Err() == nil:
			if !p.config.Enabled && ctx.Err() != nil {
				p.inner.Reset() // or the abandoned dial would leave an idle connection
			}
			return nil, err
		}
	}
	return nil, ErrClosed
}

// activate checks an acquired connection, and destroys it if the check fails.
func (p *Pool[T]) activate(ctx context.Context, resource *puddle.Resource[*entry[T]], isRetry bool) bool {
	e := resource.Value()
	// A connection that was just dialed needs no check, and trusting an unused one on a retry bounds the retries.
	isNew := e.resource == nil && (isRetry || time.Since(e.dialTime) < 10*time.Millisecond)
	e.resource = resource
	e.markActive()
	if isNew || p.config.Check == nil || p.checkConn(ctx, e) == nil {
		return true
	}
	resource.Destroy()
	return false
}

func (p *Pool[T]) checkConn(ctx context.Context, e *entry[T]) (err error) {
	defer rediserr.RecoverPanic(&err)
	return p.config.Check(ctx, e.conn, e.resource.IdleDuration())
}

// Reset closes the idle connections, and each borrowed one when it comes back.
func (p *Pool[T]) Reset() { p.inner.Reset() }

// Close refuses borrowers, wakes those that wait, and returns when every
// connection has come back and is closed or when ctx ends. It can be repeated.
func (p *Pool[T]) Close(ctx context.Context) error {
	p.once.Do(func() {
		p.close()
		go func() {
			defer close(p.closed)
			p.sweeper.Wait()
			p.inner.Close()
		}()
	})
	select {
	case <-p.closed:
	case <-ctx.Done():
		if n := p.active.Load(); n > 0 {
			return fmt.Errorf("pool: %d connections are still borrowed: %w", n, ctx.Err())
		}
		<-p.closed
	}
	return nil
}
