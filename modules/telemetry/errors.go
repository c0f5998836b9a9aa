package telemetry

import (
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/factory"
)

// getErrorType returns a word from a fixed list, never the error's own text. It is empty for success.
func getErrorType(err error) string {
	if err == nil || errors.Is(err, redis.Nil) {
		return ""
	}
	for _, kind := range []struct {
		err  error
		name string
	}{
		{factory.ErrOutcomeUnknown, "outcome_unknown"},
		{factory.ErrPoolExhausted, "pool_exhausted"},
		{factory.ErrClosed, "closed"},
		{factory.ErrDenied, "denied"},
		{factory.ErrTimeout, "timeout"},
		{context.DeadlineExceeded, "timeout"},
		{context.Canceled, "canceled"},
		{factory.ErrUnavailable, "unavailable"},
		{factory.ErrUnacknowledged, "unacknowledged"},
		{factory.ErrCrossSlot, "CROSSSLOT"},
		{factory.ErrWrongType, "WRONGTYPE"},
		{redis.TxFailedErr, "conflict"},
	} {
		if errors.Is(err, kind.err) {
			return kind.name
		}
	}
	if reply, ok := errors.AsType[redis.Error](err); ok {
		// A script can reply with any word, so only the server's own are kept.
		switch code, _, _ := strings.Cut(reply.Error(), " "); code {
		case "WRONGTYPE", "NOSCRIPT", "NOPERM", "NOAUTH", "WRONGPASS", "OOM", "BUSY", "BUSYKEY", "BUSYGROUP", "NOGROUP",
			"READONLY", "LOADING", "MISCONF", "NOREPLICAS", "MASTERDOWN", "EXECABORT", "CLUSTERDOWN", "CROSSSLOT", "TRYAGAIN", "MOVED", "ASK":
			return code
		default:
			return "ERR"
		}
	}
	return "_OTHER"
}
