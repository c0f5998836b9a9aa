package telemetry

import (
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
)

// Module instruments every Redis instance of the app as it is built, and
// provides the default instance's *[Client], which need not be injected.
//
// It uses the app's trace.TracerProvider and metric.MeterProvider, provided as
// those interfaces or as the SDK's types, or else the global ones.
var Module = ModuleOption{fx.Options(autoconfig.CustomizeFrom[factory.Factory](providers.attach).ForAll(), provideClient(""))}

// ModuleOption is the type of [Module].
type ModuleOption struct{ fx.Option }

// For instruments only the given instance, which is "" for the default one. Its *Client has that fx name.
func (ModuleOption) For(instance string) fx.Option {
	return fx.Options(autoconfig.CustomizeFrom[factory.Factory](providers.attach).For(instance), provideClient(instance))
}

// provideClient finds the client that attach made, since New makes one for each factory.
func provideClient(instance string) fx.Option {
	tag := fmt.Sprintf("name:%q", instance)
	return autoconfig.Default(fx.Annotate(func(f *factory.Factory) (*Client, error) { return New(f) }, fx.ParamTags(tag), fx.ResultTags(tag)))
}

type providers struct {
	fx.In

	Tracers    trace.TracerProvider     `optional:"true"`
	Meters     metric.MeterProvider     `optional:"true"`
	SDKTracers *sdktrace.TracerProvider `optional:"true"`
	SDKMeters  *sdkmetric.MeterProvider `optional:"true"`
}

func (p providers) attach() func(*factory.Factory) {
	if p.Tracers == nil && p.SDKTracers != nil {
		p.Tracers = p.SDKTracers
	}
	if p.Meters == nil && p.SDKMeters != nil {
		p.Meters = p.SDKMeters
	}
	return func(f *factory.Factory) {
		if _, err := New(f, WithTracerProvider(p.Tracers), WithMeterProvider(p.Meters)); err != nil {
			otel.Handle(err) // as OpenTelemetry asks: broken telemetry does not stop an app
		}
	}
}
