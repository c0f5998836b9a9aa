package properties

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/rediboot/rediboot/properties/internal/bind"
)

// keys is the Redis section as it is written. The schema and the reference page are made from it.
type keys struct {
	Host       string `doc:"Host name or IP address of a single server."`
	Port       int    `doc:"Port of a single server."`
	URL        Secret `doc:"redis://user:password@host:port/database, or rediss:// for TLS. Its parts outrank the separate keys."`
	Database   int    `doc:"Database number. A cluster has only 0."`
	Username   string `doc:"Login name for the data nodes."`
	Password   Secret `doc:"Password for the data nodes."`
	ClientName string `doc:"Name of each connection, as CLIENT LIST shows it."`
	ClientType string `doc:"lettuce or jedis. It only picks which of Spring's two pool sections takes precedence."`
	Embedded   bool   `doc:"Run an in-process server when no address is configured. Needs the embedded module."`
	KeyPrefix  string `doc:"Text put before every key and channel of the modules."`

	IgnoreUnknownKeys bool `doc:"Accept the app's own keys under redis. A probable typo of a known key is still an error."`

	Timeout         time.Duration `doc:"Longest wait for a reply. Zero means no limit."`
	ConnectTimeout  time.Duration `doc:"Longest wait for a new connection and its handshake."`
	ShutdownTimeout time.Duration `doc:"Longest wait on close, when the caller sets no deadline."`
	LazyConnect     bool          `doc:"Let the app start while Redis is down."`

	ReadFrom      string `doc:"Nodes that serve reads: upstream, upstream-preferred, replica, replica-preferred, any, any-replica, lowest-latency, regex:EXPR or subnet:CIDR,CIDR."`
	ReadBalancing string `doc:"How a read picks among those nodes: round-robin, random or lowest-latency."`

	SubscriptionsPerConnection int `doc:"Channels on one socket at which the next socket is opened."`
	SubscriptionPoolSize       int `doc:"Most sockets for subscriptions, per node."`

	Sentinel struct {
		Master   string   `doc:"Name of the master that the sentinels watch."`
		Nodes    []string `doc:"Sentinels, as host:port. The port defaults to 26379."`
		Username string   `doc:"Login name for the sentinels."`
		Password Secret   `doc:"Password for the sentinels."`
	}
	Cluster struct {
		Nodes                 []string      `doc:"Seed nodes, as host:port. One is enough."`
		MaxRedirects          *int          `doc:"Most MOVED and ASK replies that one command follows."`
		RefreshPeriod         time.Duration `doc:"Time between reloads of a healthy cluster's layout."`
		DynamicRefreshSources bool          `doc:"Ask every known node for the layout, not only the seeds."`
	}
	MasterReplica struct {
		Nodes []string `doc:"A master and its replicas, as host:port, in any order."`
	}
	SSL  sslKeys
	Pool struct {
		Enabled                 *bool          `doc:"Keep connections for reuse. When false, none stays idle."`
		MaxActive               int            `doc:"Most connections per node. Negative means no limit."`
		MaxIdle                 int            `doc:"Most idle connections per node. Negative means no limit."`
		MinIdle                 int            `doc:"Idle connections kept ready per node."`
		MaxWait                 *time.Duration `doc:"Longest wait for a free connection. Negative means no limit, and zero fails at once. Defaults to timeout."`
		TimeBetweenEvictionRuns time.Duration  `doc:"Time between evictions of idle connections. Zero or less disables them."`
		MaxIdleTime             time.Duration  `doc:"Idle age at which a connection is evicted."`
		TestOnBorrow            bool           `doc:"Ping a connection that has been idle for a second before it is borrowed."`
	}
	Retry struct {
		Attempts   int           `doc:"Attempts after the first, for a command that is safe to resend. Zero means none."`
		MinBackoff time.Duration `doc:"Delay before the first retry."`
		MaxBackoff time.Duration `doc:"Longest delay between retries."`
	}
}

type sslKeys struct {
	Enabled     bool   `doc:"Use TLS. Defaults to true when another ssl key is set. A rediss:// url always uses TLS."`
	Bundle      string `doc:"Name of a PEM bundle under spring.ssl.bundle.pem."`
	ServerName  string `doc:"Name that the server's certificate must have, if not the host that is dialled."`
	CA          Secret `doc:"Certificates to trust instead of the system's: a location, base64:DATA or PEM text."`
	Certificate Secret `doc:"Client certificate, in the same forms."`
	PrivateKey  Secret `doc:"Key of the client certificate, in the same forms."`
}

