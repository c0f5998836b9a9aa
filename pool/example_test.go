package pool_test

import (
	"context"
	"fmt"
	"net"

	"github.com/rediboot/rediboot/pool"
	"github.com/rediboot/rediboot/properties"
)

func Example() {
	ctx := context.Background()
	conns, _ := pool.New(pool.Config[net.Conn]{
		Pool:  properties.DefaultRedis().Pool,
		Dial:  func(context.Context) (net.Conn, error) { conn, _ := net.Pipe(); return conn, nil },
		Close: func(conn net.Conn) { _ = conn.Close() },
	})
	defer func() { _ = conns.Close(ctx) }()

	lease, _ := conns.Acquire(ctx)
	fmt.Println(conns.Stats())
	lease.Release()
	fmt.Println(conns.Stats())
	// Output:
	// active 1, idle 0, waiting 0, max-active 64
	// active 0, idle 1, waiting 0, max-active 64
}
