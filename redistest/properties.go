package redistest

import (
	"slices"
	"strconv"
	"strings"
)

// Properties returns the settings with which an app reaches the deployment,
// under keys such as "redis.cluster.nodes". The map is the caller's to change.
func (d *Deployment) Properties() map[string]string {
	p := map[string]string{}
	switch d.kind {
	case KindStandalone:
		p["redis.host"], p["redis.port"] = loopback, strconv.Itoa(d.servers[0].announcedPort())
	case KindMasterReplica:
		p["redis.masterreplica.nodes"] = addressList(d.servers)
	case KindSentinel:
		p["redis.sentinel.master"], p["redis.sentinel.nodes"] = MasterName, addressList(d.sentinels)
		d.opts.sentinel.describe(p, "redis.sentinel.")
	case KindCluster:
		p["redis.cluster.nodes"] = addressList(d.servers)
	}
	d.opts.data.describe(p, "redis.")
	if t := d.opts.tls; t != nil {
		files := d.TLSFiles()
		p["redis.ssl.enabled"], p["redis.ssl.ca"] = "true", files.CA
		if t.hostName != "" {
			p["redis.ssl.server-name"] = t.hostName
		}
		if t.clientCert {
			p["redis.ssl.certificate"], p["redis.ssl.private-key"] = files.ClientCert, files.ClientKey
		}
	}
	return p
}

// Env returns Properties as sorted environment variables, in the form "REDIS_HOST=127.0.0.1".
func (d *Deployment) Env() []string {
	var env []string
	separators := strings.NewReplacer(".", "_", "-", "_")
	for key, value := range d.Properties() {
		env = append(env, strings.ToUpper(separators.Replace(key))+"="+value)
	}
	slices.Sort(env)
	return env
}

func (l logins) describe(p map[string]string, prefix string) {
	if len(l.users) > 0 {
		p[prefix+"username"], p[prefix+"password"] = l.users[0].name, l.users[0].password
	} else if l.password != "" {
		p[prefix+"password"] = l.password
	}
}

func addressList(servers []*Server) string {
	addrs := make([]string, len(servers))
	for i, s := range servers {
		addrs[i] = s.Addr()
	}
	return strings.Join(addrs, ",")
}
