package embedded

import (
	"net"
	"sync"
)

// maxBacklog is how many bytes a client may leave unread before it is disconnected, as in Redis.
const maxBacklog = 256 << 20

// pipe is the server's end of a connection. Writes to it never block: the store
// writes while it holds its lock, and a client does not read until it has sent its whole pipeline.
type pipe struct {
	net.Conn
	aborted chan struct{} // closed when the connection has ended

	mu      sync.Mutex
	changed *sync.Cond
	backlog []byte
	closed  bool
}

func newPipe() (client net.Conn, p *pipe) {
	client, end := net.Pipe()
	p = &pipe{Conn: end, aborted: make(chan struct{})}
	p.changed = sync.NewCond(&p.mu)
	return client, p
}

func (p *pipe) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.backlog) > maxBacklog {
		p.closed, p.backlog = true, nil
		_ = p.Conn.Close()
	}
	p.changed.Signal()
	if p.closed {
		return 0, net.ErrClosed
	}
	p.backlog = append(p.backlog, b...)
	return len(b), nil
}

// Close ends the connection once the backlog is delivered.
func (p *pipe) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.changed.Signal()
	return nil
}

// abort ends the connection at once.
func (p *pipe) abort() {
	_ = p.Close()
	_ = p.Conn.Close()
}

// deliverBacklog sends the backlog to the client until the connection ends.
func (p *pipe) deliverBacklog() {
	defer close(p.aborted)
	defer p.abort()
	for {
		p.mu.Lock()
		for len(p.backlog) == 0 && !p.closed {
			p.changed.Wait()
		}
		data := p.backlog
		p.backlog = nil
		p.mu.Unlock()
		if len(data) == 0 {
			return
		}
		if _, err := p.Conn.Write(data); err != nil {
			return
		}
	}
}
