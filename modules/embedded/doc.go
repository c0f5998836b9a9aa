// Package embedded runs a Redis server inside the process, for a first run
// with nothing installed and for unit tests. It is built on miniredis.
//
// Add [Module] to the app and set redis.embedded to true. The server starts
// only if no address is configured, and is never a fallback for one that is unreachable.
//
// # Guarantees
//
//   - It opens no socket, so no other process can reach its data.
//   - Keys expire by the monotonic clock: never early, and no command sees a key
//     whose deadline had passed when the command began. An idle server does no work.
//   - Scripts and transactions are atomic.
//   - Globs, overlapping pattern subscriptions and TTLs of any length behave as in Redis.
//   - A command that fails inside the server returns an error, and the server continues.
//
// # Limits
//
//   - Data is in memory and is lost when the process exits. Locks exclude only the apps that share one [Server].
//   - It lacks some commands, such as ROLE, CONFIG and SCRIPT KILL, and the Lua
//     libraries cmsgpack and struct. Commands that expire hash fields are rejected.
//   - Scans return everything in one page. Sorted sets are sorted for each read, so
//     calls on large caches and trees slow down as those grow.
//   - miniredis keeps a small record of every key name that was ever used.
package embedded
