package redistest

import (
	"context"
	"errors"
	"fmt"
)

// Slot returns the hash slot of key, or -1 if no cluster node answers.
func (d *Deployment) Slot(key string) int {
	ctx, cancel := context.WithTimeout(context.Background(), adminTimeout)
	defer cancel()
	slot, _ := d.slot(ctx, key)
	return slot
}

func (d *Deployment) slot(ctx context.Context, key string) (int, error) {
	for _, s := range filter(d.servers, (*Server).Up) {
		if slot, err := s.client.ClusterKeySlot(ctx, key).Result(); err == nil {
			return int(slot), nil
		}
	}
	return -1, errors.New("no cluster node answers")
}

// Masters returns the current masters: one for each shard of a cluster, and otherwise just one.
func (d *Deployment) Masters() []*Server {
	if d.kind != KindCluster {
		return []*Server{d.Master("")}
	}
	ctx, cancel := context.WithTimeout(context.Background(), adminTimeout)
	defer cancel()
	l, _ := d.newestLayout(ctx)
	return filter(d.servers, func(s *Server) bool {
		n := l.node(s)
		return len(n.slots) > 0 || n.masterID == "-" && s.reachable()
	})
}

// MoveSlot moves a slot and its keys to the master to, and returns once every live node knows.
func (d *Deployment) MoveSlot(ctx context.Context, slot int, to *Server) error {
	if err := d.BeginMove(ctx, slot, to); err != nil {
		return err
	}
	return d.FinishMove(ctx, slot, to)
}

// BeginMove leaves a slot half migrated, with only the given keys moved. Its
// owner then answers ASK for a key that it lacks, and TRYAGAIN to a command
// whose keys are split. It may be called again to move more keys.
func (d *Deployment) BeginMove(ctx context.Context, slot int, to *Server, keys ...string) error {
	return d.move(ctx, slot, to, func(from *Server) error {
		if err := to.setSlot(ctx, slot, "importing", from); err != nil {
			return err
		}
		if err := from.setSlot(ctx, slot, "migrating", to); err != nil {
			return err
		}
		return from.migrate(ctx, to, keys)
	})
}

// FinishMove moves the rest of the keys of a slot that BeginMove left half migrated, and hands the slot over.
func (d *Deployment) FinishMove(ctx context.Context, slot int, to *Server) error {
	return d.move(ctx, slot, to, func(from *Server) error {
		for {
			keys, err := from.client.ClusterGetKeysInSlot(ctx, slot, 100).Result()
			if err != nil {
				return err
			}
			if len(keys) == 0 {
				break
			}
			if err := from.migrate(ctx, to, keys); err != nil {
				return err
			}
		}
		// The new owner goes first, or the two would send clients back and forth.
		for _, s := range []*Server{to, from} {
			if err := s.setSlot(ctx, slot, "node", to); err != nil {
				return err
			}
		}
		return poll(ctx, func() error { return d.checkOwner(ctx, slot, to) })
	})
}

// move runs step with the slot's present owner, unless that is already to.
func (d *Deployment) move(ctx context.Context, slot int, to *Server, step func(from *Server) error) error {
	if d.kind != KindCluster || to == nil || to.d != d {
		return errors.New("redistest: a slot can only move to a master of the same cluster")
	}
	from, err := d.slotOwner(ctx, slot)
	if err == nil && from != to {
		err = step(from)
	}
	if err != nil {
		return fmt.Errorf("redistest: move slot %d to %s: %w", slot, to, err)
	}
	return nil
}

// checkOwner passes when every reachable node gives the slot to owner.
func (d *Deployment) checkOwner(ctx context.Context, slot int, owner *Server) error {
	for _, s := range filter(d.servers, (*Server).reachable) {
		l, err := s.layout(ctx)
		if err != nil {
			return err
		}
		if actual := l.owner(slot).server; actual != owner {
			d.forceClusterMeet(ctx)
			return fmt.Errorf("%s gives slot %d to %s", s, slot, actual)
		}
	}
	return nil
}

func (s *Server) setSlot(ctx context.Context, slot int, state string, other *Server) error {
	return s.client.Do(ctx, "cluster", "setslot", slot, state, other.id).Err()
}

func (s *Server) migrate(ctx context.Context, to *Server, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	args := []any{"migrate", loopback, to.port.number, "", 0, adminTimeout.Milliseconds(), "auth2", adminUser, *s.d.secret, "keys"}
	for _, key := range keys {
		args = append(args, key)
	}
	return s.client.Do(ctx, args...).Err()
}
