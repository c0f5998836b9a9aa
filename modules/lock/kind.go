package lock

import (
	"embed"

	"github.com/rediboot/rediboot/sdk"
)

// The kinds of a lock's further keys and channels. The first two are Redisson's.
const (
	channelKind = "redisson_lock__channel"
	counterKind = "redisson_lock_token"
	// backupKind is the hash of a slot's holders, for a server that may evict their locks.
	backupKind = "lock-holders"
)

// layout is a way to store holders under a lock's key. Kinds with the same
// layout exclude and re-enter each other.
type layout struct {
	leaseType *sdk.LeaseType
	release   *batchScript
	inspect   *sdk.Script
	// hasBackup says that the key must keep its TTL, so that a server which may evict it needs a backup of the holder.
	hasBackup bool
}

// kind is a rule for granting a lock.
type kind struct {
	*layout
	acquire *batchScript
	// queue names the queue on the server that orders the kind's waiters. If it is empty, they are ordered locally.
	queue          string
	fenced, shared bool
}

type kinds struct {
	mutex, fenced, fair, read, write *kind
	queueEntry                       *sdk.LeaseType
}

//go:embed lua
var luaFiles embed.FS

func newScript(mode sdk.ReplayMode, prelude string, names ...string) *sdk.Script {
	return sdk.NewScript(mode, prelude, sdk.LuaHelpers, sdk.ReadLua(luaFiles, append([]string{"common"}, names...)...))
}

func newKinds(runtime *sdk.Runtime) kinds {
	scriptCount := 0
	newBatchScript := func(appendArgs argsAppender, prelude string, names ...string) *batchScript {
		scriptCount++
		return &batchScript{order: scriptCount, script: newScript(sdk.Idempotent, prelude, names...), appendArgs: appendArgs}
	}
	newLayout := func(name, slotKeyKind string) *layout {
		return &layout{
			leaseType: runtime.NewLeaseType(sdk.LeaseConfig{
				Renew: newScript(sdk.Idempotent, "", name, name+"_renew"), SlotKeyKind: slotKeyKind,
				Replication: runtime.DefaultReplication(), ErrLost: ErrLost, LostEvent: "lock.lost",
			}),
			release:   newBatchScript(appendReleaseArgs, "", name, name+"_release"),
			inspect:   newScript(sdk.ReadOnly, "", name, name+"_inspect"),
			hasBackup: slotKeyKind != "",
		}
	}
	// The layouts come first, so that releases run ahead of the acquires in their batch.
	hash, rw := newLayout("hash", backupKind), newLayout("rw", "")
	rwQueue := newBatchScript(appendQueueArgs, "", "rw", "queue")
	fastPath := sdk.ReadLua(luaFiles, "hash_fast_path")
	return kinds{
		mutex:  &kind{layout: hash, acquire: newBatchScript(appendAcquireArgs, fastPath+"local fenced = false", "hash", "hash_acquire")},
		fenced: &kind{layout: hash, acquire: newBatchScript(appendAcquireArgs, "local fenced = true", "hash", "hash_acquire"), fenced: true},
		fair:   &kind{layout: hash, acquire: newBatchScript(appendQueueArgs, "", "hash", "queue"), queue: "fair"},
		read:   &kind{layout: rw, acquire: rwQueue, queue: "rwlock", shared: true},
		write:  &kind{layout: rw, acquire: rwQueue, queue: "rwlock"},
		// A queue entry that a failover loses costs only the order, so it waits for no replica.
		queueEntry: runtime.NewLeaseType(sdk.LeaseConfig{Renew: newScript(sdk.Idempotent, "", "queue_renew"), ErrLost: ErrLost, BestEffort: true}),
	}
}

// buildAuxiliaryKeys returns the keys that a grant needs besides the lock's own.
func (k *kind) buildAuxiliaryKeys(runtime *sdk.Runtime, key string) []string {
	switch {
	case k.fenced:
		return []string{sdk.BuildRedissonKey(key, counterKind)}
	case k.queue != "":
		return []string{
			runtime.BuildAuxiliaryKey(key, k.queue+"-writers"),
			runtime.BuildAuxiliaryKey(key, k.queue+"-readers"),
			runtime.BuildAuxiliaryKey(key, k.queue+"-places"),
		}
	}
	return nil
}

// getAccessMode returns the script argument for shared or exclusive access.
func (k *kind) getAccessMode() any {
	if k.shared {
		return "r"
	}
	return "w"
}
