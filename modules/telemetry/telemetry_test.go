package telemetry_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/modules/pubsub"
	"github.com/rediboot/rediboot/modules/telemetry"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
	"github.com/rediboot/rediboot/sdk"
)

func TestMain(m *testing.M) { testutil.Main(m) }

// recorder keeps spans and metrics in memory.
type recorder struct {
	t       *testing.T
	spans   *tracetest.InMemoryExporter
	reader  *sdkmetric.ManualReader
	tracers *sdktrace.TracerProvider
	meters  *sdkmetric.MeterProvider
}

func newRecorder(t *testing.T) *recorder {
	t.Helper()
	r := &recorder{t: t, spans: tracetest.NewInMemoryExporter(), reader: sdkmetric.NewManualReader()}
	r.tracers = sdktrace.NewTracerProvider(sdktrace.WithSyncer(r.spans))
	r.meters = sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))
	return r
}

func instrumentFactory(t *testing.T, f *factory.Factory) *recorder {
	t.Helper()
	r := newRecorder(t)
	_, err := telemetry.New(f, telemetry.WithTracerProvider(r.tracers), telemetry.WithMeterProvider(r.meters))
	require.NoError(t, err)
	return r
}

func (r *recorder) findSpans(name string) (found tracetest.SpanStubs) {
	for _, span := range r.spans.GetSpans() {
		if span.Name == name {
			found = append(found, span)
		}
	}
	return found
}

func (r *recorder) getOnlySpan(name string) tracetest.SpanStub {
	r.t.Helper()
	found := r.findSpans(name)
	require.Len(r.t, found, 1, name)
	return found[0]
}

func (r *recorder) collect() (data metricdata.ResourceMetrics) {
	require.NoError(r.t, r.reader.Collect(context.Background(), &data))
	return data
}

// sumPoints adds up the values, or a histogram's counts, of the points that have each "key=value".
func (r *recorder) sumPoints(name string, labels ...string) (total int64) {
	add := func(set attribute.Set, n int64) {
		for _, label := range labels {
			key, expected, _ := strings.Cut(label, "=")
			if actual, _ := set.Value(attribute.Key(key)); actual.AsString() != expected {
				return
			}
		}
		total += n
	}
	for _, scope := range r.collect().ScopeMetrics {
		for _, m := range scope.Metrics {
			if m.Name != name {
				continue
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, p.Value)
				}
			case metricdata.Histogram[int64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, int64(p.Count))
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, int64(p.Count))
				}
			}
		}
	}
	return total
}

func TestCommands(t *testing.T) {
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		f := target.Factory(t)
		r, rdb, key := instrumentFactory(t, f), f.Client(), target.Name(t)
		ctx, parent := r.tracers.Tracer("app").Start(testutil.Context(t), "request")
		defer parent.End()

		require.ErrorIs(t, rdb.Get(ctx, key).Err(), redis.Nil)
		require.NoError(t, rdb.Set(ctx, key, 1, time.Minute).Err())
		require.Error(t, rdb.LPush(ctx, key, 1).Err())
		_, err := rdb.TxPipelined(ctx, func(p redis.Pipeliner) error { return errors.Join(p.Incr(ctx, key).Err(), p.Incr(ctx, key).Err()) })
		require.NoError(t, err)
		_, err = rdb.Pipelined(ctx, func(p redis.Pipeliner) error {
			return errors.Join(p.Get(ctx, key+"-absent").Err(), p.LPop(ctx, key).Err())
		})
		require.Error(t, err)

		get := r.getOnlySpan("GET")
		assert.Equal(t, parent.SpanContext(), get.Parent)
		assert.Equal(t, trace.SpanKindClient, get.SpanKind)
		assert.Equal(t, codes.Unset, get.Status.Code, "a missing key is no error")
		assert.Contains(t, get.Attributes, attribute.String("db.system.name", "redis"))
		assert.Equal(t, sdktrace.Status{Code: codes.Error, Description: "WRONGTYPE"}, r.getOnlySpan("LPUSH").Status)
		assert.Contains(t, r.getOnlySpan("MULTI").Attributes, attribute.Int("db.operation.batch.size", 2))
		assert.Equal(t, "WRONGTYPE", r.getOnlySpan("PIPELINE").Status.Description)

		assert.EqualValues(t, 1, r.sumPoints("db.client.operation.duration", "db.operation.name=SET"))
		assert.EqualValues(t, 2, r.sumPoints("db.client.operation.duration", "error.type=WRONGTYPE"))
		assert.Contains(t, []int64{4, 5}, r.sumPoints("rediboot.batch.size"), "three commands, and a pipeline to one or two nodes")
		assert.Equal(t, r.sumPoints("rediboot.batch.size"), r.sumPoints("rediboot.batch.duration"))
		assert.EqualValues(t, len(f.Nodes()), r.sumPoints("rediboot.node.connected"))
	})
}

