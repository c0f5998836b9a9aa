package latch

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/sdk"
)

// ErrExpired is returned to those who were waiting when a generation's expiry ended it.
var ErrExpired = errors.New("the latch expired before its count reached zero")

// Client creates latches. It is safe for concurrent use, and its factory closes it.
type Client struct {
	runtime  *sdk.Runtime
	defaults settings

	mu      sync.Mutex
	watches map[string]*watch // by key, while someone waits
}

// New returns a client on f. It opens no connection.
func New(f *factory.Factory, opts ...Option) (*Client, error) {
	defaults, err := bindSettings(f, opts)
	if err != nil {
		return nil, fmt.Errorf("latch: %w", err)
	}
	runtime, err := sdk.NewRuntime(f, sdk.WithDurability())
	if err != nil {
		return nil, fmt.Errorf("latch: %w", err)
	}
	return &Client{runtime: runtime, defaults: defaults, watches: map[string]*watch{}}, nil
}

func bindSettings(f *factory.Factory, opts []Option) (settings, error) {
	leases, err := sdk.BindLeaseProperties(f)
	if err != nil {
		return settings{}, err
	}
	props := DefaultProperties()
	props.Replicas = leases.Replicas
	if props, err = sdk.BindProperties(f, "latch", props); err != nil {
		return settings{}, err
	}
	return settings{props}.applyOptions(opts)
}

// Close fails every waiter with [factory.ErrClosed]. Latches keep their counts. It can be repeated.
func (c *Client) Close(ctx context.Context) error { return c.runtime.Close(ctx) }

// Latch returns the latch of that name. It sends nothing.
func (c *Client) Latch(name string, opts ...Option) *Latch {
	settings, err := c.defaults.applyOptions(opts)
	key, nameErr := c.runtime.BuildKey(name)
	l := &Latch{client: c, name: name, pollInterval: settings.PollInterval, err: errors.Join(nameErr, err)}
	if l.err != nil {
		return l
	}
	l.replication = c.runtime.NewReplication("redis.latch.replicas (by default redis.lock.replicas)", settings.Replicas)
	l.key, l.generationKey = key, c.runtime.BuildAuxiliaryKey(key, "latch-round")
	l.channel = "redisson_countdownlatch__channel__{" + key + "}"
	// Redisson's braces put the channel of a name with a hash tag in another slot. On a
	// cluster Java cannot use such a latch, so it can have a channel of our own.
	if c.runtime.CheckSameSlot(key, l.channel) != nil {
		l.channel = c.runtime.BuildAuxiliaryKey(key, "latch-channel")
	}
	return l
}
