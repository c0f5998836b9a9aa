package pool

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/puddle/v2"
)

type entry[T any] struct {
	conn      T
	pool      *Pool[T]
	resource  *puddle.Resource[*entry[T]]
	dialTime  time.Time
	longSlots semaphore
	// generation counts releases, so that a stale Lease cannot release for the next borrower.
	generation atomic.Uint64
	isIdle     bool
}

// markIdle counts the entry as idle and returns the new count.
func (e *entry[T]) markIdle() int {
	e.isIdle = true
	return int(e.pool.idle.Add(1))
}

func (e *entry[T]) markActive() {
	if e.isIdle {
		e.isIdle = false
		e.pool.idle.Add(-1)
	}
}

// Lease is one borrowing of a connection.
type Lease[T any] struct {
	entry      *entry[T]
	generation uint64
}

// Conn returns the connection. It must not be used after Release or Destroy.
func (l Lease[T]) Conn() T { return l.entry.conn }

// Format prints no part of the connection, which may hold a password.
func (Lease[T]) Format(state fmt.State, _ rune) { _, _ = fmt.Fprint(state, "pool lease") }

// Release returns the connection for reuse.
func (l Lease[T]) Release() { l.end(l.entry.pool.config.Enabled) }

// Destroy closes the connection and frees its slot.
func (l Lease[T]) Destroy() { l.end(false) }

func (l Lease[T]) end(isReusable bool) {
	e, p := l.entry, l.entry.pool
	if !e.generation.CompareAndSwap(l.generation, l.generation+1) {
		return
	}
	longSlots := e.longSlots
	p.active.Add(-1)
	if isReusable {
		if e.markIdle() > p.config.MaxIdle && p.config.MaxIdle >= 0 {
			p.scheduleTrim()
		}
		e.resource.Release()
	} else {
		e.resource.Destroy()
	}
	p.slots.release()
	longSlots.release()
}