func TestLocksAndTopics(t *testing.T) {
	testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
		var ownStarts atomic.Int64
		f := target.FactoryWith(t, func(c *factory.Config) {
			c.Observer.Start = func(ctx context.Context, _ string) (context.Context, func(error)) {
				return ctx, func(error) { ownStarts.Add(1) }
			}
		})
		r, ctx, name := instrumentFactory(t, f), testutil.Context(t), target.Name(t)
		locks, err := lock.New(f)
		require.NoError(t, err)
		topics, err := pubsub.New(f)
		require.NoError(t, err)

		hold, err := locks.Mutex(name).Lock(ctx)
		require.NoError(t, err)
		_, err = locks.Mutex(name).TryLock(ctx)
		require.ErrorIs(t, err, lock.ErrLocked)
		otherLocks, err := lock.New(target.Factory(t))
		require.NoError(t, err)
		_, err = otherLocks.Mutex(name).ForceUnlock(ctx)
		require.NoError(t, err)
		require.NoError(t, pubsub.NewTopic[string](topics, name).Publish(ctx, "hello"))
		require.ErrorIs(t, hold.Unlock(ctx), lock.ErrLost)

		assert.EqualValues(t, 2, r.sumPoints("rediboot.operation.duration", "rediboot.operation=lock.acquire", "error.type="))
		assert.Equal(t, codes.Error, r.getOnlySpan("lock.release").Status.Code)
		assert.Equal(t, codes.Unset, r.getOnlySpan("pubsub.publish").Status.Code)
		assert.EqualValues(t, 1, r.sumPoints("rediboot.events", "rediboot.event=lock.lost"))
		assert.EqualValues(t, 4, ownStarts.Load(), "the app's own observer is still called")
	})
}

func TestThirdPartyOperationsAndEvents(t *testing.T) {
	t.Parallel()
	r := newRecorder(t)
	var runtime *sdk.Runtime
	defer fxtest.New(t, fx.NopLogger, autoconfig.Options(
		autoconfig.Properties(properties.WithEnv(testutil.Shared(t, properties.ModeStandalone).Deployment.Env()...), properties.WithArgs()),
		autoconfig.Redis, autoconfig.RedisModule(sdk.NewRuntime), telemetry.Module, fx.Supply(r.tracers, r.meters), fx.Populate(&runtime),
	)).RequireStart().RequireStop()

	_, end := runtime.ObserveOperation(t.Context(), "histogram.record")
	end(errors.New("an error of the module"))
	runtime.CountEvent("histogram.overflow", 3)

	assert.Equal(t, sdktrace.Status{Code: codes.Error, Description: "_OTHER"}, r.getOnlySpan("histogram.record").Status)
	assert.EqualValues(t, 1, r.sumPoints("rediboot.operation.duration", "rediboot.operation=histogram.record"))
	assert.EqualValues(t, 3, r.sumPoints("rediboot.events", "rediboot.event=histogram.overflow"))
}

func TestPools(t *testing.T) {
	t.Parallel()
	target := testutil.Shared(t, properties.ModeStandalone)
	f := target.Factory(t, "redis.pool.max-active=2", "redis.pool.max-wait=0")
	r, ctx := instrumentFactory(t, f), testutil.Context(t)
	pool := "db.client.connection.pool.name=" + f.Config().Standalone.Address

	conn, err := f.Conn(ctx, "")
	require.NoError(t, err)
	_, err = f.Conn(ctx, "")
	require.ErrorIs(t, err, factory.ErrPoolExhausted)
	assert.EqualValues(t, 1, r.sumPoints("db.client.connection.count", pool, "db.client.connection.state=used"))
	assert.EqualValues(t, 2, r.sumPoints("db.client.connection.max", pool))
	assert.EqualValues(t, 1, r.sumPoints("db.client.connection.timeouts", pool))
	assert.Positive(t, r.sumPoints("db.client.connection.create_time", pool))

	require.NoError(t, conn.Close())
	assert.EqualValues(t, 1, r.sumPoints("db.client.connection.count", pool, "db.client.connection.state=idle"))
	require.NoError(t, f.Close(ctx))
	assert.Zero(t, r.sumPoints("db.client.connection.max"))
}

