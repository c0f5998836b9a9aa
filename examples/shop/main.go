// Command shop is a small HTTP service of which any number of processes can run.
//
//	GET  /products/{id}         a product (desk or lamp), from a cache that resists stampedes
//	POST /products/{id}/orders  sells one unit under a fenced lock, and publishes the order
//	GET  /report                the leader's latest stock report, and the orders this process has received
//	GET  /health, /metrics      for the orchestrator and for Prometheus
package main

import (
	"embed"

	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/modules/collections"
	"github.com/rediboot/rediboot/modules/embedded"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/modules/pubsub"
	"github.com/rediboot/rediboot/modules/telemetry"
	"github.com/rediboot/rediboot/properties"
)

//go:embed application.yml
var files embed.FS

// config is the keys under shop.
type config struct {
	Listen       string
	InitialStock int
	// Replicas must have a sale before it is confirmed.
	Replicas int
}

func main() {
	autoconfig.New(
		autoconfig.Properties(properties.WithFS(files)),
		autoconfig.Redis,
		embedded.Module, lock.Module, pubsub.Module, collections.Module, telemetry.Module,
		autoconfig.Config("shop", config{}),
		fx.Provide(newMetrics, newCatalog, newStock, newOrders, newReporter),
		fx.Invoke(serve),
	).Run()
}
