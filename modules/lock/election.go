package lock

import (
	"context"
	"errors"
)

// Election picks one leader among the candidates that share a name. The leader
// is the holder of the Mutex of that name.
type Election struct{ mutex *Mutex }

// Election returns the election called name, in which this process is
// candidate: up to 256 bytes that Leader shows. An observer may leave it empty.
func (c *Client) Election(name, candidate string) *Election {
	return &Election{mutex: c.Mutex(name).WithLabel(candidate)}
}

// Name returns the election's name, without the key prefix.
func (e *Election) Name() string { return e.mutex.Name() }

// Run waits to become the leader and then calls lead, whose context ends with
// ctx or when leadership is lost. After a loss, Run waits for lead to return and
// becomes a candidate again. If lead returns while still leading, Run resigns and returns
// lead's error. It also returns when ctx ends or the client closes.
func (e *Election) Run(ctx context.Context, lead func(context.Context) error) error {
	for {
		h, err := e.mutex.lock(ctx, acquireMode{wait: true, follow: true})
		if err != nil {
			return err
		}
		// A resignation that fails takes effect when the lease runs out.
		var unlockErr error
		leadErr := e.mutex.client.runtime.RunAndRelease(ctx, h.Context(), lead, func(ctx context.Context) error {
			unlockErr = h.Unlock(ctx)
			return nil
		})
		if !errors.Is(unlockErr, ErrLost) || !errors.Is(context.Cause(h.Context()), ErrLost) {
			return leadErr
		}
	}
}

// Leader returns the candidate that leads now, or ErrNoLeader. For a leader
// that gave no candidate, such as a Java service, it returns the owner field.
func (e *Election) Leader(ctx context.Context) (string, error) {
	holders, err := e.mutex.Holders(ctx)
	switch {
	case err != nil:
		return "", err
	case len(holders) == 0:
		return "", ErrNoLeader
	case holders[0].Label == "":
		return holders[0].Owner, nil
	}
	return holders[0].Label, nil
}
