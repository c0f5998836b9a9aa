package chaos

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// CheckWrites returns an [ErrViolation] for each way in which the data contradicts the outcomes of
// writes. applyCounts says how often the data shows each ID, also of writes that never returned.
func CheckWrites(writes []Write, applyCounts map[string]int) error {
	const appliedTwice = "a write was applied twice"
	violations := map[string][]string{}
	unreportedCounts := maps.Clone(applyCounts)
	for _, w := range writes {
		delete(unreportedCounts, w.ID)
		var reason string
		switch applyCount := applyCounts[w.ID]; {
		case applyCount > 1, w.Outcome == Repeated:
			reason = appliedTwice
		case applyCount == 0 && w.Outcome == Acknowledged:
			reason = "an acknowledged write was lost"
		case applyCount == 1 && w.Outcome == Failed:
			reason = "a failed write was applied"
		default:
			continue
		}
		violations[reason] = append(violations[reason], w.String())
	}
	for id, applyCount := range unreportedCounts {
		if applyCount > 1 {
			violations[appliedTwice] = append(violations[appliedTwice], id)
		}
	}

	var errs []error
	for _, reason := range slices.Sorted(maps.Keys(violations)) {
		cases := violations[reason]
		errs = append(errs, fmt.Errorf("%w: %s: %d in all, such as %q", ErrViolation, reason, len(cases), cases[:min(3, len(cases))]))
	}
	return errors.Join(errs...)
}
