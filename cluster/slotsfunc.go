package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/topology"
)

type slotsFunc func(context.Context) ([]redis.ClusterSlot, error)

// NewFromSlotsFunc returns the topology that an adopted client's own ClusterSlots function describes, for package factory.
func NewFromSlotsFunc(slots func(context.Context) ([]redis.ClusterSlot, error)) topology.Source {
	return slotsFunc(slots)
}

func (slotsFunc) Period() time.Duration { return time.Second }

func (slots slotsFunc) Discover(ctx context.Context) ([]topology.Shard, error) {
	ranges, err := slots(ctx)
	if err != nil {
		return nil, rediserr.WithKind(err, rediserr.ErrUnavailable)
	}
	shards := buildShards(slices.Clone(ranges), "")
	if len(shards) == 0 {
		return nil, fmt.Errorf("%w: ClusterSlots names no node", rediserr.ErrUnavailable)
	}
	return shards, nil
}
