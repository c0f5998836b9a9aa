package factory

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/node"
)

// healthTimeout keeps the handler's answer inside the timeout of a typical probe.
const healthTimeout = 2 * time.Second

// The values of Health.Status.
const (
	StatusUp   = "UP"
	StatusDown = "DOWN"
)

// Health is the result of a check, in the shape of Spring's actuator.
type Health struct {
	Status  string        `json:"status"`
	Details HealthDetails `json:"details"`
}

// HealthDetails has the version of a single master, or a cluster's counts, or the error.
type HealthDetails struct {
	Version string `json:"version,omitempty"`
	*ClusterHealth
	Error string `json:"error,omitempty"`
}

// ClusterHealth is a cluster's own account of its slots.
type ClusterHealth struct {
	ClusterSize int `json:"cluster_size"`
	SlotsUp     int `json:"slots_up"`
	SlotsFail   int `json:"slots_fail"`
}

// Health asks every master, on a connection that application load cannot take, and checks that commands can connect to it.
func (f *Factory) Health(ctx context.Context) Health {
	var details HealthDetails
	_, err := f.router.Shards(ctx)
	masters, _ := f.router.ListNodes()
	for i := 0; err == nil && i < len(masters); i++ {
		err = f.checkMasterHealth(ctx, masters[i], &details)
	}
	if err != nil {
		details.Error = err.Error()
		return Health{Status: StatusDown, Details: details}
	}
	return Health{Status: StatusUp, Details: details}
}

// checkMasterHealth omits the details that the ACL denies.
func (f *Factory) checkMasterHealth(ctx context.Context, master *node.Node, details *HealthDetails) error {
	ping := redis.NewStatusCmd(ctx, "ping")
	server, cluster := redis.NewInfoCmd(ctx, "info", "server"), redis.NewStringCmd(ctx, "cluster", "info")
	var info redis.Cmder = server
	if f.router.Clustered() {
		info = cluster
	}
	if err := master.SendControlCommands(ctx, ping, info); err != nil {
		return err
	}
	if err := ping.Err(); err != nil && !redis.IsPermissionError(err) {
		return err
	}
	if err := master.CheckCommandConn(ctx); err != nil {
		return err
	}
	details.Version = server.Item("Server", "redis_version")
	if cluster.Val() != "" {
		details.ClusterHealth = &ClusterHealth{
			ClusterSize: clusterField(cluster, "cluster_size"),
			SlotsUp:     clusterField(cluster, "cluster_slots_ok"),
			SlotsFail:   clusterField(cluster, "cluster_slots_fail"),
		}
	}
	if strings.Contains(cluster.Val(), "cluster_state:fail") {
		return fmt.Errorf("%w: %s says that the cluster is down", ErrUnavailable, master.Addr())
	}
	return nil
}

// HealthHandler serves Health as JSON, with status 200 when up and 503 when down.
func (f *Factory) HealthHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), healthTimeout)
		defer cancel()
		health := f.Health(ctx)
		w.Header().Set("Content-Type", "application/json")
		if health.Status != StatusUp {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_ = json.NewEncoder(w).Encode(health) // the prober has gone
	})
}
