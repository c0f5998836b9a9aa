package collections

import (
	"errors"
	"fmt"
	"time"

	"github.com/rediboot/rediboot/sdk"
)

// Forever is the TTL of a value that never expires.
const Forever time.Duration = 0

// Codec converts values to bytes and back. It must be safe for concurrent use.
// Redis compares keys and set members as bytes, so for them it must be deterministic.
type Codec = sdk.Codec

// Properties are the keys under redis.collections.
type Properties struct {
	Replicas  int           `doc:"Replicas that must acknowledge a write to a bucket, map or set, or a commit; -1 means every required replica. Defaults to lock.replicas."`
	LoadLease time.Duration `doc:"How long a loader's claim outlives its process; it is renewed while the loader runs."`
	LocalSize int           `doc:"The most entries that each locally cached map keeps in memory."`
	LocalTTL  time.Duration `key:"local-ttl" doc:"The longest that a locally cached map serves an entry without asking Redis."`
}

// DefaultProperties returns the values that apply when no key is set.
func DefaultProperties() Properties {
	return Properties{Replicas: -1, LoadLease: 10 * time.Second, LocalSize: 10_000, LocalTTL: time.Minute}
}

const minLoadLease = 100 * time.Millisecond

// Validate reports every value that is out of range.
func (p Properties) Validate() error {
	var errs []error
	if p.Replicas < -1 {
		errs = append(errs, fmt.Errorf("replicas must be -1 or more, not %d", p.Replicas))
	}
	if p.LoadLease < minLoadLease {
		errs = append(errs, fmt.Errorf("load-lease must be at least %v, not %v", minLoadLease, p.LoadLease))
	}
	if p.LocalSize < 1 {
		errs = append(errs, fmt.Errorf("local-size must be at least 1, not %d", p.LocalSize))
	}
	if p.LocalTTL <= 0 {
		errs = append(errs, fmt.Errorf("local-ttl must be positive, not %v", p.LocalTTL))
	}
	return errors.Join(errs...)
}

// Option configures one collection or, given to New, every collection of a client.
type Option func(*settings)

type settings struct {
	Properties
	valueCodec, keyCodec Codec
	sharedValues         bool
}

func (s settings) withOptions(opts []Option) settings {
	for _, opt := range opts {
		opt(&s)
	}
	return s
}

// WithCodec sets the encoding of values and set members. By default strings and
// byte slices are stored as they are, and everything else as JSON.
func WithCodec(c Codec) Option { return func(s *settings) { s.valueCodec = c } }

// WithKeyCodec sets the encoding of a map's keys. WithCodec does not affect them.
func WithKeyCodec(c Codec) Option { return func(s *settings) { s.keyCodec = c } }

// WithReplicas sets how many replicas must acknowledge a write: -1 for every required
// replica, or 0 for none. For a cache it applies only to commits.
func WithReplicas(count int) Option { return func(s *settings) { s.Replicas = count } }

// WithLoadLease sets how long a loader's claim outlives its process.
func WithLoadLease(d time.Duration) Option { return func(s *settings) { s.LoadLease = d } }

// WithLocalSize sets the most entries that a LocalMap keeps in memory.
func WithLocalSize(entries int) Option { return func(s *settings) { s.LocalSize = entries } }

// WithLocalTTL sets the longest that a LocalMap serves an entry without reading Redis.
func WithLocalTTL(d time.Duration) Option { return func(s *settings) { s.LocalTTL = d } }

// WithSharedValues lets a LocalMap return one decoded value to every caller, even
// if it holds pointers, slices or maps. Callers must then never modify it.
// Without this option such values are decoded again for each call.
func WithSharedValues() Option { return func(s *settings) { s.sharedValues = true } }
