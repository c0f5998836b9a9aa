// Package router routes commands to the nodes of one deployment and keeps its topology current.
//
// It resends only reads, what was never sent, what the server refused unrun,
// and what the caller marks as safe to replay. It starts on first use.
package router

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/topology"
	"github.com/rediboot/rediboot/properties"
)

// Config describes a deployment.
type Config struct {
	properties.Redis
	Logger   *slog.Logger
	Observer Observer
	Balancer Balancer
	// Unsharded rules out sharded pub/sub, for slots that are not a real cluster's.
	Unsharded bool
	// Node describes the data node, or the sentinel, at addr.
	Node func(addr string, sentinel bool) node.Config
	// Source makes the topology from the router's data nodes and sentinels.
	Source func(nodes, sentinels topology.Nodes) topology.Source
}

// Router is the way to one deployment.
type Router struct {
	// config is a pointer, so that formatting a struct that holds the router cannot print a password.
	config    *Config
	mode      properties.Mode
	clustered bool
	reads     *readPolicy
	source    topology.Source

	nodes, sentinels *registry
	layout           atomic.Pointer[layout]
	sharded          atomic.Pointer[bool]
	observer         atomic.Pointer[Observer]
	replication      replicationStatus
	refresher        refresher
	states           states
	exhaustionLogged atomic.Int64

	life   context.Context
	end    context.CancelFunc
	tasks  sync.WaitGroup
	closed atomic.Bool

	mu         sync.Mutex
	shared     map[reflect.Type]any
	closeHooks list.List // of func(context.Context) error

	durabilityRequired atomic.Bool
}

// New returns a router that has opened nothing yet.
func New(config Config) (*Router, error) {
	config.Logger = slog.New(recoveringHandler{config.Logger.Handler()})
	r := &Router{config: &config, mode: config.Mode(), shared: map[reflect.Type]any{}}
	r.clustered = r.mode == properties.ModeCluster
	var err error
	if r.reads, err = newReadPolicy(config); err != nil {
		return nil, err
	}
	r.life, r.end = context.WithCancel(context.Background())
	r.nodes, r.sentinels = newRegistry(r, false), newRegistry(r, true)
	r.source = config.Source(r.nodes.get, r.sentinels.get)
	r.SetObserver(config.Observer)
	r.refresher.init()
	r.states.init()
	return r, nil
}

// Format prints the mode under every verb, and so never a secret.
func (r *Router) Format(state fmt.State, _ rune) {
	_, _ = fmt.Fprintf(state, "redis %s router", r.mode)
}

// Clustered reports whether keys are spread over slots.
func (r *Router) Clustered() bool { return r.clustered }

// Config returns the resolved properties.
func (r *Router) Config() properties.Redis { return r.config.Redis }

// Logger returns the app's logger.
func (r *Router) Logger() *slog.Logger { return r.config.Logger }

// Closed reports whether the router refuses commands.
func (r *Router) Closed() bool { return r.closed.Load() }

// Shared returns the router's one T, which build makes on the first call.
func Shared[T any](r *Router, build func() T) T {
	r.mu.Lock()
	get, ok := r.shared[reflect.TypeFor[T]()].(func() T)
	if !ok {
		get = sync.OnceValue(build)
		r.shared[reflect.TypeFor[T]()] = get
	}
	r.mu.Unlock()
	return get()
}

// OnClose registers hook to run at Close, newest first, while connections still work.
func (r *Router) OnClose(hook func(context.Context) error) (unregister func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	element := r.closeHooks.PushBack(hook)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.closeHooks.Remove(element)
	}
}

// spawn runs task, unless the router is closed. Close waits for it.
func (r *Router) spawn(task func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed.Load() {
		return false
	}
	r.tasks.Go(task)
	return true
}

// Close stops the modules, refuses new commands, lets accepted ones finish and
// closes every socket, all before the deadline of ctx. Call it once.
func (r *Router) Close(ctx context.Context) error {
	errs := r.closeModules(ctx)

	r.mu.Lock()
	r.closed.Store(true)
	r.mu.Unlock()
	r.end()

	nodes := slices.Concat(r.nodes.drain(), r.sentinels.drain())
	nodeErrs := make([]error, len(nodes))
	var closing sync.WaitGroup
	for i, n := range nodes {
		closing.Go(func() { nodeErrs[i] = n.Close(ctx) })
	}
	closing.Wait()
	r.tasks.Wait()
	r.states.close(ctx)
	return errors.Join(append(errs, nodeErrs...)...)
}

func (r *Router) closeModules(ctx context.Context) (errs []error) {
	if deadline, ok := ctx.Deadline(); ok { // leave time for the connections
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)*4/5)
		defer cancel()
	}
	for {
		r.mu.Lock()
		newest := r.closeHooks.Back()
		if newest == nil {
			r.mu.Unlock()
			return errs
		}
		hook := r.closeHooks.Remove(newest).(func(context.Context) error)
		r.mu.Unlock()
		errs = append(errs, hook(ctx))
	}
}
