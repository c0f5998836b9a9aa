package embedded

import (
	"bufio"
	"bytes"
	"fmt"
	"runtime"
	"sync"

	"github.com/alicebob/miniredis/v2/server"
)

// maxStackDepth bounds the nesting of a script's reply.
const maxStackDepth = 8000

// session runs the commands of one connection. The store's lock guards it.
type session struct {
	store    *store
	pipe     *pipe
	peer     *server.Peer // holds miniredis's state of the connection, and writes to reply
	reply    replyBuffer
	writer   *bufio.Writer // between peer and reply
	pushPeer *server.Peer  // writes to pipe

	transaction        *transaction // nil outside MULTI
	subscriptions      map[subscription]bool
	subscriptionCounts map[channelKind]int
}

// replyBuffer holds a reply until it is complete, so that an error can replace it.
type replyBuffer struct{ buffer bytes.Buffer }

// Write panics if the stack is too deep. miniredis recurses without a limit when a script
// returns a table that contains itself, and a stack overflow cannot be recovered.
func (r *replyBuffer) Write(data []byte) (int, error) {
	if runtime.Callers(maxStackDepth, make([]uintptr, 1)) > 0 {
		panic("the reply is nested too deeply")
	}
	return r.buffer.Write(data)
}

func newSession(store *store, p *pipe) *session {
	s := &session{
		store: store, pipe: p, pushPeer: server.NewPeer(bufio.NewWriter(p)),
		subscriptions: map[subscription]bool{}, subscriptionCounts: map[channelKind]int{},
	}
	s.writer = bufio.NewWriter(&s.reply)
	s.peer = server.NewPeer(s.writer)
	return s
}

// serve runs commands until the connection is closed.
func (s *session) serve() {
	// A separate reader detects a disconnection while a command is blocked.
	commands, disconnected := make(chan command), make(chan struct{})
	var reader sync.WaitGroup
	defer reader.Wait()
	reader.Go(func() {
		defer close(commands)
		defer close(disconnected)
		for r := bufio.NewReader(s.pipe); ; {
			cmd, err := readCommand(r)
			if err != nil {
				return
			}
			select {
			case commands <- cmd:
			case <-s.pipe.aborted:
				return
			}
		}
	})

	s.store.mu.Lock()
	s.store.forward(s.peer, newCommand("SELECT", "0")) // creates peer.Ctx, which store.query shares
	s.writer.Reset(&s.reply)
	s.store.mu.Unlock()

	for cmd := range commands {
		if blocked := s.handleCommand(cmd); blocked != nil {
			s.waitForReply(blocked, disconnected)
		}
		if s.peer.Closed() { // by QUIT
			break
		}
	}

	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	for key := range s.subscriptions {
		s.removeSubscription(key)
	}
	_ = s.pipe.Close()
}

// handleCommand sends the reply to cmd, or returns what to wait for if cmd is blocked.
func (s *session) handleCommand(cmd command) *blockedCommand {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	_, _, isSubscriptionCommand := parseSubscriptionCommand(cmd)
	blocking, _ := parseBlockingCommand(cmd)
	switch {
	case cmd.name == "QUIT":
		s.store.forward(s.peer, cmd)
	case s.transaction != nil:
		s.runAtomically(func() { s.executeInTransaction(cmd) })
	case len(s.subscriptions) > 0 && !s.peer.Resp3 && !isSubscriptionCommand:
		s.executeInSubscriberMode(cmd)
	case cmd.name == "MULTI" && len(cmd.args) == 0:
		s.transaction = new(transaction)
		s.peer.WriteOK()
	case blocking.waits:
		if err := s.store.validate(cmd); err != nil {
			s.peer.WriteError(err.Error())
		} else if !s.tryBlockingCommand(blocking) {
			blocked := &blockedCommand{blockingCommand: blocking, session: s, done: make(chan struct{})}
			s.store.blocked = append(s.store.blocked, blocked)
			return blocked
		}
	default:
		s.runAtomically(func() { s.executeImmediately(cmd) })
	}
	s.sendReply()
	s.store.serveBlockedCommands()
	return nil
}

// executeImmediately runs a command that is neither queued nor allowed to block.
func (s *session) executeImmediately(cmd command) {
	switch kind, isSubscribe, ok := parseSubscriptionCommand(cmd); {
	case !ok:
		s.store.execute(s.peer, cmd)
	case isSubscribe:
		s.executeSubscribe(cmd, kind)
	default:
		s.executeUnsubscribe(cmd, kind)
	}
}

// runAtomically runs execute at one instant: keys expire before it and not during it.
func (s *session) runAtomically(execute func()) {
	s.store.expiry.beginCommand()
	s.recoverAsError(execute)
	s.store.expiry.endCommand()
}

// recoverAsError calls execute. If miniredis panics, an error replaces what execute has written.
func (s *session) recoverAsError(execute func()) {
	s.peer.Flush()
	replyStart := s.reply.buffer.Len()
	defer s.peer.Flush()
	defer func() {
		if value := recover(); value != nil {
			// miniredis may have panicked while it held its lock, which has no other user.
			s.store.redis.TryLock()
			s.store.redis.Unlock()
			s.writer.Reset(&s.reply)
			s.reply.buffer.Truncate(replyStart)
			s.peer.WriteError(fmt.Sprintf("ERR the embedded server cannot run this command: %v", value))
		}
	}()
	execute()
}

func (s *session) sendReply() {
	s.peer.Flush()
	_, _ = s.pipe.Write(s.reply.buffer.Bytes()) // if it fails, the reader fails too
	s.reply = replyBuffer{}
}
