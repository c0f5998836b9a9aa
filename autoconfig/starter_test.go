package autoconfig_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
)

type greeting struct{ Text string }

var errInvalidText = errors.New("invalid text")

func (g greeting) Validate() error {
	if g.Text == "invalid" {
		return errInvalidText
	}
	return nil
}

func appendText(s string) autoconfig.Customizer[greeting] {
	return autoconfig.Customize(func(g *greeting) { g.Text += s })
}

func TestConditions(t *testing.T) {
	values := withProperties(map[string]string{
		"spring.profiles.active": "prod,eu", "app.cache-kind": "Local", "app.on": "yes", "app.off": "FALSE", "app.empty": "",
	})
	for _, c := range []struct {
		cond     autoconfig.Condition
		expected bool
	}{
		{autoconfig.OnProperty("app.on"), true},
		{autoconfig.OnProperty("app.empty"), true},
		{autoconfig.OnProperty("app.off"), false},
		{autoconfig.OnProperty("app.off").MatchIfMissing(), false},
		{autoconfig.OnProperty("app.absent"), false},
		{autoconfig.OnProperty("app.absent").HavingValue("x").MatchIfMissing(), true},
		{autoconfig.OnProperty("app.cacheKind").HavingValue("local"), true},
		{autoconfig.OnProperty("app.cache-kind").HavingValue("remote"), false},
		{autoconfig.OnProperty("app.on").HavingValue("true"), true},
		{autoconfig.OnProperty("app.off").HavingValue("false"), true},
		{autoconfig.OnProfile("prod & (eu | us)"), true},
		{autoconfig.OnProfile("!prod"), false},
		{autoconfig.OnMissing[float64](), true},
		{autoconfig.OnMissing[int](), false},
		{autoconfig.OnMissingNamed[int]("other"), true},
	} {
		ran := false
		report := build[*autoconfig.Report](t, values, fx.Module("m", autoconfig.When(c.cond, fx.Invoke(func() { ran = true }))), fx.Supply(1))
		assert.Equal(t, c.expected, ran, c.cond)
		require.Len(t, report.Decisions, 1)
		assert.Equal(t, c.expected, report.Decisions[0].Outcome == autoconfig.Applied, c.cond)
		assert.NotContains(t, report.String(), "Local", "a value may be a secret")
	}
}

func TestInvalidConditionsFail(t *testing.T) {
	values := withProperties(map[string]string{"a": "${unset}"})
	require.ErrorContains(t, autoconfig.New(values, autoconfig.When(autoconfig.OnProfile("a &"))).Err(), `"a &"`)
	require.ErrorContains(t, autoconfig.New(values, autoconfig.When(autoconfig.OnProperty("a"))).Err(), "unset")
	require.ErrorContains(t, autoconfig.New(values, autoconfig.When(autoconfig.OnProfile("!a"), values)).Err(), "out of autoconfig.When")
}

func TestPlainFxRunsNothingThatAConditionDisables(t *testing.T) {
	runs := 0
	seed := autoconfig.When(autoconfig.OnProperty("seed"), fx.Invoke(func() { runs++ }))
	require.NoError(t, fx.New(fx.NopLogger, withProperties(map[string]string{"seed": "true"}), seed).Err())
	require.ErrorContains(t, fx.New(fx.NopLogger, withProperties(nil), seed).Err(), "disabled because seed is not set")
	assert.Equal(t, 1, runs)
}

func TestAppOverridesDefaults(t *testing.T) {
	text := func(s string) func() string { return func() string { return s } }
	first, second := autoconfig.Default(text("first")), autoconfig.Default(text("second"))
	assert.Equal(t, "first", build[string](t, first, second))
	assert.Equal(t, "own", build[string](t, first, second, fx.Supply("own")))
	assert.Equal(t, "own", build[string](t, first, autoconfig.When(autoconfig.OnProfile("default"), fx.Supply("own"))))
	assert.Equal(t, "first", build[string](t, autoconfig.When(autoconfig.OnProfile("default"), first), second))
	assert.Equal(t, "first", build[string](t, first, autoconfig.When(autoconfig.OnMissing[string](), fx.Supply("late"))))
	assert.Equal(t, greeting{"own"}, build[greeting](t, autoconfig.Config("greeting", greeting{}), appendText("x"), fx.Supply(greeting{"own"})))
}

func TestCustomizersRunInOrderAfterProperties(t *testing.T) {
	runWithAndWithoutAutoconfig(t, func(t *testing.T, wrap func(...fx.Option) fx.Option) {
		for range 10 { // fx shuffles groups
			twice := appendText("a")
			var actual greeting
			require.NoError(t, fx.New(fx.NopLogger, wrap(
				withProperties(map[string]string{"greeting.text": ">"}), autoconfig.Config("greeting", greeting{}), fx.Populate(&actual),
				appendText("z").Order(1), twice, fx.Module("m", appendText("b"), twice),
				fx.Supply(fx.Annotated{Name: "letter", Target: "c"}),
				autoconfig.CustomizeFrom[greeting](func(s string) (func(*greeting), error) {
					return func(g *greeting) { g.Text += s }, nil
				}, fx.ParamTags(`name:"letter"`)),
				appendText("d").ForAll(), appendText("!").For("other"), autoconfig.Customize[greeting](nil), appendText("0").Order(-1),
			)).Err())
			assert.Equal(t, ">0abcdz", actual.Text)
		}
	})

	early, late := appendText("made first"), appendText("listed first, ")
	assert.Equal(t, "listed first, made first", build[greeting](t, autoconfig.Config("greeting", greeting{}), late, early).Text)
}

func TestInvalidCustomizersFail(t *testing.T) {
	failed := errors.New("constructor failed")
	buildApp := func(opt fx.Option) error {
		return autoconfig.New(withProperties(nil), autoconfig.Config("greeting", greeting{}), opt, fx.Invoke(func(greeting) {})).Err()
	}
	require.ErrorIs(t, buildApp(appendText("invalid")), errInvalidText)
	require.ErrorIs(t, buildApp(autoconfig.CustomizeFrom[greeting](func() (func(*greeting), error) { return nil, failed })), failed)
	for _, constructor := range []any{nil, 1, func() {}, func() func(*int) { return nil }} {
		require.ErrorContains(t, buildApp(autoconfig.CustomizeFrom[greeting](constructor)), "returns a func(*autoconfig_test.greeting)")
	}
}
