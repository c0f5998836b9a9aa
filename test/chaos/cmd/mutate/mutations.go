package main

// mutation switches one mechanism off, by a property or by replacing text in a copy of a source file.
type mutation struct {
	name string
	// property is a key=value for the workers.
	property string
	// file is relative to the module root, and must contain original exactly once.
	file, original, replacement string
	// faults need the mechanism, and expected is part of the violation that they must cause without it.
	faults, expected string
}

func listMutations() []mutation {
	return []mutation{
		{
			name: "required-replicas", property: "redis.lock.replicas=1",
			faults: "partition-master-and-replica", expected: "an acknowledged write was lost",
		},
		{
			name: "grace-period", property: "redis.lock.grace-period=0",
			faults: "restart-from-snapshot,restart-empty,promote-stale-replica", expected: "two holders at once",
		},
		{
			name: "token-floor",
			file: "modules/lock/lua/hash_acquire.lua", original: "if token >= tonumber(micros) then", replacement: "if true then",
			faults: "restart-empty", expected: "a token that is not above",
		},
		{
			name: "eviction-safety",
			file: "sdk/durability.go", original: "risk == router.EvictsNothing", replacement: "risk != router.EvictsAllKeys",
			faults: "evict-keys", expected: "two holders at once",
		},
		{
			name: "idempotency-record",
			file: "sdk/lua/idempotency.lua", original: "if result then", replacement: "if false then",
			faults: "drop-replies", expected: "a write was applied twice",
		},
		{
			name: "shutdown-rule",
			file: "sdk/lifecycle.go", original: "if c.leaseType.config.ReleaseOnClose {", replacement: "if true {",
			faults: "stop-holder", expected: "two holders at once",
		},
	}
}
