package latch

import (
	"context"

	"github.com/rediboot/rediboot/sdk"
)

// CountBlockedWaiters returns how many waiters a read has found in a generation of l, once they are subscribed.
func (l *Latch) CountBlockedWaiters() (count int) {
	if !l.HasSubscriber() {
		return 0
	}
	l.client.mu.Lock()
	defer l.client.mu.Unlock()
	w := l.client.watches[l.key]
	if w == nil || len(w.readSemaphore) > 0 {
		return 0
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, g := range w.groups {
		if !g.hasEnded() && g.lastState.count > 0 && g.zeroMessageCount != unsynced {
			count += g.waiterCount
		}
	}
	return count
}

// HasSubscriber reports whether any client listens on the channel of l.
func (l *Latch) HasSubscriber() bool {
	ctx, runtime, subcommand := context.Background(), l.client.runtime, "numsub"
	if command, _ := runtime.GetPublishCommand(ctx); command == "SPUBLISH" {
		subcommand = "shardnumsub"
	}
	reply, _ := runtime.RunCommand(ctx, sdk.Command{Key: l.channel, Args: []any{"pubsub", subcommand, l.channel}, Mode: sdk.ReadOnly}).Slice()
	return len(reply) == 2 && reply[1] != int64(0)
}
