package properties

import (
	"crypto/tls"
	"fmt"
	"time"
)

// Mode names a topology.
type Mode string

// The modes, in descending precedence.
const (
	ModeSentinel      Mode = "sentinel"
	ModeCluster       Mode = "cluster"
	ModeMasterReplica Mode = "master-replica"
	ModeEmbedded      Mode = "embedded"
	ModeStandalone    Mode = "standalone"
)

// Redis is the resolved configuration of one Redis deployment: the url is
// parsed, aliases are resolved and defaults are filled in.
type Redis struct {
	Standalone    Standalone
	MasterReplica MasterReplica
	Sentinel      Sentinel
	Cluster       Cluster
	// Embedded asks for the in-process server. Any configured address outranks it.
	Embedded bool

	Database   int
	Username   string
	Password   Secret
	ClientName string
	// TLS is nil for plain TCP.
	TLS *tls.Config `json:"-"`

	// Timeout bounds the wait for a reply. Zero means no limit.
	Timeout time.Duration
	// ConnectTimeout bounds a dial and its handshake.
	ConnectTimeout time.Duration
	// ShutdownTimeout bounds Close when its context has no deadline.
	ShutdownTimeout time.Duration
	// LazyConnect lets an app start while Redis is down.
	LazyConnect bool

	ReadFrom      ReadFrom
	ReadBalancing Balancing
	Pool          Pool
	Retry         Retry
	Subscriptions Subscriptions

	// KeyPrefix goes before every key and channel of the modules.
	KeyPrefix string
}

// Format prints the fields as %+v does, under every verb. Under some verbs fmt would otherwise print the private key in TLS.
func (r Redis) Format(f fmt.State, _ rune) {
	type fields Redis
	_, _ = fmt.Fprintf(f, "%+v", fields(r))
}

// Mode returns the topology that the addresses select.
func (r Redis) Mode() Mode {
	switch {
	case r.Sentinel.Master != "" || len(r.Sentinel.Nodes) > 0:
		return ModeSentinel
	case len(r.Cluster.Nodes) > 0:
		return ModeCluster
	case len(r.MasterReplica.Nodes) > 0:
		return ModeMasterReplica
	case r.Embedded && r.Standalone.Address == "":
		return ModeEmbedded
	default:
		return ModeStandalone
	}
}

// Addresses returns the configured addresses of the selected mode.
func (r Redis) Addresses() []string {
	switch r.Mode() {
	case ModeSentinel:
		return r.Sentinel.Nodes
	case ModeCluster:
		return r.Cluster.Nodes
	case ModeMasterReplica:
		return r.MasterReplica.Nodes
	case ModeEmbedded:
		return nil
	default:
		if r.Standalone.Address == "" {
			return []string{"localhost:6379"}
		}
		return []string{r.Standalone.Address}
	}
}

// Standalone locates a single server.
type Standalone struct {
	// Address is host:port. It is empty when none of host, port and url is set, which means localhost:6379.
	Address string
}

// MasterReplica lists a master and its replicas, in any order.
type MasterReplica struct {
	Nodes []string
}

// Sentinel locates a master through its sentinels.
type Sentinel struct {
	Master string
	Nodes  []string
	// Username and Password log in to the sentinels, never to the data nodes.
	Username string
	Password Secret
}

// Cluster locates a Redis Cluster.
type Cluster struct {
	Nodes []string
	// MaxRedirects bounds the MOVED and ASK replies that one command follows.
	MaxRedirects int
	// RefreshPeriod is the time between reloads of a healthy cluster's layout.
	RefreshPeriod time.Duration
	// SeedsOnly asks only Nodes for the layout, not every known node.
	SeedsOnly bool
}

// Pool bounds the connections to each node.
type Pool struct {
	// Enabled keeps connections for reuse. Without it none stays idle.
	Enabled bool
	// MaxActive and MaxIdle are unlimited when negative.
	MaxActive int
	MaxIdle   int
	MinIdle   int
	// MaxWait bounds the wait for a free connection. Negative means no limit, zero fails at once.
	MaxWait time.Duration
	// EvictionInterval is the time between evictions of idle connections. Zero or less disables them.
	EvictionInterval time.Duration
	// MaxIdleTime is the idle age at which a connection is evicted.
	MaxIdleTime time.Duration
	// TestOnBorrow pings a connection that has been idle for a second before it is borrowed.
	TestOnBorrow bool
}

// Retry says how often a command that is safe to resend is tried again.
type Retry struct {
	// Attempts counts the attempts after the first. Zero means none.
	Attempts   int
	MinBackoff time.Duration
	MaxBackoff time.Duration
}

// Subscriptions bounds the sockets that carry subscriptions.
type Subscriptions struct {
	// PerConnection is the number of channels on a socket at which the next one is opened.
	PerConnection int
	// PoolSize is the most sockets per node. When all are full they take more channels.
	PoolSize int
}

// ReadFrom names the nodes that serve reads, in Lettuce's terms. Besides the
// constants it may be "regex:EXPR" or "subnet:CIDR[,CIDR]". Empty means upstream.
type ReadFrom string

// The named values of ReadFrom.
const (
	ReadUpstream          ReadFrom = "upstream"
	ReadUpstreamPreferred ReadFrom = "upstream-preferred"
	ReadReplica           ReadFrom = "replica"
	ReadReplicaPreferred  ReadFrom = "replica-preferred"
	ReadAny               ReadFrom = "any"
	ReadAnyReplica        ReadFrom = "any-replica"
	ReadLowestLatency     ReadFrom = "lowest-latency"
)

// Balancing says how a read picks among the nodes that ReadFrom allows.
type Balancing string

// The values of Balancing.
const (
	RoundRobin    Balancing = "round-robin"
	Random        Balancing = "random"
	LowestLatency Balancing = "lowest-latency"
)

// DefaultRedis returns the configuration of an app that sets no key.
func DefaultRedis() Redis {
	return Redis{
		Cluster:         Cluster{MaxRedirects: 5, RefreshPeriod: 5 * time.Second},
		Timeout:         3 * time.Second,
		ConnectTimeout:  3 * time.Second,
		ShutdownTimeout: 5 * time.Second,
		ReadFrom:        ReadUpstream,
		ReadBalancing:   RoundRobin,
		Pool: Pool{
			Enabled: true, MaxActive: 64, MaxIdle: 16, MaxWait: 3 * time.Second,
			EvictionInterval: 30 * time.Second, MaxIdleTime: time.Minute, TestOnBorrow: true,
		},
		Retry:         Retry{Attempts: 8, MinBackoff: 8 * time.Millisecond, MaxBackoff: 500 * time.Millisecond},
		Subscriptions: Subscriptions{PerConnection: 1000, PoolSize: 4},
	}
}
