package resp

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// parser is a go-redis client on a replayConn, because go-redis does not export its reply parsers.
type parser struct {
	client *redis.Client
	conn   replayConn
}

func newParser() *parser {
	p := new(parser)
	p.client = redis.NewClient(&redis.Options{
		Addr: "reply", Protocol: 2, DisableIdentity: true, // its parsers accept RESP3 regardless
		MaxRetries: -1, PoolSize: 1, PipelinePoolSize: -1, ConnMaxIdleTime: -1, ReadTimeout: -2, WriteTimeout: -2,
		ReadBufferSize: 4 << 10, WriteBufferSize: 1 << 10,
		MaintNotificationsConfig: &maintnotifications.Config{
			Mode: maintnotifications.ModeDisabled, EndpointType: maintnotifications.EndpointTypeNone,
		},
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			p.conn.helloReply = "%0\r\n"
			return &p.conn, nil
		},
	})
	return p
}

// replayConn is a connection that discards writes and returns one reply.
type replayConn struct {
	// helloReply answers the HELLO of go-redis.
	helloReply string
	// unread is the reply without its last byte. That byte has a Read of its own, which shows that the parser reached the end.
	unread            string
	isLastBytePending bool
}

func (c *replayConn) setReply(reply Reply) {
	c.isLastBytePending = true
	switch reply.Kind {
	case Aggregate:
		c.unread = reply.Text[:len(reply.Text)-1]
	case Bulk:
		c.unread = string(appendHeader(make([]byte, 0, 24), '$', len(reply.Text))) + reply.Text + "\r"
	default:
		c.unread = string(rune(reply.Kind)) + reply.Text + "\r"
	}
}

func (c *replayConn) isConsumed() bool { return !c.isLastBytePending }

func (c *replayConn) Read(p []byte) (n int, _ error) {
	switch {
	case c.helloReply != "":
		n = copy(p, c.helloReply)
		c.helloReply = c.helloReply[n:]
	case c.unread != "":
		n = copy(p, c.unread)
		c.unread = c.unread[n:]
	case c.isLastBytePending:
		n, c.unread, c.isLastBytePending = copy(p, "\n"), "", false // an empty substring would keep the reply in memory
	default:
		return 0, errOverrun
	}
	return n, nil
}

var errOverrun = errors.New("redis: the reply is shorter than its command expects")

func (*replayConn) Write(p []byte) (int, error)      { return len(p), nil }
func (*replayConn) Close() error                     { return nil }
func (*replayConn) LocalAddr() net.Addr              { return &net.UnixAddr{} }
func (*replayConn) RemoteAddr() net.Addr             { return &net.UnixAddr{} }
func (*replayConn) SetDeadline(time.Time) error      { return nil }
func (*replayConn) SetReadDeadline(time.Time) error  { return nil }
func (*replayConn) SetWriteDeadline(time.Time) error { return nil }
