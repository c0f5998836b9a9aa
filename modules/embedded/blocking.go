package embedded

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/alicebob/miniredis/v2/server"
)

// popTimeout replaces the timeout of a blocking pop, which reaches miniredis only when a key exists.
const popTimeout = "0.001"

// blockingCommand is a command that may wait for data, in a form that does not wait.
type blockingCommand struct {
	command
	popKeys   []string // nil for a stream read
	streams   []string
	streamIDs []string // a subslice of command.args
	waits     bool
	timeout   time.Duration // zero means none
}

// blockedCommand is a client's command that waits for data.
type blockedCommand struct {
	blockingCommand
	session *session
	done    chan struct{} // closed once the reply is sent
}

// parseBlockingCommand reports whether cmd may block. If cmd is malformed, the
// result has no keys, and miniredis rejects it.
func parseBlockingCommand(cmd command) (blockingCommand, bool) {
	argCount := len(cmd.args)
	switch cmd.name {
	case "BLPOP", "BRPOP", "BZPOPMIN", "BZPOPMAX":
		return parseBlockingPop(cmd, argCount-1, 0, argCount-1), true
	case "BLMOVE", "BRPOPLPUSH":
		return parseBlockingPop(cmd, argCount-1, 0, 1), true
	case "BLMPOP", "BZMPOP":
		keyCount, _ := parseIntArgument(cmd.args, 1)
		return parseBlockingPop(cmd, 0, 2, int(min(keyCount, int64(argCount)))), true
	case "XREAD", "XREADGROUP":
		return parseStreamRead(cmd), true
	}
	return blockingCommand{}, false
}

func parseBlockingPop(cmd command, timeoutIndex, firstKey, keyCount int) blockingCommand {
	b := blockingCommand{name: cmd.name, args: slices.Clone(cmd.args)}
	if keyCount < 1 || firstKey+keyCount > len(b.args) {
		return b
	}
	seconds, err := strconv.ParseFloat(b.args[timeoutIndex], 64)
	if err != nil || seconds < 0 {
		return b
	}
	b.popKeys, b.waits, b.args[timeoutIndex] = cmd.args[firstKey:firstKey+keyCount], true, popTimeout
	if seconds < float64(maxDurationMillis/1000) {
		b.timeout = time.Duration(seconds * float64(time.Second))
	}
	return b
}

func parseStreamRead(cmd command) blockingCommand {
	b := blockingCommand{name: cmd.name, args: slices.Clone(cmd.args)}
	for i := 0; i < len(b.args); {
		switch strings.ToUpper(b.args[i]) {
		case "GROUP":
			i += 3
		case "BLOCK":
			millis, ok := parseIntArgument(b.args, i+1)
			if !ok || millis < 0 {
				return b
			}
			b.waits, b.args = true, slices.Delete(b.args, i, i+2)
			b.timeout = time.Duration(min(millis, maxDurationMillis)) * time.Millisecond
		case "STREAMS":
			if rest := b.args[i+1:]; len(rest)%2 == 0 {
				b.streams, b.streamIDs = rest[:len(rest)/2], rest[len(rest)/2:]
			}
			return b
		default:
			i++
		}
	}
	return b
}

// executeWithoutBlocking replies with null if b has no data, as Redis does in a script or a transaction.
func (s *store) executeWithoutBlocking(peer *server.Peer, b blockingCommand) {
	if b.popKeys != nil {
		if existingCount, _ := s.query(peer, command{"EXISTS", b.popKeys}); existingCount == 0 {
			peer.WriteNullArray()
			return
		}
	}
	// "$" is replaced in b itself, so that a retry reads the entries added since the first attempt.
	for i, id := range b.streamIDs {
		if id == "$" && b.name == "XREAD" {
			b.streamIDs[i] = "0-0"
			reply, _ := s.query(peer, newCommand("XREVRANGE", b.streams[i], "+", "-", "COUNT", "1"))
			if entries, _ := reply.([]any); len(entries) > 0 {
				b.streamIDs[i] = entries[0].([]any)[0].(string)
			}
		}
	}
	s.forward(peer, b.command)
}

// tryBlockingCommand reports whether b has a reply. If it has none, nothing is written.
func (s *session) tryBlockingCommand(b blockingCommand) bool {
	s.runAtomically(func() {
		s.store.expiry.trackCommand(b.command)
		s.store.executeWithoutBlocking(s.peer, b)
	})
	if reply := s.reply.buffer.Bytes(); bytes.HasPrefix(reply, []byte("*-1")) || bytes.HasPrefix(reply, []byte("_")) {
		s.reply.buffer.Reset()
		return false
	}
	return true
}

// serveBlockedCommands completes the blocked commands that now have data, oldest first.
func (s *store) serveBlockedCommands() {
	for i := 0; i < len(s.blocked); i++ {
		if b := s.blocked[i]; b.session.tryBlockingCommand(b.blockingCommand) {
			b.session.sendReply()
			close(b.done)
			s.blocked = slices.Delete(s.blocked, i, i+1)
			i = -1 // BLMOVE may have added data for an older command
		}
	}
}

// waitForReply returns when b has been served or has timed out, or the connection is closed.
func (s *session) waitForReply(b *blockedCommand, disconnected <-chan struct{}) {
	var timeout <-chan time.Time
	if b.timeout > 0 {
		timeout = time.After(b.timeout)
	}
	select {
	case <-b.done:
		return
	case <-timeout:
	case <-disconnected:
	}
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if i := slices.Index(s.store.blocked, b); i >= 0 {
		s.store.blocked = slices.Delete(s.store.blocked, i, i+1)
		s.peer.WriteNullArray()
		s.sendReply()
	}
}
