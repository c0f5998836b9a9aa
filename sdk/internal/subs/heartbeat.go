package subs

import (
	"fmt"
	"time"

	"github.com/rediboot/rediboot/internal/rediserr"
)

const (
	// defaultTimeout bounds a dial or the wait for a pong when commands have no timeout.
	defaultTimeout = 3 * time.Second
	// pooledIdleTimeout is how long a socket without channels stays open for the next subscription.
	pooledIdleTimeout = 30 * time.Second
)

// heartbeat detects dead and unused sockets. It counts ticks instead of reading
// the clock, so that a suspended process does not time out a healthy socket.
type heartbeat struct {
	interval, replyTimeout, idleTimeout time.Duration
	timeWithoutReply, idleTime          time.Duration
}

func newHeartbeat(m *Manager) heartbeat {
	config := m.router.Config()
	h := heartbeat{replyTimeout: applyDefaultTimeout(config.Timeout)}
	if config.Pool.Enabled {
		h.idleTimeout = pooledIdleTimeout
	}
	h.interval = min(max(h.replyTimeout/3, 50*time.Millisecond), time.Second)
	return h
}

// checkSocket pings s if it has received nothing since the last tick, and drops it
// after replyTimeout without a reply or idleTimeout without a channel.
func (h *heartbeat) checkSocket(s *socket) {
	if h.idleTime += h.interval; s.channelCount > 0 {
		h.idleTime = 0
	}
	switch {
	case h.idleTime > h.idleTimeout:
		s.dropLocked(nil)
	case s.receivedSinceTick:
		s.receivedSinceTick, h.timeWithoutReply = false, 0
	case len(s.pending) == 0:
		s.send(request{verb: ping})
	default:
		if h.timeWithoutReply += h.interval; h.timeWithoutReply >= h.replyTimeout {
			s.dropLocked(fmt.Errorf("%w: no reply within %s", rediserr.ErrTimeout, h.replyTimeout))
		}
	}
}

func applyDefaultTimeout(timeout time.Duration) time.Duration {
	if timeout <= 0 {
		return defaultTimeout
	}
	return timeout
}
