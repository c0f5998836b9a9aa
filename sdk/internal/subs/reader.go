package subs

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/keys"
	"github.com/rediboot/rediboot/internal/rediserr"
)

var errSlotMoved = errors.New("the channel's slot has moved")

// runReader dials, passes the connection to the writer, and reads until the socket is dropped.
func (s *socket) runReader(dialed chan<- struct{}) {
	m := s.manager
	conn, err := s.dial()
	if err != nil {
		s.drop(err)
		close(dialed)
		return
	}
	s.conn = conn
	close(dialed)

	ctx := newCanceledContext(0)
	// The first read clears the handshake's deadline, and later reads set none.
	for timeout := time.Duration(0); ; timeout = -1 {
		reply, err := conn.ReceiveTimeout(ctx, timeout)
		m.mu.Lock()
		if s.ctx.Err() != nil {
			m.mu.Unlock()
			return
		}
		s.receivedSinceTick = true
		if message, ok := reply.(*redis.Message); ok {
			s.deliverMessage(message)
		} else if err = s.handleReply(reply, err); err != nil {
			s.dropLocked(err)
		}
		m.mu.Unlock()
	}
}

// dial connects by sending the ping that is the first pending request of a new socket.
func (s *socket) dial() (*redis.PubSub, error) {
	ctx, cancel := context.WithTimeout(s.ctx, applyDefaultTimeout(s.manager.router.Config().ConnectTimeout))
	defer cancel()
	conn := s.node.PubSub(ctx)
	if err := conn.Ping(ctx); err != nil {
		_ = conn.Close()
		if errors.Is(err, context.DeadlineExceeded) { // not the deadline of any caller
			err = rediserr.ErrTimeout
		}
		return nil, err
	}
	return conn, nil
}

func (s *socket) deliverMessage(message *redis.Message) {
	ch := Channel{Name: message.Channel}
	if message.Pattern != "" {
		ch = Channel{Name: message.Pattern, Kind: Pattern}
	}
	e := s.findActiveEntry(ch)
	if e == nil {
		e = s.findActiveEntry(ch.getCounterpart())
	}
	if e != nil {
		e.notifyListeners(Event{Channel: message.Channel, Payload: message.Payload})
	}
}

// findActiveEntry returns the entry of a channel that is confirmed on this socket.
func (s *socket) findActiveEntry(ch Channel) *entry {
	if e := s.manager.entries[ch]; e != nil && e.socket == s && e.active {
		return e
	}
	return nil
}

// handleReply matches a reply other than a message to the oldest pending request. An
// error means that the socket is broken, or that its set of subscriptions is unknown.
func (s *socket) handleReply(reply any, err error) error {
	var oldest request
	hasPending := len(s.pending) > 0
	if hasPending {
		oldest = s.pending[0]
	}

	switch reply := reply.(type) {
	case *redis.Pong:
		if hasPending && oldest.verb == ping {
			s.completeOldestRequest()
			return nil
		}
	case *redis.Subscription:
		if hasPending && oldest.verb != ping && oldest.Name == reply.Channel && oldest.commandName() == reply.Kind {
			s.completeOldestRequest()
			if e := s.findPendingEntry(oldest); e != nil {
				e.confirm()
			}
			return nil
		}
		if reply.Kind == "sunsubscribe" { // pushed by a node that no longer owns the slot
			if e := s.findActiveEntry(Channel{Name: reply.Channel, Kind: Sharded}); e != nil {
				s.manager.failEntry(e, errSlotMoved, false)
				s.send(request{verb: clearRejected, Channel: e.Channel})
				s.manager.router.Refresh()
			}
			return nil
		}
	default:
		if _, rejected := errors.AsType[redis.Error](err); !rejected {
			return err
		}
		slot, moved := parseMovedSlot(err)
		if moved && (oldest.verb == ping || oldest.Kind != Sharded || keys.Slot(oldest.Name) != slot) {
			return nil // the reply to an unsubscribe that a pushed sunsubscribe has already completed
		}
		if !hasPending {
			return err
		}
		s.completeOldestRequest()
		return s.handleRejection(oldest, err, moved)
	}
	return fmt.Errorf("unexpected reply %v", reply)
}

func (s *socket) handleRejection(r request, err error, moved bool) error {
	if r.verb == unsubscribe && !moved {
		return err
	}
	e := s.findPendingEntry(r)
	if e == nil {
		return nil
	}
	m := s.manager
	err = fmt.Errorf("%s %q: %w", r.commandName(), r.Name, classifyError(err))
	final := isFinal(err) || redis.HasErrorPrefix(err, "unknown command")
	if !final {
		m.router.Refresh()
	}
	s.send(request{verb: clearRejected, Channel: r.Channel})
	m.failEntry(e, err, final)
	if final && len(e.listeners) > 0 && e.failures%120 == 2 { // about once a minute
		m.wg.Go(func() { m.router.Logger().Error("redis rejected a resubscription", "error", err) })
	}
	return nil
}

// findPendingEntry returns the entry that still waits for the reply to r, or nil.
func (s *socket) findPendingEntry(r request) *entry {
	if e := r.entry; e != nil && e.socket == s && e.generation == r.generation {
		return e
	}
	return nil
}

func (s *socket) completeOldestRequest() {
	oldest := s.pending[0]
	s.pending[0] = request{}
	if s.pending = s.pending[1:]; len(s.pending) == 0 {
		s.pending = nil
	}
	if oldest.onComplete != nil {
		defer s.manager.recoverListenerPanic(oldest.Channel)
		oldest.onComplete()
	}
}

// commandName returns the request's command, which is also the first word of its confirmation.
func (r request) commandName() string {
	if r.verb == subscribe {
		return [...]string{Plain: "subscribe", Pattern: "psubscribe", Sharded: "ssubscribe"}[r.Kind]
	}
	return [...]string{Plain: "unsubscribe", Pattern: "punsubscribe", Sharded: "sunsubscribe"}[r.Kind]
}

func parseMovedSlot(err error) (slot int, moved bool) {
	rest, moved := strings.CutPrefix(err.Error(), "MOVED ")
	number, _, _ := strings.Cut(rest, " ")
	slot, _ = strconv.Atoi(number)
	return slot, moved
}

func classifyError(err error) error {
	if redis.IsPermissionError(err) || redis.IsAuthError(err) {
		return rediserr.WithKind(err, rediserr.ErrDenied)
	}
	return err
}
