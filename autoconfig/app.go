package autoconfig

import (
	"context"
	"errors"
	"log/slog"

	"go.uber.org/dig"
	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"
)

// New is fx.New with conditions and back-off.
//
// Unless opts has an fx.WithLogger, fx's own events go to the app's
// *slog.Logger, or the default one, at debug level. If the app cannot be built,
// its Err is a short [Failure] that wraps the cause. If it cannot be built or
// started, its Run prints why on standard error before it exits.
func New(opts ...fx.Option) *fx.App {
	p := newPlan(opts)
	var running *fxApp
	firstInvokes := []any{func(s *startup) { running = s.app }}
	if !p.hasLogger {
		logger := &debugLogger{}
		p.root = append(p.root, fx.WithLogger(func() fxevent.Logger { return logger }))
		firstInvokes = append(firstInvokes, logger.attach)
	}
	var app *fx.App
	defer func() {
		// An invoke may have connected before another one failed or panicked.
		if running != nil && (app == nil || app.Err() != nil) {
			running.runCleanups()
		}
	}()
	app = fx.New(fx.Module("autoconfig", fx.Invoke(firstInvokes...)), p.options())
	if graph := dig.Error(nil); errors.As(app.Err(), &graph) {
		// An App's error cannot be replaced, but nothing has started, so the App can.
		return fx.New(newErrorOption(explainError(app.Err())))
	}
	return app
}

// Options applies conditions and back-off to opts, for fxtest.New and for apps
// that call fx.New themselves. It sees only opts, so pass it all of the app's.
func Options(opts ...fx.Option) fx.Option { return planned{newPlan(opts).options(), opts} }

// planned keeps the options as they were listed, so that an outer New or Options plans them with its own.
type planned struct {
	fx.Option
	listed []fx.Option
}

// newErrorOption returns the options of an app that fails with err and builds nothing.
func newErrorOption(err error) fx.Option {
	return fx.Options(fx.Error(err), fx.WithLogger(func() fxevent.Logger {
		return printFailures(fxevent.NopLogger)
	}))
}

type loggerParams struct {
	fx.In

	Logger *slog.Logger `optional:"true"`
}

func (p loggerParams) logger() *slog.Logger {
	if p.Logger == nil {
		return slog.Default()
	}
	return p.Logger
}

// debugLogger keeps fx's events at debug level, except for a failed stop, whose error Run discards.
// It gets the app's logger from an invoke, because fx prints its whole graph if a WithLogger fails.
type debugLogger struct {
	events         *fxevent.SlogLogger
	bufferedEvents []fxevent.Event
}

func (q *debugLogger) attach(p loggerParams) {
	q.events = &fxevent.SlogLogger{Logger: p.logger()}
	q.events.UseLogLevel(slog.LevelDebug)
	q.events.UseErrorLevel(slog.LevelDebug)
	for _, e := range q.bufferedEvents {
		q.LogEvent(e)
	}
	q.bufferedEvents = nil
}

func (q *debugLogger) LogEvent(e fxevent.Event) {
	if q.events == nil {
		q.bufferedEvents = append(q.bufferedEvents, e)
		return
	}
	log := q.events.Logger
	if log.Enabled(context.Background(), slog.LevelDebug) { // formatting an event is costly
		q.events.LogEvent(e)
	}
	if stopped, ok := e.(*fxevent.Stopped); ok && stopped.Err != nil {
		log.Error("the application did not stop cleanly", "error", stopped.Err)
	}
}

type eventFunc func(fxevent.Event)

func (f eventFunc) LogEvent(e fxevent.Event) { f(e) }
