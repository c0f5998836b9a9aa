// Package sdk is what rediboot's modules are built from. A third party's module
// uses the same API and gets the same guarantees.
//
// A module's client creates one [Runtime] on its factory, which provides:
//
//   - properties and keys: [BindProperties], [Runtime.BuildKey];
//   - commands and scripts: [NewScript], [Runtime.RunScript], [Runtime.RunCommand], [Coalescer];
//   - leases: [Runtime.NewLeaseType], [LeaseType.AcquireLease];
//   - waiting and subscriptions: [Runtime.WaitUntil], [Runtime.Subscribe];
//   - transactions: [Runtime.Transact], [GetTransaction], [Transaction.Write], [Transaction.Join];
//   - retries: [IsTransient], [Runtime.Attempts];
//   - lifecycle: [Runtime.StartTask], [Runtime.OnClose], [Runtime.Close];
//   - values and telemetry: [NewValueCodec], [Runtime.ObserveOperation].
//
// # Guarantees
//
// Nothing runs twice. A command is resent only as its [ReplayMode] allows. With a
// [Replication], it succeeds only once the required replicas have it.
//
// A lease ends locally before the server can grant it to another holder. An
// acquire that fails or is canceled is rolled back. No lease is granted on a
// master that may lack earlier grants, until the grace period has passed.
//
// A waiter does not depend on messages: it also tries after it subscribes, after
// a reconnect and on a timer. It holds no pooled connection.
//
// The factory closes every Runtime before it closes its connections. Closing
// releases only the leases that their holders have finished with.
package sdk
