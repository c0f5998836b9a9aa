package telemetry

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/sdk"
)

const scope = "github.com/rediboot/rediboot/modules/telemetry"

// Attributes for which OpenTelemetry has no convention.
const (
	instanceKey  = attribute.Key("rediboot.instance")
	operationKey = attribute.Key("rediboot.operation")
	eventKey     = attribute.Key("rediboot.event")
)

// Option configures [New].
type Option func(*options)

type options struct {
	tracers trace.TracerProvider
	meters  metric.MeterProvider
}

// WithTracerProvider replaces the global provider.
func WithTracerProvider(p trace.TracerProvider) Option { return func(o *options) { o.tracers = p } }

// WithMeterProvider replaces the global provider.
func WithMeterProvider(p metric.MeterProvider) Option { return func(o *options) { o.meters = p } }

// Client is the instrumentation of one factory.
type Client struct {
	tracer trace.Tracer
	instruments
	commands, operations, events, nodes *labels
	unregister                          func() error
}

// New instruments f from now on, and f may be in use already. A second call for
// the same factory returns the first one's result, and its options have no effect.
//
// If f has adopted the app's client, New adds a hook to that client.
func New(f *factory.Factory, opts ...Option) (*Client, error) {
	return sdk.GetShared(f, func() (*Client, error) { return instrument(f, opts) })
}

func instrument(f *factory.Factory, opts []Option) (*Client, error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	if o.tracers == nil {
		o.tracers = otel.GetTracerProvider()
	}
	if o.meters == nil {
		o.meters = otel.GetMeterProvider()
	}

	config := f.Config()
	common := []attribute.KeyValue{semconv.DBSystemNameRedis, semconv.DBNamespace(strconv.Itoa(config.Database))}
	if f.Instance() != "" {
		common = append(common, instanceKey.String(f.Instance()))
	}
	c := &Client{
		tracer:     o.tracers.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)),
		commands:   newLabels(semconv.DBOperationNameKey, append(buildServerAttributes(config), common...)),
		operations: newLabels(operationKey, common),
		events:     newLabels(eventKey, common),
		nodes:      newLabels(semconv.DBClientConnectionPoolNameKey, common),
	}
	meter := o.meters.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL))
	if err := c.init(meter); err != nil {
		return nil, fmt.Errorf("telemetry: %w", err)
	}
	pools, err := observePools(meter, f, common)
	if err != nil {
		return nil, fmt.Errorf("telemetry: %w", err)
	}
	c.unregister = sync.OnceValue(pools.Unregister)

	f.OnClose(c.Close)
	f.SetObserver(c.newObserver(config.Observer))
	f.Client().AddHook(hook{c})
	return c, nil
}

// buildServerAttributes names a single server. In the other modes a hook cannot know which node will answer.
func buildServerAttributes(config factory.Config) []attribute.KeyValue {
	if config.Mode() != properties.ModeStandalone {
		return nil
	}
	host, port, err := net.SplitHostPort(config.Addresses()[0])
	if err != nil {
		return nil // an adopted client's Unix socket
	}
	number, _ := strconv.Atoi(port)
	return []attribute.KeyValue{semconv.ServerAddress(host), semconv.ServerPort(number)}
}

// Close stops reporting the pools. Closing the factory calls it.
func (c *Client) Close(context.Context) error { return c.unregister() }
