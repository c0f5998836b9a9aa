package embedded

import (
	"bufio"
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

// maxRandomCount limits the repeated members that SRANDMEMBER and its relatives return.
const maxRandomCount = 1 << 24

// store is the state of a server. miniredis holds the data, and runs one command at
// a time and never blocks. The store overrides the commands in which miniredis differs
// from Redis, whether a client or a script sends them.
type store struct {
	redis      *miniredis.Miniredis
	dispatcher *server.Server

	mu           sync.Mutex // held during every command
	isForwarding bool       // the next dispatched command is for miniredis
	expiry       *expiry
	broker       broker
	blocked      []*blockedCommand // oldest first
}

func newStore() (*store, error) {
	m := miniredis.NewMiniRedis()
	conn, err := m.Dial() // the only way to start it without a listener
	if err != nil {
		return nil, err
	}
	s := &store{redis: m, dispatcher: m.Server(), expiry: newExpiry(m), broker: newBroker()}
	// The hook is how the commands of a script reach execute.
	s.dispatcher.SetPreHook(func(peer *server.Peer, name string, args ...string) (handled bool) {
		if s.isForwarding {
			s.isForwarding = false
			return false
		}
		s.execute(peer, command{name, args})
		return true
	})
	return s, conn.Close()
}

// execute runs cmd without blocking, and writes the reply to peer.
func (s *store) execute(peer *server.Peer, cmd command) {
	s.expiry.trackCommand(cmd)
	switch cmd.name {
	case "EXPIRE", "PEXPIRE", "EXPIREAT", "PEXPIREAT":
		s.executeExpire(peer, cmd)
	case "SET", "GETEX", "SETEX", "PSETEX", "RESTORE":
		s.executeWriteWithTTL(peer, cmd)
	case "TTL", "PTTL", "EXPIRETIME", "PEXPIRETIME":
		s.executeTTL(peer, cmd)
	case "HEXPIRE", "HPEXPIRE", "HEXPIREAT", "HPEXPIREAT", "HSETEX", "HGETEX":
		peer.WriteError("ERR unknown command '" + cmd.name + "': hash fields cannot expire on the embedded server")
	case "KEYS":
		s.executeKeys(peer, cmd)
	case "SCAN", "HSCAN", "SSCAN", "ZSCAN":
		s.executeScan(peer, cmd)
	case "PUBLISH", "SPUBLISH":
		s.broker.executePublish(peer, cmd)
	case "PUBSUB":
		s.broker.executePubSub(peer, cmd)
	case "SRANDMEMBER", "HRANDFIELD", "ZRANDMEMBER":
		if count, _ := parseIntArgument(cmd.args, 1); count < -maxRandomCount {
			peer.WriteError("ERR value is out of range")
			return
		}
		s.forward(peer, cmd)
	default:
		if blocking, ok := parseBlockingCommand(cmd); ok {
			s.executeWithoutBlocking(peer, blocking)
			return
		}
		s.forward(peer, clampArguments(cmd))
	}
}

// forward passes cmd to miniredis.
func (s *store) forward(peer *server.Peer, cmd command) {
	s.isForwarding = true
	s.dispatcher.Dispatch(peer, append([]string{cmd.name}, cmd.args...))
}

// query forwards cmd with the connection state of peer, and returns the RESP2 reply instead of sending it.
func (s *store) query(peer *server.Peer, cmd command) (any, error) {
	var reply bytes.Buffer
	recorder := server.NewPeer(bufio.NewWriterSize(&reply, 64))
	recorder.Ctx = peer.Ctx
	s.forward(recorder, cmd)
	recorder.Flush()
	return server.ParseReply(bufio.NewReaderSize(&reply, 64))
}

// validate returns the error, if any, with which miniredis rejects the name or the arguments of cmd.
func (s *store) validate(cmd command) (err error) {
	defer func() {
		if value := recover(); value != nil { // miniredis parses without its lock
			err = fmt.Errorf("ERR syntax error: %v", value)
		}
	}()
	peer := server.NewPeer(bufio.NewWriterSize(new(bytes.Buffer), 64))
	s.forward(peer, newCommand("MULTI")) // so that cmd is parsed and not run
	_, err = s.query(peer, cmd)
	return err
}

// clampArguments lowers the arguments that miniredis would overflow or allocate memory for,
// to values that give the same result.
func clampArguments(cmd command) command {
	clamp := func(index int, limit int64) {
		if value, ok := parseIntArgument(cmd.args, index); ok && value > limit {
			cmd.args = slices.Clone(cmd.args)
			cmd.args[index] = strconv.FormatInt(limit, 10)
		}
	}
	switch cmd.name {
	case "XCLAIM", "XAUTOCLAIM":
		clamp(3, maxDurationMillis)
	case "XPENDING":
		clamp(findOption(cmd.args, 2, "IDLE")+1, maxDurationMillis)
	case "LPOS":
		clamp(findOption(cmd.args, 2, "COUNT")+1, maxRandomCount)
	}
	return cmd
}

// findOption returns the index of the first of names in args[start:], or len(args).
func findOption(args []string, start int, names ...string) int {
	for i := start; i < len(args); i++ {
		if slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(args[i], name) }) {
			return i
		}
	}
	return len(args)
}

// parseIntArgument returns args[index], and whether it exists and is an integer.
func parseIntArgument(args []string, index int) (int64, bool) {
	if index >= len(args) {
		return 0, false
	}
	value, err := strconv.ParseInt(args[index], 10, 64)
	if err != nil {
		return 0, false
	}
	return value, true
}
