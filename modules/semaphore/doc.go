// Package semaphore limits how many holders, across processes, use something at once.
//
// A permit is an identified lease that is renewed while its process lives, and
// expires by the server's clock when it does not. Its context ends before the server
// can grant it to another. A grant or a renewal counts only once every required
// replica has it, and eviction under a volatile-* policy frees no permit. A second
// release changes nothing, so held plus free always equals the limit.
//
// The limit is stored with each permit, so there is nothing to initialize, and a
// semaphore with no holder stores nothing. While holders disagree about the limit,
// the lowest applies. Waiters of one client are served in order, and clients take turns.
package semaphore
