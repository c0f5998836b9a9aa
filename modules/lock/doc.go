// Package lock provides distributed locks that tell their holder when they are lost.
//
// Every kind of lock is a [Mutex], created by a [Client]: plain, fenced, fair,
// either side of a read-write lock, or several names at once. Locking returns a
// [Hold], whose context ends before the server can grant the lock to another.
// An [Election] runs a function while it holds a lock.
//
// # Guarantees
//
//   - A lock is a lease, renewed in the background. A crashed holder's lock is
//     free again within one lease.
//   - A grant or renewal counts only once every required replica has it. A master
//     that may lack earlier grants grants nothing for a grace period.
//   - Eviction under a volatile-* policy frees no lock.
//   - A request whose reply was lost takes effect once.
//   - Re-entry is explicit: lock again with the hold's context. Sharing a
//     Mutex, a Client or a goroutine never counts as re-entry.
//   - Plain and fenced locks use Redisson's keys and messages, so Go and Java
//     services exclude and wake each other.
//
// # Limits
//
// A process that is paused between checking its context and acting may act
// after it has lost the lock. A fencing token lets the resource reject it.
package lock
