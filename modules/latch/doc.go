// Package latch provides a count-down latch that processes share through Redis,
// with Redisson's keys and messages, so Go and Java services can use the same one.
//
// A generation begins with [Latch.TrySetCount] and ends when the count reaches zero.
// It ends for everyone who was waiting in it, even if the latch is set again at
// once. A latch that is not set is open.
//
// A write succeeds once every required replica has it. If its reply is lost, it is
// resent and takes effect once. Waiters hold no pooled connection and survive restarts
// and failovers. Those of one client share one subscription and their reads.
package latch
