package autoconfig

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
)

func TestTestedFxIsTheRequiredOne(t *testing.T) {
	require.NoError(t, checkFxCompatibility())
	goMod, err := os.ReadFile("../go.mod")
	require.NoError(t, err)
	assert.Contains(t, string(goMod), "go.uber.org/fx "+testedFx+"\n")
	assert.Contains(t, string(goMod), "go.uber.org/dig "+testedDig+"\n")
}

func TestUnreadableFxIsAClearError(t *testing.T) {
	for _, s := range listSamples() {
		if s.name == "fx.Private" { // which must be seen to provide nothing
			s.option = fx.Module("m", fx.Supply(0))
		} else {
			s.option = fx.Options() // as if its content were out of reach
		}
		assert.ErrorContains(t, checkSamples([]sample{s}), "cannot read "+s.name+" in this version of go.uber.org/fx")
	}
	panics := sample{"fx.Provide", fx.Provide(), func(*plan) bool { panic("reflect: wrong kind") }}
	assert.ErrorContains(t, checkSamples([]sample{panics}), "go get go.uber.org/fx@"+testedFx)
}

// newOption stands for one of a later fx: it has the sealed method, and nothing to look into.
type newOption struct{ *unreachable }

type unreachable struct{ fx.Option }

func TestUnreadableOptionIsRejected(t *testing.T) {
	assert.ErrorContains(t, New(fx.Module("m", newOption{})).Err(), "cannot determine what an option of type")
	assert.ErrorContains(t, New(unreachable{}).Err(), "an option is nil")
}

func TestOptionsThatProvideNothingPass(t *testing.T) {
	var n int
	require.NoError(t, New(fx.Supply(1), fx.Populate(&n), fx.Invoke(func() {}), fx.Error(), fx.ErrorHook(),
		fx.StartTimeout(1), fx.StopTimeout(1), fx.RecoverFromPanics()).Err())
	assert.Equal(t, 1, n)
}
