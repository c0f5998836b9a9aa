package redistest

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
)

// Kind names a topology.
type Kind string

// The topologies that [Start] can build.
const (
	KindStandalone    Kind = "standalone"
	KindMasterReplica Kind = "master-replica"
	KindSentinel      Kind = "sentinel"
	KindCluster       Kind = "cluster"
)

// MasterName is the name under which the sentinels know the master.
const MasterName = "mymaster"

const (
	sentinelCount  = 3
	clusterMasters = 3
	slotCount      = 16384
)

// Option changes how a deployment is built.
type Option func(*options)

type options struct {
	replicas       int
	data, sentinel *logins // pointers, so that fmt cannot reach a password from a Deployment
	tls            *tlsOptions
	config         []string
	failureTimeout time.Duration
	relays         bool
}

// logins says who may use the data nodes, or the sentinels.
type logins struct {
	password string // of the default user
	users    []user
}

type user struct {
	name, password string
	rules          []string
}

func newOptions(kind Kind, opts []Option) (options, error) {
	o := options{data: &logins{}, sentinel: &logins{}, failureTimeout: 10 * time.Second}
	switch kind {
	case KindMasterReplica, KindSentinel:
		o.replicas = 1
	case KindStandalone, KindCluster:
	default:
		return o, fmt.Errorf("unknown topology %q: expected standalone, master-replica, sentinel or cluster", kind)
	}
	for _, opt := range opts {
		opt(&o)
	}
	switch {
	case o.replicas < 0 || o.replicas > 16:
		return o, fmt.Errorf("%d replicas: expected 0 to 16", o.replicas)
	case o.replicas > 0 && kind == KindStandalone:
		return o, errors.New("a standalone server has no replicas: use master-replica")
	case o.failureTimeout < time.Millisecond:
		return o, fmt.Errorf("failure timeout %v: expected at least 1ms", o.failureTimeout)
	}
	for _, side := range []*logins{o.data, o.sentinel} {
		for _, u := range side.users {
			if u.name == "" || strings.ContainsFunc(u.name, unicode.IsSpace) {
				return o, fmt.Errorf("user name %q: expected one word", u.name)
			}
		}
	}
	return o, nil
}

// WithReplicas sets the number of replicas of each master. The default is 1
// for master-replica and sentinel, and 0 for a cluster.
func WithReplicas(n int) Option { return func(o *options) { o.replicas = n } }

// WithPassword protects the data nodes' default user.
func WithPassword(password string) Option { return func(o *options) { o.data.password = password } }

// WithUser adds an ACL user to the data nodes; with no rules it may do
// everything. Properties logs in as the first such user. The default user is
// turned off, unless WithPassword is given too.
func WithUser(name, password string, aclRules ...string) Option {
	return func(o *options) { o.data.users = append(o.data.users, user{name, password, aclRules}) }
}

// WithSentinelPassword protects the sentinels' default user.
func WithSentinelPassword(password string) Option {
	return func(o *options) { o.sentinel.password = password }
}

// WithSentinelUser is WithUser for the sentinels.
func WithSentinelUser(name, password string, aclRules ...string) Option {
	return func(o *options) { o.sentinel.users = append(o.sentinel.users, user{name, password, aclRules}) }
}

// WithConfig adds lines to the redis.conf of every data node. They outrank this package's own.
func WithConfig(lines ...string) Option {
	return func(o *options) { o.config = append(o.config, lines...) }
}

// WithFailureTimeout sets how long a master may be silent before the sentinels
// or the cluster replace it. The default of 10s keeps a busy machine from
// causing failovers; a test that kills a master needs about 1s. Under sentinels
// it needs 2s if it restarts that master, which they may otherwise promote again.
func WithFailureTimeout(d time.Duration) Option { return func(o *options) { o.failureTimeout = d } }

// WithRelays puts every server behind a [Relay] of its own. Servers announce
// the relay's address, so clients, replicas, sentinels and the cluster bus all pass through it.
func WithRelays() Option { return func(o *options) { o.relays = true } }

// TLSOption changes the certificates of [WithTLS].
type TLSOption func(*tlsOptions)

type tlsOptions struct {
	hostName   string
	clientCert bool
}

// WithTLS makes all traffic use TLS, under a newly generated CA. The servers'
// certificate is valid for 127.0.0.1 and localhost.
func WithTLS(opts ...TLSOption) Option {
	return func(o *options) {
		o.tls = &tlsOptions{}
		for _, opt := range opts {
			opt(o.tls)
		}
	}
}

// HostNameOnly makes the certificate valid for name alone, while servers still announce 127.0.0.1.
func HostNameOnly(name string) TLSOption { return func(o *tlsOptions) { o.hostName = name } }

// RequireClientCert makes the servers refuse a client with no certificate from the CA.
func RequireClientCert() TLSOption { return func(o *tlsOptions) { o.clientCert = true } }
