package autoconfig

import (
	"context"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/router"
)

// addGuarantees lists the guarantees of f, if it is connected and a module relies on them. r may be nil.
func (r *Report) addGuarantees(ctx context.Context, f *factory.Factory) {
	if r == nil || f.Config().LazyConnect || !router.From(f).IsTrackingReplicas() {
		return
	}
	guarantees, _ := f.Guarantees(ctx) // the report is no reason to fail a start that has succeeded
	for _, g := range guarantees {
		decision := Decision{describeSubject(f.Instance(), g.Name+" guarantee"), Applied, g.Detail}
		if !g.Holds {
			decision.Outcome, decision.Reason = Skipped, g.Detail+". "+g.Fix
		}
		r.Decisions = append(r.Decisions, decision)
	}
}
