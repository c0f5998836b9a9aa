package pubsub

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/sdk"
)

// Client creates topics. It is safe for concurrent use, and its factory closes it.
type Client struct {
	runtime   *sdk.Runtime
	props     Properties
	settings  settings
	keyPrefix string

	mu   sync.Mutex
	logs map[sdk.Channel]*messageLog
}

// New returns a client on f. It opens no connection.
func New(f *factory.Factory, opts ...Option) (*Client, error) {
	props, err := sdk.BindProperties(f, "pubsub", DefaultProperties())
	if err != nil {
		return nil, fmt.Errorf("pubsub: %w", err)
	}
	rt, err := sdk.NewRuntime(f)
	if err != nil {
		return nil, fmt.Errorf("pubsub: %w", err)
	}
	return &Client{
		runtime: rt, props: props, settings: settings{}.apply(opts), keyPrefix: rt.KeyPrefix(),
		logs: map[sdk.Channel]*messageLog{},
	}, nil
}

// Close ends every subscription and waits for the listeners that are running, which can
// still publish. It returns an error if one is still running when ctx ends. It may be called again.
func (c *Client) Close(ctx context.Context) error { return c.runtime.Close(ctx) }

// addListener adds s to the log of channel, once the server has confirmed the subscription.
func (c *Client) addListener(ctx context.Context, channel sdk.Channel, s *Subscription) (err error) {
	// Every caller waits for its own confirmation, and the log of the first is kept.
	candidate := &messageLog{channel: channel}
	if candidate.subscription, err = c.subscribe(ctx, candidate); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.log = c.logs[channel]; s.log != nil {
		candidate.subscription.Close()
	} else {
		s.log, c.logs[channel] = candidate, candidate
	}
	s.log.addListener(s)
	context.AfterFunc(s.ctx, func() { c.removeListener(s) })
	return nil
}

// subscribe subscribes to the channel of log. If ctx has a deadline, it retries until then while Redis is unavailable.
func (c *Client) subscribe(ctx context.Context, log *messageLog) (*sdk.Subscription, error) {
	_, hasDeadline := ctx.Deadline()
	var unavailableErr error
	for range c.runtime.Attempts(ctx) {
		if err := c.runtime.CheckOpen(); err != nil {
			return nil, err
		}
		subscription, err := c.runtime.Subscribe(ctx, log.channel, log.appendEvent)
		if hasDeadline && errors.Is(err, factory.ErrUnavailable) {
			unavailableErr = err
		} else if err == nil || ctx.Err() == nil {
			return subscription, err
		}
	}
	return nil, errors.Join(ctx.Err(), unavailableErr)
}

// removeListener runs once, when the context of s ends.
func (c *Client) removeListener(s *Subscription) {
	c.mu.Lock()
	defer c.mu.Unlock()
	wasIdle, wasLast := s.log.removeListener(s)
	if wasLast {
		delete(c.logs, s.log.channel)
		s.log.subscription.Close()
	}
	if wasIdle { // otherwise the delivery goroutine closes it
		close(s.done)
	}
}
