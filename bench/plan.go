package main

import (
	"slices"
	"time"

	"github.com/rediboot/rediboot/redistest"
)

// plan is a deployment and the rows that are measured on it.
type plan struct {
	name    string
	kind    redistest.Kind
	options []redistest.Option
	// hasDelay puts the delay proxy in front of a standalone server.
	hasDelay bool
	rows     []row
}

func listPlans() []plan {
	listCoreRows := func() []row {
		return []row{
			newDistinctLocksRow(1), newDistinctLocksRow(64), newDistinctLocksRow(256), newContendedLockRow(32), newMultiProcessLockRow(), newLockHandoffRow(),
			newCommandRow("GET", 16, 1), newCommandRow("GET", 16, 16), newCommandRow("GET", 16, 256), newFanOutRow(32),
		}
	}
	otherCommandRows := []row{
		newCommandRow("SET", 16, 1), newCommandRow("SET", 16, 16), newCommandRow("SET", 16, 256),
		newCommandRow("EVALSHA", 16, 256), newCommandRow("pipeline of 10 GETs", 16, 64),
	}
	for _, verb := range []string{"GET", "SET", "EVALSHA", "pipeline of 10 GETs"} {
		otherCommandRows = append(otherCommandRows, newCommandRow(verb, 1<<10, 64), newCommandRow(verb, 1<<20, 4))
	}
	otherCommandRows = append(otherCommandRows, newInterferenceRow("1 MiB SETs"), newInterferenceRow("1 MiB GETs"), newInterferenceRow("a blocking pop"))

	listPacedRows := func() []row { return []row{newPacedRow(1_500), newPacedRow(7_000), newPacedRow(25_000)} }
	listLockRows := func() []row {
		return []row{newDistinctLocksRow(1), newDistinctLocksRow(64), newDistinctLocksRow(256), newContendedLockRow(32)}
	}
	fastFailover := []redistest.Option{redistest.WithReplicas(1), redistest.WithFailureTimeout(time.Second)}
	volatileLRU := []redistest.Option{redistest.WithConfig("maxmemory 256mb", "maxmemory-policy volatile-lru")}
	return []plan{
		{name: "loopback", kind: redistest.KindStandalone, rows: listPacedRows()},
		{name: "1 ms away", kind: redistest.KindStandalone, hasDelay: true, rows: slices.Concat(listPacedRows(), listCoreRows(), []row{newCommandRow("GET", 16, 200)})},
		{name: "standalone", kind: redistest.KindStandalone, rows: slices.Concat(listCoreRows(), otherCommandRows, listModuleRows(), listCollectionRows(), listTreeRows())},
		{name: "volatile-lru", kind: redistest.KindStandalone, options: volatileLRU, rows: listLockRows()},
		{name: "sentinel", kind: redistest.KindSentinel, rows: listCoreRows()},
		{name: "sentinel, two replicas", kind: redistest.KindSentinel, options: []redistest.Option{redistest.WithReplicas(2)}, rows: listLockRows()},
		{name: "cluster", kind: redistest.KindCluster, rows: listCoreRows()},
		{name: "TLS", kind: redistest.KindStandalone, options: []redistest.Option{redistest.WithTLS()}, rows: listCoreRows()},
		{name: "sentinel failover", kind: redistest.KindSentinel, options: fastFailover, rows: []row{newRecoveryRow()}},
		{name: "cluster failover", kind: redistest.KindCluster, options: fastFailover, rows: []row{newRecoveryRow()}},
	}
}
