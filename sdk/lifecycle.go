package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rediboot/rediboot/factory"
)

const (
	// holderTimeout is how long Close waits for holders outside RunAndRelease to release their leases.
	holderTimeout = time.Second
	// minCleanupTimeout is the least time that a cleanup gets.
	minCleanupTimeout = 3 * time.Second
)

// lifecycle is the part of a Runtime that starts and stops its goroutines.
type lifecycle struct {
	ctx           context.Context // ends when Close begins
	cancel        context.CancelFunc
	cleanupCtx    context.Context // ends when Close stops waiting
	cancelCleanup context.CancelFunc
	unregister    func()

	pendingCount atomic.Int64  // tasks, cleanups and acquires
	taskCount    atomic.Int64  // tasks alone
	runningCount atomic.Int64  // functions inside RunAndRelease
	progress     chan struct{} // tells Close that a count has fallen or a lease is released

	closeMu    sync.Mutex // orders Close with new tasks and hooks
	closeHooks []func(context.Context) error
	closed     chan struct{}
}

func (rt *Runtime) initLifecycle() {
	rt.ctx, rt.cancel = context.WithCancel(context.Background())
	rt.cleanupCtx, rt.cancelCleanup = context.WithCancel(context.Background())
	rt.progress, rt.closed = make(chan struct{}, 1), make(chan struct{})
	rt.closeMu.Lock()
	defer rt.closeMu.Unlock()
	rt.unregister = rt.router.OnClose(rt.Close)
}

// Context returns a context that ends when [Runtime.Close] begins.
func (rt *Runtime) Context() context.Context { return rt.ctx }

// CheckOpen returns factory.ErrClosed once [Runtime.Close] has begun. Commands
// still run after that, so that a module can finish its work.
func (rt *Runtime) CheckOpen() error {
	if rt.ctx.Err() != nil {
		return factory.ErrClosed
	}
	return nil
}

// StartTask runs task on a new goroutine, with a context that ends when Close
// begins. Close waits for it. StartTask returns factory.ErrClosed if Close has begun.
func (rt *Runtime) StartTask(task func(context.Context)) error {
	rt.taskCount.Add(1)
	started := rt.startGoroutine(rt.ctx, func(ctx context.Context) {
		defer rt.taskCount.Add(-1)
		task(ctx)
	})
	if !started {
		rt.taskCount.Add(-1)
		return factory.ErrClosed
	}
	return nil
}

// StartTaskAfter calls StartTask after delay, unless Close begins first. It needs no goroutine until then.
func (rt *Runtime) StartTaskAfter(delay time.Duration, task func(context.Context)) {
	ctx, cancel := context.WithTimeout(rt.ctx, delay)
	context.AfterFunc(ctx, func() {
		cancel()
		_ = rt.StartTask(task) // it fails if Close ended the delay
	})
}

// StartCleanup is StartTask for work that must outlive its caller and the start of
// Close, such as a release. Its context ends after one lease, at least 3 s, or when
// Close stops waiting. After that, cleanup is not run. done is closed in either case.
func (rt *Runtime) StartCleanup(cleanup func(context.Context)) (done <-chan struct{}) {
	finished := make(chan struct{})
	started := rt.startGoroutine(rt.cleanupCtx, func(ctx context.Context) {
		defer close(finished)
		ctx, cancel := context.WithTimeout(ctx, max(rt.options.leases.Lease, minCleanupTimeout))
		defer cancel()
		cleanup(ctx)
	})
	if !started {
		close(finished)
	}
	return finished
}

func (rt *Runtime) startGoroutine(ctx context.Context, task func(context.Context)) bool {
	rt.closeMu.Lock()
	defer rt.closeMu.Unlock()
	if ctx.Err() != nil {
		return false
	}
	rt.pendingCount.Add(1)
	go func() {
		defer rt.decrement(&rt.pendingCount)
		task(ctx)
	}()
	return true
}

