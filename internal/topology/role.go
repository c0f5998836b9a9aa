package topology

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
)

// Role is the replication role that a server reports.
type Role struct {
	Addr     string
	IsMaster bool
	// RunID is set only behind an adopted client, which can switch servers unnoticed.
	RunID string
	// ReplicaCount counts a master's replicas that have finished their first synchronization.
	ReplicaCount int
	// IsSynced says that a replica has its master's data and is connected to it.
	IsSynced bool
}

// QueryRole returns the role of n.
func QueryRole(ctx context.Context, n *node.Node) (Role, error) {
	replication, server := redis.NewStringCmd(ctx, "info", "replication"), redis.NewStringCmd(ctx, "info", "server")
	cmds := []redis.Cmder{replication}
	if n.Adopted() {
		cmds = append(cmds, server)
	}
	if err := n.SendControlCommands(ctx, cmds...); err != nil {
		return Role{}, err
	}
	info := ParseInfo(replication.Val())
	if !info.HasInfo {
		return queryRoleByWait(ctx, n)
	}
	role := Role{Addr: n.Addr(), RunID: ParseInfo(server.Val()).ProcessID, IsMaster: info.IsMaster, IsSynced: info.IsSynced}
	for _, link := range info.Links {
		if link.IsOnline {
			role.ReplicaCount++
		}
	}
	return role, nil
}

// queryRoleByWait serves users without INFO, which Redis lists as dangerous. WAIT 0 returns at once, and fails on a
// replica. Before Redis 7.2 it omits replicas that lag behind any write, so its count is a lower bound.
func queryRoleByWait(ctx context.Context, n *node.Node) (Role, error) {
	wait := redis.NewIntCmd(ctx, "wait", 0, 1)
	if err := n.SendControlCommands(ctx, wait); err != nil {
		return Role{}, err
	}
	switch err := wait.Err(); {
	case err == nil, IsRefused(err):
		return Role{Addr: n.Addr(), IsMaster: true, ReplicaCount: int(wait.Val())}, nil
	case isWaitOnReplica(err):
		return Role{Addr: n.Addr()}, nil
	default: // BUSY or LOADING
		return Role{}, rediserr.WithKind(fmt.Errorf("%s: %w", n.Addr(), err), rediserr.ErrUnavailable)
	}
}

func isWaitOnReplica(err error) bool {
	return err != nil && strings.Contains(err.Error(), "cannot be used with")
}

// IsRefused reports whether err is the reply of a server or proxy that lacks the command, or of an ACL that denies it.
func IsRefused(err error) bool {
	if err == nil || !rediserr.IsReply(err) {
		return false
	}
	message := strings.ToLower(err.Error())
	return redis.IsPermissionError(err) || strings.Contains(message, "unknown ") || strings.Contains(message, "unsupported") ||
		strings.Contains(message, "not supported") || strings.Contains(message, "not allowed")
}

// FilterSynced returns those of the replicas at addrs that can serve reads.
func FilterSynced(ctx context.Context, nodes Nodes, addrs []string) []string {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(2*stragglerTimeout, cancel).Stop()
	roles, _ := Gather(ctx, nodes, addrs, QueryRole, nil) // a replica that does not reply is omitted
	var synced []string
	for _, role := range roles {
		if !role.IsMaster && role.IsSynced {
			synced = append(synced, role.Addr)
		}
	}
	return synced
}
