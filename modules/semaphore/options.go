package semaphore

import (
	"errors"
	"fmt"
	"time"

	"github.com/rediboot/rediboot/sdk"
)

// Properties are the keys under redis.semaphore.
type Properties struct {
	Lease    time.Duration `doc:"How long a permit outlives its last renewal; 0 means the same as lock.lease."`
	Replicas int           `doc:"Replicas that must acknowledge a grant or renewal; -1 means every required replica. Defaults to lock.replicas."`
}

// DefaultProperties returns the values of an app that sets no key.
func DefaultProperties() Properties { return Properties{Replicas: -1} }

// Validate reports every value that is out of range.
func (p Properties) Validate() error {
	var errs []error
	if p.Lease != 0 {
		errs = append(errs, sdk.CheckLease(p.Lease))
	}
	if p.Replicas < -1 {
		errs = append(errs, fmt.Errorf("replicas must be -1 or more, not %d", p.Replicas))
	}
	return errors.Join(errs...)
}

// Option tunes a semaphore. Given to [New], it is the default for all of them.
type Option func(*settings)

type settings struct{ Properties }

func (s settings) applyOptions(opts []Option) (settings, error) {
	for _, opt := range opts {
		opt(&s)
	}
	if s.Lease == 0 {
		return s, sdk.CheckLease(0)
	}
	return s, s.Validate()
}

// WithLease sets how long a permit outlives its last renewal, and so how soon a
// crashed holder's is free again.
func WithLease(d time.Duration) Option {
	return func(s *settings) { s.Lease = d }
}

// WithReplicas overrides redis.semaphore.replicas.
func WithReplicas(count int) Option {
	return func(s *settings) { s.Replicas = count }
}
