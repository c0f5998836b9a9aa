package factory

import (
	"context"
	"errors"

	"github.com/rediboot/rediboot/internal/router"
	"github.com/rediboot/rediboot/internal/timeutil"
)

// Retry calls fn again while it fails for lack of a server, a connection, a reply or an acknowledgement, as the retry properties allow.
// That includes ErrOutcomeUnknown, so fn must be safe to repeat.
func (f *Factory) Retry(ctx context.Context, fn func(context.Context) error) error {
	for attempt := 1; ; attempt++ {
		err := fn(ctx)
		if !router.IsTransient(err) || attempt > f.config.Retry.Attempts || f.router.Closed() {
			return err
		}
		if ctxErr := timeutil.SleepContext(ctx, f.router.Backoff(attempt)); ctxErr != nil {
			return errors.Join(err, ctxErr)
		}
	}
}
