package autoconfig

import (
	"fmt"
	"regexp"

	"go.uber.org/fx"

	"github.com/rediboot/rediboot/properties"
)

// Default is fx.Provide for a starter: each constructor is left out if the app,
// or a default listed earlier, provides one of its results.
func Default(constructors ...any) fx.Option {
	opts := make([]fx.Option, len(constructors))
	for i, c := range constructors {
		opts[i] = defaultOption{fx.Provide(c)}
	}
	return fx.Options(opts...)
}

type defaultOption struct{ fx.Option }

func (defaultOption) stage() stage { return stageDefault }

func (d defaultOption) expand(p *plan, _ optionPath) ([]fx.Option, error) {
	if p.isOverridden(d.Option) {
		return nil, nil
	}
	return []fx.Option{d.Option}, nil
}

// isOverridden reports whether a result of the fx.Provide opt is provided already.
func (p *plan) isOverridden(opt fx.Option) bool {
	var keys []key
	for _, pr := range listProviders(opt) {
		keys = append(keys, pr.outputs()...)
	}
	for _, k := range keys {
		if pr, ok := p.provided[k]; ok {
			if p.markSeen(k) {
				p.recordDecision(k.String(), SteppedAside, "the app provides its own: "+pr.String())
			}
			return true
		}
	}
	for _, k := range keys {
		p.markSeen(k)
		p.recordDecision(k.String(), Applied, "the app provides none")
	}
	return false
}

// ConfigOption is the option that [Config] returns.
type ConfigOption[T any] struct {
	fx.Option
	instance string
	// bind is a closure, so that fmt cannot print a secret in the defaults.
	bind    func(*properties.Environment) (T, error)
	provide fx.Option
}

// Config provides a T for a starter: defaults, then the properties under prefix,
// then the app's customizers for T. If T has a method Validate() error, it
// checks the result. Config is left out if the app provides a T.
func Config[T any](prefix string, defaults T) ConfigOption[T] {
	bind := func(env *properties.Environment) (T, error) { return properties.Bind(env, prefix, defaults) }
	return ConfigOption[T]{bind: bind}.For("")
}

// For provides the T under an fx name, with the customizers of that instance.
func (c ConfigOption[T]) For(instance string) ConfigOption[T] {
	c.instance = instance
	c.provide = fx.Provide(fx.Annotate(c.build, fx.ParamTags(nameTag(instance), optionalTag, sourcesTag), fx.ResultTags(nameTag(instance))))
	c.Option = requireValidName(instance, c.provide, provideCustomizerChain[T](instance))
	return c
}

func (c ConfigOption[T]) build(chain *customizerChain[T], env *properties.Environment, sources []source) (config T, err error) {
	chain.app.runWithPanicCleanup(func() {
		if env, err = getEnvironment(env, sources, nil); err == nil {
			config, err = c.bindAndCustomize(env, chain)
		}
	})
	return config, err
}

func (c ConfigOption[T]) bindAndCustomize(env *properties.Environment, chain *customizerChain[T]) (T, error) {
	config, err := c.bind(env)
	if err != nil {
		return config, wrapConfigError(err)
	}
	customize, err := chain.resolve()
	if err != nil {
		return config, err
	}
	customize(&config)
	if v, ok := any(&config).(interface{ Validate() error }); ok {
		if err := v.Validate(); err != nil {
			return config, &Failure{
				Description: fmt.Sprintf("autoconfig: the customizers leave %v invalid: %v", keyOf[T](c.instance), err),
				Action:      "Correct the customizers.",
				Err:         err,
			}
		}
	}
	return config, nil
}

func (ConfigOption[T]) stage() stage { return stageDefault }

func (c ConfigOption[T]) expand(p *plan, _ optionPath) ([]fx.Option, error) {
	if err := checkName(c.instance); err != nil || p.isOverridden(c.provide) {
		return nil, err
	}
	p.checks = append(p.checks, func(env *properties.Environment) error {
		_, err := c.bind(env)
		return err
	})
	return []fx.Option{c.provide, provideCustomizerChain[T](c.instance)}, nil
}

var validName = regexp.MustCompile(`^[\w-]*$`)

// checkName rejects characters that would change the meaning of a struct tag or a property key.
func checkName(instance string) error {
	if validName.MatchString(instance) {
		return nil
	}
	return fmt.Errorf("autoconfig: instance name %q may have only letters, digits, - and _", instance)
}

// requireValidName returns opts, or the error of an invalid instance name.
func requireValidName(instance string, opts ...fx.Option) fx.Option {
	if err := checkName(instance); err != nil {
		return fx.Error(err)
	}
	return fx.Options(opts...)
}

func nameTag(instance string) string { return fmt.Sprintf("name:%q", instance) }
