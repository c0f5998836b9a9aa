package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.uber.org/fx"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/collections"
)

// newMetrics provides the MeterProvider that telemetry.Module reports to.
func newMetrics() (metric.MeterProvider, *prometheus.Registry, error) {
	registry := prometheus.NewRegistry()
	reader, err := exporter.New(exporter.WithRegisterer(registry))
	if err != nil {
		return nil, nil, err
	}
	return sdk.NewMeterProvider(sdk.WithReader(reader)), registry, nil
}

func serve(lc fx.Lifecycle, c config, f *factory.Factory, metrics *prometheus.Registry, products *catalog, o *orders, r *reporter) {
	type status struct {
		report
		OrdersReceived int64 `json:"ordersReceived"`
	}
	mux := http.NewServeMux()
	mux.Handle("GET /products/{id}", newHandler(products.findProduct))
	mux.Handle("POST /products/{id}/orders", newHandler(o.placeOrder))
	mux.Handle("GET /report", newHandler(func(ctx context.Context, _ string) (status, error) {
		latest, err := r.latest.Get(ctx)
		return status{latest, o.receivedCount.Load()}, err
	}))
	mux.Handle("GET /health", f.HealthHandler())
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))

	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	lc.Append(fx.StartStopHook(func() error {
		listener, err := net.Listen("tcp", c.Listen)
		if err == nil {
			fmt.Printf("shop on %s redis at http://%s\n", f.Mode(), listener.Addr())
			go func() { _ = server.Serve(listener) }() // until Shutdown
		}
		return err
	}, server.Shutdown))
}

func newHandler[T any](fn func(ctx context.Context, id string) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
		defer cancel()
		switch result, err := fn(ctx, r.PathValue("id")); {
		case errors.Is(err, errNoProduct), errors.Is(err, collections.ErrNotFound):
			http.Error(w, err.Error(), http.StatusNotFound)
		case errors.Is(err, errSoldOut):
			http.Error(w, err.Error(), http.StatusConflict)
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(result) // the client has gone
		}
	}
}
