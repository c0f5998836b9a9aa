// Package pool is the policy over puddle that bounds the connections to one node.
//
// No more than MaxActive connections exist at once, and long borrowers leave
// one of them free for everyone else. A wait for a connection ends with the
// context, with MaxWait or with Close. A dial outlives the caller that started
// it, so short deadlines cannot keep a pool empty. A second release is harmless.
package pool
