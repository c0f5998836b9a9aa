package router

import (
	"context"
	"runtime/debug"
	"time"
)

// Observer receives what telemetry needs, and never a name or a value. Any field may be nil.
// None may block. A panic in one is logged.
type Observer struct {
	// Start is called as a module's operation begins, such as "lock.acquire". end gets its result.
	Start func(ctx context.Context, operation string) (_ context.Context, end func(error))
	// Count adds n to the counter of an event, such as "lock.lost".
	Count func(event string, n int64)
	// OnBatch is called when the node at addr has answered the commands of one pipelined write.
	OnBatch func(addr string, commandCount int, roundTrip time.Duration)
}

// SetObserver replaces the observer, also on a router that is in use.
func (r *Router) SetObserver(o Observer) { r.observer.Store(&o) }

func (r *Router) reportBatch(addr string, commandCount int, roundTrip time.Duration) {
	if onBatch := r.observer.Load().OnBatch; onBatch != nil {
		defer r.LogPanic("Observer.OnBatch")
		onBatch(addr, commandCount, roundTrip)
	}
}

// Observe reports an operation. Call end with its result.
func (r *Router) Observe(ctx context.Context, operation string) (operationCtx context.Context, end func(error)) {
	operationCtx, end = ctx, func(error) {}
	start := r.observer.Load().Start
	if start == nil {
		return operationCtx, end
	}
	defer r.LogPanic("Observer.Start")
	operationCtx, observerEnd := start(ctx, operation)
	return operationCtx, func(err error) {
		defer r.LogPanic("Observer.Start")
		observerEnd(err)
	}
}

// Count reports n events.
func (r *Router) Count(event string, n int64) {
	if count := r.observer.Load().Count; count != nil {
		defer r.LogPanic("Observer.Count")
		count(event, n)
	}
}

// LogPanic recovers and logs a panic in the named callback of the application. Defer it directly.
func (r *Router) LogPanic(callback string) {
	if value := recover(); value != nil {
		r.Logger().Error("panic in a redis callback", "callback", callback, "panic", value, "stack", string(debug.Stack()))
	}
}
