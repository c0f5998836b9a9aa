// Package replication decides which replicas must acknowledge a write, and when a master may lack earlier writes.
// It does no I/O and reads no clock: a [Tracker] turns observations of one shard into immutable [State] values.
//
// Clients do not talk to each other, so two rules keep their decisions consistent:
//
//   - A client stops waiting for a replica only after it has been unavailable for [ExclusionDelay].
//   - A client trusts a promoted replica only if it saw that replica available less than ExclusionDelay before
//     the old master's end. No other client can then have written without it. Any other new master starts a grace period.
package replication
