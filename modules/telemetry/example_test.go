package telemetry_test

import (
	"context"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/embedded"
	"github.com/rediboot/rediboot/modules/telemetry"
)

func ExampleNew() {
	ctx := context.Background()
	f, err := factory.New(nil, factory.WithCustomizer(embedded.Use, func(c *factory.Config) { c.Embedded = true }))
	if err != nil {
		log.Fatal(err)
	}
	spans := tracetest.NewInMemoryExporter()
	if _, err := telemetry.New(f, telemetry.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSyncer(spans)))); err != nil {
		log.Fatal(err)
	}

	f.Client().Set(ctx, "greeting", "hello", 0)
	f.Client().LPop(ctx, "greeting")
	for _, span := range spans.GetSpans() {
		fmt.Printf("%s %q\n", span.Name, span.Status.Description)
	}
	fmt.Println(f.Close(ctx))
	// Output:
	// SET ""
	// LPOP "WRONGTYPE"
	// <nil>
}
