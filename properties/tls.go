package properties

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/rediboot/rediboot/properties/internal/bind"
	"github.com/rediboot/rediboot/properties/internal/tree"
)

const bundlePrefix = "spring.ssl.bundle.pem"

// bundle is a PEM bundle with Spring Boot's key names. Keys that concern only Java's key stores are left out.
type bundle struct {
	Truststore struct{ Certificate Secret }
	Keystore   struct{ Certificate, PrivateKey, PrivateKeyPassword Secret }
	Options    struct{ Ciphers, EnabledProtocols []string }
	Protocol   string

	ReloadOnUpdate bool
}

func (r *resolution) configureTLS() {
	ssl := r.keys.SSL
	ssl.Bundle, ssl.ServerName = strings.TrimSpace(ssl.Bundle), strings.TrimSpace(ssl.ServerName)
	implied := ssl.Bundle+ssl.ServerName != "" || ssl.CA+ssl.Certificate+ssl.PrivateKey != ""
	enabled := implied
	if r.isSet("ssl.enabled") {
		enabled = ssl.Enabled
	}
	if !enabled && implied {
		r.notef("the other ssl keys are ignored, because %s is false", r.describe("ssl.enabled"))
	}
	// Record the origin of whichever key enables TLS.
	if r.rediss {
		r.replace("ssl.enabled")
	} else if !r.isSet("ssl.enabled") && implied {
		r.Found["ssl.enabled"] = cmp.Or(r.Found["ssl.bundle"], r.Found["ssl.ca"], r.Found["ssl.certificate"], r.Found["ssl.server-name"])
	}
	if !enabled && !r.rediss {
		return
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	r.redis.TLS = config
	if !enabled {
		return
	}
	config.ServerName = ssl.ServerName

	var b bundle
	bundleBinder := r.env.binder(tree.Join(bundlePrefix, ssl.Bundle))
	if ssl.Bundle != "" {
		r.bindBundle(bundleBinder, ssl.Bundle, &b)
	}
	// selectSource prefers our own key to the bundle's, and reports errors under the key that it selected.
	selectSource := func(own Secret, ownKey string, bundled Secret, bundledKey string) pemSource {
		if own != "" || ssl.Bundle == "" {
			return pemSource{r.env.files, strings.TrimSpace(string(own)), func(err error) { r.Fail(ownKey, err) }}
		}
		return pemSource{r.env.files, strings.TrimSpace(string(bundled)), func(err error) { bundleBinder.Fail(bundledKey, err) }}
	}
	if ca := selectSource(ssl.CA, "ssl.ca", b.Truststore.Certificate, "truststore.certificate"); ca.text != "" {
		config.RootCAs = x509.NewCertPool()
		if data, err := ca.read(); err != nil {
			ca.fail(err)
		} else if !config.RootCAs.AppendCertsFromPEM(data) {
			ca.fail(errors.New("holds no valid PEM certificate"))
		}
		if b.ReloadOnUpdate {
			r.notef("reload-on-update covers the client certificate; the trusted certificates are read once")
		}
	}
	identity := keyPair{
		certificate: selectSource(ssl.Certificate, "ssl.certificate", b.Keystore.Certificate, "keystore.certificate"),
		key:         selectSource(ssl.PrivateKey, "ssl.private-key", b.Keystore.PrivateKey, "keystore.private-key"),
		password:    b.Keystore.PrivateKeyPassword,
	}
	identity.configure(config, b.ReloadOnUpdate)
	b.limitProtocols(config, bundleBinder)
	b.limitCiphers(config, bundleBinder)
	if err := bundleBinder.Err(); err != nil {
		r.Add(err)
	}
}

func (r *resolution) bindBundle(binder *bind.Binder, name string, b *bundle) {
	sources := r.env.scope.Sources
	sets := func(n *tree.Node) bool { return bind.Sets(n, reflect.TypeFor[bundle]()) }
	if v := sources.At(bundlePrefix).At(name); slices.ContainsFunc(v, sets) {
		binder.Bind(v, "", b)
		return
	}
	if len(sources.At("spring.ssl.bundle.jks").At(name)) > 0 {
		r.Fail("ssl.bundle", fmt.Errorf("%s is a JKS bundle, which is not supported; export it as PEM and list it under %s", tree.Printable(name), bundlePrefix))
		return
	}
	var known []string
	for _, entry := range bind.Entries(sources.At(bundlePrefix), false, sets) {
		known = append(known, entry.Name)
	}
	r.Fail("ssl.bundle", fmt.Errorf("there is no bundle %s under %s, which has %s",
		tree.Printable(name), bundlePrefix, cmp.Or(strings.Join(known, ", "), "none")))
}

// limitProtocols applies Java's names for TLS versions. Versions before 1.2 are never offered.
func (b *bundle) limitProtocols(config *tls.Config, binder *bind.Binder) {
	versions := map[string]uint16{"tlsv12": tls.VersionTLS12, "tlsv13": tls.VersionTLS13}
	switch protocol := normalizeName(b.Protocol); protocol {
	case "", "tls", "ssl", "default":
	case "tlsv12", "tlsv13":
		config.MaxVersion = versions[protocol]
	default:
		binder.Fail("protocol", errors.New("must be TLS, TLSv1.2 or TLSv1.3"))
	}
	var enabled []uint16
	for _, name := range b.Options.EnabledProtocols {
		if version, ok := versions[normalizeName(name)]; ok {
			enabled = append(enabled, version)
		}
	}
	if len(enabled) > 0 {
		config.MinVersion, config.MaxVersion = slices.Min(enabled), slices.Max(enabled)
	} else if len(b.Options.EnabledProtocols) > 0 {
		binder.Fail("options.enabled-protocols", errors.New("must include TLSv1.2 or TLSv1.3"))
	}
}

// limitCiphers offers the listed suites that Go considers secure. Go has no choice among those
// of TLS 1.3, so a version is offered only if the list has a suite for it.
func (b *bundle) limitCiphers(config *tls.Config, binder *bind.Binder) {
	if len(b.Options.Ciphers) == 0 {
		return
	}
	modern := false
	for _, suite := range tls.CipherSuites() {
		switch {
		case !slices.ContainsFunc(b.Options.Ciphers, func(name string) bool { return strings.EqualFold(name, suite.Name) }):
		case slices.Contains(suite.SupportedVersions, tls.VersionTLS13):
			modern = true
		default:
			config.CipherSuites = append(config.CipherSuites, suite.ID)
		}
	}
	if !modern {
		config.MaxVersion = tls.VersionTLS12
	}
	if len(config.CipherSuites) == 0 {
		config.MinVersion = tls.VersionTLS13
	}
	if config.MaxVersion != 0 && config.MaxVersion < config.MinVersion {
		binder.Fail("options.ciphers", errors.New("names no secure suite for the enabled protocols"))
	}
}
