package router

import (
	"context"
	"fmt"

	"github.com/rediboot/rediboot/internal/rediserr"
)

// CheckEviction returns rediserr.ErrUnsafeEviction if a server may evict keys that have no TTL.
func (r *Router) CheckEviction(ctx context.Context) error {
	risk, err := r.Eviction(ctx)
	if err == nil && risk == EvictsAllKeys {
		return fmt.Errorf("%w: set its maxmemory-policy to noeviction or volatile-*, or accept the risk with redis.lock.allow-eviction",
			rediserr.ErrUnsafeEviction)
	}
	return err
}

// RequireDurability records that a module promises exclusion or durability, for CheckDurability.
func (r *Router) RequireDurability() { r.durabilityRequired.Store(true) }

// CheckDurability is CheckEviction if a module has called RequireDurability.
func (r *Router) CheckDurability(ctx context.Context) error {
	if !r.durabilityRequired.Load() {
		return nil
	}
	return r.CheckEviction(ctx)
}
