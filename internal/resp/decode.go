package resp

import (
	"context"
	"strconv"
	"sync"

	"github.com/redis/go-redis/v9"
)

// maxIdleParsers bounds the parsers that a Decoder keeps. No more are in use than goroutines are running.
const maxIdleParsers = 64

// Decoder stores replies in commands. The zero value is ready, and it is safe for concurrent use.
type Decoder struct {
	mu     sync.Mutex
	idle   []*parser
	closed bool
}

// Decode sets the result of cmd to reply.
func (d *Decoder) Decode(cmd redis.Cmder, reply Reply) {
	if decodeScalar(cmd, reply) || decodeArray(cmd, reply) {
		return
	}
	p := d.acquireParser()
	p.conn.setReply(reply)
	cmd.SetErr(nil) // go-redis's JSON commands would return an earlier attempt's error instead of reading
	_ = p.client.Process(context.Background(), cmd)
	if !p.conn.isConsumed() || !d.releaseParser(p) { // go-redis leaves bytes unread after a type mismatch
		_ = p.client.Close()
	}
}

// decodeScalar handles the common scalar replies of the common command types.
func decodeScalar(cmd redis.Cmder, reply Reply) bool {
	text := reply.Kind == Bulk || reply.Kind == Status
	var number int64
	var err error
	switch {
	case text:
	case reply.Kind == Null:
		err = redis.Nil
	case reply.Kind != Integer:
		return false
	default:
		if number, err = strconv.ParseInt(reply.Text, 10, 64); err != nil {
			return false
		}
	}

	switch cmd := cmd.(type) {
	case *redis.StringCmd:
		cmd.SetVal(reply.Text)
	case *redis.StatusCmd:
		cmd.SetVal(reply.Text)
	case *redis.IntCmd:
		if text {
			return false
		}
		cmd.SetVal(number)
	case *redis.BoolCmd:
		cmd.SetVal(reply.Text == "1" || reply.Text == "OK" || reply.Text == "true")
		err = nil // SET NX reports false as a null
	case *redis.Cmd:
		switch {
		case text:
			cmd.SetVal(reply.Text)
		case err == nil:
			cmd.SetVal(number)
		default:
			cmd.SetVal(nil)
		}
	default:
		return false
	}
	cmd.SetErr(err)
	return true
}

// decodeArray handles an array reply to a List, and an array of scalars in reply to a script.
func decodeArray(cmd redis.Cmder, reply Reply) (isDecoded bool) {
	switch cmd := cmd.(type) {
	case *List:
		cmd.items, isDecoded = appendElements(cmd.items[:0], reply)
	case *redis.Cmd:
		var elements []Reply
		if elements, isDecoded = appendElements(make([]Reply, 0, 8), reply); !isDecoded {
			return false
		}
		values := make([]any, len(elements))
		for i, element := range elements {
			var err error
			switch element.Kind {
			case Bulk, Status:
				values[i] = element.Text
			case Integer:
				if values[i], err = strconv.ParseInt(element.Text, 10, 64); err != nil {
					return false
				}
			case Null:
			default:
				return false
			}
		}
		cmd.SetVal(values)
	}
	if isDecoded {
		cmd.SetErr(nil)
	}
	return isDecoded
}

func (d *Decoder) acquireParser() *parser {
	d.mu.Lock()
	if last := len(d.idle) - 1; last >= 0 {
		p := d.idle[last]
		d.idle = d.idle[:last]
		d.mu.Unlock()
		return p
	}
	d.mu.Unlock()
	return newParser()
}

func (d *Decoder) releaseParser(p *parser) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed || len(d.idle) == maxIdleParsers {
		return false
	}
	d.idle = append(d.idle, p)
	return true
}

// Close frees the idle parsers. It can still decode afterwards.
func (d *Decoder) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range d.idle {
		_ = p.client.Close()
	}
	d.idle, d.closed = nil, true
}
