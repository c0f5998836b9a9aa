package autoconfig

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"sync"

	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"

	"github.com/rediboot/rediboot/properties"
)

// A directive is an option of this package. It embeds what it means to plain
// fx.New, and a plan replaces it with what it expands to.
type directive interface {
	fx.Option
	stage() stage
	expand(p *plan, at optionPath) ([]fx.Option, error)
}

// A stage orders decisions, so that each sees the providers that could change it.
// Within a stage, the order is the listed one.
type stage int

const (
	stageProperties stage = iota
	stageCondition
	stageDefault
	stageModule
	stageRedis
	stageCustomizer
)

// optionPath is where an option is listed.
type optionPath struct {
	path     []int // its index at each level of nesting
	inModule bool
}

func (at optionPath) child(i int) optionPath {
	return optionPath{append(slices.Clip(at.path), i), at.inModule}
}

// slot keeps a directive's position in the tree until it is expanded.
type slot struct {
	fx.Option
	directive directive
	at        optionPath
}

// plan decides, from an app's options alone, which of ours are included.
type plan struct {
	root    []fx.Option
	pending []*slot
	// stopHooks are listed at the root, where their decorators affect every module.
	stopHooks []fx.Option
	err       error

	providers []provider // all but those that are private to a module
	provided  map[key]provider
	decorated map[key]provider // at the root
	hasLogger bool

	sources   []source
	env       func() (*properties.Environment, error)
	envLoaded bool // env was used, so the app must get that same value
	checks    []check
	declared  []string // every Redis instance
	instances []string // those whose addresses come from the properties
	partial   bool     // under plain fx.New, where other instances cannot be seen
	seen      map[any]bool
	report    []Decision
}

func newEmptyPlan() *plan {
	return &plan{provided: map[key]provider{}, decorated: map[key]provider{}, seen: map[any]bool{}}
}

func newPlan(opts []fx.Option) *plan {
	p := newEmptyPlan()
	if p.err = checkFxCompatibility(); p.err != nil {
		return p
	}
	p.env = sync.OnceValues(p.loadEnvironment)
	p.root = p.walk(opts, optionPath{})
	for len(p.pending) > 0 && p.err == nil {
		next := slices.MinFunc(p.pending, func(a, b *slot) int {
			return cmp.Or(cmp.Compare(a.directive.stage(), b.directive.stage()), slices.Compare(a.at.path, b.at.path))
		})
		p.pending = slices.DeleteFunc(p.pending, func(s *slot) bool { return s == next })

		var expanded []fx.Option
		expanded, p.err = next.directive.expand(p, next.at)
		next.Option = fx.Options(p.walk(expanded, next.at)...)
	}
	return p
}

// walk records what opts provide, and returns a copy with a slot for each directive.
func (p *plan) walk(opts []fx.Option, at optionPath) []fx.Option {
	out := make([]fx.Option, len(opts))
	for i, opt := range opts {
		out[i] = p.visit(opt, at.child(i))
	}
	return out
}

func (p *plan) visit(opt fx.Option, at optionPath) fx.Option {
	if d, ok := opt.(directive); ok {
		s := &slot{directive: d, at: at}
		p.pending = append(p.pending, s)
		return s
	}
	if inner, ok := opt.(planned); ok {
		opt = fx.Options(inner.listed...)
	}
	switch reflect.TypeOf(opt) {
	case nil:
		p.err = errors.New("autoconfig: an option is nil")
	case groupType:
		return fx.Options(p.walk(getMembers(opt), at)...)
	case moduleType:
		return mapModule(opt, func(opts []fx.Option) []fx.Option { return p.walk(opts, optionPath{at.path, true}) })
	case provideType, supplyType:
		for _, pr := range listProviders(opt) {
			if !pr.private || !at.inModule {
				p.providers = append(p.providers, pr)
				indexOutputs(p.provided, pr)
			}
		}
	case decorateType, replaceType:
		for _, pr := range listProviders(opt) {
			if !at.inModule {
				indexOutputs(p.decorated, pr)
			}
		}
	case loggerType, printerType:
		p.hasLogger = p.hasLogger || !at.inModule
	default:
		if slices.Contains(inertTypes, reflect.TypeOf(opt)) {
			break
		}
		if inner, ok := findEmbeddedOption(opt); ok {
			return p.visit(inner, at)
		}
		p.err = newUnknownOptionError(opt)
	}
	return opt
}

func indexOutputs(into map[key]provider, pr provider) {
	for _, k := range pr.outputs() {
		into[k] = pr
	}
}

func (p *plan) isProvided(k key) bool {
	_, ok := p.provided[k]
	return ok
}

// findOverride returns the app's own source of k: a provider, or a decorator that
// replaces k outright. One that depends on the key ours is not an override.
func (p *plan) findOverride(k, ours key) (provider, bool) {
	if pr, ok := p.decorated[k]; ok && !p.dependsOn(pr, k) && !p.dependsOn(pr, ours) {
		return pr, true
	}
	pr, ok := p.provided[k]
	return pr, ok && !p.dependsOn(pr, ours)
}

// dependsOn reports whether pr depends on k, however indirectly.
func (p *plan) dependsOn(pr provider, k key) bool {
	visited := map[key]bool{}
	for queue := pr.inputs(); len(queue) > 0; queue = queue[1:] {
		in := queue[0]
		if in == k {
			return true
		}
		if next, ok := p.provided[in]; ok && !visited[in] {
			visited[in] = true
			queue = append(queue, next.inputs()...)
		}
	}
	return false
}

// markSeen reports whether id is new, which makes it harmless to list an option twice.
func (p *plan) markSeen(id any) bool {
	seen := p.seen[id]
	p.seen[id] = true
	return !seen
}

func (p *plan) recordDecision(subject string, outcome Outcome, reason string) {
	p.report = append(p.report, Decision{subject, outcome, reason})
}

// options returns the app's options as planned, between ours that must run first and last.
func (p *plan) options() fx.Option {
	if p.err != nil {
		return newErrorOption(p.err)
	}
	opts := []fx.Option{
		p.provideEnvironment(),
		fx.Provide(p.newReport),
		fx.Module("autoconfig", fx.Provide(newStartup), fx.Invoke(p.checkProperties)),
		fx.Options(p.root...),
		fx.Options(p.stopHooks...),
		fx.Invoke((*startup).appendLastHook),
	}
	if _, taken := p.decorated[keyOf[fxevent.Logger]("")]; !taken {
		opts = append(opts, fx.Decorate(printFailures))
	}
	return fx.Options(opts...)
}

// checkProperties runs before the app's invokes.
func (p *plan) checkProperties(params checkParams, report *Report, log loggerParams, _ *startup) error {
	report.log(log.logger())
	return params.runChecks(p.checks)
}
