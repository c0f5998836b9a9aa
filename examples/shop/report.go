package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"go.uber.org/fx"

	"github.com/rediboot/rediboot/modules/collections"
	"github.com/rediboot/rediboot/modules/lock"
)

type report struct {
	Author string         `json:"author"`
	Left   map[string]int `json:"left"`
}

// reporter is the job that only the leader runs.
type reporter struct {
	name   string
	stock  *stock
	latest *collections.Bucket[report]
}

func newReporter(lc fx.Lifecycle, s *stock, locks *lock.Client, c *collections.Client) *reporter {
	r := &reporter{name: fmt.Sprint("pid-", os.Getpid()), stock: s, latest: collections.NewBucket[report](c, "report")}
	ctx, stop := context.WithCancel(context.Background())
	var standing sync.WaitGroup
	lc.Append(fx.StartStopHook(
		func() {
			standing.Go(func() {
				if err := locks.Election("reporter", r.name).Run(ctx, r.lead); ctx.Err() == nil {
					slog.Error("left the election", "cause", err)
				}
			})
		},
		func() { stop(); standing.Wait() },
	))
	return r
}

func (r *reporter) lead(ctx context.Context) error {
	for {
		if err := r.write(ctx); err != nil && ctx.Err() == nil {
			slog.WarnContext(ctx, "report not written", "cause", err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(500 * time.Millisecond):
		}
	}
}

func (r *reporter) write(ctx context.Context) (err error) {
	next := report{Author: r.name, Left: map[string]int{}}
	for id := range readDatabase() {
		if next.Left[id], err = r.stock.getRemainingCount(ctx, id); err != nil {
			return err
		}
	}
	return r.latest.Set(ctx, next)
}
