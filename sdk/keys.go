package sdk

import (
	"time"

	"github.com/rediboot/rediboot/internal/keys"
	"github.com/rediboot/rediboot/sdk/internal/lease"
)

// KeyPrefix returns redis.key-prefix.
func (rt *Runtime) KeyPrefix() string { return rt.keyPrefix }

// BuildKey returns the key or channel of the object called name: the key prefix and the name.
// If name is empty or longer than 4,096 bytes, it also returns factory.ErrBadName.
func (rt *Runtime) BuildKey(name string) (string, error) {
	return rt.keyPrefix + name, keys.CheckName(name)
}

// BuildAuxiliaryKey returns a further key or channel of the object at key, in the
// same cluster slot: "<prefix>rediboot:<kind>:{<key>}". kind must contain no brace.
func (rt *Runtime) BuildAuxiliaryKey(key, kind string) string {
	return keys.BuildAuxiliaryKey(rt.keyPrefix, key, kind)
}

// BuildSlotKey returns a key that all objects in the cluster slot of key share:
// "<prefix>rediboot:<kind>:{<tag of the slot>}". It is the same in every mode.
func (rt *Runtime) BuildSlotKey(key, kind string) string {
	return rt.BuildAuxiliaryKey(keys.GetSlotTag(keys.Slot(key)), kind)
}

// BuildRedissonKey returns the name that Redisson derives from key, such as "<kind>:{<key>}".
func BuildRedissonKey(key, kind string) string { return keys.BuildRedissonKey(key, kind) }

// IsCluster reports whether keys are spread over cluster slots.
func (rt *Runtime) IsCluster() bool { return rt.router.Clustered() }

// CheckSameSlot returns factory.ErrCrossSlot if one script cannot reach all of the keys.
func (rt *Runtime) CheckSameSlot(keys ...string) error { return rt.router.SameSlot(keys...) }

// EscapeGlob returns the Redis pattern that matches only text.
func EscapeGlob(text string) string { return keys.EscapeGlob(text) }

// NewID returns 26 letters and digits that no other call in any process returns.
func NewID() string { return keys.NewID() }

// FormatMillis returns a positive ttl as a script argument, rounded up so that
// the key outlives the local deadline.
func FormatMillis(ttl time.Duration) string { return lease.FormatMillis(ttl) }
