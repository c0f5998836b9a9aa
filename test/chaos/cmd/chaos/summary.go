package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/rediboot/rediboot/test/chaos"
)

func printSummary(deployment string, r chaos.Result) {
	fmt.Printf("\n%s: %d lost replies, %d audits\n", deployment, r.LostReplyCount, r.AuditCount)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)

	fmt.Fprintln(table, "faults\tcount\tmedian recovery\tlongest\t")
	for _, name := range slices.Sorted(maps.Keys(r.RecoveryTimes)) {
		times := slices.Sorted(slices.Values(r.RecoveryTimes[name]))
		median, longest := times[len(times)/2], times[len(times)-1]
		fmt.Fprintf(table, "%s\t%d\t%v\t%v\t\n", name, len(times), median.Round(100*time.Millisecond), longest.Round(100*time.Millisecond))
	}

	fmt.Fprintln(table, "\t\t\t\t\nholds\treleased\tlost\tabandoned\t")
	for _, kind := range chaos.ListHoldKinds() {
		counts := map[chaos.HoldEnd]int{}
		for _, h := range r.Holds {
			if h.Kind == kind {
				counts[h.End]++
			}
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t\n", kind, counts[chaos.Released], counts[chaos.Lost], counts[chaos.Abandoned])
	}

	fmt.Fprintln(table, "\t\t\t\t\naudited writes\tacknowledged\tunknown\tfailed\t")
	for _, kind := range chaos.ListWriteKinds() {
		counts := map[chaos.Outcome]int{}
		for _, w := range r.AuditedWrites {
			if w.Kind == kind {
				counts[w.Outcome]++
			}
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t\n", kind, counts[chaos.Acknowledged], counts[chaos.Unknown], counts[chaos.Failed])
	}
	_ = table.Flush()
}
