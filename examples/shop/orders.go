package main

import (
	"context"
	"log/slog"
	"sync/atomic"

	"go.uber.org/fx"

	"github.com/rediboot/rediboot/modules/pubsub"
)

type order struct {
	Product string `json:"product"`
	Serial  int    `json:"serial"`
}

type orders struct {
	catalog *catalog
	stock   *stock
	placed  *pubsub.Topic[order]
	// receivedCount counts the orders of all processes.
	receivedCount atomic.Int64
}

func newOrders(lc fx.Lifecycle, c *catalog, s *stock, topics *pubsub.Client) *orders {
	o := &orders{catalog: c, stock: s, placed: pubsub.NewTopic[order](topics, "orders")}
	lc.Append(fx.StartHook(func(ctx context.Context) error {
		_, err := o.placed.Subscribe(ctx, func(context.Context, order) { o.receivedCount.Add(1) })
		return err
	}))
	return o
}

func (o *orders) placeOrder(ctx context.Context, id string) (order, error) {
	if _, err := o.catalog.findProduct(ctx, id); err != nil {
		return order{}, err
	}
	serial, err := o.stock.sellUnit(ctx, id)
	if err != nil {
		return order{}, err
	}
	placed := order{Product: id, Serial: serial}
	if err := o.placed.Publish(ctx, placed); err != nil {
		slog.WarnContext(ctx, "order not announced", "cause", err) // the sale stands
	}
	return placed, nil
}
