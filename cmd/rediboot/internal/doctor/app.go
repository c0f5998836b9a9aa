package doctor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/embedded"
	"github.com/rediboot/rediboot/modules/lock"
)

const (
	pingCount = 9
	// slowRoundTrip is far above a round trip within one region.
	slowRoundTrip = 50 * time.Millisecond
)

// checkAsApp uses the factory and the lock module, to catch what the single steps cannot.
func (run *diagnosticRun) checkAsApp(ctx context.Context) {
	f, err := factory.New(run.env, factory.WithInstance(run.instance), factory.WithCustomizer(embedded.Use, func(c *factory.Config) {
		c.Logger, c.LazyConnect = slog.New(slog.DiscardHandler), false
	}))
	if err != nil {
		run.fail("start", redactError(err), "Correct the configuration.")
		return
	}
	defer func() { _ = f.Close(context.WithoutCancel(ctx)) }()

	if err := f.Start(ctx); err != nil {
		if start, ok := errors.AsType[*factory.StartError](err); ok {
			run.fail("start", start.Description, start.Action)
		} else {
			run.fail("start", redactError(err), "See the server's log.")
		}
		return
	}
	run.checkRoundTrip(ctx, f)
	run.checkGuarantees(ctx, f)
	run.checkLock(ctx, f)
}

func (run *diagnosticRun) checkGuarantees(ctx context.Context, f *factory.Factory) {
	guarantees, err := f.Guarantees(ctx)
	if err != nil {
		run.fail("guarantees", redactError(err), "See whether the server is overloaded.")
	}
	for _, g := range guarantees {
		if g.Holds {
			run.ok(g.Name, "%s", g.Detail)
		} else {
			run.warn(g.Name, g.Detail, strings.ReplaceAll(g.Fix, "redis.lock.", run.key("lock.")))
		}
	}
}

func (run *diagnosticRun) checkRoundTrip(ctx context.Context, f *factory.Factory) {
	roundTrips := make([]time.Duration, pingCount)
	for i := range roundTrips {
		start := time.Now()
		if err := f.Client().Ping(ctx).Err(); err != nil {
			run.fail("round trip", redactError(err), "See whether the server is overloaded, or raise "+run.key("timeout")+".")
			return
		}
		roundTrips[i] = time.Since(start)
	}
	slices.Sort(roundTrips)
	median := roundTrips[pingCount/2]
	detail := fmt.Sprintf("%v, the median of %d pings", median.Round(time.Microsecond), pingCount)
	if median > slowRoundTrip {
		run.warn("round trip", detail, "Run the app nearer to the server, or look for slow commands with SLOWLOG GET.")
	} else {
		run.ok("round trip", "%s", detail)
	}
}

func (run *diagnosticRun) checkLock(ctx context.Context, f *factory.Factory) {
	locks, err := lock.New(f)
	if errors.Is(err, factory.ErrUnsafeEviction) {
		run.fail("lock", redactError(err), "Change maxmemory-policy, unless the app uses only caches and topics.")
		return
	}
	if err != nil {
		run.fail("lock", redactError(err), "Correct the keys under "+run.key("lock")+".")
		return
	}
	hold, err := locks.Mutex(run.probeName()).TryLock(ctx)
	if err == nil {
		err = hold.Unlock(context.WithoutCancel(ctx))
	}
	switch {
	case err == nil:
		run.ok("lock", "taken and released")
	case errors.Is(err, factory.ErrWaitUnsupported):
		run.fail("lock", redactError(err), "Allow the user +wait, or set "+run.key("lock.replicas")+" to 0.")
	case errors.Is(err, factory.ErrUnacknowledged):
		run.fail("lock", redactError(err), "Bring the replicas back in sync, or lower "+run.key("lock.replicas")+".")
	default:
		run.fail("lock", redactError(err), "Allow the user the command that the error names.")
	}
}
