package telemetry

import (
	"context"
	"time"

	"github.com/rediboot/rediboot/factory"
)

// newObserver reports batches and the modules' work, and passes them on to the app's own observer.
func (c *Client) newObserver(own factory.Observer) factory.Observer {
	return factory.Observer{
		Start: func(ctx context.Context, operation string) (context.Context, func(error)) {
			start := time.Now()
			spanCtx, span := c.tracer.Start(ctx, operation, c.operations.get(operation, "").span...)
			ctx, ownEnd := spanCtx, func(error) {}
			if own.Start != nil {
				ctx, ownEnd = own.Start(ctx, operation)
			}
			return ctx, func(err error) {
				ownEnd(err)
				kind := getErrorType(err)
				c.operationDuration.Record(spanCtx, time.Since(start).Seconds(), c.operations.get(operation, kind).record...)
				endSpan(span, kind)
			}
		},
		Count: func(event string, n int64) {
			c.eventCount.Add(context.Background(), n, c.events.get(event, "").add...)
			if own.Count != nil {
				own.Count(event, n)
			}
		},
		OnBatch: func(addr string, commandCount int, roundTrip time.Duration) {
			node := c.nodes.get(addr, "").record
			c.batchSize.Record(context.Background(), int64(commandCount), node...)
			c.batchDuration.Record(context.Background(), roundTrip.Seconds(), node...)
			if own.OnBatch != nil {
				own.OnBatch(addr, commandCount, roundTrip)
			}
		},
	}
}
