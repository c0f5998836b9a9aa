package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/rediboot/rediboot/internal/rediserr"
)

// What a server says it is.
const (
	kindStandalone = "standalone"
	kindSentinel   = "sentinel"
	kindCluster    = "cluster"
)

// defaultStepTimeout bounds a step for which the app itself sets no limit.
const defaultStepTimeout = 10 * time.Second

// node is one server, with the findings that the run has not collected yet.
type node struct {
	recorder
	run *diagnosticRun
	// kind is what the configuration expects the server to be.
	kind string
	// announced is set if the address comes from a sentinel or the cluster.
	announced bool
	client    *redis.Client
	usable    bool
	// info holds the fields of INFO, and "mode" and "role" from HELLO, which no ACL can deny.
	info map[string]string
	// slots are those of a cluster's master.
	slots []redis.ClusterSlot
}

func runConcurrently(nodes []*node, fn func(*node)) {
	var wg sync.WaitGroup
	for _, n := range nodes {
		wg.Go(func() { fn(n) })
	}
	wg.Wait()
}

func (n *node) close() {
	if n.client != nil {
		_ = n.client.Close()
	}
}

// connect runs the steps of a connection, up to the first that fails.
func (n *node) connect(ctx context.Context) {
	n.usable = n.lookUp(ctx) && n.dial(ctx) && n.logIn(ctx) && n.checkKind(ctx)
}

func (n *node) connectTimeout() time.Duration {
	return cmp.Or(n.run.config.ConnectTimeout, defaultStepTimeout)
}

// addressFix says where a wrong address must be corrected.
func (n *node) addressFix() string {
	switch run := n.run; {
	case n.announced && n.kind == kindCluster:
		return "The cluster announces this address: if it is wrong here, set cluster-announce-ip or cluster-announce-hostname on that node."
	case n.announced:
		return "The sentinels announce this address: if it is wrong here, correct `sentinel monitor`, or replica-announce-ip on that server."
	case n.kind == kindSentinel:
		return "Check " + run.key("sentinel.nodes") + "."
	case n.kind == kindCluster:
		return "Check " + run.key("cluster.nodes") + "."
	case len(run.config.MasterReplica.Nodes) > 0:
		return "Check " + run.key("master-replica.nodes") + "."
	default:
		return fmt.Sprintf("Check %s and %s, or %s.", run.key("host"), run.key("port"), run.key("url"))
	}
}

func (n *node) lookUp(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, n.connectTimeout())
	defer cancel()
	host, _, _ := net.SplitHostPort(n.node)
	ips, err := net.DefaultResolver.LookupHost(ctx, host)
	if err != nil {
		n.fail("name lookup", redactError(err), "Use a name that this machine can resolve. "+n.addressFix())
		return false
	}
	n.ok("name lookup", "%s", strings.Join(ips, ", "))
	return true
}

// dial checks TCP and then TLS.
func (n *node) dial(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, n.connectTimeout())
	defer cancel()
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", n.node)
	if err != nil {
		n.fail("TCP", redactError(err), "Start the server, or open the firewall to it. "+n.addressFix())
		return false
	}
	defer func() { _ = conn.Close() }()
	n.ok("TCP", "connected")
	if n.run.config.TLS == nil {
		return true
	}

	secure := tls.Client(conn, n.tlsConfig())
	if err := secure.HandshakeContext(ctx); err != nil {
		n.fail("TLS", "the handshake failed: "+redactError(err), n.tlsFix(err))
		return false
	}
	state := secure.ConnectionState()
	expiry := state.PeerCertificates[0].NotAfter
	n.ok("TLS", "%s, certificate valid until %s", tls.VersionName(state.Version), expiry.Format(time.DateOnly))
	return true
}

func (n *node) tlsConfig() *tls.Config {
	config := n.run.config.TLS.Clone()
	if config != nil && config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(n.node)
	}
	return config
}

func (n *node) tlsFix(err error) string {
	run := n.run
	switch {
	case containsAny(err, "certificate is valid for", "not valid for any names", "any IP SANs"):
		return "Connect by a name in the certificate, or set " + run.key("ssl.server-name") + " to it."
	case containsAny(err, "x509: certificate has expired"):
		return "Renew the server's certificate, or correct this machine's clock."
	case containsAny(err, "failed to verify certificate"):
		return "Name the CA that signed the server's certificate in " + run.key("ssl.ca") + "."
	case containsAny(err, "remote error"):
		return fmt.Sprintf("The server refused this client. Set %s and %s to a certificate that it trusts.", run.key("ssl.certificate"), run.key("ssl.private-key"))
	default:
		return fmt.Sprintf("The port does not seem to speak TLS. Use the server's tls-port, or turn off %s and use redis:// in a url.", run.key("ssl.enabled"))
	}
}

