package collections

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/rediboot/rediboot/sdk"
)

// errClaimLost never reaches a caller: the loader continues, and its value is not stored.
var errClaimLost = errors.New("collections: a loader's claim was lost")

// The first result of claim.lua and finish.lua.
const (
	replyHasValue = 0
	replySuccess  = 1 // the claim was granted, or its value was stored
)

// loadClaim is the lease on loading one entry, which one caller among all processes holds.
type loadClaim struct {
	*store
	field string
	// undecodable is the stored value, if any, that the load replaces.
	undecodable readResult
	lease       *sdk.Lease
	// removed says that storing the value has already removed the claim from the server.
	removed atomic.Bool
}

// acquireClaim waits for the claim on field. It returns sdk.ErrNotNeeded once the entry has a value other than undecodable.
func (s *store) acquireClaim(ctx context.Context, field string, undecodable readResult) (*loadClaim, error) {
	c, claimsKey := &loadClaim{store: s, field: field, undecodable: undecodable}, s.getAuxiliaryNames().claims
	var err error
	c.lease, err = s.claims.AcquireLease(ctx, sdk.LeaseRequest{
		LeaseSpec: sdk.LeaseSpec{
			Keys: []string{s.key, claimsKey}, TTL: s.loadLease, Release: c.sendRelease,
			GetRenewArgs: func() []string { return []string{field} },
		},
		Acquire: c.sendAcquire,
		Wait:    sdk.WaitOptions{Queue: s.getEntryID(field), Order: sdk.OrderExclusive, Channel: claimsKey + ":" + field, FailFast: true},
	})
	return c, sdk.AsReadError(err) // a claim whose outcome is unknown is rolled back
}

func (c *loadClaim) appendUndecodable(args ...any) []any {
	if c.undecodable.found {
		return append(args, c.undecodable.value)
	}
	return args
}

func (c *loadClaim) sendAcquire(ctx context.Context, id string) (sdk.Attempt, error) {
	reply, err := c.sendScript(ctx, claimScript, nil, c.appendUndecodable(c.field, id, sdk.FormatMillis(c.loadLease))...)
	if err == nil && reply.getInt(0) == replyHasValue {
		err = sdk.ErrNotNeeded
	}
	return sdk.Attempt{Done: reply.getInt(0) == replySuccess, RetryAfter: convertMillis(reply.getInt(1))}, err
}

func (c *loadClaim) sendRelease(ctx context.Context, id string) (_ sdk.ReleaseResult, err error) {
	if !c.removed.Swap(false) { // a repeat is sent, since it is meant for a delayed acquire
		_, err = c.sendScript(ctx, finishScript, nil, c.field, id)
	}
	return sdk.ReleaseResult{WasHeld: true}, err
}

// storeAndRelease stores loaded if the claim is still valid, and returns any value that was written
// meanwhile. If ctx ends it returns, and the work continues, so that the load is not wasted.
func (c *loadClaim) storeAndRelease(ctx context.Context, loaded change) readResult {
	var other readResult
	done := c.rt.StartCleanup(func(ctx context.Context) {
		args := c.appendUndecodable(c.field, c.lease.ID(), int64(loaded.expiry), loaded.value)
		reply, err := c.sendScript(ctx, finishScript, c.getWriteReplication(), args...)
		if c.undecodable.found {
			c.localCaches.invalidateFields(c.store, []change{loaded})
		}
		switch {
		case err != nil:
			c.rt.Logger().Warn("collections: could not store a loaded value", "error", err)
			fallthrough
		case reply.getInt(0) > replySuccess:
			c.rt.CountEvent("collections.loads.unstored", 1)
		case reply.getInt(0) == replyHasValue:
			other = readResult{value: reply.getText(1), found: true}
		}
		c.removed.Store(err == nil)
		_ = c.lease.Release(ctx) // it continues in the background if it fails
	})
	select {
	case <-done:
		return other
	case <-ctx.Done():
		return readResult{}
	}
}
