package redistest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	adminUser = "redistest-admin"
	// peerUser also lets a relay tell replicas and sentinels from clients.
	peerUser = "redistest-peer"
)

// config builds a server's configuration file.
type config struct{ strings.Builder }

func (c *config) add(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }

func (c *config) write(s *Server, name string) error {
	return os.WriteFile(filepath.Join(s.dir, name), []byte(c.String()), 0o600)
}

// baseConfig holds what data nodes and sentinels have in common.
func (s *Server) baseConfig(accounts *logins) *config {
	c := &config{}
	c.add("bind %s", loopback)
	if t := s.d.opts.tls; t == nil {
		c.add("port %d", s.port.number)
	} else {
		c.add("port 0\ntls-port %d\ntls-replication yes", s.port.number)
		c.add("tls-ca-cert-file ../%s\ntls-cert-file ../%s\ntls-key-file ../%s", caFile, serverCertFile, serverKeyFile)
		if !t.clientCert {
			c.add("tls-auth-clients no")
		}
	}

	c.addUser(user{name: adminUser, password: *s.d.secret})
	c.addUser(user{name: peerUser, password: *s.d.secret})
	hasDefault := false
	for _, u := range accounts.users {
		c.addUser(u)
		hasDefault = hasDefault || u.name == "default"
	}
	switch {
	case hasDefault:
	case accounts.password != "":
		c.addUser(user{name: "default", password: accounts.password})
	case len(accounts.users) > 0:
		c.add("user default off")
	}
	return c
}

func (c *config) addUser(u user) {
	rules := "~* &* +@all"
	if len(u.rules) > 0 {
		rules = strings.Join(u.rules, " ")
	}
	// A hash needs no quoting. Redis 6.2 alone starts a user with all channels.
	c.add("user %s on #%x resetchannels %s", u.name, sha256.Sum256([]byte(u.password)), rules)
}

// writeDataConfig configures a data node, as a replica unless master is nil.
func (s *Server) writeDataConfig(master *Server) error {
	c := s.baseConfig(s.d.opts.data)
	c.add(`save ""`)
	c.add("rdb-del-sync-files yes") // or a restarted replica would load an old snapshot
	// Only after a sync through disk does "online" mean that the replica is sent writes.
	c.add("repl-diskless-sync no\nrepl-diskless-sync-delay 0\nrepl-ping-replica-period 1")
	c.add("masteruser %s\nmasterauth %s", peerUser, *s.d.secret)
	c.add("replica-announce-ip %s\nreplica-announce-port %d", loopback, s.announcedPort())
	if s.d.version.AtLeast(7, 0) {
		c.add("enable-debug-command local")
	}
	if s.d.kind == KindCluster {
		s.addClusterConfig(c)
	} else if master != nil {
		c.add("replicaof %s %d", loopback, master.announcedPort())
	}
	for _, line := range s.d.opts.config {
		c.add("%s", line)
	}
	return c.write(s, configFile)
}
