package properties_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/youmark/pkcs8"

	"github.com/rediboot/rediboot/properties"
)

// identity is a self-signed certificate and its key, in PEM.
type identity struct{ certificate, key, encryptedKey string }

func newIdentity(t *testing.T, name string) identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	encode := func(kind string) func([]byte, error) string {
		return func(der []byte, err error) string {
			require.NoError(t, err)
			return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
		}
	}
	return identity{
		encode("CERTIFICATE")(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)),
		encode("PRIVATE KEY")(x509.MarshalPKCS8PrivateKey(key)),
		encode("ENCRYPTED PRIVATE KEY")(pkcs8.MarshalPrivateKey(key, []byte("marker"), nil)),
	}
}

// runHandshake returns the name in the client's certificate, as the server saw it.
func runHandshake(t *testing.T, client *tls.Config, server identity) (string, error) {
	t.Helper()
	pair, err := tls.X509KeyPair([]byte(server.certificate), []byte(server.key))
	require.NoError(t, err)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAnyClientCert})
	require.NoError(t, err)
	defer listener.Close()
	name := make(chan string, 1)
	go func() {
		defer close(name)
		conn, err := listener.Accept()
		if secure, ok := conn.(*tls.Conn); err == nil && ok {
			defer conn.Close()
			if secure.HandshakeContext(t.Context()) == nil {
				name <- secure.ConnectionState().PeerCertificates[0].Subject.CommonName
			}
		}
	}()
	conn, err := (&tls.Dialer{NetDialer: &net.Dialer{}, Config: client}).DialContext(t.Context(), "tcp", listener.Addr().String())
	if err == nil {
		defer conn.Close()
	}
	return <-name, err
}

func TestBundleMakesAVerifiedMutualConnection(t *testing.T) {
	t.Parallel()
	server, client := newIdentity(t, "cache.example.test"), newIdentity(t, "shop")
	r, err := files{"key.pem": client.encryptedKey, "application.yml": `
spring.data.redis.ssl: {bundle: Internal, server-name: cache.example.test}
spring.ssl.bundle.pem.internal:
  truststore.certificate: classpath:certs/ca.pem
  keystore: {private-key: "file:key.pem", private-key-password: marker, verify-keys: true}
  options: {enabled-protocols: "TLSv1.1,TLSv1.2", ciphers: [TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, TLS_RSA_WITH_RC4_128_SHA]}
`}.redis(t,
		properties.WithFS(fstest.MapFS{"certs/ca.pem": {Data: []byte(server.certificate)}}),
		properties.WithEnv("SPRING_SSL_BUNDLE_PEM_INTERNAL_KEYSTORE_CERTIFICATE="+client.certificate),
	)
	require.NoError(t, err)
	assert.Equal(t, []uint16{tls.VersionTLS12, tls.VersionTLS12}, []uint16{r.TLS.MinVersion, r.TLS.MaxVersion})
	assert.Equal(t, []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384}, r.TLS.CipherSuites)

	name, err := runHandshake(t, r.TLS, server)
	require.NoError(t, err)
	assert.Equal(t, "shop", name)
	_, err = runHandshake(t, r.TLS, newIdentity(t, "cache.example.test"))
	require.ErrorAs(t, err, new(*tls.CertificateVerificationError))
}

func TestRenewedClientCertificateIsReloaded(t *testing.T) {
	t.Parallel()
	server, old, renewed := newIdentity(t, "cache"), newIdentity(t, "old"), newIdentity(t, "renewed")
	dir := files{"c.pem": old.certificate, "k.pem": old.key, "application.yml": `
redis.ssl: {bundle: b, server-name: cache, ca: "base64:` + base64.StdEncoding.EncodeToString([]byte(server.certificate)) + `"}
spring.ssl.bundle.pem.b: {reload-on-update: true, keystore: {certificate: c.pem, private-key: k.pem}}
`}.write(t)
	r, err := files{}.redis(t, properties.WithDir(dir))
	require.NoError(t, err)
	for _, step := range []struct{ file, text, expected string }{{"c.pem", renewed.certificate, "old"}, {"k.pem", renewed.key, "renewed"}} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, step.file), []byte(step.text), 0o600))
		name, err := runHandshake(t, r.TLS, server)
		require.NoError(t, err)
		assert.Equal(t, step.expected, name)
	}
}

func TestInvalidTLSMaterialNamesItsKey(t *testing.T) {
	t.Parallel()
	a, b := newIdentity(t, "a"), newIdentity(t, "b")
	body := strings.Split(a.key, "\n")[1]
	const pem = "spring.ssl.bundle.pem.b."
	for expected, keys := range map[string]map[string]string{
		"gone.pem":                        {"redis.ssl.ca": "gone.pem"},
		"ssl.ca: holds no valid":          {"redis.ssl.ca": a.key},
		"ssl.private-key: is missing":     {"redis.ssl.certificate": a.certificate},
		"ssl.private-key: is neither":     {"redis.ssl.certificate": a.certificate, "redis.ssl.private-key": body},
		"does not match":                  {"redis.ssl.certificate": b.certificate, "redis.ssl.private-key": a.key},
		"JKS":                             {"redis.ssl.bundle": "b", "spring.ssl.bundle.jks.b.keystore.location": "x"},
		"which has b":                     {"redis.ssl.bundle": "c", pem + "protocol": "TLS"},
		pem + "options.ciphers":           {"redis.ssl.bundle": "b", pem + "options.ciphers": "NONE"},
		pem + "options.enabled-protocols": {"redis.ssl.bundle": "b", pem + "options.enabled-protocols": "TLSv1"},
		pem + "keystore.private-key: cannot be opened": {
			"redis.ssl.bundle": "b", pem + "keystore.certificate": a.certificate,
			pem + "keystore.private-key": a.encryptedKey, pem + "keystore.private-key-password": "marker-2",
		},
	} {
		env, err := properties.FromMap(keys)
		require.NoError(t, err)
		_, err = env.Redis("")
		require.ErrorContains(t, err, expected)
		assert.NotContains(t, err.Error(), "marker")
		assert.NotContains(t, err.Error(), body)
	}
}
