package redistest

import (
	"bytes"
	"context"
	"net"
	"sync"
	"time"
)

const (
	readSize   = 32 << 10
	queueDepth = 1024 // reads in transit each way, beyond which the sender is slowed
	headSize   = 512
	tailSize   = 256
)

// link is one client's socket and the matching socket to the server. Each direction has a
// reader that stamps what arrives and a writer that delivers it when it is due.
type link struct {
	relay  *Relay
	client net.Conn
	server *net.TCPConn
	ctx    context.Context
	cancel context.CancelFunc
	// lostRequestSent is closed once the request whose reply is to be lost has gone to the server.
	lostRequestSent chan struct{}

	// The relay's mutex guards the rest.
	head      []byte // how the client began
	peer      bool   // the client is a replica or a sentinel
	dropped   bool
	hasGap    bool          // bytes were dropped, so nothing may pass again
	lost      chan struct{} // set once the replies are to be lost
	replyHold *Hold         // triggered by a request
}

// chunk is the result of one read. No data means the end of the stream.
type chunk struct {
	data []byte
	due  time.Time
	hold *Hold
	lose bool
}

func newLink(r *Relay, client net.Conn) *link {
	l := &link{relay: r, client: client, lostRequestSent: make(chan struct{})}
	l.ctx, l.cancel = context.WithCancel(r.ctx)
	return l
}

// close needs the relay's mutex.
func (l *link) close() {
	l.cancel()
	_ = l.client.Close()
	if l.server != nil {
		_ = l.server.Close()
	}
	delete(l.relay.links, l)
}

func (l *link) serve(target string) {
	defer l.relay.change(l.close)
	conn, err := new(net.Dialer).DialContext(l.ctx, "tcp", target)
	if err != nil {
		return
	}
	l.relay.change(func() { l.server, _ = conn.(*net.TCPConn) })
	if l.ctx.Err() != nil {
		return
	}
	requests, replies := make(chan chunk, queueDepth), make(chan chunk, queueDepth)
	var wg sync.WaitGroup
	wg.Go(func() { l.read(l.client, requests, l.inspectRequest) })
	wg.Go(func() { l.read(l.server, replies, l.inspectReply) })
	wg.Go(func() { l.writeRequests(requests) })
	l.writeReplies(replies)
	wg.Wait()
}

func (l *link) read(from net.Conn, queue chan<- chunk, inspect func(c *chunk, tail []byte)) {
	defer close(queue)
	buf := make([]byte, readSize)
	var tail []byte
	for {
		n, _ := from.Read(buf) // TCP returns data or an error, never both
		c := chunk{data: bytes.Clone(buf[:n])}
		l.relay.change(func() { inspect(&c, tail) })
		select {
		case queue <- c:
		case <-l.ctx.Done():
			return
		}
		if n == 0 {
			return
		}
		tail = c.data[max(0, n-tailSize):]
	}
}

func (l *link) inspectRequest(c *chunk, tail []byte) {
	if capacity := headSize - len(l.head); capacity > 0 {
		l.head = append(l.head, c.data[:min(capacity, len(c.data))]...)
		l.peer = bytes.Contains(l.head, []byte(peerUser))
	}
	if l.peer || len(c.data) == 0 {
		return
	}
	r := l.relay
	r.stats.Requests++
	r.stats.RequestBytes += len(c.data)
	if l.hasGap || r.drops(l) {
		return
	}
	c.hold = r.faults.holdFor(false, tail, c.data)
	if l.replyHold == nil {
		l.replyHold = r.faults.holdFor(true, tail, c.data)
	}
	if l.lost == nil {
		l.lost = r.faults.loses(tail, c.data)
		c.lose = l.lost != nil
	}
}

func (l *link) inspectReply(c *chunk, tail []byte) {
	r := l.relay
	if r.faults.delay > 0 {
		c.due = time.Now().Add(r.faults.delay)
	}
	if l.peer || len(c.data) == 0 {
		return
	}
	r.stats.ReplyBytes += len(c.data)
	if c.hold, l.replyHold = l.replyHold, nil; c.hold == nil {
		c.hold = r.faults.holdFor(true, tail, c.data)
	}
	c.lose = l.lost != nil
}

// waitToForward waits until c may go on, and reports whether it should.
func (l *link) waitToForward(c chunk, clock *clock) bool {
	if c.hold != nil {
		c.hold.markIntercepted()
		select {
		case <-c.hold.released:
		case <-l.ctx.Done():
		}
	}
	if !c.due.IsZero() {
		clock.sleepUntil(l.ctx, c.due)
	}
	l.relay.mu.Lock()
	defer l.relay.mu.Unlock()
	l.hasGap = l.hasGap || l.relay.drops(l)
	return !l.hasGap && l.ctx.Err() == nil
}

// writeRequests ignores a failed write: the reader of the same socket meets its end, which then travels back.
func (l *link) writeRequests(queue <-chan chunk) {
	for c := range queue {
		switch {
		case !l.waitToForward(c, nil):
		case len(c.data) == 0:
			_ = l.server.CloseWrite()
		default:
			_, _ = l.server.Write(c.data)
			if c.lose {
				close(l.lostRequestSent)
			}
		}
	}
}

func (l *link) writeReplies(queue <-chan chunk) {
	var clock clock
	defer clock.close()
	losing := false
	for c := range queue {
		switch {
		case !l.waitToForward(c, &clock):
		case len(c.data) == 0:
			l.relay.change(func() {
				l.close()
				if losing {
					l.relay.stats.LostReplies++
					close(l.lost)
				}
			})
		case c.lose:
			// This may answer an earlier request. The server closes its side
			// only after it has run all that it was sent, so wait for that.
			losing = true
			select {
			case <-l.lostRequestSent:
				_ = l.server.CloseWrite()
			case <-l.ctx.Done():
			}
		default:
			_, _ = l.client.Write(c.data)
		}
	}
}
