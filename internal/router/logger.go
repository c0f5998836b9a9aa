package router

import (
	"context"
	"log/slog"

	"github.com/rediboot/rediboot/internal/rediserr"
)

// recoveringHandler drops a record if the application's handler panics, because most are logged by background goroutines.
type recoveringHandler struct{ handler slog.Handler }

func (h recoveringHandler) Enabled(ctx context.Context, level slog.Level) bool {
	defer rediserr.RecoverPanic(new(error))
	return h.handler.Enabled(ctx, level)
}

func (h recoveringHandler) Handle(ctx context.Context, record slog.Record) (err error) {
	defer rediserr.RecoverPanic(&err)
	return h.handler.Handle(ctx, record)
}

func (h recoveringHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return recoveringHandler{h.handler.WithAttrs(attrs)}
}

func (h recoveringHandler) WithGroup(name string) slog.Handler {
	return recoveringHandler{h.handler.WithGroup(name)}
}
