// Package redistest starts real Redis servers for tests, and breaks them on request.
//
// [Standalone], [MasterReplica], [Sentinel] and [Cluster] each return a
// [Deployment] that is ready to use: replicas are in sync, and every sentinel
// or cluster node knows all the others. [Start] does the same outside a test.
//
// The server program is the one that the variable REDISTEST_SERVER names, or
// else redis-server or valkey-server on PATH. It must be Redis 6.2 or later, or Valkey.
//
// # Guarantees
//
//   - Servers listen on 127.0.0.1 only. Their ports stay reserved against other
//     users of this package, in any process, also while a server is down.
//   - On Unix, servers end and their files are removed when the process that
//     started them ends, even by SIGKILL. On Windows only Close stops them.
//   - Replication, sentinels and the admin clients log in as users of their own,
//     "redistest-peer" and "redistest-admin", so a test may change any other login.
//
// # Faults
//
// A [Server] can be killed, restarted, paused and partitioned from its peers. A
// [Relay] is a TCP proxy that delays, holds and drops traffic or loses replies.
// [WithRelays] puts one in front of every server. With the variable
// REDISTEST_LOGS set, a failed test prints the servers' logs.
package redistest
