package telemetry

import (
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/rediboot/rediboot/factory"
)

// instruments are the metrics that are recorded synchronously.
type instruments struct {
	commandDuration, dialDuration, batchDuration, operationDuration metric.Float64Histogram
	batchSize                                                       metric.Int64Histogram
	eventCount                                                      metric.Int64Counter
}

func (m *instruments) init(meter metric.Meter) error {
	var errs [6]error
	newDurationHistogram := func(name, description string) (metric.Float64Histogram, error) {
		// The SDK's default buckets are meant for milliseconds, and start at 5.
		return meter.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"),
			metric.WithExplicitBucketBoundaries(.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30))
	}
	m.commandDuration, errs[0] = newDurationHistogram("db.client.operation.duration", "Duration of a command, pipeline or transaction, with its retries.")
	m.dialDuration, errs[1] = newDurationHistogram("db.client.connection.create_time", "Time taken to open a socket.")
	m.batchDuration, errs[2] = newDurationHistogram("rediboot.batch.duration", "Round trip of commands that were sent together.")
	m.operationDuration, errs[3] = newDurationHistogram("rediboot.operation.duration", "Duration of a module's operation, with its waiting.")
	m.batchSize, errs[4] = meter.Int64Histogram("rediboot.batch.size",
		metric.WithDescription("Commands that were sent together."), metric.WithUnit("{command}"),
		metric.WithExplicitBucketBoundaries(1, 2, 4, 8, 16, 32, 64, 128, 256, 512))
	m.eventCount, errs[5] = meter.Int64Counter("rediboot.events",
		metric.WithDescription("Events such as a lost lock, a dropped message or a retry."), metric.WithUnit("{event}"))
	return errors.Join(errs[:]...)
}

// observePools reads the nodes at each collection, so it follows the topology.
func observePools(meter metric.Meter, f *factory.Factory, common []attribute.KeyValue) (metric.Registration, error) {
	var errs []error
	var all []metric.Observable
	add := func(instrument metric.Int64Observable, err error) metric.Int64Observable {
		all, errs = append(all, instrument), append(errs, err)
		return instrument
	}
	newUpDownCounter := func(name, unit, description string) metric.Int64Observable {
		return add(meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description)))
	}
	newCounter := func(name, unit, description string) metric.Int64Observable {
		return add(meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(description)))
	}
	count := newUpDownCounter("db.client.connection.count", "{connection}", "Pooled connections, by state.")
	limit := newUpDownCounter("db.client.connection.max", "{connection}", "The most connections that the pool may open.")
	pending := newUpDownCounter("db.client.connection.pending_requests", "{request}", "Callers that wait for a connection.")
	timeouts := newCounter("db.client.connection.timeouts", "{timeout}", "Callers that got no connection in time.")
	waits := newCounter("rediboot.pool.waits", "{wait}", "Callers that had to wait for a connection.")
	connected := newUpDownCounter("rediboot.node.connected", "{node}", "1 while the node can be reached, else 0.")
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}

	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for _, node := range f.Nodes() {
			withAttributes := func(more ...attribute.KeyValue) metric.ObserveOption {
				return metric.WithAttributes(slices.Concat(common, append(more, semconv.DBClientConnectionPoolName(node.Addr)))...)
			}
			pool := withAttributes()
			o.ObserveInt64(count, int64(node.Pool.Active), withAttributes(semconv.DBClientConnectionStateUsed))
			o.ObserveInt64(count, int64(node.Pool.Idle), withAttributes(semconv.DBClientConnectionStateIdle))
			if node.Pool.MaxActive >= 0 {
				o.ObserveInt64(limit, int64(node.Pool.MaxActive), pool)
			}
			o.ObserveInt64(pending, int64(node.Pool.Waiting), pool)
			o.ObserveInt64(timeouts, node.Pool.Exhaustions, pool)
			o.ObserveInt64(waits, node.Pool.Waits, pool)
			var up int64
			if node.State == factory.Connected {
				up = 1
			}
			o.ObserveInt64(connected, up, pool)
		}
		return nil
	}, all...)
}
