package autoconfig_test

import (
	"context"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/properties"
)

// histogram is a third party's module.
type histogram struct {
	histogramProperties
	factory    *factory.Factory
	closeCount int
}

type histogramProperties struct{ Buckets int }

func newHistogram(f *factory.Factory, _ ...struct{}) (*histogram, error) {
	bound, err := factory.Bind(f, "histogram", histogramProperties{Buckets: 1})
	return &histogram{histogramProperties: bound, factory: f}, err
}

// Close fails if the connections have closed first.
func (h *histogram) Close(ctx context.Context) error {
	h.closeCount++
	return h.factory.Client().Ping(ctx).Err()
}

var histogramModule = autoconfig.RedisModule(newHistogram, autoconfig.WithProperties("histogram", histogramProperties{}))

func withYAML(text string) fx.Option {
	return fx.Options(withProperties(nil), autoconfig.Properties(properties.WithFS(fstest.MapFS{"application.yml": {Data: []byte(text)}})))
}

func TestThirdPartyModuleHasPropertiesInstancesAndShutdown(t *testing.T) {
	url := "redis://" + getAddress(getStandaloneTarget(t))
	runWithAndWithoutAutoconfig(t, func(t *testing.T, wrap wrapper) {
		var first, second *histogram
		app := startApp(t, wrap(
			withYAML("redis: {url: '"+url+"', histogram.buckets: 7, instances.jobs: {url: '"+url+"', histogram.buckets: 9}}"),
			autoconfig.Redis, autoconfig.Redis.For("jobs"), histogramModule, histogramModule.For("jobs"),
			fx.Invoke(func(lc fx.Lifecycle) {
				lc.Append(fx.StopHook(func() { assert.Zero(t, first.closeCount+second.closeCount, "the app's hooks run first") }))
			}),
			fx.Populate(&first), populateNamed("jobs", &second),
		))
		app.RequireStop()
		assert.Equal(t, []int{7, 9, 1, 1}, []int{first.Buckets, second.Buckets, first.closeCount, second.closeCount})
	})
}

func TestThirdPartyModuleOnAppsFactoryClosesOnce(t *testing.T) {
	own := getStandaloneTarget(t).Factory(t, "redis.histogram.buckets=3")
	var h *histogram
	startApp(t, autoconfig.Options(withProperties(nil), histogramModule, fx.Supply(own), fx.Populate(&h))).RequireStop()
	assert.Equal(t, []int{3, 1}, []int{h.Buckets, h.closeCount})
	require.NoError(t, own.Close(t.Context()))
	assert.Equal(t, 1, h.closeCount)
}

func TestAppOverridesThirdPartyModule(t *testing.T) {
	own := &histogram{}
	assert.Same(t, own, build[*histogram](t, autoconfig.Redis, histogramModule, fx.Supply(own)))
	assert.Contains(t, build[*autoconfig.Report](t, autoconfig.Redis, histogramModule).String(), "applied: *autoconfig_test.histogram")
}

func TestTyposInThirdPartySectionFailAtStartUp(t *testing.T) {
	runWithAndWithoutAutoconfig(t, func(t *testing.T, wrap wrapper) {
		for _, key := range []string{"histogram.bukets", "histgram.buckets", "histogram.size"} {
			err := fx.New(fx.NopLogger, wrap(withYAML("redis:\n  "+key+": 3"), autoconfig.Redis, histogramModule)).Err()
			assert.ErrorContains(t, err, "application.yml:2: redis."+key+": unknown key; the nearest is redis.histogram.buckets")
		}
	})
}

func TestSectionsOfAbsentModulesAreReported(t *testing.T) {
	clockModule := autoconfig.RedisModule(newHistogram, autoconfig.WithProperties("clock", struct{ Lease string }{}))
	runWithAndWithoutAutoconfig(t, func(t *testing.T, wrap wrapper) {
		var report *autoconfig.Report
		require.NoError(t, fx.New(fx.NopLogger, wrap(withYAML("redis: {tree.history: 5, clock.lease: 1s}\nspring.redis.lock.expire: 3"),
			autoconfig.Redis, lock.Module, clockModule, fx.Populate(&report))).Err())
		assert.NotContains(t, report.String(), "clock", "a declared section is not a typo of lock")
		assert.Contains(t, report.String(), "ignored: Redis properties: spring.redis.lock.expire (classpath:application.yml:2) is an unknown key")

		require.NoError(t, fx.New(fx.NopLogger, wrap(withYAML("redis: {tree.history: 5, lock.lease: 9s}"), autoconfig.Redis, fx.Populate(&report))).Err())
		assert.Contains(t, report.String(), "ignored: Redis properties: redis.tree.* (classpath:application.yml:1)")
	})
}
