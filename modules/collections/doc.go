// Package collections stores typed values in Redis: [Bucket], [Map] and [Set] in
// Redisson's layout, [MapCache] and [SetCache] with a TTL for each entry, and
// [LocalMap], which also caches entries in this process.
//
// Collections are handles. They are cheap to create, safe for concurrent use, and
// own no goroutine or timer. Reads go to the master, and concurrent reads share one command.
//
// # Guarantees
//
//   - A missing or expired value is [ErrNotFound]. A key of another type is
//     factory.ErrWrongType, and is never overwritten or removed.
//   - A write to a bucket, map or set, and every commit, succeeds only once the
//     required replicas have it. Other writes to a cache do not wait for replicas.
//   - A write is applied at most once. After a lost reply, a conditional write, Clear or a commit
//     gets its result from the idempotency record. Any other returns factory.ErrOutcomeUnknown.
//   - Expiry follows the server's clock, and a cache's keys expire with its last
//     entry, whether or not a client is running.
//   - GetOrLoad runs one loader for all processes. If it fails or its process dies, the
//     next waiter loads. A load that is concurrent with a write or a removal stores nothing.
//   - Transactions are atomic and serializable, also against writers outside any transaction.
//   - Loaders, codecs and transaction functions run only on their caller's goroutine.
package collections
