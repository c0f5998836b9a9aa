package telemetry

import (
	"slices"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
)

// maxLabels bounds a cache, since node addresses come and go.
const maxLabels = 2000

// labels caches attribute sets, which cost more to build than to record.
type labels struct {
	key    attribute.Key
	common []attribute.KeyValue

	mu    sync.RWMutex
	known map[labelID]*label
}

type labelID struct{ value, errorType string }

// label is one attribute set, in the forms that the API takes.
type label struct {
	span   []trace.SpanStartOption
	record []metric.RecordOption
	add    []metric.AddOption
}

func newLabels(key attribute.Key, common []attribute.KeyValue) *labels {
	return &labels{key: key, common: slices.Clip(common), known: map[labelID]*label{}}
}

func (l *labels) get(value, errorType string) *label {
	id := labelID{value, errorType}
	l.mu.RLock()
	found := l.known[id]
	l.mu.RUnlock()
	if found != nil {
		return found
	}

	attrs := slices.Concat(l.common, []attribute.KeyValue{l.key.String(value)})
	if errorType != "" {
		attrs = append(attrs, semconv.ErrorTypeKey.String(errorType))
	}
	set := metric.WithAttributes(attrs...)
	found = &label{
		span:   []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attrs...)},
		record: []metric.RecordOption{set},
		add:    []metric.AddOption{set},
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.known) >= maxLabels {
		clear(l.known)
	}
	l.known[id] = found
	return found
}
