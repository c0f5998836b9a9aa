package tree

import (
	"errors"
	"fmt"
	"time"

	"github.com/rediboot/rediboot/sdk"
)

// Properties are the keys under redis.tree. Sessions also follow the keys under redis.lock.
type Properties struct {
	History  int `doc:"How many changes a tree keeps for watchers that are behind."`
	Replicas int `doc:"Replicas that must acknowledge a write to a tree; -1 means every required replica. Defaults to lock.replicas."`
}

// DefaultProperties returns the settings of an app that sets no key.
func DefaultProperties() Properties { return Properties{History: 10_000, Replicas: -1} }

// Validate reports every value that is out of range.
func (p Properties) Validate() error {
	var historyErr error
	if p.History < 1 {
		historyErr = fmt.Errorf("tree.history must be at least 1, not %d", p.History)
	}
	return errors.Join(historyErr, checkReplicaCount(p.Replicas))
}

func checkReplicaCount(count int) error {
	if count < -1 {
		return fmt.Errorf("tree.replicas must be -1 or more, not %d", count)
	}
	return nil
}

type settings struct {
	tree   Properties
	leases sdk.LeaseProperties
}

// Option overrides a property for one [Client].
type Option func(*settings)

// WithLease sets options long a session outlives its last renewal.
func WithLease(d time.Duration) Option { return func(s *settings) { s.leases.Lease = d } }

// WithReplicas sets options many replicas must acknowledge a write or renewal, and
// options long they may take. A count of -1 means every required replica.
func WithReplicas(count int, timeout time.Duration) Option {
	return func(s *settings) { s.tree.Replicas, s.leases.ReplicaTimeout = count, timeout }
}

// WithHistory sets options many changes a tree keeps for watchers that are behind.
func WithHistory(changes int) Option { return func(s *settings) { s.tree.History = changes } }

// CreateOption chooses the kind of node that Create makes. Options combine.
type CreateOption func(*createOptions)

type createOptions struct{ ephemeral, sequential, parents bool }

// Ephemeral makes a node that ends with a session: the one whose context the
// call's context derives from, or else the one that [Tree.Session] returns.
func Ephemeral() CreateOption { return func(c *createOptions) { c.ephemeral = true } }

// Sequential appends a ten-digit number to the path. Each parent counts from 0.
func Sequential() CreateOption { return func(c *createOptions) { c.sequential = true } }

// MakeParents also creates missing ancestors, as empty persistent nodes, in the same atomic step.
func MakeParents() CreateOption { return func(c *createOptions) { c.parents = true } }

// WatchOption changes which changes a watcher receives.
type WatchOption func(*watchScope)

// Subtree watches all of a node's descendants as well.
func Subtree() WatchOption { return func(w *watchScope) { w.subtree = true } }
