// Package node sends commands to one Redis server.
//
// It never resends. Each command returns with the server's reply, or with an error
// that says whether it was sent, so that the router can decide what follows.
//
// Most commands share a full-duplex connection (pipeline.go). The others borrow
// a connection for themselves and use it through go-redis (exclusive.go).
package node

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/resp"
	"github.com/rediboot/rediboot/pool"
	"github.com/rediboot/rediboot/properties"
)

const (
	// reservedConnCount is the number of connections outside the pool, for lease renewal and discovery.
	reservedConnCount = 2
	// retireGracePeriod is how long an exchange on a retired socket has to finish.
	retireGracePeriod = 500 * time.Millisecond
	// blockedGracePeriod is how long a blocking command has to finish at shutdown.
	blockedGracePeriod = time.Second
	// unpooledIdleTimeout is how long the shared connection stays open without use when the pool is disabled.
	unpooledIdleTimeout = 5 * time.Second
	// noTimeout stands for an unlimited timeout.
	noTimeout = 100 * 365 * 24 * time.Hour
)

// Config describes a node.
type Config struct {
	// Options must have Addr and Dialer.
	Options redis.Options
	Pool    properties.Pool
	// Adopted, if set, returns the application's own client for this node, which then sends every command.
	// needsRefresh says that the client it returned before has failed.
	Adopted func(ctx context.Context, needsRefresh bool) (*redis.Client, error)
	// OnNewConnection, if set, runs on every new command connection after its handshake and before any command
	// uses it. It may send commands on conn. An error discards the connection.
	OnNewConnection func(ctx context.Context, n *Node, conn *redis.Conn) error
	// OnState and OnBatch are optional, and must not block or panic.
	OnState func(n *Node, state State, cause error)
	OnBatch func(addr string, commandCount int, roundTrip time.Duration)
}

// Node is one server.
type Node struct {
	// config and options are pointers, so that formatting a struct that holds a node cannot print a password.
	config           *Config
	options          *redis.Options
	timeout          time.Duration
	canPipeline      bool
	isClusterReplica atomic.Bool

	sockets            socketSet
	pool, reservedPool *pool.Pool[*conn]
	// generation counts the resets of the pools.
	generation atomic.Uint64

	// ackPipeline has the writes that wait for replicas, and largeReplyPipeline the commands in largeReplies.
	commandPipeline, ackPipeline, largeReplyPipeline pipeline

	largeReplies largeReplySet
	waitSlots    chan struct{}
	decoder      resp.Decoder
	health       health

	mu         sync.Mutex
	retired    chan struct{}
	retireTime time.Time
	subscriber *redis.Client
	isClosed   atomic.Bool
}

// New returns a node that has no connection yet.
func New(config Config) (*Node, error) {
	n := &Node{
		config: &config, options: new(config.Options), timeout: config.Options.ReadTimeout,
		canPipeline: config.Adopted == nil && canBypassClient(&config.Options),
		waitSlots:   make(chan struct{}, maxExclusiveWaits), retired: make(chan struct{}),
	}
	disablePoolAndRetries(n.options)
	if n.timeout <= 0 {
		n.timeout = noTimeout
	}
	for _, p := range n.listPipelines() {
		p.node, p.replySize, p.isSerial = n, initialReplySize, p == &n.ackPipeline
	}

	limits, reservedLimits := config.Pool, config.Pool
	reservedLimits.MaxActive, reservedLimits.MaxIdle, reservedLimits.MinIdle = reservedConnCount, 1, 0
	reservedLimits.MaxWait, reservedLimits.EvictionInterval = -1, 0
	if !limits.Enabled { // as in Spring, commands still share a connection
		limits.Enabled, limits.MinIdle, limits.MaxIdle = true, 0, len(n.listPipelines())
		limits.MaxIdleTime, limits.EvictionInterval = unpooledIdleTimeout, time.Second
	}
	var err error
	if n.pool, err = n.newPool(limits); err != nil {
		return nil, err
	}
	if n.reservedPool, err = n.newPool(reservedLimits); err != nil {
		return nil, err
	}
	return n, nil
}

func (n *Node) listPipelines() []*pipeline {
	return []*pipeline{&n.commandPipeline, &n.ackPipeline, &n.largeReplyPipeline}
}

// canBypassClient reports whether commands may be written to a socket without go-redis.
// They may not if it must see each command, or if the server may send push messages between the replies.
func canBypassClient(o *redis.Options) bool {
	return o.Limiter == nil && o.OTelRecorder == nil && o.StreamingCredentialsProvider == nil &&
		o.OnConnect == nil && o.PushNotificationProcessor == nil &&
		o.MaintNotificationsConfig != nil && o.MaintNotificationsConfig.Mode == maintnotifications.ModeDisabled
}

// disablePoolAndRetries overrides the options with which go-redis would retry, pool or dial by itself.
func disablePoolAndRetries(o *redis.Options) {
	o.MaxRetries, o.DialerRetries = -1, 1
	o.PoolSize, o.PipelinePoolSize = 1, -1
	o.MinIdleConns, o.MaxIdleConns, o.MaxActiveConns = 0, 0, 0
	o.ConnMaxIdleTime, o.ConnMaxLifetime = -1, 0
	o.ClientSideCache, o.ClientSideCacheConfig = nil, nil
	o.ContextTimeoutEnabled = false // a context that ends closes the socket instead
	o.ClientName = ""               // go-redis fails if the server denies CLIENT, so runHandshake sets the name
	if o.Network == "" {
		o.Network = "tcp"
	}
}