func defaultKeys() keys {
	d := DefaultRedis()
	k := keys{
		Host: "localhost", Port: defaultPort,
		Timeout: d.Timeout, ConnectTimeout: d.ConnectTimeout, ShutdownTimeout: d.ShutdownTimeout,
		ReadFrom: string(d.ReadFrom), ReadBalancing: string(d.ReadBalancing),
		SubscriptionsPerConnection: d.Subscriptions.PerConnection, SubscriptionPoolSize: d.Subscriptions.PoolSize,
	}
	k.Cluster.MaxRedirects, k.Cluster.RefreshPeriod = &d.Cluster.MaxRedirects, d.Cluster.RefreshPeriod
	k.Cluster.DynamicRefreshSources = !d.Cluster.SeedsOnly
	k.Pool.Enabled, k.Pool.TestOnBorrow = &d.Pool.Enabled, d.Pool.TestOnBorrow
	k.Pool.MaxActive, k.Pool.MaxIdle, k.Pool.MinIdle = d.Pool.MaxActive, d.Pool.MaxIdle, d.Pool.MinIdle
	k.Pool.TimeBetweenEvictionRuns, k.Pool.MaxIdleTime = d.Pool.EvictionInterval, d.Pool.MaxIdleTime
	k.Retry.Attempts, k.Retry.MinBackoff, k.Retry.MaxBackoff = d.Retry.Attempts, d.Retry.MinBackoff, d.Retry.MaxBackoff
	return k
}

// redisFrom copies the values that need no interpretation.
func redisFrom(k keys) Redis {
	r := Redis{
		Embedded: k.Embedded, Database: k.Database, Username: strings.TrimSpace(k.Username), Password: dropBlank(k.Password),
		ClientName: strings.TrimSpace(k.ClientName), KeyPrefix: k.KeyPrefix, LazyConnect: k.LazyConnect,
		Timeout: k.Timeout, ConnectTimeout: k.ConnectTimeout, ShutdownTimeout: k.ShutdownTimeout,
		ReadFrom: parseReadFrom(k.ReadFrom), ReadBalancing: parseBalancing(k.ReadBalancing),
		Cluster: Cluster{
			MaxRedirects: *cmp.Or(k.Cluster.MaxRedirects, new(DefaultRedis().Cluster.MaxRedirects)), RefreshPeriod: k.Cluster.RefreshPeriod, SeedsOnly: !k.Cluster.DynamicRefreshSources,
		},
		Pool: Pool{
			Enabled: *k.Pool.Enabled, MaxActive: k.Pool.MaxActive, MaxIdle: k.Pool.MaxIdle, MinIdle: k.Pool.MinIdle, MaxWait: k.Timeout,
			EvictionInterval: k.Pool.TimeBetweenEvictionRuns, MaxIdleTime: k.Pool.MaxIdleTime, TestOnBorrow: k.Pool.TestOnBorrow,
		},
		Retry:         Retry(k.Retry),
		Subscriptions: Subscriptions{PerConnection: k.SubscriptionsPerConnection, PoolSize: k.SubscriptionPoolSize},
	}
	if k.Pool.MaxWait != nil {
		r.Pool.MaxWait = *k.Pool.MaxWait
	} else if k.Timeout == 0 {
		r.Pool.MaxWait = -time.Millisecond // No limit on replies must not become "fail at once".
	}
	return r
}

func dropBlank(s Secret) Secret {
	if strings.TrimSpace(string(s)) == "" {
		return ""
	}
	return s
}

// listAliases lists all names of each key that has another name in Spring, in descending precedence.
func listAliases(jedisFirst bool) map[string][]string {
	all := map[string][]string{
		"ssl.enabled":                     {"ssl.enabled", "ssl"},
		"read-from":                       {"read-from", "lettuce.read-from"},
		"cluster.refresh-period":          {"cluster.refresh-period", "lettuce.cluster.refresh.period"},
		"cluster.dynamic-refresh-sources": {"cluster.dynamic-refresh-sources", "lettuce.cluster.refresh.dynamic-refresh-sources"},
	}
	first, second := "lettuce.", "jedis."
	if jedisFirst {
		first, second = second, first
	}
	for _, name := range []string{"enabled", "max-active", "max-idle", "min-idle", "max-wait", "time-between-eviction-runs"} {
		key := "pool." + name
		all[key] = []string{key, first + key, second + key}
	}
	return all
}

// listCoreKeys lists every alias of every key of an instance, apart from the modules'.
func listCoreKeys() []string {
	own, others := bind.Keys(reflect.TypeFor[keys]()), listAliases(false)
	for _, key := range slices.Clone(own) {
		if names := others[key]; names != nil {
			own = append(own, names[1:]...)
		}
	}
	return append(own, InertKeys()...)
}

// InertKeys returns the keys of Spring Boot that are accepted under a Redis prefix and have no effect.
func InertKeys() []string {
	return []string{
		"lettuce.shutdown-timeout", "lettuce.cluster.refresh.adaptive", "repositories.enabled",
		"listener.auto-startup", "listener.subscription-registration-timeout", "listener.recovery.max-retries",
		"listener.recovery.delay", "listener.recovery.multiplier", "listener.recovery.max-delay", "listener.recovery.jitter",
	}
}
