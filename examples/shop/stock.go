package main

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/lock"
)

var (
	errSoldOut     = errors.New("sold out")
	errFencedOff   = errors.New("a later holder of the lock has used this stock")
	errUnconfirmed = errors.New("no replica has the sale yet")
)

// The stock rejects a token older than the newest it has seen, which stops a
// holder that was paused past its lease. A SQL table would do it in a WHERE clause.
const (
	readFenced = `
		if tonumber(redis.call('hget', KEYS[1], 'token') or 0) > tonumber(ARGV[1]) then return false end
		redis.call('hset', KEYS[1], 'token', ARGV[1])
		return tonumber(redis.call('hget', KEYS[1], 'sold') or 0)`
	writeFenced = `
		if redis.call('hget', KEYS[1], 'token') ~= ARGV[1] then return false end
		return redis.call('hset', KEYS[1], 'sold', ARGV[2])`
)

type stock struct {
	config  config
	factory *factory.Factory
	locks   *lock.Client
}

func newStock(c config, f *factory.Factory, locks *lock.Client) *stock {
	return &stock{config: c, factory: f, locks: locks}
}

func stockKey(id string) string { return "shop:stock:" + id }

// sellUnit sells one unit and returns its serial number. A failure may cost a unit, but never sells one twice.
func (s *stock) sellUnit(ctx context.Context, id string) (serial int, err error) {
	hold, err := s.locks.Fenced("stock-lock:" + id).Lock(ctx)
	if err != nil {
		return 0, err
	}
	// The fencing check has accepted the sale, so it is valid even if the lock is lost by now.
	defer func() { _ = hold.Unlock(ctx) }()

	ctx, keys := hold.Context(), []string{stockKey(id)}
	err = s.factory.WithConn(ctx, keys[0], func(conn *factory.Conn) error {
		sold, err := conn.Eval(ctx, readFenced, keys, hold.Token()).Int()
		if err != nil {
			return err
		}
		if serial = sold + 1; serial > s.config.InitialStock {
			return errSoldOut
		}
		if err := conn.Eval(ctx, writeFenced, keys, hold.Token(), serial).Err(); err != nil || s.config.Replicas == 0 {
			return err
		}
		// A sale that only the master has would be lost in a failover, and made again.
		if n, err := conn.Wait(ctx, s.config.Replicas, time.Second).Result(); int(n) < s.config.Replicas {
			return errors.Join(errUnconfirmed, err)
		}
		return nil
	})
	if errors.Is(err, redis.Nil) {
		err = errFencedOff
	}
	return serial, err
}

func (s *stock) getRemainingCount(ctx context.Context, id string) (int, error) {
	sold, err := s.factory.Client().HGet(ctx, stockKey(id), "sold").Int()
	if errors.Is(err, redis.Nil) {
		err = nil
	}
	return s.config.InitialStock - sold, err
}
