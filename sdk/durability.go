package sdk

import (
	"context"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/router"
)

// Replication says which replicas must acknowledge a write. Nil means none.
type Replication struct{ acks router.Acks }

// NewReplication returns the acknowledgement by replicaCount replicas, or with -1
// by every required replica. property names the key that sets the count, such as
// "redis.tree.replicas", for error messages.
func (rt *Runtime) NewReplication(property string, replicaCount int) *Replication {
	if replicaCount != 0 {
		rt.router.TrackReplicas()
	}
	return &Replication{router.Acks{Replicas: replicaCount, Timeout: rt.options.leases.ReplicaTimeout, Property: property}}
}

// DefaultReplication returns the acknowledgement that redis.lock.replicas sets.
func (rt *Runtime) DefaultReplication() *Replication {
	return rt.NewReplication("redis.lock.replicas", rt.options.leases.Replicas)
}

func (r *Replication) getAcks() *router.Acks {
	if r == nil {
		return nil
	}
	return &r.acks
}

// confirmScript writes only its idempotency record.
var confirmScript = NewScript(Deduplicated, "return 1")

// ConfirmReplication returns once the replicas have everything that the master of key has now.
// Call it after a write that changed nothing: WAIT confirms only a connection's own writes, and the state
// that the write found may not be replicated. It sends nothing if no replica is required.
func (rt *Runtime) ConfirmReplication(ctx context.Context, key string, replication *Replication) error {
	master, err := rt.router.Master(ctx, key)
	if err != nil || !rt.router.NeedsWait(replication.getAcks(), master) {
		return err
	}
	return rt.RunScript(ctx, confirmScript, ScriptCall{Keys: []string{key}, Replication: replication}).Err()
}

// MayEvict reports whether the server may evict keys that have a TTL, which
// includes a server whose policy cannot be read. A script must then keep what is
// held in a key without one. Once true, it stays true. It waits only for the first discovery.
func (rt *Runtime) MayEvict(ctx context.Context) (bool, error) {
	if rt.mayEvict.Load() {
		return true, nil
	}
	risk, err := rt.router.Eviction(ctx)
	if err != nil || risk == router.EvictsNothing {
		return false, err
	}
	rt.mayEvict.Store(true)
	return true, nil
}

// CheckDurability returns factory.ErrUnsafeEviction if the server may evict keys
// that have no TTL, unless redis.lock.allow-eviction accepts that. It waits only for the first discovery.
func (rt *Runtime) CheckDurability(ctx context.Context) error {
	if rt.options.leases.AllowEviction {
		return nil
	}
	return rt.router.CheckEviction(ctx)
}

// requireDurability checks now if the factory has started, and otherwise has Factory.Start check.
func (rt *Runtime) requireDurability() error {
	rt.router.TrackReplicas()
	if rt.options.leases.AllowEviction {
		return nil
	}
	if rt.router.State() == factory.Connected {
		return rt.CheckDurability(context.Background())
	}
	rt.router.RequireDurability()
	return nil
}
