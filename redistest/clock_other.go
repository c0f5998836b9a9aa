//go:build !linux

package redistest

import (
	"context"
	"time"
)

// clock times a relay's delay.
type clock struct{}

func (*clock) sleepUntil(ctx context.Context, t time.Time) { sleep(ctx, time.Until(t)) }
func (*clock) close()                                      {}