func (rt *Runtime) decrement(count *atomic.Int64) {
	count.Add(-1)
	rt.reportProgress()
}

func (rt *Runtime) reportProgress() {
	if rt.ctx.Err() != nil {
		signal(rt.progress)
	}
}

// OnClose registers a hook for [Runtime.Close]. Hooks run newest first, while
// connections still work and leases are still renewed.
func (rt *Runtime) OnClose(hook func(context.Context) error) {
	rt.closeMu.Lock()
	defer rt.closeMu.Unlock()
	rt.closeHooks = append(rt.closeHooks, hook)
}

// Close ends the Runtime's context, fails its waiters with factory.ErrClosed and
// runs the OnClose hooks. It then ends every lease's context, with a cause that is
// both its type's ErrLost and factory.ErrClosed, and waits for the holders to release:
// half of its time for functions inside [Runtime.RunAndRelease], and 1 s for others.
// A lease that is still held is left to expire. Last, it waits for tasks and cleanups.
//
// Close returns by the deadline of ctx, or else within redis.shutdown-timeout, with an
// error if a task is still running. It can be repeated.
func (rt *Runtime) Close(ctx context.Context) error {
	timeout := cmp.Or(max(rt.router.Config().ShutdownTimeout, 0), rt.options.leases.Lease)
	if deadline, ok := ctx.Deadline(); ok {
		timeout = time.Until(deadline)
	}
	// The last fifth is for canceled tasks to return.
	drainCtx, cancel := context.WithTimeout(ctx, timeout*4/5)
	defer cancel()
	deadline := time.Now().Add(timeout)

	rt.closeMu.Lock()
	repeated, hooks := rt.ctx.Err() != nil, rt.closeHooks
	rt.cancel()
	rt.closeMu.Unlock()
	if repeated {
		select {
		case <-rt.closed:
		case <-drainCtx.Done():
		}
		return nil
	}
	defer close(rt.closed)
	defer rt.unregister()

	rt.wakeAllWaiters()
	var errs []error
	for _, hook := range slices.Backward(hooks) {
		errs = append(errs, hook(drainCtx))
	}
	rt.drainLeases(drainCtx, timeout/2)

	isIdle := func() bool { return rt.pendingCount.Load() == 0 }
	rt.waitForProgress(drainCtx, timeout, isIdle)
	rt.closeMu.Lock()
	rt.cancelCleanup()
	rt.closeMu.Unlock()
	rt.waitForProgress(ctx, time.Until(deadline), isIdle)
	if count := rt.taskCount.Load(); count > 0 {
		errs = append(errs, fmt.Errorf("sdk: %d tasks are still running: %w", count, cmp.Or(ctx.Err(), context.DeadlineExceeded)))
	}
	return errors.Join(errs...)
}

// drainLeases tells the holders that their leases have ended, and waits up to timeout for them to release.
func (rt *Runtime) drainLeases(ctx context.Context, timeout time.Duration) {
	start := time.Now()
	for _, c := range rt.listClaims() {
		_ = c.state.End(c.leaseType.errClosed) // an earlier cause stands
		if c.leaseType.config.ReleaseOnClose {
			rt.StartCleanup(func(ctx context.Context) { _ = c.release(ctx) })
		}
	}
	rt.waitForProgress(ctx, min(holderTimeout, timeout), func() bool { return rt.countClaims() == 0 })
	rt.waitForProgress(ctx, timeout-time.Since(start), func() bool { return rt.runningCount.Load() == 0 })
	if count := rt.countClaims(); count > 0 {
		rt.Logger().Warn("redis leases were still held at shutdown, and are left to expire", "count", count)
	}
}

func (rt *Runtime) waitForProgress(ctx context.Context, timeout time.Duration, isDone func() bool) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for !isDone() && ctx.Err() == nil {
		select {
		case <-rt.progress:
		case <-ctx.Done():
		}
	}
}

// signal fills a channel of capacity 1, unless it is full or nil.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
