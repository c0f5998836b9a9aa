package redistest

import (
	"context"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"
)

// Relay is a loopback TCP proxy that injects faults. Its methods are safe for concurrent use.
//
// A request is whatever one read from the client returns, so a pipeline is
// usually one request. Faults that select requests or replies take texts, all of
// which must occur in it, in any case; with no text, everything matches. They
// ignore the traffic of this package's replicas and sentinels. Under TLS a
// relay can read nothing, so it can do neither.
type Relay struct {
	addr   string
	port   *port // nil when another relay holds the reservation
	ctx    context.Context
	cancel context.CancelFunc
	wg     sync.WaitGroup

	mu         sync.Mutex
	listener   net.Listener
	target     string
	targetDown bool
	partition  func(*link) bool
	links      map[*link]struct{}
	faults     faults
	stats      RelayStats
}

// RelayStats counts what a relay has seen since it started.
type RelayStats struct {
	// Accepted and Open count sockets, those of replicas and sentinels too.
	Accepted, Open int
	// Requests, RequestBytes and ReplyBytes count clients' traffic as it reaches the relay.
	Requests, RequestBytes, ReplyBytes int
	// LostReplies counts the sockets closed by LoseReply and LoseReplies.
	LostReplies int
}

// NewRelay starts a relay to the address target, which stops when the test ends.
func NewRelay(tb testing.TB, target string) *Relay {
	tb.Helper()
	r, err := StartRelay(target)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(r.Close)
	return r
}

// StartRelay starts a relay to the address target. The caller must call Close.
func StartRelay(target string) (*Relay, error) {
	p, err := reservePort()
	if err != nil {
		return nil, fmt.Errorf("redistest: start relay: %w", err)
	}
	r, err := listenRelay(p.addr(), target)
	if err != nil {
		p.release()
		return nil, fmt.Errorf("redistest: start relay: %w", err)
	}
	r.port = p
	return r, nil
}

func listenRelay(addr, target string) (*Relay, error) {
	r := &Relay{addr: addr, target: target, links: map[*link]struct{}{}}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	if err := r.setTargetDown(false); err != nil {
		r.cancel()
		return nil, err
	}
	return r, nil
}

// Addr returns the address that clients dial.
func (r *Relay) Addr() string { return r.addr }

// Stats returns the counters.
func (r *Relay) Stats() RelayStats {
	r.mu.Lock()
	defer r.mu.Unlock()
	stats := r.stats
	stats.Open = len(r.links)
	return stats
}

// SetTarget sends new sockets to another address. Open ones stay where they are.
func (r *Relay) SetTarget(addr string) { r.change(func() { r.target = addr }) }

// SetDelay adds d to every round trip, by delaying what the server sends. Throughput is not limited.
func (r *Relay) SetDelay(d time.Duration) { r.change(func() { r.faults.delay = d }) }

// DropExisting makes the open sockets half-open: nothing passes in either
// direction, not even a close. New sockets are served.
func (r *Relay) DropExisting() {
	r.change(func() {
		for l := range r.links {
			l.dropped = true
		}
	})
}

// DropAll is DropExisting for new sockets too: they connect, and receive nothing.
func (r *Relay) DropAll() { r.change(func() { r.faults.dropAll = true }) }

// Refuse makes new dials fail with "connection refused". Open sockets go on; CloseAll ends them.
func (r *Relay) Refuse() {
	r.change(func() {
		r.faults.refuse = true
		_ = r.updateListener() // only listening again can fail
	})
}

// CloseAll closes the open sockets, on both sides.
func (r *Relay) CloseAll() {
	r.change(func() {
		for l := range r.links {
			l.close()
		}
	})
}

// Heal ends all faults and the delay, and releases what is held. Sockets that
// have lost bytes are closed. It panics if, after Refuse, another process has taken the port.
func (r *Relay) Heal() {
	r.change(func() {
		for _, h := range r.faults.holds {
			h.Release()
		}
		r.faults = faults{}
		for l := range r.links {
			l.dropped = false
		}
		r.closeLinksWithGaps()
		if err := r.updateListener(); err != nil {
			panic(fmt.Sprintf("redistest: heal relay: %v", err))
		}
	})
}

// Close closes all sockets and waits for the relay's goroutines. It may be called again.
func (r *Relay) Close() {
	r.change(func() {
		r.cancel()
		_ = r.updateListener() // only listening again can fail
	})
	r.CloseAll()
	r.wg.Wait()
	if r.port != nil {
		r.port.release()
	}
}

func (r *Relay) change(fn func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fn()
}

// setTargetDown makes the relay refuse connections for as long as its dead server would.
func (r *Relay) setTargetDown(down bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.targetDown = down
	return r.updateListener()
}

// setPartition drops the links that isDropped selects. Heal does not undo it.
func (r *Relay) setPartition(isDropped func(*link) bool) {
	r.change(func() {
		r.partition = isDropped
		r.closeLinksWithGaps()
	})
}

// The caller of the next three methods holds mu.

func (r *Relay) drops(l *link) bool {
	return l.dropped || r.faults.dropAll || r.partition != nil && r.partition(l)
}

// closeLinksWithGaps closes the links that could carry traffic again but have a gap in their stream.
func (r *Relay) closeLinksWithGaps() {
	for l := range r.links {
		if l.hasGap && !r.drops(l) {
			l.close()
		}
	}
}

func (r *Relay) updateListener() error {
	listen := !r.faults.refuse && !r.targetDown && r.ctx.Err() == nil
	switch {
	case listen && r.listener == nil:
		return retryBind(func() error {
			listener, err := net.Listen("tcp4", r.addr)
			if err != nil {
				return fmt.Errorf("%w: %w", errPortTaken, err)
			}
			r.listener = listener
			r.wg.Go(func() { r.accept(listener) })
			return nil
		})
	case !listen && r.listener != nil:
		_ = r.listener.Close()
		r.listener = nil
	}
	return nil
}

func (r *Relay) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		r.change(func() {
			l := newLink(r, conn)
			r.links[l] = struct{}{}
			r.stats.Accepted++
			target := r.target
			r.wg.Go(func() { l.serve(target) })
		})
	}
}
