package sdk

import (
	"errors"
	"fmt"
	"time"

	"github.com/rediboot/rediboot/factory"
)

// MinLease is the shortest lease.
const MinLease = 10 * time.Millisecond

// leaseSection holds the LeaseProperties.
const leaseSection = "lock"

// BindProperties returns defaults overlaid with the keys under redis.<section> of
// f's instance. If T has a Validate() error method, it is called.
func BindProperties[T any](f *factory.Factory, section string, defaults T) (T, error) {
	return factory.Bind(f, section, defaults)
}

// LeaseProperties are the keys under redis.lock, which are the defaults of every module.
type LeaseProperties struct {
	Lease          time.Duration `doc:"How long a lock, permit, queue entry or tree session outlives its last renewal."`
	Replicas       int           `doc:"Replicas that must acknowledge a write; -1 means every required replica."`
	ReplicaTimeout time.Duration `doc:"How long one attempt of a write waits for its replicas."`
	GracePeriod    time.Duration `doc:"How long nothing is granted on a master that may lack earlier grants; negative means one lease."`
	AllowEviction  bool          `doc:"Accepts a server that may evict held locks and stored data: an allkeys-* policy with a memory limit."`
}

// DefaultLeaseProperties returns the values of an app that sets no key.
func DefaultLeaseProperties() LeaseProperties {
	return LeaseProperties{Lease: 30 * time.Second, Replicas: -1, ReplicaTimeout: time.Second, GracePeriod: -time.Millisecond}
}

// Validate reports every value that is out of range.
func (p LeaseProperties) Validate() error {
	var errs []error
	if p.Lease < MinLease {
		errs = append(errs, fmt.Errorf("lock.lease must be at least %v, not %v", MinLease, p.Lease))
	}
	if p.Replicas < -1 {
		errs = append(errs, fmt.Errorf("lock.replicas must be -1 or more, not %d", p.Replicas))
	}
	// WAIT reads 0 ms as no limit.
	if p.ReplicaTimeout < time.Millisecond {
		errs = append(errs, fmt.Errorf("lock.replica-timeout must be at least 1ms, not %v", p.ReplicaTimeout))
	}
	return errors.Join(errs...)
}

// BindLeaseProperties returns the keys under redis.lock, for a module whose own keys default to them.
func BindLeaseProperties(f *factory.Factory) (LeaseProperties, error) {
	return BindProperties(f, leaseSection, DefaultLeaseProperties())
}

// LeaseProperties returns the keys under redis.lock, after [WithLeaseProperties].
func (rt *Runtime) LeaseProperties() LeaseProperties { return rt.options.leases }

// CheckLease returns an error if ttl is shorter than [MinLease].
func CheckLease(ttl time.Duration) error {
	if ttl < MinLease {
		return fmt.Errorf("a lease must be at least %v, not %v", MinLease, ttl)
	}
	return nil
}
