package lock

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/sdk"
)

const (
	// maxNameCount bounds a lock on several names.
	maxNameCount = 1024
	// maxLabelSize bounds a label, in bytes.
	maxLabelSize = 256
	// labelSeparator separates an owner's id from its label.
	labelSeparator = "@"
)

// Mutex is a lock of any kind. It holds no state, so it is cheap to create and
// safe to share. A bad name or setting is reported by its methods.
type Mutex struct {
	client  *Client
	kind    *kind
	options *leaseOptions
	keys    []string  // sorted
	oneKey  [1]string // backs keys, to save an allocation
	err     error
}

// leaseOptions describe the lease that a Mutex requests.
type leaseOptions struct {
	ttl         time.Duration
	ttlMillis   string
	ownerSuffix string // the label with its separator
	fixed       bool
}

// Mutex returns the exclusive lock called name. It leaves no key behind.
func (c *Client) Mutex(name string) *Mutex { return c.newMutex(c.kinds.mutex, name) }

// Fenced returns the same lock as Mutex, with a counter that gives each hold a
// higher [Hold.Token] than all before it, and never below the server's clock
// in microseconds. The counter's key never expires.
func (c *Client) Fenced(name string) *Mutex { return c.newMutex(c.kinds.fenced, name) }

// Fair returns a lock that waiters get in the order in which they asked, across
// all processes. A Mutex of the same name excludes it, but does not queue.
func (c *Client) Fair(name string) *Mutex { return c.newMutex(c.kinds.fair, name) }

// RWMutex is a lock that many readers or one writer hold. Waiters are served in
// order, so neither side starves.
type RWMutex struct{ read, write *Mutex }

// ReadWrite returns the read-write lock called name.
func (c *Client) ReadWrite(name string) *RWMutex {
	return &RWMutex{read: c.newMutex(c.kinds.read, name), write: c.newMutex(c.kinds.write, name)}
}

// Name returns the lock's name, without the key prefix.
func (rw *RWMutex) Name() string { return rw.write.Name() }

// Read returns the shared side. To downgrade, lock it with a write hold's
// context and then unlock that hold.
func (rw *RWMutex) Read() *Mutex { return rw.read }

// Write returns the exclusive side. Locking it with a read hold's context fails with ErrUpgrade.
func (rw *RWMutex) Write() *Mutex { return rw.write }

// Multi returns a lock on the Mutex of every name, up to 1024 of them in any
// cluster slots. It takes them in sorted order, so two Multi locks cannot
// deadlock, and keeps those it has while it waits for the next. The hold is lost
// when any one of them is.
func (c *Client) Multi(names ...string) *Mutex {
	m := &Mutex{client: c, kind: c.kinds.mutex, options: &c.defaults}
	if len(names) == 0 || len(names) > maxNameCount {
		m.err = fmt.Errorf("lock: %w: need 1 to %d names, not %d", factory.ErrBadName, maxNameCount, len(names))
		return m
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		part := c.Mutex(name)
		m.keys = append(m.keys, part.keys...)
		if m.err == nil {
			m.err = part.err
		}
	}
	return m
}

func (c *Client) newMutex(k *kind, name string) *Mutex {
	key, err := c.runtime.BuildKey(name)
	m := &Mutex{client: c, kind: k, options: &c.defaults, oneKey: [1]string{key}}
	m.keys = m.oneKey[:]
	if err != nil {
		m.err = fmt.Errorf("lock: %w", err)
	} else if c.runtime.IsCluster() && strings.ContainsAny(key, "{}") {
		m.err = wrapError("use", key, c.runtime.CheckSameSlot(key, sdk.BuildRedissonKey(key, channelKind)))
	}
	return m
}

// Name returns the lock's name, without the key prefix. For a Multi it is the
// names in sorted order, with commas between them.
func (m *Mutex) Name() string {
	names := make([]string, len(m.keys))
	for i, key := range m.keys {
		names[i] = strings.TrimPrefix(key, m.client.runtime.KeyPrefix())
	}
	return strings.Join(names, ",")
}

// WithLease returns the same lock with a lease of its own, which is renewed.
func (m *Mutex) WithLease(d time.Duration) *Mutex { return m.withLease(d, false) }

// WithFixedLease returns the same lock with a lease that is never renewed. Its
// holds are lost shortly before d has passed.
func (m *Mutex) WithFixedLease(d time.Duration) *Mutex { return m.withLease(d, true) }

func (m *Mutex) withLease(d time.Duration, fixed bool) *Mutex {
	cloned := m.clone()
	cloned.options.ttl, cloned.options.ttlMillis, cloned.options.fixed = d, sdk.FormatMillis(d), fixed
	if err := sdk.CheckLease(d); err != nil {
		cloned.err = fmt.Errorf("lock: %w", err)
	}
	return cloned
}

// WithLabel returns the same lock with up to 256 bytes of text, such as a host
// name, that [Mutex.Holders] shows to everyone while it is held.
func (m *Mutex) WithLabel(label string) *Mutex {
	cloned := m.clone()
	cloned.options.ownerSuffix = ""
	if label != "" {
		cloned.options.ownerSuffix = labelSeparator + label
	}
	if len(label) > maxLabelSize {
		cloned.err = fmt.Errorf("lock: a label may have %d bytes, not %d", maxLabelSize, len(label))
	}
	return cloned
}

func (m *Mutex) clone() *Mutex {
	cloned := *m
	cloned.options = new(*m.options)
	return &cloned
}
