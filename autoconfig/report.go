package autoconfig

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"go.uber.org/fx"

	"github.com/rediboot/rediboot/properties"
)

// Report lists what was chosen, what was overridden or ignored, and why.
// An app can inject it, and it is logged at debug level. It holds no secret.
type Report struct {
	Decisions []Decision
}

// Decision is one line of a [Report].
type Decision struct {
	// Subject is a type, a condition, a customizer or a group of properties.
	Subject string
	Outcome Outcome
	Reason  string
}

// Outcome is the result for a [Decision]'s subject.
type Outcome string

// The outcomes.
const (
	// Applied is part of the app. It is still built only if it is injected.
	Applied Outcome = "applied"
	// SteppedAside was overridden by the app.
	SteppedAside Outcome = "stepped aside"
	// Skipped is a condition that does not hold.
	Skipped Outcome = "skipped"
	// Ignored was given but has no effect.
	Ignored Outcome = "ignored"
)

// String prints one decision a line.
func (r *Report) String() string {
	var b strings.Builder
	for _, d := range r.Decisions {
		fmt.Fprintf(&b, "%s: %s: %s\n", d.Outcome, d.Subject, d.Reason)
	}
	return b.String()
}

func (r *Report) log(log *slog.Logger) {
	for _, d := range r.Decisions {
		log.Debug("autoconfiguration", "subject", d.Subject, "outcome", string(d.Outcome), "reason", d.Reason)
	}
}

type reportParams struct {
	fx.In

	Env         *properties.Environment
	Sections    []moduleSection  `group:"autoconfig.sections"`
	Customizers []customizerInfo `group:"autoconfig.customizer-infos"`
	Targets     []key            `group:"autoconfig.targets"`
	Lifecycle   fx.Lifecycle
	Shutdowner  fx.Shutdowner
}

// newReport adds the customizers and the diagnostics of the properties to the plan's decisions.
func (p *plan) newReport(params reportParams) (*Report, error) {
	app, err := findApp(params.Lifecycle, params.Shutdowner)
	if err != nil {
		return nil, err
	}
	env := declareSections(params.Env, params.Sections)
	return &Report{slices.Concat(
		p.report, describeCustomizers(app, params.Customizers, params.Targets), p.describeProperties(env), describeSections(env, params.Sections),
	)}, nil
}

// describeCustomizers lists the customizers in the order of execution, without building them.
func describeCustomizers(app *fxApp, listed []customizerInfo, targets []key) []Decision {
	var decisions []Decision
	add := func(name string, target key, order int, ignoreReason string) {
		if !slices.ContainsFunc(targets, func(k key) bool { return covers(target, k) }) {
			ignoreReason = cmp.Or(ignoreReason, fmt.Sprintf("no starter builds a %v", target))
		}
		decision := Decision{"customizer " + name, Ignored, ignoreReason}
		if ignoreReason == "" {
			decision.Outcome, decision.Reason = Applied, fmt.Sprintf("it changes %v, at order %d", target, order)
		}
		decisions = append(decisions, decision)
	}
	listed = sortCustomizers(listed)
	for ; len(listed) > 0 && listed[0].order <= 0; listed = listed[1:] {
		add(listed[0].name, listed[0].target, listed[0].order, "")
	}
	for _, c := range findProvidedCustomizers(app.listProviders(), targets) {
		if c.isOption && c.ignoreReason == "" {
			decisions = append(decisions, Decision{"customizer " + c.String(), Applied, fmt.Sprintf("it changes %v, at its own Order and For", c.target.typ)})
		} else {
			add(c.String(), c.target, 0, c.ignoreReason)
		}
	}
	for _, c := range listed {
		add(c.name, c.target, c.order, "")
	}
	return decisions
}

func describeSections(env *properties.Environment, sections []moduleSection) []Decision {
	var decisions []Decision
	for _, section := range sections {
		for _, note := range section.listNotes(env, section.instance) {
			decisions = append(decisions, Decision{describeSubject(section.instance, "properties"), Ignored, note})
		}
	}
	slices.SortFunc(decisions, func(a, b Decision) int { return cmp.Compare(a.Reason, b.Reason) }) // fx shuffles sections
	return slices.Compact(decisions)
}

func (p *plan) describeProperties(env *properties.Environment) []Decision {
	var decisions []Decision
	for _, instance := range p.instances {
		for i, note := range env.Notes(instance) {
			if i == 0 { // the reason for the mode
				decisions = append(decisions, Decision{describeSubject(instance, "mode"), Applied, note})
			} else {
				decisions = append(decisions, Decision{describeSubject(instance, "properties"), Ignored, note})
			}
		}
	}
	for _, instance := range env.Instances() {
		if !p.partial && !containsName(p.declared, instance) {
			decisions = append(decisions, Decision{
				describeSubject(instance, "properties"), Ignored, fmt.Sprintf("the app has no autoconfig.Redis.For(%q)", instance),
			})
		}
	}
	return decisions
}

// containsName compares as property names do, where case, - and _ do not matter.
func containsName(names []string, name string) bool {
	bare := strings.NewReplacer("-", "", "_", "").Replace
	return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(bare(n), bare(name)) })
}

func describeSubject(instance, what string) string {
	if instance == "" {
		return "Redis " + what
	}
	return fmt.Sprintf("Redis %s of %q", what, instance)
}
