package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	pacedHeader = "| Deployment | Workload | Library | CPU per call | p50 | p99 | Allocations |\n|---|---|---|---|---|---|---|"
	rateHeader  = "| Deployment | Workload | rediboot | Peers, best first | Ratio | p99: ours / best peer | CPU per call | Allocations |\n" +
		"|---|---|---|---|---|---|---|---|"
)

func isProduct(name string) bool { return strings.HasPrefix(name, productName) }

// table prints rows, with a header wherever their columns change.
type table struct{ header string }

func (t *table) printRow(deploymentName string, r row, medians []medianResult) {
	header, format := rateHeader, formatRateRow
	if r.isPaced {
		header, format = pacedHeader, formatPacedRow
	}
	if t.header != header {
		t.header = header
		fmt.Printf("\n%s\n", header)
	}
	for _, cells := range format(r, medians) {
		fmt.Printf("| %s | %s | %s |\n", deploymentName, r.name, strings.Join(cells, " | "))
	}
}

// formatPacedRow returns a line for each library. Each figure is the best of any of its configurations.
func formatPacedRow(_ row, medians []medianResult) (lines [][]string) {
	generator := medians[slices.IndexFunc(medians, func(m medianResult) bool { return m.name == generatorName })]
	isSeen := map[string]bool{generatorName: true}
	for _, best := range medians {
		if isSeen[best.name] {
			continue
		}
		isSeen[best.name] = true
		for _, m := range medians {
			if m.name == best.name {
				best.CPU, best.P50, best.P99, best.Allocs = min(best.CPU, m.CPU), min(best.P50, m.P50), min(best.P99, m.P99), min(best.Allocs, m.Allocs)
			}
		}
		lines = append(lines, []string{
			best.name, formatDuration(best.CPU - generator.CPU), formatDuration(best.P50), formatDuration(best.P99),
			formatAllocs(best.Allocs - generator.Allocs),
		})
	}
	return lines
}

func formatRateRow(r row, medians []medianResult) [][]string {
	getScore := func(m medianResult) float64 {
		if r.ranksByDelay {
			return 1 / m.Delay.Seconds()
		}
		return m.Rate
	}
	var products, peers []medianResult
	for _, m := range medians {
		if isProduct(m.name) {
			products = append(products, m)
		} else {
			peers = append(peers, m)
		}
	}
	slices.SortStableFunc(peers, func(a, b medianResult) int { return cmp.Compare(getScore(b), getScore(a)) })

	var productFigures, peerFigures, ratios, p99, cpu, allocs []string
	for _, m := range products {
		productFigures = append(productFigures, strings.TrimSpace(strings.TrimPrefix(m.name, productName)+" "+formatFigure(r, m)))
		if len(peers) > 0 {
			ratios = append(ratios, fmt.Sprintf("%.2fx", getScore(m)/getScore(peers[0])))
		}
	}
	isSeen := map[string]bool{}
	for _, m := range peers {
		if !isSeen[m.name] {
			isSeen[m.name], peerFigures = true, append(peerFigures, m.name+" "+formatFigure(r, m))
		}
	}
	for _, m := range slices.Concat(products[:min(len(products), 1)], peers[:min(len(peers), 1)]) {
		if m.P99 > 0 {
			p99 = append(p99, formatDuration(m.P99))
		}
		if m.CPU > 0 {
			cpu = append(cpu, formatDuration(m.CPU))
		}
		if !r.ranksByDelay {
			allocs = append(allocs, formatAllocs(m.Allocs))
		}
	}
	return [][]string{{
		strings.Join(productFigures, "; "), strings.Join(peerFigures, ", "), strings.Join(ratios, "; "),
		strings.Join(p99, " / "), strings.Join(cpu, " / "), strings.Join(allocs, " / "),
	}}
}

func formatFigure(r row, m medianResult) string {
	text := formatRate(m.Rate)
	if r.ranksByDelay {
		text = formatDuration(m.Delay)
	}
	if m.RoundTrips > 0 {
		text += fmt.Sprintf(" (%.1f round trips)", m.RoundTrips)
	}
	if m.Share > 0 {
		text += fmt.Sprintf(" (smallest share %.0f%%)", 100*m.Share)
	}
	return text
}

func formatAllocs(count float64) string { return strconv.FormatFloat(count, 'f', 1, 64) }

func formatRate(perSecond float64) string {
	switch {
	case perSecond >= 1e6:
		return fmt.Sprintf("%.2fM/s", perSecond/1e6)
	case perSecond >= 1e5:
		return fmt.Sprintf("%.0fk/s", perSecond/1e3)
	case perSecond >= 1e3:
		return fmt.Sprintf("%.1fk/s", perSecond/1e3)
	}
	return fmt.Sprintf("%.0f/s", perSecond)
}

// formatDuration rounds to three significant digits.
func formatDuration(d time.Duration) string {
	unit := time.Nanosecond
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}
