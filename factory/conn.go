package factory

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/node"
)

// Conn is a connection to one master that nobody else uses until Close.
// Its commands are never resent or redirected.
type Conn struct {
	*redis.Conn
	session *node.Session
}

// Format prints the address under every verb, and so never a secret.
func (c Conn) Format(state fmt.State, _ rune) { _, _ = fmt.Fprint(state, c.Conn) }

// Close returns the connection to the pool. One with an open MULTI or WATCH, or
// with changed settings such as its database, is closed instead. It can be repeated.
func (c *Conn) Close() error {
	c.session.End(false)
	return nil
}

// Conn borrows a connection to the master of key. Off a cluster any key will do.
func (f *Factory) Conn(ctx context.Context, key string) (*Conn, error) {
	master, err := f.router.Master(ctx, key)
	if err != nil {
		return nil, err
	}
	session, err := master.Borrow(ctx)
	if err != nil {
		return nil, err
	}
	return &Conn{Conn: session.Conn(f.hooks.list()), session: session}, nil
}

// WithConn runs fn with a borrowed connection, and returns it to the pool even if fn panics.
func (f *Factory) WithConn(ctx context.Context, key string, fn func(*Conn) error) error {
	conn, err := f.Conn(ctx, key)
	if err != nil {
		return err
	}
	defer conn.session.End(true)
	err = fn(conn)
	conn.session.End(false)
	return err
}
