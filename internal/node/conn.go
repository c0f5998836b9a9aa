package node

import (
	"context"
	"errors"
	"net"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/rediserr"
)

const (
	// minPeekIdleTime is the idle time from which a socket is checked for a close, at the cost of one system call.
	// A write sent into a closed socket could not be told from one whose reply was lost.
	minPeekIdleTime = 25 * time.Microsecond
	// minPingIdleTime is the idle time from which a socket must answer PING, which detects a half-open connection.
	minPingIdleTime = time.Second
)

var errClosedWhileIdle = errors.New("connection closed while idle")

// ErrHandshake reports that the server rejects the settings of a connection, so a retry cannot succeed.
var ErrHandshake = errors.New("handshake refused")

// conn is a go-redis client that owns exactly one socket and never dials another.
// Unlike a redis.Conn it can run Watch, so transactions stay inside the pool.
type conn struct {
	socket *socket
	client *redis.Client
	// pinned holds the socket, so that a command skips the pool of go-redis.
	pinned *redis.Conn
}

func (c *conn) close() {
	c.socket.abort()
	_ = c.client.Close()
}

// dial opens a socket that the node can retire.
func (n *Node) dial(ctx context.Context) (*socket, error) {
	ctx, cancel := n.withDialTimeout(ctx)
	defer cancel()
	netConn, err := n.options.Dialer(ctx, n.options.Network, n.options.Addr)
	if err != nil {
		return nil, wrapDialTimeout(err)
	}
	return n.sockets.add(netConn), nil
}

func (n *Node) withDialTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if n.options.DialTimeout <= 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, n.options.DialTimeout)
}

// wrapDialTimeout keeps the dial timeout from matching context.DeadlineExceeded, which means the caller's deadline.
func wrapDialTimeout(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return dialTimeoutError(err.Error())
	}
	return err
}

type dialTimeoutError string

func (e dialTimeoutError) Error() string { return string(e) }
func (dialTimeoutError) Timeout() bool   { return true }

// connect dials and authenticates.
func (n *Node) connect(ctx context.Context) (c *conn, err error) {
	s, err := n.dial(ctx)
	if err == nil {
		c = &conn{socket: s}
		if err = n.initConn(ctx, c); err != nil {
			c.close()
		}
	}
	n.health.hasConnectFailed.Store(err != nil)
	if err != nil {
		return nil, n.recordFailure(redactError(err), false)
	}
	return c, nil
}

func (n *Node) initConn(ctx context.Context, c *conn) (err error) {
	options, isHandshakeDone, isDialed := *n.options, false, false
	options.Dialer = func(context.Context, string, string) (net.Conn, error) {
		if isDialed {
			c.socket.abort() // a dial error instead would make go-redis log and redial in the background
		}
		isDialed = true
		return c.socket, nil
	}
	options.OnConnect = func(ctx context.Context, cn *redis.Conn) error {
		err := runHandshake(ctx, cn, &n.config.Options, n.isClusterReplica.Load())
		isHandshakeDone = err == nil
		return err
	}
	c.client = redis.NewClient(&options)
	c.pinned = c.client.Conn()

	defer rediserr.RecoverPanic(&err)
	ctx, cancel := n.withDialTimeout(ctx)
	defer cancel()
	stop := context.AfterFunc(ctx, c.socket.abort)
	err = c.pinned.Ping(ctx).Err()
	// Any other reply to PING, such as LOADING or NOPERM, shows a working connection.
	if isHandshakeDone && rediserr.IsReply(err) && !redis.IsAuthError(err) && !redis.IsMaxClientsError(err) {
		err = nil
	}
	if err == nil && n.config.OnNewConnection != nil {
		err = n.config.OnNewConnection(ctx, n, c.pinned)
	}
	if !stop() {
		return dialTimeoutError("no answer to the handshake within the connect timeout")
	}
	return err
}

// runHandshake runs after that of go-redis. The client name is optional, so a server may deny CLIENT.
func runHandshake(ctx context.Context, cn *redis.Conn, options *redis.Options, isClusterReplica bool) error {
	if options.ClientName != "" {
		if err := cn.ClientSetName(ctx, options.ClientName).Err(); err != nil && !rediserr.IsReply(err) {
			return err
		}
	}
	if isClusterReplica {
		if err := cn.ReadOnly(ctx).Err(); err != nil && !rediserr.IsReply(err) {
			return err
		}
	}
	if options.OnConnect != nil {
		return options.OnConnect(ctx, cn)
	}
	return nil
}

// redactError removes the arguments that an error reply to the handshake may quote.
// The result is no redis.Error, so it cannot be taken for the reply to a command.
func redactError(err error) error {
	if !rediserr.IsReply(err) {
		return err
	}
	text, _, _ := strings.Cut(err.Error(), ", with args beginning with")
	switch {
	case redis.IsAuthError(err), redis.IsPermissionError(err), strings.Contains(text, "AUTH"):
		return rediserr.WithKind(errors.New(text), rediserr.ErrDenied)
	case redis.IsMaxClientsError(err), ClassifyRejection(err) == NotReady:
		return errors.New(text)
	}
	return rediserr.WithKind(errors.New(text), ErrHandshake)
}

// checkConn validates a pooled connection before it is reused.
func (n *Node) checkConn(ctx context.Context, c *conn, idleTime time.Duration) error {
	if s := c.socket; s.isClosed.Load() || idleTime > minPeekIdleTime && s.isSystemSocket() && s.isReadable() {
		return errClosedWhileIdle
	}
	if idleTime < minPingIdleTime || !n.config.Pool.TestOnBorrow {
		return nil
	}
	pingCtx, cancel := context.WithTimeout(ctx, min(time.Second, n.timeout))
	defer cancel()
	stop := context.AfterFunc(pingCtx, c.socket.abort)
	err := c.pinned.Ping(ctx).Err()
	if stop() && (err == nil || rediserr.IsReply(err)) {
		return nil
	}
	if ctx.Err() == nil {
		n.resetPools() // the other idle connections use the same network path
	}
	return errClosedWhileIdle
}
