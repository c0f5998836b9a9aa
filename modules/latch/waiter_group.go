package latch

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/rediboot/rediboot/sdk"
)

const (
	// expiryTolerance allows for a server clock that moves in steps.
	expiryTolerance = 100 * time.Millisecond
	// unsynced is the message count of a group that may still receive an older generation's message.
	unsynced = math.MaxInt64
)

// waiterGroup is the waiters that one read found in a generation together. The
// watch's mutex guards it. The holder of the watch's readSemaphore may read lastState without it.
type waiterGroup struct {
	ctx         context.Context // ends with the generation
	cancel      context.CancelFunc
	err         error
	waiterCount int
	syncStarted bool
	lastState   state // its count is 0 before the first read
	// zeroMessageCount is how many "0" messages cannot have ended its generation.
	zeroMessageCount int64
}

func newWaiterGroup() *waiterGroup {
	g := &waiterGroup{zeroMessageCount: unsynced}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g
}

func (g *waiterGroup) hasEnded() bool { return g.ctx.Err() != nil }

func (g *waiterGroup) end(err error) {
	if !g.hasEnded() {
		g.err = err
		g.cancel()
	}
}

// updateGroups reads the latch and ends the groups whose generation is over.
func (w *watch) updateGroups(ctx context.Context, l *Latch) error {
	w.mu.Lock()
	if w.joining != nil {
		w.groups, w.joining = append(w.groups, w.joining), nil
	}
	w.groups = slices.DeleteFunc(w.groups, func(g *waiterGroup) bool { return g.hasEnded() || g.waiterCount == 0 })
	groups, zeroMessageCount := slices.Clone(w.groups), w.zeroMessageCount
	w.mu.Unlock()

	if err := w.syncNewGroups(ctx, l, groups); err != nil {
		return err
	}
	current, err := l.read(ctx)
	if err != nil {
		return err
	}

	w.mu.Lock()
	unconfirmedGroups := slices.DeleteFunc(groups, func(g *waiterGroup) bool {
		return !g.applyState(current, g.zeroMessageCount < zeroMessageCount)
	})
	w.mu.Unlock()
	if len(unconfirmedGroups) == 0 {
		return nil
	}

	// Redisson writes no generation id, so the message is the only sign of a
	// generation that it ended and began again.
	inOtherDatabase, err := l.existsInOtherDatabase(ctx)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, g := range unconfirmedGroups {
		if g.zeroMessageCount = zeroMessageCount; !inOtherDatabase {
			g.end(nil)
		}
	}
	return nil
}

// syncNewGroups has the messages that were published so far count as those of older generations.
func (w *watch) syncNewGroups(ctx context.Context, l *Latch, groups []*waiterGroup) error {
	newGroups := slices.DeleteFunc(slices.Clone(groups), func(g *waiterGroup) bool { return g.syncStarted })
	if len(newGroups) == 0 {
		return nil
	}
	err := l.client.runtime.SyncChannel(ctx, sdk.Channel{Name: l.channel, Kind: sdk.SignalChannel}, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, g := range newGroups {
			g.zeroMessageCount = w.zeroMessageCount
		}
	})
	for _, g := range newGroups {
		g.syncStarted = err == nil
	}
	return err
}

// applyState ends the group if current shows that its generation is over. It reports
// whether a "0" message remains that the stored state does not explain.
func (g *waiterGroup) applyState(current state, receivedZero bool) (unconfirmed bool) {
	previous := g.lastState
	isFirstRead := previous.count == 0
	switch {
	case current.count == 0, !isFirstRead && current.generationID != "" && current.generationID != previous.generationID:
		if previous.isTimed() && !receivedZero && !current.hasReachedZero() && time.Until(previous.expiryTime) < expiryTolerance {
			g.end(ErrExpired)
		} else {
			g.end(nil)
		}
	case receivedZero && !isFirstRead && current.count > previous.count:
		g.end(nil)
	default:
		if !isFirstRead && current.generationID == "" {
			current.generationID = previous.generationID
		}
		g.lastState = current
		return receivedZero
	}
	return false
}
