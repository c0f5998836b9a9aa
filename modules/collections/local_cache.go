package collections

import (
	"context"
	"hash/maphash"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/rediboot/rediboot/sdk"
)

const (
	// stripeCount is the number of version counters. A read is not cached if
	// any field of its stripe was invalidated while it was in flight.
	stripeCount = 256
	// subscribeRetryDelay follows a failure to subscribe. Reads go to Redis meanwhile.
	subscribeRetryDelay = 5 * time.Second

	// The messages on a cache's changes channel, which store.lua publishes too.
	invalidateFieldPrefix = "="
	invalidateAllMessage  = "*"
)

type localEntry[K comparable, V any] struct {
	key      K
	field    string
	value    V             // if one decoded value may serve every hit
	encoded  string        // otherwise
	deadline time.Duration // since localCache.startTime
}

// localEntries indexes entries by key for reads, and by field for invalidation, so
// that the user's key codec never runs on the subscription's goroutine.
type localEntries[K comparable, V any] struct {
	byKey   *otter.Cache[K, *localEntry[K, V]]
	byField sync.Map
	// versions counts the invalidations of each stripe. localCache.mu guards it.
	versions [stripeCount]uint64
	seed     maphash.Seed
}

func newLocalEntries[K comparable, V any](maxSize int) *localEntries[K, V] {
	entries := &localEntries[K, V]{seed: maphash.MakeSeed()}
	// With no expiry of its own and this executor, otter starts no goroutine.
	entries.byKey = otter.Must(&otter.Options[K, *localEntry[K, V]]{
		MaximumSize: maxSize,
		Executor:    func(maintain func()) { maintain() },
		OnAtomicDeletion: func(e otter.DeletionEvent[K, *localEntry[K, V]]) {
			entries.byField.CompareAndDelete(e.Value.field, e.Value)
		},
	})
	return entries
}

func (e *localEntries[K, V]) getVersion(field string) *uint64 {
	return &e.versions[maphash.String(e.seed, field)%stripeCount]
}

// localCache holds entries that were read while subscribed and not invalidated since.
type localCache[K comparable, V any] struct {
	store     *store
	maxSize   int
	maxAge    time.Duration
	startTime time.Time

	// entries is nil while invalidations cannot arrive. invalidateAll replaces it,
	// so that reads in flight fill an instance that is no longer used.
	entries atomic.Pointer[localEntries[K, V]]

	mu                sync.Mutex
	subscription      *sdk.Subscription
	nextSubscribeTime time.Time
	subscribing       bool
	disconnected      bool
	closed            bool
}

// getEntry returns nil on a miss.
func (c *localCache[K, V]) getEntry(k K) *localEntry[K, V] {
	if entries := c.entries.Load(); entries != nil {
		if entry, ok := entries.byKey.GetIfPresent(k); ok && time.Since(c.startTime) < entry.deadline {
			return entry
		}
	}
	return nil
}

// versionSnapshot is the state of a localCache just before a read was sent.
type versionSnapshot[K comparable, V any] struct {
	entries  *localEntries[K, V]
	version  uint64
	sendTime time.Duration
}

func (c *localCache[K, V]) beginRead(ctx context.Context, field string) versionSnapshot[K, V] {
	if c.entries.Load() == nil {
		c.subscribe(ctx)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	snapshot := versionSnapshot[K, V]{entries: c.entries.Load(), sendTime: time.Since(c.startTime)}
	if snapshot.entries != nil {
		snapshot.version = *snapshot.entries.getVersion(field)
	}
	return snapshot
}

// putEntry caches entry for at most validity, unless its stripe was invalidated after snapshot.
func (c *localCache[K, V]) putEntry(snapshot versionSnapshot[K, V], entry *localEntry[K, V], validity time.Duration) {
	entry.deadline = snapshot.sendTime + min(validity, c.maxAge, math.MaxInt64-snapshot.sendTime)
	c.mu.Lock()
	defer c.mu.Unlock()
	if entries := snapshot.entries; entries != nil && *entries.getVersion(entry.field) == snapshot.version {
		entries.byField.Store(entry.field, entry)
		entries.byKey.Set(entry.key, entry)
	}
}

// subscribe runs on the first read. Concurrent readers do not wait for it.
func (c *localCache[K, V]) subscribe(ctx context.Context) {
	c.mu.Lock()
	start := c.subscription == nil && !c.subscribing && !c.closed && time.Now().After(c.nextSubscribeTime)
	if start {
		c.subscribing, c.disconnected = true, false
	}
	c.mu.Unlock()
	if !start {
		return
	}
	s := c.store
	subscription, err := s.rt.Subscribe(ctx, sdk.Channel{Name: s.getAuxiliaryNames().changesChannel, Kind: sdk.SignalChannel}, c.handleEvent)
	registered := err == nil && s.localCaches.register(s, c)

	c.mu.Lock()
	c.subscribing, c.subscription = false, subscription
	closed := c.closed
	switch {
	case registered:
		c.resetEntries()
	case err != nil && ctx.Err() == nil:
		c.nextSubscribeTime = time.Now().Add(subscribeRetryDelay)
		s.rt.Logger().Warn("collections: the local cache is disabled, since it cannot subscribe to changes", "error", s.wrapError(err))
	}
	c.mu.Unlock()
	if err == nil && (closed || !registered) {
		c.close()
	}
}

func (c *localCache[K, V]) handleEvent(event sdk.Event) {
	if field, ok := strings.CutPrefix(event.Payload, invalidateFieldPrefix); ok {
		c.invalidateField(field)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.disconnected = event.Kind == sdk.DownEvent
	c.resetEntries()
}

// resetEntries empties the cache, and enables or disables it. It needs mu.
func (c *localCache[K, V]) resetEntries() {
	if c.subscription == nil || c.disconnected || c.closed {
		c.entries.Store(nil)
	} else {
		c.entries.Store(newLocalEntries[K, V](c.maxSize))
	}
}

func (c *localCache[K, V]) invalidateField(field string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entries := c.entries.Load(); entries != nil {
		*entries.getVersion(field)++
		if entry, ok := entries.byField.Load(field); ok {
			entries.byKey.Invalidate(entry.(*localEntry[K, V]).key)
		}
	}
}

func (c *localCache[K, V]) invalidateAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.resetEntries()
}

func (c *localCache[K, V]) close() {
	c.mu.Lock()
	subscription := c.subscription
	c.subscription, c.closed = nil, true
	c.resetEntries()
	c.mu.Unlock()
	if subscription != nil {
		subscription.Close()
		c.store.localCaches.unregister(c.store, c)
	}
}
