package autoconfig

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/fx"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/properties"
)

// Redis provides the *factory.Factory and the redis.UniversalClient that the
// properties describe. The app can override them, in descending precedence, with:
//
//   - *factory.Factory;
//   - redis.UniversalClient, *redis.Client or *redis.ClusterClient, which the factory adopts;
//   - sentinel.Config, cluster.Config, standalone.MasterReplicaConfig or
//     standalone.Config, or a pointer to one, which replaces every address in the properties.
var Redis = RedisStarter{}.For("")

// RedisStarter is the type of [Redis].
type RedisStarter struct {
	fx.Option
	instance string
	// hasOwnAddress is set once the app turns out to provide the client or the addresses.
	hasOwnAddress bool
}

// For declares a named instance, configured by redis.instances.<instance>.*.
// Its factory and client have that fx name, as must the app's own to replace them.
func (RedisStarter) For(instance string) RedisStarter {
	r := RedisStarter{instance: instance}
	opts := []fx.Option{
		invokeChecks(r.check), provideStopHook(instance, true), provideCustomizerChain[factory.Factory](instance),
		r.provideSetup(), r.provide(newFactory), r.provide((*factory.Factory).Client),
	}
	if instance == "" {
		plain := &plan{instances: []string{""}, partial: true}
		opts = append(opts, fx.Provide(fx.Annotate(loadSources, fx.ParamTags(sourcesTag)), plain.newReport))
	}
	r.Option = requireValidName(instance, opts...)
	return r
}

func (r RedisStarter) check(env *properties.Environment) error {
	env, err := r.getInstanceEnvironment(env)
	if err == nil {
		_, err = env.Redis(r.instance)
	}
	return err
}

// getInstanceEnvironment returns the instance's properties. A name that has no keys is
// normally a typo, but an instance that the app locates itself needs none.
func (r RedisStarter) getInstanceEnvironment(env *properties.Environment) (*properties.Environment, error) {
	if r.hasOwnAddress && r.instance != "" && !containsName(env.Instances(), r.instance) {
		return properties.FromMap(map[string]string{"redis.instances." + r.instance + ".embedded": "false"})
	}
	return env, nil
}

// provide gives a constructor's parameters and result the instance's name.
func (r RedisStarter) provide(constructor any) fx.Option {
	tag := nameTag(r.instance)
	return fx.Provide(fx.Annotate(constructor, fx.ParamTags(tag, tag), fx.ResultTags(tag)))
}

func (RedisStarter) stage() stage { return stageRedis }

func (r RedisStarter) expand(p *plan, _ optionPath) ([]fx.Option, error) {
	if err := checkName(r.instance); err != nil || !p.markSeen(keyOf[RedisStarter](r.instance)) {
		return nil, err
	}
	factoryKey, clientKey := keyOf[*factory.Factory](r.instance), keyOf[redis.UniversalClient](r.instance)
	builtKey := keyOf[factory.Factory](r.instance)
	p.declared = append(p.declared, r.instance)
	chain := provideCustomizerChain[factory.Factory](r.instance)
	var opts []fx.Option
	if !p.isProvided(clientKey) {
		opts = append(opts, r.provide((*factory.Factory).Client))
	}
	if p.isProvided(factoryKey) {
		p.recordDecision(factoryKey.String(), SteppedAside, "the app provides its own: "+p.provided[factoryKey].String())
		if p.hasCustomizer(builtKey) {
			opts = append(opts, r.customizeAppsFactory())
		}
		return append(opts, chain), nil
	}

	adopting, err := r.adoptClient(p)
	if err != nil {
		return nil, err
	}
	if r.hasOwnAddress = adopting != nil; r.hasOwnAddress {
		opts = adopting
		if p.hasCustomizer(builtKey) { // the app may use its client and never inject the factory
			opts = append(opts, fx.Module("autoconfig", fx.Invoke(fx.Annotate(func(*factory.Factory) {}, fx.ParamTags(nameTag(r.instance))))))
		}
	} else {
		p.recordDecision(factoryKey.String(), Applied, "the app provides no factory or client")
		p.addStopHook(factoryKey)
		// Walked now, so that a config made from our client is seen to depend on the factory.
		opts = append(p.walk(opts, optionPath{}), r.provide(newFactory))
		if topology := r.useTopology(p); topology != nil {
			r.hasOwnAddress, opts = true, append(opts, topology)
		} else {
			p.instances = append(p.instances, r.instance)
		}
	}
	p.checks = append(p.checks, r.check)
	return append(opts, chain, r.provideSetup()), nil
}