func (n *node) logIn(ctx context.Context) bool {
	run := n.run
	options := &redis.Options{
		Addr: n.node, TLSConfig: n.tlsConfig(),
		Username: run.config.Username, Password: string(run.config.Password), DB: run.config.Database,
		DialTimeout: n.connectTimeout(), ReadTimeout: cmp.Or(run.config.Timeout, defaultStepTimeout), ContextTimeoutEnabled: true,
		Protocol: 2, MaxRetries: -1, DialerRetries: 1, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	keys := run.key("username") + " and " + run.key("password")
	if n.kind == kindSentinel {
		options.Username, options.Password, options.DB = run.config.Sentinel.Username, string(run.config.Sentinel.Password), 0
		keys = run.key("sentinel.username") + " and " + run.key("sentinel.password")
	}
	n.client = redis.NewClient(options)
	context.AfterFunc(ctx, n.close) // go-redis does not interrupt a read when ctx is canceled

	switch err := n.client.Ping(ctx).Err(); {
	case err == nil:
		n.ok("login", "as %s", cmp.Or(options.Username, "the default user"))
		return true
	case containsAny(err, "remote error: tls"): // TLS 1.3 verifies the client only after the handshake
		n.fail("TLS", redactError(err), n.tlsFix(err))
	case !rediserr.IsReply(err):
		n.fail("login", "no answer from Redis: "+redactError(err), n.noReplyFix(err))
	case containsAny(err, "NOAUTH", "WRONGPASS", "invalid password", "without any password"):
		n.fail("login", redactError(err), "Set "+keys+" to a login that this server accepts.")
	case containsAny(err, "NOPERM"):
		n.fail("login", redactError(err), "Allow the user +ping and +select.")
	case containsAny(err, "DB index"):
		n.fail("login", redactError(err), "Set "+run.key("database")+" to a database that the server has.")
	case containsAny(err, "cluster mode"):
		n.fail("mode", "the server is a cluster node, which has only database 0", n.kindFix(kindCluster))
	default:
		n.fail("login", redactError(err), "The server refuses commands. Its log says why.")
	}
	return false
}

func (n *node) noReplyFix(err error) string {
	run := n.run
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return "See whether the server is hung or overloaded, or raise " + run.key("timeout") + "."
	}
	if run.config.TLS != nil {
		return fmt.Sprintf("If the server requires a client certificate, set %s and %s.", run.key("ssl.certificate"), run.key("ssl.private-key"))
	}
	return "If this is a TLS port, set " + run.key("ssl.enabled") + " to true. " + n.addressFix()
}

func (n *node) checkKind(ctx context.Context) bool {
	n.info = parseFields(n.client.Info(ctx).Val())
	hello, _ := n.client.Do(ctx, "hello").Slice()
	for i := 0; i+1 < len(hello); i += 2 {
		n.info[fmt.Sprint(hello[i])] = fmt.Sprint(hello[i+1])
	}

	switch kind := cmp.Or(n.info["mode"], n.info["redis_mode"], n.info["server_mode"]); kind {
	case "":
		n.warn("mode", "the server answers neither HELLO nor INFO", "Allow the user +info.")
	case n.kind:
		n.ok("mode", "%s, version %s", kind, cmp.Or(n.info["version"], n.info["redis_version"]))
	default:
		n.fail("mode", fmt.Sprintf("the server runs in %s mode, but %s is configured", kind, n.run.config.Mode()), n.kindFix(kind))
		return false
	}
	return true
}

func (n *node) kindFix(actual string) string {
	run := n.run
	switch actual {
	case kindCluster:
		return "List it in " + run.key("cluster.nodes") + ", and remove the keys of other modes and any database."
	case kindSentinel:
		return fmt.Sprintf("List it in %s, and set %s.", run.key("sentinel.nodes"), run.key("sentinel.master"))
	default:
		return fmt.Sprintf("This is a plain server: use %s and %s, and remove the sentinel and cluster keys.", run.key("host"), run.key("port"))
	}
}

func (n *node) isReplica() bool { return n.info["role"] == "replica" || n.info["role"] == "slave" }

// parseFields parses the "name:value" lines of INFO and CLUSTER INFO.
func parseFields(info string) map[string]string {
	found := map[string]string{}
	for line := range strings.Lines(info) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			found[name] = value
		}
	}
	return found
}
