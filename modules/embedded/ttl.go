package embedded

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/alicebob/miniredis/v2/server"
)

// maxDurationMillis is the longest time.Duration.
const maxDurationMillis = math.MaxInt64 / int64(time.Millisecond)

// timeFormat is how a command or an option expresses a deadline.
type timeFormat struct{ isSeconds, isAbsolute bool }

// getTimeFormat returns the format of a command such as PEXPIREAT, or of an option such as EX.
func getTimeFormat(name string) timeFormat {
	name = strings.ToUpper(name)
	return timeFormat{
		isSeconds:  !strings.HasPrefix(name, "P"),
		isAbsolute: strings.HasSuffix(name, "AT") || strings.HasSuffix(name, "TIME"),
	}
}

// parseDeadline returns false if the deadline overflows Unix milliseconds, which Redis rejects.
func (f timeFormat) parseDeadline(value int64, now time.Time) (time.Time, bool) {
	if f.isSeconds {
		if value > math.MaxInt64/1000 || value < math.MinInt64/1000 {
			return time.Time{}, false
		}
		value *= 1000
	}
	switch {
	case f.isAbsolute:
		return time.UnixMilli(value), true
	case value <= maxDurationMillis:
		return now.Add(time.Duration(max(value, 0)) * time.Millisecond), true
	default:
		return time.UnixMilli(now.UnixMilli() + value), value <= math.MaxInt64-now.UnixMilli()
	}
}

func (f timeFormat) formatDeadline(expiresAt, now time.Time) int64 {
	millis := expiresAt.UnixMilli()
	if !f.isAbsolute {
		millis -= now.UnixMilli()
		if remaining := expiresAt.Sub(now); remaining < math.MaxInt64 { // Sub saturates
			millis = max(remaining.Milliseconds(), 0)
		}
	}
	if f.isSeconds {
		return millis/1000 + millis%1000/500
	}
	return millis
}

func formatExpireTimeError(cmd command) string {
	return fmt.Sprintf("ERR invalid expire time in '%s' command", strings.ToLower(cmd.name))
}

// getHandle returns the handle of the deadline of key, -1 if it has none, or -2 if key does not exist.
func (s *store) getHandle(peer *server.Peer, key string) int64 {
	reply, _ := s.query(peer, newCommand("PTTL", key))
	handle, _ := reply.(int)
	return int64(handle)
}

// executeTTL runs TTL, PTTL, EXPIRETIME and PEXPIRETIME.
func (s *store) executeTTL(peer *server.Peer, cmd command) {
	if len(cmd.args) != 1 {
		peer.WriteError(cmd.formatArityError())
		return
	}
	reply := s.getHandle(peer, cmd.args[0])
	if reply > 0 {
		reply = getTimeFormat(cmd.name).formatDeadline(s.expiry.byHandle[reply], s.expiry.now)
	}
	peer.WriteInt64(reply)
}

// executeExpire runs EXPIRE, PEXPIRE, EXPIREAT and PEXPIREAT.
func (s *store) executeExpire(peer *server.Peer, cmd command) {
	value, ok := parseIntArgument(cmd.args, 1)
	if !ok {
		s.forward(peer, cmd) // for the error
		return
	}
	expiresAt, ok := getTimeFormat(cmd.name).parseDeadline(value, s.expiry.now)
	if !ok {
		peer.WriteError(formatExpireTimeError(cmd))
		return
	}
	key, options := cmd.args[0], slices.Clone(cmd.args[2:])

	// miniredis would compare handles for GT and LT, so they are evaluated here.
	hasOption := func(name string) bool { return findOption(options, 0, name) < len(options) }
	if isGT, isLT := hasOption("GT"), hasOption("LT"); isGT != isLT && !hasOption("NX") {
		order := -1 // no TTL is an infinite one
		if handle := s.getHandle(peer, key); handle > 0 {
			order = expiresAt.Compare(s.expiry.byHandle[handle])
		}
		if isGT && order <= 0 || isLT && order >= 0 {
			peer.WriteInt(0)
			return
		}
		options = slices.DeleteFunc(options, func(option string) bool {
			return strings.EqualFold(option, "GT") || strings.EqualFold(option, "LT")
		})
	}

	handle := "0" // deletes the key
	if expiresAt.After(s.expiry.now) {
		handle = s.expiry.newHandle(expiresAt)
	}
	s.forward(peer, command{"PEXPIRE", append([]string{key, handle}, options...)})
}

// executeWriteWithTTL runs SET, GETEX, SETEX, PSETEX and RESTORE, with a handle in place of the TTL.
func (s *store) executeWriteWithTTL(peer *server.Peer, cmd command) {
	rewritten, ttlIndex := command{cmd.name, slices.Clone(cmd.args)}, 1
	var format timeFormat
	switch cmd.name {
	case "SETEX", "PSETEX":
		format, rewritten.name = getTimeFormat(cmd.name), "PSETEX"
	case "RESTORE":
		if index := findOption(cmd.args, 3, "ABSTTL"); index < len(cmd.args) {
			format.isAbsolute, rewritten.args = true, slices.Delete(rewritten.args, index, index+1)
		}
	default:
		firstOption := 1
		if cmd.name == "SET" {
			firstOption = 2
		}
		index := findOption(cmd.args, firstOption, "EX", "PX", "EXAT", "PXAT")
		if ttlIndex = index + 1; index < len(cmd.args) {
			format, rewritten.args[index] = getTimeFormat(cmd.args[index]), "PX"
		}
	}

	value, _ := parseIntArgument(cmd.args, ttlIndex)
	if value <= 0 { // no TTL, or one that miniredis rejects
		s.forward(peer, cmd)
		return
	}
	expiresAt, ok := format.parseDeadline(value, s.expiry.now)
	if !ok {
		peer.WriteError(formatExpireTimeError(cmd))
		return
	}
	rewritten.args[ttlIndex] = s.expiry.newHandle(expiresAt)
	s.forward(peer, rewritten)
}
