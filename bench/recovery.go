package main

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rediboot/rediboot/modules/pubsub"
)

// newRecoveryRow kills the master under load, and times from the moment that its replica
// says it is a master until a write has succeeded and a message has been delivered.
func newRecoveryRow() row {
	return row{name: "Promotion to commands and subscriptions back", ranksByDelay: true, subjects: func(d *deployment) []subject {
		const key = "recovery"
		a, servers := d.startApp(), d.servers
		topic := pubsub.NewTopic[time.Time](a.Topics, key)
		var sentAt atomic.Pointer[time.Time] // of the last message that arrived
		sentAt.Store(new(time.Time))
		must(topic.Subscribe(background, func(_ context.Context, sent time.Time) { sentAt.Store(&sent) }))

		return []subject{{name: productName, measure: func(time.Duration) result {
			ctx, stop := context.WithCancel(background)
			var callers sync.WaitGroup
			for range 8 {
				callers.Go(func() {
					for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
						if a.Client.Incr(ctx, key).Err() == nil {
							_ = topic.Publish(ctx, time.Now()) // a later one gets through
						}
					}
				})
			}
			time.Sleep(200 * time.Millisecond)
			replica := servers.Replicas(key)[0]
			servers.Master(key).Kill()
			for !strings.Contains(replica.Client().Info(background, "replication").Val(), "role:master") {
				time.Sleep(2 * time.Millisecond)
			}
			promoted := time.Now()
			for sentAt.Load().Before(promoted) {
				time.Sleep(time.Millisecond)
			}
			elapsed := time.Since(promoted)

			stop()
			callers.Wait()
			check(servers.Heal(background))
			return result{Delay: elapsed}
		}}}
	}}
}
