package autoconfig

import (
	"fmt"
	"reflect"
	"slices"
	"sync"

	"go.uber.org/fx"
)

// The newest versions whose unexported values inspect.go and fxapp.go are known to read.
const (
	testedFx  = "v1.24.0"
	testedDig = "v1.19.0"
)

// checkFxCompatibility tests inspect.go against the fx that the app is built with. One that
// had changed its option values would otherwise hide the app's own providers.
var checkFxCompatibility = sync.OnceValue(func() error { return checkSamples(listSamples()) })

// A sample is an option whose content is known.
type sample struct {
	name   string
	option fx.Option
	// seen reports whether a plan that walked the option found that content.
	seen func(*plan) bool
}

func listSamples() []sample {
	type result struct {
		fx.Out

		N int `name:"n"`
	}
	newInt := func() int { return 0 }
	intKey, namedKey, anyKey := keyOf[int](""), keyOf[int]("n"), keyOf[any]("")
	asAny := fx.As(new(any))
	only := func(found map[key]provider, k key) bool { return len(found) == 1 && found[k].fn.IsValid() }
	provides := func(k key) func(*plan) bool {
		return func(p *plan) bool { return only(p.provided, k) && len(p.decorated) == 0 }
	}
	replaces := func(k key) func(*plan) bool {
		return func(p *plan) bool {
			return only(p.decorated, k) && len(p.provided) == 0 && len(p.decorated[k].inputs()) == 0
		}
	}
	return []sample{
		{"fx.Provide", fx.Provide(newInt), provides(intKey)},
		{"fx.Supply", fx.Supply(0), provides(intKey)},
		{"fx.Decorate", fx.Decorate(newInt), replaces(intKey)},
		{"fx.Replace", fx.Replace(0), replaces(intKey)},
		{"fx.Options", fx.Options(fx.Provide(newInt)), provides(intKey)},
		{"fx.Module", fx.Module("m", fx.Provide(newInt)), provides(intKey)},
		{"fx.Out", fx.Provide(func() result { return result{} }), provides(namedKey)},
		{"fx.Annotated", fx.Supply(fx.Annotated{Name: "n", Target: 0}), provides(namedKey)},
		{"fx.As", fx.Supply(fx.Annotate(0, asAny)), provides(anyKey)},
		{"fx.As in fx.Replace", fx.Replace(fx.Annotate(0, asAny)), replaces(anyKey)},
		{"fx.Annotate", fx.Provide(fx.Annotate(func(int) any { return nil }, fx.ParamTags(`name:"n"`))), func(p *plan) bool {
			return only(p.provided, anyKey) && slices.Contains(p.provided[anyKey].inputs(), namedKey)
		}},
		{"fx.Private", fx.Module("m", fx.Provide(newInt, fx.Private), fx.Supply("", fx.Private)), func(p *plan) bool {
			return len(p.provided) == 0
		}},
		{"fx.WithLogger", fx.NopLogger, func(p *plan) bool { return p.hasLogger }},
	}
}

func checkSamples(samples []sample) error {
	for _, s := range samples {
		if !s.isReadable() {
			return newIncompatibleFxError(s.name)
		}
	}
	return nil
}

func newIncompatibleFxError(subject string) error {
	return &Failure{
		Description: fmt.Sprintf("autoconfig: cannot read %s in this version of go.uber.org/fx", subject),
		Action:      "Upgrade rediboot, or run `go get go.uber.org/fx@" + testedFx + " go.uber.org/dig@" + testedDig + "`.",
	}
}

func (s sample) isReadable() (ok bool) {
	defer func() { _ = recover() }() // reflect panics on a layout that it does not expect
	p := newEmptyPlan()
	p.visit(s.option, optionPath{})
	return p.err == nil && s.seen(p)
}

// inertTypes are the options of fx that neither provide anything nor hold other options.
var inertTypes = []reflect.Type{
	reflect.TypeOf(fx.Invoke()), reflect.TypeOf(fx.Error()), reflect.TypeOf(fx.ErrorHook()),
	reflect.TypeOf(fx.StartTimeout(0)), reflect.TypeOf(fx.StopTimeout(0)), reflect.TypeOf(fx.RecoverFromPanics()),
}

// newUnknownOptionError is the error for a kind of option that a later fx has added.
func newUnknownOptionError(opt fx.Option) error {
	return &Failure{
		Description: fmt.Sprintf("autoconfig: cannot determine what an option of type %T provides; it knows those of go.uber.org/fx %s", opt, testedFx),
		Action:      "Upgrade rediboot, or list that option outside: fx.New(autoconfig.Options(…), option).",
	}
}
