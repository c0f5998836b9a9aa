package latch

import (
	"errors"
	"fmt"
	"time"
)

const minPollInterval = 10 * time.Millisecond

// Properties are the keys under redis.latch.
type Properties struct {
	PollInterval time.Duration `doc:"How often waiters read a latch when no message reports a change."`
	Replicas     int           `doc:"Replicas that must acknowledge a write; -1 means every required replica. Defaults to lock.replicas."`
}

// DefaultProperties returns the values of an app that sets no key.
func DefaultProperties() Properties { return Properties{PollInterval: 2 * time.Second, Replicas: -1} }

// Validate reports every value that is out of range.
func (p Properties) Validate() error {
	var errs []error
	if p.PollInterval < minPollInterval {
		errs = append(errs, fmt.Errorf("poll-interval must be at least %v, not %v", minPollInterval, p.PollInterval))
	}
	if p.Replicas < -1 {
		errs = append(errs, fmt.Errorf("replicas must be -1 or more, not %d", p.Replicas))
	}
	return errors.Join(errs...)
}

// Option tunes a latch. Given to [New], it is the default for all of them.
type Option func(*settings)

type settings struct{ Properties }

func (s settings) applyOptions(opts []Option) (settings, error) {
	for _, opt := range opts {
		opt(&s)
	}
	return s, s.Validate()
}

// WithPollInterval overrides redis.latch.poll-interval.
func WithPollInterval(d time.Duration) Option {
	return func(s *settings) { s.PollInterval = d }
}

// WithReplicas overrides redis.latch.replicas.
func WithReplicas(count int) Option {
	return func(s *settings) { s.Replicas = count }
}
