package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/timeutil"
)

const (
	callTimeout = 30 * time.Second
	// maxShortHold and the maximum intervals between a goroutine's calls keep the locks contended and the CPU load low.
	maxShortHold     = 100 * time.Millisecond
	maxHoldInterval  = 800 * time.Millisecond
	maxWriteInterval = 500 * time.Millisecond
	// maxWorkAfterClose is how long a holder may ignore a context that a shutdown has canceled.
	maxWorkAfterClose = 1500 * time.Millisecond
	deadlineInterval  = 25 * time.Millisecond
)

// startWorkload starts a writer of each kind and two contenders of each kind, so that locks also pass within a process.
func (w *worker) startWorkload() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var goroutines sync.WaitGroup
	seeds := rand.New(rand.NewPCG(w.Seed, uint64(w.ID)))
	startLoop := func(maxInterval time.Duration, call func(*rand.Rand)) {
		random := rand.New(rand.NewPCG(seeds.Uint64(), 0))
		goroutines.Go(func() {
			for timeutil.SleepContext(ctx, pickDuration(random, 0, maxInterval)) == nil {
				call(random)
			}
		})
	}
	for _, kind := range append(ListHoldKinds(), ListHoldKinds()...) {
		startLoop(maxHoldInterval, func(random *rand.Rand) { w.runHold(ctx, kind, random) })
	}
	for index, kind := range ListWriteKinds() {
		tags := listHashTags()
		startLoop(maxWriteInterval, func(random *rand.Rand) {
			index++
			w.runWrite(ctx, kind, tags[index%len(tags)], pickTimeout(random))
		})
	}
	return func() {
		cancel()
		goroutines.Wait()
	}
}

func (w *worker) runWrite(ctx context.Context, kind WriteKind, hashTag string, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	write := Write{
		ID: fmt.Sprintf("%d-%d", w.ID, w.lastID.Add(1)), Worker: w.ID, Kind: kind,
		Dataset: int(w.dataset.Load()), HashTag: hashTag, From: w.getElapsed(),
	}
	switch err := w.clients.sendWrite(ctx, write); {
	case err == nil:
		write.Outcome = Acknowledged
	case errors.Is(err, errRepeated):
		write.Outcome = Repeated
	case errors.Is(err, factory.ErrOutcomeUnknown):
		write.Outcome, write.Error = Unknown, err.Error()
	default:
		write.Outcome, write.Error = Failed, err.Error()
	}
	write.Until = w.getElapsed()
	sendEvent(workerEvent{Write: &write})
}

func (w *worker) runHold(ctx context.Context, kind HoldKind, random *rand.Rand) {
	names, timeout := kind.pickNames(random), pickTimeout(random)
	acquireCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var g grant
	var err error
	if w.UseBrokenMutex && kind == Mutex {
		g, err = w.clients.acquireBrokenMutex(acquireCtx, names[0], w.Lease)
	} else {
		g, err = w.clients.acquire(acquireCtx, kind, names)
	}
	if err != nil {
		if timeout == callTimeout && ctx.Err() == nil {
			w.logger.Info("acquire failed", "kind", kind, "error", err)
		}
		return
	}
	w.trackHold(ctx, g, Hold{Worker: w.ID, Kind: kind, Names: names, Token: g.token}, random)
	if err := g.release(context.Background()); err != nil && strings.Contains(err.Error(), "OOM ") {
		sendEvent(workerEvent{Violation: "a full server refused a release: " + err.Error()})
	}
}

// trackHold keeps g for a random time and reports when it was live. The clock is always
// read before the remaining TTL, so a pause in between can only shorten the reported hold.
func (w *worker) trackHold(ctx context.Context, g grant, h Hold, random *rand.Rand) {
	shortLength := pickDuration(random, 0, maxShortHold)
	lengths := [...]time.Duration{shortHolds: shortLength, mixedHolds: shortLength, unlimitedHolds: time.Hour}
	if random.IntN(20) == 0 {
		lengths[mixedHolds] = pickDuration(random, 0, w.Lease*5/4)
	}
	event := workerEvent{Hold: &h, HoldID: w.lastID.Add(1)}
	h.From, h.End = w.getElapsed(), Abandoned
	for now := h.From; ; now = w.getElapsed() {
		remaining, releaseTime := g.ctx.RemainingTTL(), h.From+lengths[w.holdMode.Load()]
		switch {
		case remaining <= 0 && h.Until == 0:
			return // never seen live
		case remaining <= 0 && errors.Is(context.Cause(g.ctx), factory.ErrClosed):
			// A shutdown must leave the lease to a holder that still works, until its last deadline.
			time.Sleep(pickDuration(random, 0, maxWorkAfterClose))
			h.Until, h.End = min(h.Until, w.getElapsed()), Released
		case remaining <= 0:
			h.Until, h.End = min(h.Until, now), Lost
		case now >= releaseTime || ctx.Err() != nil:
			h.Until, h.End = now, Released
		}
		if h.End != Abandoned {
			sendEvent(event)
			return
		}
		if now+remaining > h.Until+time.Millisecond {
			h.Until = now + remaining
			sendEvent(event)
		}
		select {
		case <-time.After(min(deadlineInterval, releaseTime-now)):
		case <-g.ctx.Done():
		}
	}
}