// setup holds the dependencies of a factory, whether it connects itself or adopts a client.
type setup struct {
	instance     string
	env          *properties.Environment
	logger       *slog.Logger
	configChain  *customizerChain[factory.Config]
	factoryChain *customizerChain[factory.Factory]
	stopHook     *stopHook
	lifecycle    fx.Lifecycle
	report       *Report
}

func (r RedisStarter) provideSetup() fx.Option {
	build := func(
		env *properties.Environment, sources []source, sections []moduleSection, logger *slog.Logger,
		configChain *customizerChain[factory.Config], factoryChain *customizerChain[factory.Factory], hook *stopHook, lc fx.Lifecycle,
		report *Report,
	) (*setup, error) {
		env, err := getEnvironment(env, sources, sections)
		if err == nil {
			env, err = r.getInstanceEnvironment(env)
		}
		return &setup{r.instance, env, logger, configChain, factoryChain, hook, lc, report}, err
	}
	name := nameTag(r.instance)
	return fx.Options(provideCustomizerChain[factory.Config](r.instance), fx.Provide(fx.Annotate(build,
		fx.ParamTags(optionalTag, sourcesTag, sectionsTag, optionalTag, name, name, name, "", optionalTag), fx.ResultTags(name))))
}

// customizeAppsFactory runs the customizers of a factory that the app provides.
func (r RedisStarter) customizeAppsFactory() fx.Option {
	run := func(f *factory.Factory, chain *customizerChain[factory.Factory]) error {
		customize, err := chain.resolve()
		if err == nil {
			customize(f)
		}
		return err
	}
	return fx.Module("autoconfig", fx.Invoke(fx.Annotate(run, fx.ParamTags(nameTag(r.instance), nameTag(r.instance)))))
}

func newFactory(s *setup) (*factory.Factory, error) { return s.buildFactory(factory.New) }

// buildFactory calls construct, runs the customizers and adds the factory to the app's lifecycle.
func (s *setup) buildFactory(construct func(*properties.Environment, ...factory.Option) (*factory.Factory, error)) (f *factory.Factory, err error) {
	s.configChain.app.runWithPanicCleanup(func() {
		customizeConfig, configErr := s.configChain.resolve()
		customizeFactory, factoryErr := s.factoryChain.resolve()
		if err = cmp.Or(configErr, factoryErr); err != nil {
			return
		}
		setLogger := func(c *factory.Config) { c.Logger = cmp.Or(s.logger, c.Logger) }
		if f, err = construct(s.env, factory.WithInstance(s.instance), factory.WithCustomizer(setLogger, customizeConfig)); err != nil {
			return
		}
		s.stopHook.add(f.Close) // before the customizers, which may panic
		customizeFactory(f)
		s.lifecycle.Append(fx.Hook{OnStart: func(ctx context.Context) error { return startFactory(ctx, f, s.report) }})
	})
	return f, err
}

// startFactory times out before ctx does, because at that deadline fx reports the timeout and not its cause.
func startFactory(ctx context.Context, f *factory.Factory, report *Report) error {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/10*8)
		defer cancel()
	}
	if err := f.Start(ctx); err != nil {
		return err
	}
	report.addGuarantees(ctx, f)
	return nil
}
