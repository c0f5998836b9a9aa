// Package factory picks the topology, applies customizers, and owns every connection to one Redis deployment.
//
// # Guarantees
//
// Nothing runs twice. A command is resent only if it reads, was never sent, or
// was rejected without running. A write whose reply is lost fails with [ErrOutcomeUnknown].
//
// Concurrent commands share one full-duplex connection to each node. Blocking commands,
// large ones and those that change their connection borrow one for themselves.
//
// Every command connection comes from its node's pool, so pool.max-active is
// what a server sees, plus two for lease renewal and topology checks and those
// that carry subscriptions.
//
// A context ends any wait: for the pool, for a dial, for a reply. A connection
// with an unread reply or leftover state is never reused.
//
// [Factory.Close] stops the modules, refuses new commands, lets accepted ones
// finish, and returns by its deadline.
package factory
