package lock

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/sdk"
)

// grant is one caller's acquisition of one name, and then the lease that it got.
// Its holds are that caller's and the re-entries.
type grant struct {
	mutex         *Mutex
	key           [1]string
	auxiliaryKeys []string
	channel       string
	queue         *queueState // nil unless the kind has a queue on the server

	lease     *sdk.Lease
	token     int64
	holdCount int // guarded by the client's mutex
}

// queueState is the part of a grant that only the kinds with a queue on the server need.
type queueState struct {
	writeHoldID string     // of the write hold under which it reads, if any
	enqueues    bool       // it takes an entry in the queue while it is blocked
	entry       *sdk.Lease // renews that entry
	// dequeuedID is the id whose entry the grant has removed, so that its release need not.
	dequeuedID atomic.Value
}

func (g *grant) enqueues() bool { return g.queue != nil && g.queue.enqueues }

func (m *Mutex) newGrant(key string) *grant {
	return &grant{mutex: m, key: [1]string{key}, channel: sdk.BuildRedissonKey(key, channelKind), holdCount: 1}
}

// acquire gets a new grant of key. writeHoldID is the write hold under which it reads, if any.
func (m *Mutex) acquire(ctx context.Context, key, writeHoldID string, wait bool) (_ *grant, err error) {
	g, kind, options := m.newGrant(key), m.kind, m.options
	g.auxiliaryKeys = kind.buildAuxiliaryKeys(m.client.runtime, key)
	request := sdk.LeaseRequest{
		// A fixed lease on several names is renewed until all are held; see lockAll.
		LeaseSpec: sdk.LeaseSpec{Keys: g.key[:], TTL: options.ttl, Fixed: options.fixed && len(m.keys) == 1, Release: g.sendRelease},
		Acquire:   g.sendAcquire,
		Wait:      sdk.WaitOptions{Queue: key, Order: sdk.OrderExclusive, Channel: g.channel},
		IDSuffix:  options.ownerSuffix,
		// Each holder of a fenced lock needs a new token from the server.
		Transferable: !kind.fenced && !options.fixed,
	}
	if kind.queue != "" {
		g.queue = &queueState{writeHoldID: writeHoldID, enqueues: wait}
		request.Wait.Queue, request.Wait.Order = g.auxiliaryKeys[0], sdk.OrderServer
	}

	if wait {
		g.lease, err = kind.leaseType.AcquireLease(ctx, request)
	} else {
		g.lease, err = kind.leaseType.TryAcquireLease(ctx, request)
	}
	g.stopQueueEntryRenewal()
	switch {
	case errors.Is(err, sdk.ErrBusy):
		return nil, ErrLocked
	case err != nil:
		return nil, err
	}
	if g.enqueues() {
		g.queue.dequeuedID.Store(g.lease.ID())
	}
	return g, nil
}

// sendAcquire asks the server once.
func (g *grant) sendAcquire(ctx context.Context, id string) (sdk.Attempt, error) {
	sendTime := time.Now()
	response, err := g.mutex.client.send(ctx, request{grant: g, id: id, action: actionAcquire})
	switch {
	case err != nil:
		return sdk.Attempt{}, err
	case response.status == statusWrongType:
		return sdk.Attempt{}, factory.ErrWrongType
	case response.status == statusOK:
		g.token = response.value
		return sdk.Attempt{Done: true, Rank: response.rank}, nil
	}
	blocked := sdk.Attempt{RetryAfter: time.Duration(response.value) * time.Millisecond, Rank: response.rank}
	if response.status == statusBehind {
		blocked.Channel = g.channel + ":" + id
	}
	if g.enqueues() && (g.queue.entry == nil || g.queue.entry.ID() != id || g.queue.entry.Err() != nil) {
		g.stopQueueEntryRenewal()
		// An entry that is not renewed expires, and the next attempt takes a new one.
		// The lock's key comes first, since a sharding proxy routes a script by its first key.
		spec := sdk.LeaseSpec{Keys: slices.Concat(g.key[:], g.auxiliaryKeys), TTL: g.getQueueEntryOptions().ttl}
		g.queue.entry, _ = g.mutex.client.kinds.queueEntry.StartLease(ctx, spec, id, sendTime)
	}
	return blocked, nil
}

func (g *grant) stopQueueEntryRenewal() {
	if g.enqueues() && g.queue.entry != nil {
		g.queue.entry.End(nil)
		g.queue.entry = nil
	}
}

// getQueueEntryOptions returns the lease of a queue entry, which is always renewed.
func (g *grant) getQueueEntryOptions() *leaseOptions {
	if g.mutex.options.fixed {
		return &g.mutex.client.defaults
	}
	return g.mutex.options
}

// sendRelease removes the queue entry and the grant of id. They are separate
// calls because the second needs only one key, and so works in a half-migrated slot.
func (g *grant) sendRelease(ctx context.Context, id string) (sdk.ReleaseResult, error) {
	c := g.mutex.client
	var dequeueErr error
	if g.enqueues() && !g.queue.dequeuedID.CompareAndSwap(id, "") {
		_, dequeueErr = c.send(ctx, request{grant: g, id: id, action: actionDequeue})
	}
	response, err := c.send(ctx, request{grant: g, id: id, action: actionRelease})
	return sdk.ReleaseResult{WasHeld: response.status == statusOK, SubscriberCount: int(response.value)}, errors.Join(dequeueErr, err)
}
