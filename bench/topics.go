package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/rediboot/rediboot/modules/pubsub"
)

// burstSize is the number of messages that are published before all listeners must have received them, so that no peer drops any.
const burstSize = 1000

// newFanOutRow counts deliveries. Every subject has the same publisher, and every listener its own goroutine.
func newFanOutRow(listeners int) row {
	return row{name: fmt.Sprintf("Deliveries, one topic, %d listeners", listeners), subjects: func(d *deployment) (all []subject) {
		publisher := d.newGoRedis(1)
		addSubject := func(name string, subscribe func(channel string, handlers []func())) {
			channel := fmt.Sprint("topic:", len(all))
			var pending sync.WaitGroup
			handlers := make([]func(), listeners)
			for i := range handlers {
				messageCount := 0
				handlers[i] = func() {
					if messageCount++; messageCount%burstSize == 0 {
						pending.Done()
					}
				}
			}
			subscribe(channel, handlers)
			all = append(all, subject{name: name, measure: func(duration time.Duration) result {
				r := load{callers: 1, sampleInterval: 1}.run(name, func(context.Context, int, int) error {
					pending.Add(listeners)
					defer pending.Wait()
					_, err := publisher.Pipelined(background, func(p redis.Pipeliner) error {
						for range burstSize {
							p.Publish(background, channel, "0123456789abcdef")
						}
						return nil
					})
					return err
				}, duration)
				deliveries := float64(burstSize * listeners)
				return result{Rate: r.Rate * deliveries, Allocs: r.Allocs / deliveries}
			}})
		}

		addSubject(productName, func(channel string, handlers []func()) {
			topic := pubsub.NewTopic[string](d.startApp().Topics, channel)
			for _, handle := range handlers {
				must(topic.Subscribe(background, func(context.Context, string) { handle() }))
			}
		})
		addSubject("go-redis", d.subscribeGoRedis)
		addSubject("rueidis", d.subscribeRueidis)
		return all
	}}
}

// subscribeGoRedis shares one subscription through Go channels, which is faster than a socket for each listener.
func (d *deployment) subscribeGoRedis(channel string, handlers []func()) {
	sub := d.newGoRedis(1).Subscribe(background, channel)
	must(sub.Receive(background))
	var running sync.WaitGroup
	d.addCloser(func() { _ = sub.Close(); running.Wait() })
	queues := make([]chan string, len(handlers))
	for i, handle := range handlers {
		queues[i] = make(chan string, burstSize)
		running.Go(func() {
			for range queues[i] {
				handle()
			}
		})
	}
	running.Go(func() {
		for message := range sub.Channel(redis.WithChannelSize(burstSize)) {
			for _, queue := range queues {
				queue <- message.Payload
			}
		}
		for _, queue := range queues {
			close(queue)
		}
	})
}

func (d *deployment) subscribeRueidis(channel string, handlers []func()) {
	option := d.getRueidisOption()
	option.PipelineMultiplex = -1
	client := must(rueidis.NewClient(option))
	var running sync.WaitGroup
	d.addCloser(func() { client.Close(); running.Wait() })
	for _, handle := range handlers {
		subscribed := make(chan struct{})
		confirm := sync.OnceFunc(func() { close(subscribed) })
		ctx := rueidis.WithOnSubscriptionHook(background, func(rueidis.PubSubSubscription) { confirm() })
		running.Go(func() {
			_ = client.Receive(ctx, client.B().Subscribe().Channel(channel).Build(), func(rueidis.PubSubMessage) { handle() })
		})
		<-subscribed
	}
}
