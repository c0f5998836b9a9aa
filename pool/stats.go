package pool

import "fmt"

// Stats is a snapshot of a pool.
type Stats struct {
	// Active connections are borrowed, Idle ones are ready, and Waiting callers have none yet.
	Active, Idle, Waiting int
	// MaxActive is the limit, or negative for none.
	MaxActive int
	// Dials, Waits and Exhaustions count since the pool was made.
	Dials, Waits, Exhaustions int64
}

func (s Stats) String() string {
	return fmt.Sprintf("active %d, idle %d, waiting %d, max-active %d", s.Active, s.Idle, s.Waiting, s.MaxActive)
}

// Format prints the counts under every verb, and so no part of a connection.
func (p *Pool[T]) Format(state fmt.State, _ rune) { _, _ = fmt.Fprintf(state, "pool (%v)", p.Stats()) }

// HasWaiters reports whether a borrower is waiting for any connection to be released.
func (p *Pool[T]) HasWaiters() bool { return p.waiting.Load() > 0 }

// Stats returns the pool's counts.
func (p *Pool[T]) Stats() Stats {
	return Stats{
		Active: int(p.active.Load()), Idle: int(p.idle.Load()), Waiting: int(p.waiting.Load() + p.longWaiting.Load()),
		MaxActive: p.config.MaxActive,
		Dials:     p.dials.Load(), Waits: p.waits.Load(), Exhaustions: p.exhaustion.Load(),
	}
}
