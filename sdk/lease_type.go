package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/router"
	"github.com/rediboot/rediboot/sdk/internal/lease"
)

// ErrLeaseLost is the default of [LeaseConfig.ErrLost].
var ErrLeaseLost = errors.New("the lease is lost")

// LeaseConfig describes a type of lease, such as a lock or a permit.
type LeaseConfig struct {
	// Renew extends a batch of leases, which share a cluster slot. KEYS holds each
	// lease's keys in turn. ARGV[1] is "1" if [Runtime.MayEvict] is true and otherwise "0".
	// It is followed, for each lease, by its id, its TTL in milliseconds and its GetRenewArgs.
	//
	// The script returns an array with 1 for each lease that it renewed and 0 for each
	// that is gone. It must be Idempotent and must write whenever it returns 1. It
	// must not restore a lease that is gone, and should not raise an error for one bad key.
	Renew *Script
	// SlotKeyKind, if set, adds [Runtime.BuildSlotKey] of that kind after each lease's
	// keys while ARGV[1] is "1". It is for a layout whose own key must keep its TTL.
	SlotKeyKind string
	// Replication is the acknowledgement that a renewal needs.
	Replication *Replication
	// ErrLost is the cause with which a lost lease's context ends. It defaults to [ErrLeaseLost].
	ErrLost error
	// ErrClosed, if set, replaces ErrLost in the cause with which [Runtime.Close] ends a lease.
	ErrClosed error
	// LostEvent, if set, names the telemetry counter of lost leases, such as "lock.lost".
	LostEvent string
	// BestEffort is for leases whose loss costs only duplicate work. They are granted
	// in a grace period and under any eviction policy, and their loss is not logged.
	BestEffort bool
	// ReleaseOnClose has [Runtime.Close] release the leases without waiting for their holders.
	ReleaseOnClose bool
}

// LeaseType acquires and renews the leases of one [LeaseConfig]. Renewals run
// every third of the TTL, in batches, on connections that the app's load cannot take.
type LeaseType struct {
	rt        *Runtime
	config    LeaseConfig
	kind      lease.Kind
	errClosed error
}

// NewLeaseType returns the type that config describes. Create each type once, since its leases are renewed together.
func (rt *Runtime) NewLeaseType(config LeaseConfig) *LeaseType {
	config.ErrLost = cmp.Or(config.ErrLost, ErrLeaseLost)
	t := &LeaseType{rt: rt, config: config, errClosed: fmt.Errorf("%w: %w", cmp.Or(config.ErrClosed, config.ErrLost), factory.ErrClosed)}
	t.kind = lease.Kind{
		NewRenewal: t.newRenewal, Acks: config.Replication.getAcks(),
		ErrLost: config.ErrLost, LostEvent: config.LostEvent, LogsLoss: !config.BestEffort,
	}
	return t
}

// newRenewal builds one call of the Renew script.
func (t *LeaseType) newRenewal(ctx context.Context, batch []*lease.Lease) router.Op {
	mayEvict, _ := t.rt.MayEvict(ctx) // the grant came after a discovery, so this cannot wait or fail
	keys, args := make([]string, 0, len(batch)), append(make([]any, 0, 1+2*len(batch)), mayEvict)
	for _, l := range batch {
		spec := l.Spec()
		keys = append(keys, spec.Keys...)
		if mayEvict && t.config.SlotKeyKind != "" {
			keys = append(keys, t.rt.BuildSlotKey(spec.Keys[0], t.config.SlotKeyKind))
		}
		args = append(args, spec.ID, FormatMillis(l.GetRenewalTTL()))
		if spec.GetArgs != nil {
			for _, arg := range spec.GetArgs() {
				args = append(args, arg)
			}
		}
	}
	op := t.config.Renew.newOp(ctx, keys, args)
	op.Replay = true
	return op
}
