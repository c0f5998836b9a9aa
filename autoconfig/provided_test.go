package autoconfig_test

import (
	"errors"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
)

type wrapper = func(...fx.Option) fx.Option

func appendName(suffix string) factory.Customizer {
	return func(c *factory.Config) { c.ClientName += suffix }
}

func newCustomizerA() factory.Customizer { return appendName("a") }

func inGroup(group string, target any) any {
	return fx.Annotate(target, fx.ResultTags(`group:"`+group+`"`))
}

// buildFactory returns the factory of an instance, in an app that also has the default instance and "cache".
func buildFactory(t *testing.T, wrap wrapper, instance string, opts ...fx.Option) (*factory.Factory, string, error) {
	t.Helper()
	var f *factory.Factory
	var report *autoconfig.Report
	err := fx.New(fx.NopLogger, wrap(
		withProperties(map[string]string{"redis.client-name": ">", "redis.instances.cache.client-name": ">"}),
		fx.Module("redis", autoconfig.Redis, autoconfig.Redis.For("cache")), fx.Options(opts...), fx.Populate(&report), populateNamed(instance, &f),
	)).Err()
	if f != nil {
		t.Cleanup(func() { assert.NoError(t, f.Close(t.Context())) })
	}
	if report == nil {
		return f, "", err
	}
	return f, report.String(), err
}

func TestProvidedCustomizersAreAppliedAndReported(t *testing.T) {
	type ownType func(*factory.Config)
	type results struct {
		fx.Out

		Single  factory.Customizer
		Grouped factory.Customizer `group:"any"`
	}
	cases := map[string]struct {
		option   fx.Option
		expected string
	}{
		"provide":      {fx.Provide(newCustomizerA), ">a"},
		"supply":       {fx.Supply(func(c *factory.Config) { c.ClientName += "a" }), ">a"},
		"defined type": {fx.Supply(ownType(appendName("a"))), ">a"},
		"slice":        {fx.Supply([]factory.Customizer{appendName("a"), nil, appendName("b")}), ">ab"},
		"dependencies": {fx.Options(fx.Supply("a"), fx.Provide(func(s string) (factory.Customizer, error) { return appendName(s), nil })), ">a"},
		"nested":       {fx.Module("outer", fx.Module("inner", fx.Supply("a", fx.Private), fx.Provide(appendName))), ">a"},
		"result struct": {
			fx.Provide(func() results { return results{Single: appendName("a"), Grouped: appendName("b")} }), ">ab",
		},
		"group": {fx.Options(
			fx.Provide(inGroup("g", newCustomizerA)), fx.Supply(inGroup("g", appendName("b")), fx.Annotated{Group: "g", Target: appendName("c")}),
			fx.Supply(inGroup("g,flatten", []factory.Customizer{appendName("d"), appendName("e")})), fx.Module("m", fx.Supply(inGroup("g", appendName("f")))),
		), ">abcdef"},
		"decorated group": {fx.Options(fx.Supply(inGroup("g", appendName("x"))), fx.Decorate(fx.Annotate(
			func() []factory.Customizer { return []factory.Customizer{appendName("a"), appendName("b")} }, fx.ResultTags(`group:"g"`)))), ">ab"},
		"among options": {fx.Options(
			autoconfig.Customize(appendName("e")).Order(1), fx.Supply(inGroup("z", appendName("c"))), fx.Supply(appendName("d")),
			autoconfig.Customize(appendName("b")), autoconfig.Customize(appendName("a")).Order(-1),
		), ">abcde"},
		"option as a value": {fx.Supply(
			inGroup("g", autoconfig.Customize(appendName("b"))), inGroup("g", autoconfig.Customize(appendName("a")).Order(-1)),
			inGroup("g", autoconfig.Customize(appendName("x")).For("cache")),
		), ">ab"},
		"parameter of CustomizeFrom": {fx.Options(fx.Provide(newCustomizerA),
			autoconfig.CustomizeFrom[factory.Config](func(c factory.Customizer) factory.Customizer { return c })), ">a"},
	}
	runWithAndWithoutAutoconfig(t, func(t *testing.T, wrap wrapper) {
		for name, c := range cases {
			f, report, err := buildFactory(t, wrap, "", c.option)
			require.NoError(t, err, name)
			assert.Equal(t, c.expected, f.Config().ClientName, name)
			assert.Regexp(t, `applied: customizer .*: it changes factory.Config`, report, name)
		}
	})
}

func TestProvidedCustomizerSelectsInstanceByName(t *testing.T) {
	options := fx.Options(
		fx.Provide(newCustomizerA), fx.Supply(fx.Annotated{Name: "cache", Target: appendName("b")}), fx.Supply(inGroup("cache", appendName("c"))),
		fx.Supply(fx.Annotated{Name: "typo", Target: appendName("x")}), fx.Module("m", fx.Supply(inGroup("g", appendName("x")), fx.Private)),
	)
	runWithAndWithoutAutoconfig(t, func(t *testing.T, wrap wrapper) {
		for instance, expected := range map[string]string{"": ">a", "cache": ">bc"} {
			f, report, err := buildFactory(t, wrap, instance, options)
			require.NoError(t, err)
			assert.Equal(t, expected, f.Config().ClientName)
			assert.Contains(t, report, "applied: customizer autoconfig_test.newCustomizerA: it changes factory.Config, at order 0")
			assert.Contains(t, report, `in group "cache": it changes factory.Config[name="cache"]`)
			assert.Regexp(t, `ignored: customizer .*no starter builds a factory.Config\[name="typo"\]`, report)
			assert.Regexp(t, `ignored: customizer .*private to its module`, report)
		}
	})
}

func TestProvidedCustomizersOfOtherTypes(t *testing.T) {
	runWithAndWithoutAutoconfig(t, func(t *testing.T, wrap wrapper) {
		var customized *factory.Factory
		var actual greeting
		f, _, err := buildFactory(t, wrap, "", autoconfig.Config("greeting", greeting{}), fx.Populate(&actual),
			fx.Supply(func(f *factory.Factory) { customized = f }, func(g *greeting) { g.Text = "a" }))
		require.NoError(t, err)
		assert.Same(t, f, customized)
		assert.Equal(t, "a", actual.Text)
	})

	var customized *factory.Factory
	own := getStandaloneTarget(t).Factory(t)
	build[*autoconfig.Report](t, autoconfig.Redis, fx.Supply(own, func(f *factory.Factory) { customized = f }))
	assert.Same(t, own, customized)
}

func TestProvidedCustomizerThatCannotBeBuiltFailsTheApp(t *testing.T) {
	failed := errors.New("constructor failed")
	runWithAndWithoutAutoconfig(t, func(t *testing.T, wrap wrapper) {
		for expected, constructor := range map[string]any{
			"constructor failed":   func() (factory.Customizer, error) { return nil, failed },
			"missing type: string": appendName,
			"dependency cycle":     func(redis.UniversalClient) factory.Customizer { return nil },
			"must come from Customize": func() autoconfig.Customizer[factory.Config] {
				return autoconfig.CustomizeFrom[factory.Config](appendName)
			},
		} {
			_, _, err := buildFactory(t, wrap, "", fx.Provide(constructor))
			assert.ErrorContains(t, err, expected)
		}
	})
	assert.ErrorContains(t, autoconfig.New(fx.Supply(appendName("a"), appendName("b"))).Err(), "in a value group")
}
