package semaphore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/rediboot/rediboot/sdk"
)

// Semaphore is one named semaphore. It holds no state and is safe for concurrent use.
type Semaphore struct {
	runtime *sdk.Runtime
	store   *store
	name    string
	limit   int
	lease   time.Duration
	err     error // why the arguments cannot be used

	key                                    [1]string
	channel, queue, limitText, leaseMillis string
}

// Status is a semaphore at one instant. Held plus Free equals Limit, unless a
// lower limit than the holders' was asked for, in which case Free is 0.
type Status struct {
	// Limit is the lowest of this semaphore's and the present holders'.
	Limit      int
	Held, Free int
}

// Semaphore returns the semaphore of that name, with limit permits. It sends nothing.
func (c *Client) Semaphore(name string, limit int, opts ...Option) *Semaphore {
	settings, err := c.defaults.applyOptions(opts)
	if limit < 1 {
		err = errors.Join(err, fmt.Errorf("the limit must be at least 1, not %d", limit))
	}
	key, nameErr := c.runtime.BuildKey(name)
	s := &Semaphore{runtime: c.runtime, name: name, limit: limit, lease: settings.Lease, err: errors.Join(nameErr, err)}
	if s.err != nil {
		return s
	}
	s.store, s.key[0], s.channel = c.getStore(settings.Replicas), key, c.runtime.BuildAuxiliaryKey(key, "semaphore")
	s.limitText = strconv.Itoa(min(limit, math.MaxInt32)) // Lua holds no larger integer exactly on every server
	s.leaseMillis = sdk.FormatMillis(s.lease)
	s.queue = s.limitText + ":" + key // what blocks one limit may admit a higher one
	return s
}

// Name returns the semaphore's name, without the key prefix.
func (s *Semaphore) Name() string { return s.name }

// Status reads the semaphore on the master.
func (s *Semaphore) Status(ctx context.Context) (Status, error) {
	if err := s.checkUsable(); err != nil {
		return Status{}, s.wrapError("inspect", err)
	}
	response, err := s.send(ctx, request{action: actionInspect})
	if err != nil {
		return Status{}, s.wrapError("inspect", sdk.AsReadError(err))
	}
	heldCount, limit := int(response.status), int(response.value)
	if limit == math.MaxInt32 {
		limit = s.limit
	}
	return Status{Limit: limit, Held: heldCount, Free: max(limit-heldCount, 0)}, nil
}

func (s *Semaphore) checkUsable() error { return cmp.Or(s.runtime.CheckOpen(), s.err) }

func (s *Semaphore) wrapError(operation string, err error) error {
	return fmt.Errorf("semaphore: %s %.200q: %w", operation, s.name, err)
}
