package autoconfig

import (
	"context"
	"sync"

	"go.uber.org/fx"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/properties"
)

// Module is an option that provides a client built on the factory of [Redis],
// such as *lock.Client. It is left out if the app provides that type.
type Module struct {
	fx.Option
	instance string
	// provide returns the client's provider. With onAppsFactory, the client closes when the app stops.
	provide  func(instance string, onAppsFactory bool) fx.Option
	settings moduleSettings
}

// ModuleOption configures a [RedisModule].
type ModuleOption func(*moduleSettings)

type moduleSettings struct{ sections []moduleSection }

const sectionsTag = `group:"autoconfig.sections"`

// moduleSection is a section of properties that a module declares for an instance.
type moduleSection struct {
	name, instance string
	check          func(env *properties.Environment, instance string) error
	listNotes      func(env *properties.Environment, instance string) []string
}

// WithProperties declares the module's section, redis.<module>.*. Its keys are
// checked at start-up, even if the client is never injected. The constructor reads them with [factory.Bind].
func WithProperties[T any](module string, defaults T) ModuleOption {
	return func(s *moduleSettings) {
		s.sections = append(s.sections, moduleSection{
			name: module,
			check: func(env *properties.Environment, instance string) error {
				_, err := properties.BindModule(env, instance, module, defaults)
				return err
			},
			listNotes: func(env *properties.Environment, instance string) []string {
				return properties.ListModuleNotes[T](env, instance, module)
			},
		})
	}
}

func declareSections(env *properties.Environment, sections []moduleSection) *properties.Environment {
	if len(sections) == 0 {
		return env
	}
	names := make([]string, len(sections))
	for i, section := range sections {
		names[i] = section.name
	}
	return env.WithSections(names...)
}

// RedisModule makes a [Module] from a plain constructor.
//
// If C has a method Close(context.Context) error, it is called once on stop:
// after the app's own stop hooks, and before the connections close.
func RedisModule[C, O any](construct func(*factory.Factory, ...O) (C, error), opts ...ModuleOption) Module {
	m := Module{provide: func(instance string, onAppsFactory bool) fx.Option {
		build := func(f *factory.Factory, hook *stopHook) (C, error) {
			client, err := construct(f)
			if c, ok := any(client).(closer); ok && err == nil {
				closeClient := registerCloser(f, c)
				if onAppsFactory {
					hook.add(closeClient)
				}
			}
			return client, err
		}
		tag := nameTag(instance)
		return fx.Provide(fx.Annotate(build, fx.ParamTags(tag, tag+" "+optionalTag), fx.ResultTags(tag)))
	}}
	for _, opt := range opts {
		opt(&m.settings)
	}
	return m.For("")
}

type closer interface{ Close(context.Context) error }

// registerCloser has f close c in the modules' phase. The result closes c earlier instead.
func registerCloser(f *factory.Factory, c closer) func(context.Context) error {
	var once sync.Once
	closeOnce := func(ctx context.Context) (err error) {
		once.Do(func() { err = c.Close(ctx) })
		return err
	}
	f.OnClose(closeOnce)
	return closeOnce
}

// For returns the module of a named instance, which Redis.For declares.
// Its client has that fx name.
func (m Module) For(instance string) Module {
	m.instance = instance
	m.Option = requireValidName(instance, invokeChecks(m.listChecks()...), m.supplySections(), m.provide(instance, false))
	return m
}

func (m Module) listChecks() []check {
	var checks []check
	for _, section := range m.settings.sections {
		checks = append(checks, func(env *properties.Environment) error { return section.check(env, m.instance) })
	}
	return checks
}

func (m Module) supplySections() fx.Option {
	var opts []fx.Option
	for _, section := range m.settings.sections {
		section.instance = m.instance
		opts = append(opts, supplyToGroup(sectionsTag, section))
	}
	return fx.Options(opts...)
}

func (Module) stage() stage { return stageModule }

func (m Module) expand(p *plan, _ optionPath) ([]fx.Option, error) {
	if err := checkName(m.instance); err != nil {
		return nil, err
	}
	factoryKey := keyOf[*factory.Factory](m.instance)
	_, onAppsFactory := p.findOverride(factoryKey, factoryKey)
	provide := m.provide(m.instance, onAppsFactory)
	switch {
	case p.isOverridden(provide):
		return []fx.Option{m.supplySections()}, nil
	case onAppsFactory: // which has its own properties
		p.addStopHook(factoryKey)
	default:
		p.checks = append(p.checks, m.listChecks()...)
	}
	return []fx.Option{provide, m.supplySections()}, nil
}
