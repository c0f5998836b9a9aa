package embedded

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
)

// ErrClosed is returned by Dial after Close.
var ErrClosed = errors.New("embedded: server is closed")

// Server is a Redis server inside the process. The zero value is ready to use,
// and costs nothing until the first Dial.
type Server struct {
	mu     sync.Mutex
	store  *store
	pipes  map[*pipe]struct{}
	closed bool
	wg     sync.WaitGroup
}

// Dial returns a new in-memory connection to the server.
func (s *Server) Dial(ctx context.Context) (net.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, ErrClosed
	}
	if s.store == nil {
		store, err := newStore()
		if err != nil {
			return nil, fmt.Errorf("embedded: start: %w", err)
		}
		s.store, s.pipes = store, map[*pipe]struct{}{}
	}
	client, p := newPipe()
	s.pipes[p] = struct{}{}

	s.wg.Go(newSession(s.store, p).serve)
	s.wg.Go(func() {
		p.deliverBacklog()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.pipes, p)
	})
	return client, nil
}

// Close closes every connection, discards the data and waits for the server's goroutines. It may be called again.
func (s *Server) Close() error {
	s.mu.Lock()
	s.closed = true
	for p := range s.pipes {
		p.abort()
	}
	store := s.store
	s.store = nil
	s.mu.Unlock()
	s.wg.Wait()
	if store != nil {
		store.redis.Close()
	}
	return nil
}
