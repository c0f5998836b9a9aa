package telemetry

import (
	"context"
	"net"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
)

// hook is used instead of redisotel's, which records the text of errors, and
// Redis quotes a command's arguments in some of them.
type hook struct{ *Client }

// unknownCommand stands for a name that may be data, as in Do(ctx, "SET key value").
const unknownCommand = "UNKNOWN"

func getCommandName(cmd redis.Cmder) string {
	name := cmd.Name()
	if name == "" || len(name) > 32 || strings.ContainsFunc(name, func(r rune) bool { return (r < 'a' || r > 'z') && r != '.' && r != '_' }) {
		return unknownCommand
	}
	return strings.ToUpper(name)
}

func (h hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		name, start := getCommandName(cmd), time.Now()
		ctx, span := h.tracer.Start(ctx, name, h.commands.get(name, "").span...)
		err := next(ctx, cmd)
		kind := getErrorType(err)
		if kind == "ERR" && strings.HasPrefix(err.Error(), "ERR unknown command") {
			name = unknownCommand
			span.SetName(name)
			span.SetAttributes(semconv.DBOperationName(name))
		}
		h.commandDuration.Record(ctx, time.Since(start).Seconds(), h.commands.get(name, kind).record...)
		endSpan(span, kind)
		return err
	}
}

func (h hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		name, size, start := "PIPELINE", len(cmds), time.Now()
		if size >= 2 && cmds[0].Name() == "multi" && cmds[size-1].Name() == "exec" {
			name, size = "MULTI", size-2
		}
		ctx, span := h.tracer.Start(ctx, name, h.commands.get(name, "").span...)
		span.SetAttributes(semconv.DBOperationBatchSize(size))
		err := next(ctx, cmds)
		kind := getErrorType(err)
		for i := 0; err != nil && kind == "" && i < len(cmds); i++ { // a missing key can hide a later failure
			kind = getErrorType(cmds[i].Err())
		}
		h.commandDuration.Record(ctx, time.Since(start).Seconds(), h.commands.get(name, kind).record...)
		endSpan(span, kind)
		return err
	}
}

func (h hook) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		start := time.Now()
		conn, err := next(ctx, network, addr)
		h.dialDuration.Record(ctx, time.Since(start).Seconds(), h.nodes.get(addr, getErrorType(err)).record...)
		return conn, err
	}
}

func endSpan(span trace.Span, errorType string) {
	if errorType != "" {
		span.SetAttributes(semconv.ErrorTypeKey.String(errorType))
		span.SetStatus(codes.Error, errorType)
	}
	span.End()
}
