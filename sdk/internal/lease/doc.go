// Package lease renews and times the leases of one router.
//
// The [Engine] renews a lease every third of its TTL. Renewals are batched on the
// router's reserved connections, node by node, so neither the app's load nor another
// node's stall delays them. One that fails is retried while the lease has time left.
// After a change of master every lease is renewed at once, so that a loss is found at once.
//
// A lease ends locally before the server can grant it to another. An ended lease
// never becomes live again. A lease needs no goroutine and no timer, and neither does a [Context] on it.
package lease
