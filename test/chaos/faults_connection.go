package chaos

import (
	"context"
	"time"
)

// dropConnections silences or closes a master's open connections, those of its replicas too.
func dropConnections(ctx context.Context, t *faultTarget) error {
	pickElement(t.random, t.master.Relay().DropExisting, t.master.Relay().CloseAll)()
	return t.sleepBetween(ctx, 300*time.Millisecond, 1500*time.Millisecond)
}

func dropReplies(ctx context.Context, t *faultTarget) error {
	t.startDroppingReplies(0.2)
	return t.sleepBetween(ctx, time.Second, 2*time.Second)
}

func (t *faultTarget) startDroppingReplies(probability float64) {
	for _, server := range t.deployment.Servers() {
		server.Relay().LoseReplies(probability, t.random.Uint64())
	}
}