func TestNoValueOrSecretIsRecorded(t *testing.T) {
	t.Parallel()
	const marker = "MARKER"
	d := redistest.Standalone(t, redistest.WithUser(marker+"-user", marker+"-password"))
	f, err := factory.New(testutil.On(t, d).Environment(t, "redis.key-prefix="+marker))
	require.NoError(t, err)
	r, rdb, ctx := instrumentFactory(t, f), f.Client(), testutil.Context(t) // before the first login
	defer func() { assert.NoError(t, f.Close(ctx)) }()
	locks, err := lock.New(f)
	require.NoError(t, err)
	topics, err := pubsub.New(f)
	require.NoError(t, err)

	require.NoError(t, rdb.Set(ctx, marker+marker, marker, 0).Err())
	require.NoError(t, pubsub.NewTopic[string](topics, marker).Publish(ctx, marker))
	_, err = locks.Mutex(marker).TryLock(ctx)
	require.ErrorContains(t, err, marker)
	for _, args := range [][]any{
		{"nosuchcommand", marker},
		{marker},
		{"SET key " + marker},
		{"cluster", marker},
		{"eval", "return redis.error_reply(ARGV[1])", 0, marker + " " + marker},
	} {
		require.Error(t, rdb.Do(ctx, args...).Err())
		_, err := rdb.Pipelined(ctx, func(p redis.Pipeliner) error { return p.Do(ctx, args...).Err() })
		require.Error(t, err)
	}
	require.Error(t, rdb.Do(ctx, "auth", marker, marker).Err())

	everything, err := json.Marshal([]any{r.spans.GetSpans(), r.collect()})
	require.NoError(t, err)
	assert.Contains(t, string(everything), "lock.acquire")
	assert.Len(t, r.findSpans("UNKNOWN"), 3)
	assert.NotContains(t, strings.ToUpper(string(everything)), marker)
}

func TestModule(t *testing.T) {
	target := testutil.Shared(t, properties.ModeStandalone)
	addr := target.Deployment.Servers()[0].Addr()
	base := fx.Options(autoconfig.Redis, autoconfig.Redis.For("cache"), autoconfig.Properties(
		properties.WithEnv("REDIS_URL=redis://"+addr, "REDIS_INSTANCES_CACHE_URL=redis://"+addr), properties.WithArgs()))
	supplyProviders := func(r *recorder) fx.Option { return fx.Supply(r.tracers, r.meters) }

	for name, c := range map[string]struct {
		app                  func(*testing.T, *recorder) fx.Option
		byDefault, fromCache int
	}{
		"SDK types": {func(_ *testing.T, r *recorder) fx.Option {
			return autoconfig.Options(base, telemetry.Module, supplyProviders(r))
		}, 1, 1},
		"plain fx": {func(_ *testing.T, r *recorder) fx.Option {
			return fx.Options(base, telemetry.Module, supplyProviders(r))
		}, 1, 1},
		"interfaces": {func(_ *testing.T, r *recorder) fx.Option {
			return autoconfig.Options(base, telemetry.Module,
				fx.Provide(func() (trace.TracerProvider, metric.MeterProvider) { return r.tracers, r.meters }))
		}, 1, 1},
		"global": {func(_ *testing.T, r *recorder) fx.Option {
			otel.SetTracerProvider(r.tracers)
			otel.SetMeterProvider(r.meters)
			return autoconfig.Options(base, telemetry.Module)
		}, 1, 1},
		"one instance": {func(_ *testing.T, r *recorder) fx.Option {
			return autoconfig.Options(base, telemetry.Module.For("cache"), supplyProviders(r))
		}, 0, 1},
		"listed twice": {func(_ *testing.T, r *recorder) fx.Option {
			return autoconfig.Options(base, telemetry.Module, telemetry.Module.For("cache"), supplyProviders(r), fx.Invoke(func(*telemetry.Client) {}))
		}, 1, 1},
		"the app's factory": {func(t *testing.T, r *recorder) fx.Option {
			t.Helper()
			return autoconfig.Options(base, telemetry.Module, supplyProviders(r), fx.Supply(target.Factory(t)))
		}, 1, 1},
		"the app's client": {func(t *testing.T, r *recorder) fx.Option {
			t.Helper()
			own := redis.NewClient(&redis.Options{Addr: addr})
			t.Cleanup(func() { assert.NoError(t, own.Close()) })
			return autoconfig.Options(base, telemetry.Module, supplyProviders(r), fx.Supply(own))
		}, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRecorder(t)
			var clients struct {
				fx.In

				Default redis.UniversalClient
				Cache   redis.UniversalClient `name:"cache"`
			}
			defer fxtest.New(t, c.app(t, r), fx.Populate(&clients), fx.NopLogger).RequireStart().RequireStop()
			require.NoError(t, clients.Default.Echo(t.Context(), "a").Err())
			require.NoError(t, clients.Cache.Echo(t.Context(), "b").Err())

			assert.Len(t, r.findSpans("ECHO"), c.byDefault+c.fromCache)
			assert.EqualValues(t, c.byDefault, r.sumPoints("db.client.operation.duration", "db.operation.name=ECHO", "rediboot.instance="))
			assert.EqualValues(t, c.fromCache, r.sumPoints("db.client.operation.duration", "db.operation.name=ECHO", "rediboot.instance=cache"))
		})
	}
}
