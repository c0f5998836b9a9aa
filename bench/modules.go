package main

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/lock"
)

// listModuleRows returns the rows that have no peer: one caller, with round trips counted, and 64 on distinct names.
func listModuleRows() []row {
	newLockOperation := func(kind func(*lock.Client, string) *lock.Mutex) func(app, context.Context, string) error {
		return func(a app, ctx context.Context, name string) error {
			return newLockCycle(func(name string) *lock.Mutex { return kind(a.Locks, name) })(ctx, name, nil)
		}
	}
	return []row{
		newModuleRow("Fenced lock and unlock", newLockOperation((*lock.Client).Fenced)),
		newModuleRow("Fair lock and unlock", newLockOperation((*lock.Client).Fair)),
		newModuleRow("Read lock and unlock", newLockOperation(func(c *lock.Client, name string) *lock.Mutex { return c.ReadWrite(name).Read() })),
		newModuleRow("Write lock and unlock", newLockOperation(func(c *lock.Client, name string) *lock.Mutex { return c.ReadWrite(name).Write() })),
		newModuleRow("Lock and unlock 3 names", newLockOperation(func(c *lock.Client, name string) *lock.Mutex { return c.Multi(name, name+"b", name+"c") })),
		newModuleRow("Acquire and release a permit", func(a app, ctx context.Context, name string) error {
			return a.Semaphores.Semaphore(name, 4).Do(ctx, func(context.Context) error { return nil })
		}),
		newModuleRow("Set a latch, count down, wait", func(a app, ctx context.Context, name string) error {
			l := a.Latches.Latch(name)
			_, err := l.TrySetCount(ctx, 1)
			return cmp.Or(err, l.CountDown(ctx), l.Wait(ctx))
		}),
		newModuleRow("MULTI, INCR, EXEC", func(a app, ctx context.Context, name string) error {
			return ignoreValue(a.Client.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Incr(ctx, name).Err() }))
		}),
		newModuleRow("Borrow a connection, PING, return it", func(a app, ctx context.Context, name string) error {
			return a.Factory.WithConn(ctx, name, func(c *factory.Conn) error { return c.Ping(ctx).Err() })
		}),
	}
}

func newModuleRow(title string, use func(app, context.Context, string) error) row {
	return row{name: title, subjects: func(d *deployment) []subject {
		a, keys := d.startApp(), generateKeys("tool", 64)
		op := func(ctx context.Context, caller, _ int) error { return use(a, ctx, keys[caller]) }
		return []subject{d.newRoundTripSubject(productName+" 1 caller", op), load{callers: 64, sampleInterval: 7}.newSubject(productName+" 64 callers", op)}
	}}
}

// newRoundTripSubject runs one caller, and takes its round trips from the server's count of socket reads.
func (d *deployment) newRoundTripSubject(name string, op operation) subject {
	getReadCount := func() float64 {
		info := d.servers.Master("").Client().InfoMap(background, "stats")
		return must(strconv.ParseFloat(info.Item("Stats", "total_reads_processed"), 64))
	}
	return subject{name: name, measure: func(duration time.Duration) result {
		before, operations := getReadCount(), 0.0
		r := load{callers: 1, sampleInterval: 7}.run(name, func(ctx context.Context, caller, n int) error {
			operations++
			return op(ctx, caller, n)
		}, duration)
		r.RoundTrips = (getReadCount() - before) / operations
		return r
	}}
}
