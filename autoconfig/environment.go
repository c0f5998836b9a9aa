package autoconfig

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"go.uber.org/fx"

	"github.com/rediboot/rediboot/properties"
)

// optionCounter numbers options as they are made. fx shuffles its groups, so under
// plain fx.New this is the only record of the order in which they were written.
var optionCounter atomic.Int64

const (
	sourcesTag  = `group:"autoconfig.properties"`
	optionalTag = `optional:"true"`
)

// Properties says how the app's properties are loaded: from an fs.FS, other
// arguments, defaults in code or a Viper of its own. Several are combined.
func Properties(opts ...properties.Option) fx.Option {
	s := source{optionCounter.Add(1), opts}
	return propertiesOption{supplyToGroup(sourcesTag, s), s}
}

type source struct {
	seq  int64
	opts []properties.Option
}

type propertiesOption struct {
	fx.Option
	source source
}

func (propertiesOption) stage() stage { return stageProperties }

func (o propertiesOption) expand(p *plan, _ optionPath) ([]fx.Option, error) {
	if p.envLoaded {
		return nil, &Failure{
			Description: "autoconfig: Properties is listed under a condition, which has already read the properties",
			Action:      "Move autoconfig.Properties out of autoconfig.When.",
		}
	}
	if p.markSeen(o.source.seq) {
		p.sources = append(p.sources, source{int64(len(p.sources)), o.source.opts})
	}
	return nil, nil
}

func loadSources(sources []source) (*properties.Environment, error) {
	slices.SortFunc(sources, func(a, b source) int { return cmp.Compare(a.seq, b.seq) })
	var opts []properties.Option
	for _, s := range sources {
		opts = append(opts, s.opts...)
	}
	env, err := properties.Load(opts...)
	return env, wrapConfigError(err)
}

// getEnvironment returns env with the modules' sections declared. Under plain
// fx.New only [Redis] provides an environment, so a nil env is loaded from sources.
func getEnvironment(env *properties.Environment, sources []source, sections []moduleSection) (*properties.Environment, error) {
	if env == nil {
		var err error
		if env, err = loadSources(sources); err != nil {
			return nil, err
		}
	}
	return declareSections(env, sections), nil
}

var envKey = keyOf[*properties.Environment]("")

// loadEnvironment loads the properties for conditions, which are decided before there is a graph.
func (p *plan) loadEnvironment() (*properties.Environment, error) {
	p.envLoaded = true
	pr, ok := p.findOverride(envKey, envKey)
	if !ok {
		return loadSources(p.sources)
	}
	t := pr.fn.Type()
	if len(pr.inputs()) > 0 || t.Out(0) != envKey.typ {
		return nil, &Failure{
			Description: fmt.Sprintf("autoconfig: a condition needs the properties before the graph is built, but they come from %v, which needs the graph", pr),
			Action:      "Provide the *properties.Environment with fx.Supply or a constructor without parameters, or use autoconfig.Properties.",
		}
	}
	results := pr.fn.Call(nil)
	env, _ := reflect.TypeAssert[*properties.Environment](results[0])
	err, _ := results[len(results)-1].Interface().(error)
	return env, wrapConfigError(err)
}

func (p *plan) provideEnvironment() fx.Option {
	pr, own := p.findOverride(envKey, envKey)
	if own {
		p.recordDecision(envKey.String(), SteppedAside, "the app provides its own: "+pr.String())
	}
	_, decorated := p.decorated[envKey]
	switch {
	case !p.isProvided(envKey) && p.envLoaded:
		return fx.Provide(p.env)
	case !p.isProvided(envKey):
		return fx.Provide(func() (*properties.Environment, error) { return loadSources(slices.Clone(p.sources)) })
	case p.envLoaded && !decorated:
		return fx.Decorate(p.env) // the app's constructor has run, and must not run again
	default:
		return fx.Options()
	}
}

// A check binds some properties only to see whether they are valid.
type check func(*properties.Environment) error

// checkParams are the dependencies of the checks.
type checkParams struct {
	fx.In

	Env        *properties.Environment `optional:"true"`
	Sources    []source                `group:"autoconfig.properties"`
	Sections   []moduleSection         `group:"autoconfig.sections"`
	Lifecycle  fx.Lifecycle
	Shutdowner fx.Shutdowner
}

func (p checkParams) runChecks(checks []check) error {
	app, appErr := findApp(p.Lifecycle, p.Shutdowner)
	env, envErr := getEnvironment(p.Env, p.Sources, p.Sections)
	if err := cmp.Or(appErr, envErr); err != nil {
		return err
	}
	var errs []error
	app.runWithPanicCleanup(func() {
		for _, c := range checks {
			errs = append(errs, c(env))
		}
	})
	return wrapConfigError(errors.Join(errs...))
}

// invokeChecks runs checks under plain fx.New, where a module's invokes come before the app's.
func invokeChecks(checks ...check) fx.Option {
	return fx.Module("autoconfig", fx.Invoke(func(p checkParams) error { return p.runChecks(checks) }))
}

func wrapConfigError(err error) error {
	if err == nil {
		return nil
	}
	if _, ok := errors.AsType[*Failure](err); ok {
		return err
	}
	return &Failure{
		Description: err.Error(),
		Action:      "Correct the configuration. `rediboot config` shows each value and where it comes from.",
		Err:         err,
	}
}
