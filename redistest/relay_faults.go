package redistest

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// faults is all that Heal undoes.
type faults struct {
	delay      time.Duration
	dropAll    bool
	refuse     bool
	losses     []loss
	lossChance float64
	random     *rand.Rand
	holds      []*Hold
}

type loss struct {
	pattern pattern
	done    chan struct{}
}

// pattern holds lower-case texts that must all occur.
type pattern [][]byte

func newPattern(texts []string) pattern {
	p := make(pattern, len(texts))
	for i, text := range texts {
		p[i] = bytes.ToLower([]byte(text))
	}
	return p
}

// matches also finds a text that begins in tail, the end of the read before.
func (p pattern) matches(tail, data []byte) bool {
	for _, text := range p {
		overlap := tail[len(tail)-min(len(tail), max(0, len(text)-1)):]
		if !bytes.Contains(bytes.ToLower(slices.Concat(overlap, data)), text) {
			return false
		}
	}
	return true
}

// LoseReply lets the next matching request reach the server and run, then
// drops its reply and closes the socket. The channel is closed when that has
// happened. Run a script once beforehand, or the lost reply may be NOSCRIPT.
func (r *Relay) LoseReply(containing ...string) <-chan struct{} {
	l := loss{newPattern(containing), make(chan struct{})}
	r.change(func() { r.faults.losses = append(r.faults.losses, l) })
	return l.done
}

// LoseReplies treats each request as LoseReply does, with the given
// probability. The same seed selects the same requests of a sequence.
func (r *Relay) LoseReplies(probability float64, seed uint64) {
	r.change(func() { r.faults.lossChance, r.faults.random = probability, rand.New(rand.NewPCG(seed, 0)) })
}

// loses returns a channel to close once the request's reply is lost, or nil if it is not to be.
func (f *faults) loses(tail, request []byte) chan struct{} {
	for i, l := range f.losses {
		if l.pattern.matches(tail, request) {
			f.losses = slices.Delete(f.losses, i, i+1)
			return l.done
		}
	}
	if f.lossChance > 0 && f.random.Float64() < f.lossChance {
		return make(chan struct{})
	}
	return nil
}

// Hold keeps traffic in a relay until it is released. What follows on the same socket waits behind it.
type Hold struct {
	pattern         pattern
	replies         bool
	once            bool
	isUsed          bool // guarded by the relay's mutex
	intercepted     chan struct{}
	released        chan struct{}
	markIntercepted func()
	release         func()
}

// HoldRequest keeps the next matching request from the server. It is
// delivered on release, even if its client has disconnected by then.
func (r *Relay) HoldRequest(containing ...string) *Hold {
	return r.hold(containing, &Hold{once: true})
}

// HoldRequests is HoldRequest for every matching request.
func (r *Relay) HoldRequests(containing ...string) *Hold { return r.hold(containing, &Hold{}) }

// HoldReply keeps back the next reply or message that matches, or whose request does.
func (r *Relay) HoldReply(containing ...string) *Hold {
	return r.hold(containing, &Hold{replies: true, once: true})
}

// HoldReplies is HoldReply for every match.
func (r *Relay) HoldReplies(containing ...string) *Hold {
	return r.hold(containing, &Hold{replies: true})
}

func (r *Relay) hold(texts []string, h *Hold) *Hold {
	h.pattern, h.intercepted, h.released = newPattern(texts), make(chan struct{}), make(chan struct{})
	h.markIntercepted = sync.OnceFunc(func() { close(h.intercepted) })
	h.release = sync.OnceFunc(func() { close(h.released) })
	r.change(func() {
		r.faults.holds = append(slices.DeleteFunc(r.faults.holds, func(h *Hold) bool { return isClosed(h.released) }), h)
	})
	return h
}

// Intercepted returns a channel that is closed once something is held. For a reply, the request has run by then.
func (h *Hold) Intercepted() <-chan struct{} { return h.intercepted }

// Release delivers what is held, and holds no more. It may be called again.
func (h *Hold) Release() { h.release() }

// holdFor returns the hold on requests, or on replies, that data triggers.
func (f *faults) holdFor(replies bool, tail, data []byte) *Hold {
	for _, h := range f.holds {
		if h.replies == replies && !h.isUsed && !isClosed(h.released) && h.pattern.matches(tail, data) {
			h.isUsed = h.once
			return h
		}
	}
	return nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