func (n *Node) newPool(limits properties.Pool) (*pool.Pool[*conn], error) {
	return pool.New(pool.Config[*conn]{Pool: limits, Dial: n.connect, Close: (*conn).close, Check: n.checkConn})
}

// Addr returns the node's address.
func (n *Node) Addr() string { return n.options.Addr }

// Adopted reports whether the application's own client sends the node's commands.
func (n *Node) Adopted() bool { return n.config.Adopted != nil }

// Stats returns the counts of the node's pool.
func (n *Node) Stats() pool.Stats { return n.pool.Stats() }

// Fill opens the pool's minimum of idle connections.
func (n *Node) Fill(ctx context.Context) error {
	if n.Adopted() {
		return nil
	}
	return n.pool.Fill(ctx)
}

// SetClusterReplica says whether connections must send READONLY, to read the data of a cluster replica.
func (n *Node) SetClusterReplica(isReplica bool) {
	if n.isClusterReplica.Swap(isReplica) != isReplica {
		n.resetPools()
	}
}

// DialSubscriber opens a socket outside the pool. The node closes it when it retires.
func (n *Node) DialSubscriber(ctx context.Context) (net.Conn, error) {
	s, err := n.dial(ctx)
	if err != nil {
		return nil, err
	}
	s.isBlocked.Store(true)
	return s, nil
}

// NewUnpooledOptions returns options for a go-redis client whose only sockets are those of subscribers, opened by dial.
func NewUnpooledOptions(o redis.Options, dial func(context.Context) (net.Conn, error)) *redis.Options {
	original := new(o)
	disablePoolAndRetries(&o)
	o.OnConnect = func(ctx context.Context, cn *redis.Conn) error { return runHandshake(ctx, cn, original, false) }
	o.PoolSize, o.ContextTimeoutEnabled = 8, true
	o.Dialer = func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }
	return &o
}

// PubSub returns a subscriber to this node, outside the pool. It dials on first use.
func (n *Node) PubSub(ctx context.Context) *redis.PubSub {
	if n.Adopted() {
		if client, err := n.config.Adopted(ctx, false); err == nil {
			return client.Subscribe(ctx)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.subscriber == nil {
		n.subscriber = redis.NewClient(NewUnpooledOptions(n.config.Options, n.DialSubscriber))
		if n.isClosed.Load() {
			_ = n.subscriber.Close()
		}
	}
	return n.subscriber.Subscribe(ctx)
}

// Retired returns a channel that is closed when the node's present sockets are retired.
func (n *Node) Retired() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.retired
}

// ReportDemotion is a rate-limited Retire, for the many callers that a former master may reject at once.
func (n *Node) ReportDemotion() { n.retire(retireGracePeriod / 5) }

// Retire replaces every socket, because the node's role has changed or its name may resolve to another server.
// Exchanges in flight get retireGracePeriod, because closing their socket leaves their outcome unknown.
func (n *Node) Retire() { n.retire(0) }

func (n *Node) retire(minInterval time.Duration) {
	n.mu.Lock()
	if n.isClosed.Load() || time.Since(n.retireTime) < minInterval {
		n.mu.Unlock()
		return
	}
	n.retireTime = time.Now()
	close(n.retired)
	n.retired = make(chan struct{})
	n.mu.Unlock()

	oldSockets := n.sockets.list()
	n.resetPools()
	n.sockets.abortBlocked()
	time.AfterFunc(retireGracePeriod, func() {
		for _, s := range oldSockets {
			s.abort()
		}
	})
}

func (n *Node) resetPools() {
	n.pool.Reset()
	n.reservedPool.Reset()
	n.generation.Add(1)
}

// Close refuses new calls, lets accepted ones finish until ctx ends, and then closes every socket.
func (n *Node) Close(ctx context.Context) error {
	n.mu.Lock()
	if n.isClosed.Swap(true) {
		n.mu.Unlock()
		return nil
	}
	close(n.retired)
	subscriber := n.subscriber
	n.mu.Unlock()

	gracePeriod := blockedGracePeriod
	if deadline, ok := ctx.Deadline(); ok {
		gracePeriod = min(gracePeriod, time.Until(deadline)/2)
	}
	defer time.AfterFunc(gracePeriod, n.sockets.abortBlocked).Stop()

	var drainSignals []<-chan struct{}
	for _, p := range n.listPipelines() {
		drainSignals = append(drainSignals, p.close())
	}
	for _, drained := range drainSignals {
		select {
		case <-drained:
		case <-ctx.Done():
		}
	}
	err := errors.Join(n.pool.Close(ctx), n.reservedPool.Close(ctx))
	n.sockets.close()
	n.decoder.Close()
	if subscriber != nil {
		_ = subscriber.Close()
	}
	n.setState(Closed, rediserr.ErrClosed)
	return err
}
