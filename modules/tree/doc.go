// Package tree keeps a ZooKeeper-style tree of small nodes in Redis, for service
// discovery, shared configuration and similar coordination.
//
// # Guarantees
//
//   - Each read and write is atomic and runs on the master. A write succeeds once
//     every required replica has it.
//   - A write that is resent after a lost connection takes effect once and
//     returns its first result. Where that cannot be known, the error is
//     factory.ErrOutcomeUnknown.
//   - A [Node.Version] is never reused, so a write with a stale version fails even
//     after the node was deleted and created again, or the server lost its data.
//   - [Ephemeral] nodes belong to a [Session], which is renewed in the background.
//     When renewals fail, the session's context ends before its nodes are removed,
//     and no later read sees them. [Tree.Register] creates them again in a new session.
//   - Sessions and ephemeral nodes are grants, like locks: none is created during
//     redis.lock.grace-period, and none is lost to a volatile-* policy or a full server.
//   - A [Watcher] receives every change in order, or a [Resync] event.
//
// # Limits
//
// See [MaxPathLength], [MaxDepth] and [MaxDataSize]. A tree is stored in one cluster slot.
// Under an allkeys-* policy with a memory limit, start-up fails unless redis.lock.allow-eviction is set.
package tree
