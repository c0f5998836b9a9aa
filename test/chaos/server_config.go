package chaos

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/rediboot/rediboot/redistest"
)

// resetServerConfig undoes the settings of a fault, and restores the eviction policy of restarted servers.
func (r *run) resetServerConfig(ctx context.Context) (err error) {
	maxMemory, policy := "0", "noeviction"
	if r.mayEvict {
		maxMemory, policy = "1gb", "volatile-lru"
	}
	for _, s := range r.deployment.Servers() {
		err = errors.Join(err, setConfig(ctx, s, "maxmemory", maxMemory), setConfig(ctx, s, "maxmemory-policy", policy))
	}
	return errors.Join(err, r.setFailureTimeout(ctx, failureTimeout))
}

func (r *run) setFailureTimeout(ctx context.Context, timeout time.Duration) (err error) {
	if r.Topology == redistest.KindCluster {
		for _, s := range r.deployment.Servers() {
			err = errors.Join(err, setConfig(ctx, s, "cluster-node-timeout", timeout.Milliseconds()))
		}
	}
	for _, s := range r.deployment.Sentinels() {
		err = errors.Join(err, s.Client().Do(ctx, "sentinel", "set", redistest.MasterName, "down-after-milliseconds", timeout.Milliseconds()).Err())
	}
	return err
}

func setConfig(ctx context.Context, s *redistest.Server, name string, value any) error {
	if err := s.Client().Do(ctx, "config", "set", name, value).Err(); err != nil {
		return fmt.Errorf("set %s to %v on %s: %w", name, value, s, err)
	}
	return nil
}

func readInfoField(ctx context.Context, s *redistest.Server, section, field string) (int, error) {
	info := s.Client().InfoMap(ctx, section)
	if err := info.Err(); err != nil {
		return 0, fmt.Errorf("read %s on %s: %w", field, s, err)
	}
	return strconv.Atoi(info.Item(section, field))
}
