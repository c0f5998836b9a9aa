package router

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/keys"
	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/replication"
	"github.com/rediboot/rediboot/internal/topology"
)

type shard struct {
	master *node.Node
	// replicas are those that can serve reads.
	replicas   []*node.Node
	tracker    *shardTracker
	nextReader atomic.Uint32
}

// layout is one discovery's result, with nodes for addresses. Only a MOVED reply changes it.
type layout struct {
	found  []topology.Shard
	shards []*shard
	// slots is nil outside a cluster.
	slots *[keys.Slots]atomic.Pointer[shard]
	// hasMovedSlot says that slots no longer matches found.
	hasMovedSlot atomic.Bool
}

// newLayout resolves the addresses in found, which also keeps their nodes open. It sets no slots and no trackers.
func (r *Router) newLayout(found []topology.Shard) (*layout, error) {
	lay := &layout{found: found}
	for _, f := range found {
		s := &shard{}
		for i, addr := range append([]string{f.Master}, f.Replicas...) {
			n, err := r.nodes.get(addr)
			if err != nil {
				return nil, err
			}
			n.SetClusterReplica(r.clustered && i > 0)
			if i == 0 {
				s.master = n
			} else {
				s.replicas = append(s.replicas, n)
			}
		}
		lay.shards = append(lay.shards, s)
	}
	return lay, nil
}

func (lay *layout) assignSlots() {
	lay.slots = new([keys.Slots]atomic.Pointer[shard])
	for i, f := range lay.found {
		for _, slots := range f.Slots {
			for slot := max(slots.First, 0); slot <= min(slots.Last, keys.Slots-1); slot++ {
				lay.slots[slot].Store(lay.shards[i])
			}
		}
	}
}

// inheritTrackers gives each shard the tracker of its master in old, or of the master that it has replaced. old may be nil.
func (lay *layout) inheritTrackers(old *layout) {
	if old == nil {
		old = &layout{}
	}
	isInherited := map[*shard]bool{}
	for i, s := range lay.shards {
		var sources []*shard // of its keys
		for j, previous := range old.shards {
			if sharesSlots(lay.found[i], old.found[j]) {
				sources = append(sources, previous)
			}
		}
		predecessor := old.shardOf(s.master)
		for _, source := range sources {
			if predecessor == nil && lay.shardOf(source.master) == nil && !isInherited[source] {
				predecessor = source
			}
		}
		if s.tracker = new(shardTracker); predecessor != nil {
			s.tracker, isInherited[predecessor] = predecessor.tracker, true
		}
		for _, source := range sources {
			if state := source.tracker.state.Load(); state != nil && source != predecessor {
				s.tracker.update(func(t *replication.Tracker) { t.ExtendGrace(state.GraceStart) })
			}
		}
	}
}

// sharesSlots is always true outside a cluster.
func sharesSlots(a, b topology.Shard) bool {
	return a.Slots == nil || slices.ContainsFunc(a.Slots, func(x topology.Range) bool {
		return slices.ContainsFunc(b.Slots, func(y topology.Range) bool { return x.First <= y.Last && y.First <= x.Last })
	})
}

// shardOf returns the shard that n is the master of, or nil.
func (lay *layout) shardOf(n *node.Node) *shard {
	for _, s := range lay.shards {
		if s.master == n {
			return s
		}
	}
	return nil
}

// shardFor returns the shard that serves key, or nil.
func (lay *layout) shardFor(key string) *shard {
	if lay.slots == nil {
		return lay.shards[0]
	}
	return lay.slots[keys.Slot(key)].Load()
}

// waitForLayout returns the layout, after waiting for a discovery if there has been none.
func (r *Router) waitForLayout(ctx context.Context) (*layout, error) {
	if r.closed.Load() {
		return nil, rediserr.ErrClosed
	}
	if lay := r.layout.Load(); lay != nil {
		return lay, nil
	}
	if err := r.Discover(ctx); err != nil {
		return nil, err
	}
	return r.layout.Load(), nil
}

func (r *Router) shardFor(ctx context.Context, key string) (*shard, error) {
	lay, err := r.waitForLayout(ctx)
	if err != nil {
		return nil, err
	}
	if s := lay.shardFor(key); s != nil {
		return s, nil
	}
	r.Refresh()
	return nil, fmt.Errorf("%w: no node serves slot %d", rediserr.ErrUnavailable, keys.Slot(key))
}

// Master returns the node that takes writes to key.
func (r *Router) Master(ctx context.Context, key string) (*node.Node, error) {
	s, err := r.shardFor(ctx, key)
	if err != nil {
		return nil, err
	}
	return s.master, nil
}

// Node returns the data node at addr.
func (r *Router) Node(addr string) (*node.Node, error) { return r.nodes.get(addr) }

// Sentinels returns the sentinels that are known.
func (r *Router) Sentinels() []*node.Node { return r.sentinels.list() }

// Shards returns the last discovery's result.
func (r *Router) Shards(ctx context.Context) ([]topology.Shard, error) {
	lay, err := r.waitForLayout(ctx)
	if err != nil {
		return nil, err
	}
	return lay.found, nil
}

// recordMove records that slot now belongs to n, ahead of the discovery that will confirm it.
func (r *Router) recordMove(slot int, n *node.Node) {
	lay := r.layout.Load()
	if s := lay.shardOf(n); s != nil && slot >= 0 && slot < keys.Slots {
		lay.slots[slot].Store(s)
		lay.hasMovedSlot.Store(true)
	} else {
		r.replication.recordRedirect(n)
	}
	r.Refresh()
}

// SameSlot rejects keys that one script cannot access together.
func (r *Router) SameSlot(names ...string) error {
	if !r.clustered || len(names) == 0 {
		return nil
	}
	slot := keys.Slot(names[0])
	for _, name := range names[1:] {
		if keys.Slot(name) != slot {
			return fmt.Errorf("%w: %q and %q; give them the same hash tag, as in {order:7}:stock and {order:7}:log",
				rediserr.ErrCrossSlot, names[0], name)
		}
	}
	return nil
}

// Sharded reports whether this is a cluster with sharded pub/sub.
func (r *Router) Sharded(ctx context.Context) (bool, error) {
	if !r.clustered || r.config.Unsharded {
		return false, nil
	}
	if known := r.sharded.Load(); known != nil {
		return *known, nil
	}
	lay, err := r.waitForLayout(ctx)
	if err != nil {
		return false, err
	}
	for _, s := range lay.shards {
		probe := redis.NewCmd(ctx, "spublish") // with no arguments it cannot run, and the error tells whether it exists
		if err = s.master.SendControlCommands(ctx, probe); err == nil {
			sharded := !redis.HasErrorPrefix(probe.Err(), "unknown command")
			r.sharded.Store(&sharded)
			return sharded, nil
		}
	}
	return false, err
}
