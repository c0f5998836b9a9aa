package autoconfig

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync/atomic"

	"go.uber.org/fx"

	"github.com/rediboot/rediboot/factory"
)

// stopHook closes one instance's factory, or the modules on the app's own factory.
type stopHook struct {
	app *fxApp
	// stopsLast puts the hook after all of the app's stop hooks. Otherwise fx's usual order applies.
	stopsLast bool
	installed bool
	closers   []func(context.Context) error
}

func provideStopHook(instance string, stopsLast bool) fx.Option {
	return fx.Provide(fx.Annotate(func(lc fx.Lifecycle, shutdowner fx.Shutdowner) (*stopHook, error) {
		app, err := findApp(lc, shutdowner)
		return &stopHook{app: app, stopsLast: stopsLast}, err
	}, fx.ResultTags(nameTag(instance))))
}

// addStopHook provides the stop hook of the instance whose connections belong to owner: a factory, or the app's client.
//
// If the app's constructor of owner takes the lifecycle, it may close owner in a hook. The
// modules must release their leases before that, so the hook is installed right after that constructor.
func (p *plan) addStopHook(owner key) {
	if !p.markSeen(keyOf[*stopHook](owner.name)) {
		return
	}
	pr, overridden := p.findOverride(owner, keyOf[*factory.Factory](owner.name))
	ownerHasHooks := overridden && p.dependsOn(pr, keyOf[fx.Lifecycle](""))
	p.stopHooks = append(p.stopHooks, provideStopHook(owner.name, !ownerHasHooks))
	if _, decorated := p.decorated[owner]; !ownerHasHooks || decorated {
		return
	}
	signature := reflect.FuncOf([]reflect.Type{owner.typ, reflect.TypeFor[*stopHook]()}, []reflect.Type{owner.typ}, false)
	decorator := reflect.MakeFunc(signature, func(args []reflect.Value) []reflect.Value {
		hook, _ := reflect.TypeAssert[*stopHook](args[1])
		hook.install()
		return args[:1]
	})
	tag := nameTag(owner.name)
	p.stopHooks = append(p.stopHooks, fx.Decorate(fx.Annotate(decorator.Interface(), fx.ParamTags(tag, tag), fx.ResultTags(tag))))
}

// add registers closer, which must be safe to call more than once.
func (h *stopHook) add(closer func(context.Context) error) {
	h.install()
	h.closers = append(h.closers, closer)
}

// install adds the hook to the lifecycle. It has no OnStart, so fx also runs it after a failed start.
func (h *stopHook) install() {
	if h.installed {
		return
	}
	h.installed = true
	functions := h.app.listStopFunctions()
	index := slices.IndexFunc(functions, func(fn reflect.Value) bool { return !isStopHook(fn) })
	// An instance that was built earlier may be a dependency of this one, so it stops later.
	if index < 0 || !h.stopsLast {
		index = len(functions)
	}
	h.app.insertHook(index, fx.Hook{OnStop: h.run})
}

func (h *stopHook) run(ctx context.Context) error {
	var errs []error
	for _, closer := range slices.Backward(h.closers) {
		errs = append(errs, closer(ctx))
	}
	return errors.Join(errs...)
}

// isStopHook reports whether fn is the run method of a stopHook. All method values of one method share a code pointer.
func isStopHook(fn reflect.Value) bool {
	return fn.Pointer() == reflect.ValueOf(new(stopHook).run).Pointer()
}

// runCleanups runs every stopHook of an app that will not stop normally.
func (a *fxApp) runCleanups() {
	for _, fn := range slices.Backward(a.listStopFunctions()) {
		if run, ok := reflect.TypeAssert[func(context.Context) error](fn); ok && isStopHook(fn) {
			_ = run(context.Background()) // the caller reports the failure that led here
		}
	}
}

// runWithPanicCleanup runs fn, which calls the app's code. If that panics, every factory closes before the panic continues.
func (a *fxApp) runWithPanicCleanup(fn func()) {
	returned := false
	defer func() {
		if !returned {
			a.runCleanups()
		}
	}()
	fn()
	returned = true
}

// startup runs the cleanups after a start that times out. fx rolls back with the
// start's own context, so it then runs no stop hook.
type startup struct {
	app      *fxApp
	finished atomic.Bool
}

// newStartup appends the app's first start hook.
func newStartup(lc fx.Lifecycle, shutdowner fx.Shutdowner) (*startup, error) {
	app, err := findApp(lc, shutdowner)
	s := &startup{app: app}
	lc.Append(fx.StartHook(func(ctx context.Context) {
		context.AfterFunc(ctx, func() {
			if !s.finished.Load() {
				app.runCleanups()
			}
		})
	}))
	return s, err
}

func (s *startup) appendLastHook(lc fx.Lifecycle) {
	lc.Append(fx.StartHook(func() { s.finished.Store(true) }))
}
