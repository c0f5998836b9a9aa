package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

const (
	caFile         = "ca.pem"
	caKeyFile      = "ca.key"
	serverCertFile = "server.pem"
	serverKeyFile  = "server.key"
	clientCertFile = "client.pem"
	clientKeyFile  = "client.key"
)

// TLSFiles holds the paths of the PEM files that a client needs.
type TLSFiles struct {
	CA, ClientCert, ClientKey string
}

// TLSFiles returns the generated files. They exist only with [WithTLS].
func (d *Deployment) TLSFiles() TLSFiles {
	return TLSFiles{filepath.Join(d.dir, caFile), filepath.Join(d.dir, clientCertFile), filepath.Join(d.dir, clientKeyFile)}
}

// TLSConfig returns a client configuration that the servers accept, or nil without [WithTLS].
func (d *Deployment) TLSConfig() *tls.Config { return d.tls.Clone() }

// writeCertificates fills dir with a CA and two certificates, and returns a client's configuration.
func writeCertificates(dir string, o tlsOptions) (*tls.Config, error) {
	ca, err := issue(dir, caFile, caKeyFile, nil, &x509.Certificate{
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	if err != nil {
		return nil, err
	}
	// Servers show the same certificate when they call each other.
	both := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	server := &x509.Certificate{ExtKeyUsage: both, DNSNames: []string{o.hostName}}
	if o.hostName == "" {
		server.DNSNames, server.IPAddresses = []string{"localhost"}, []net.IP{net.ParseIP(loopback)}
	}
	if _, err := issue(dir, serverCertFile, serverKeyFile, ca, server); err != nil {
		return nil, err
	}
	client, err := issue(dir, clientCertFile, clientKeyFile, ca, &x509.Certificate{ExtKeyUsage: both[1:]})
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca.Leaf)
	return &tls.Config{RootCAs: roots, ServerName: server.DNSNames[0], Certificates: []tls.Certificate{*client}}, nil
}

// issue signs template with ca, or with its own key if ca is nil, and writes it to dir.
func issue(dir, certFile, keyFile string, ca *tls.Certificate, template *x509.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template.Subject = pkix.Name{CommonName: "redistest " + certFile}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	if ca == nil {
		ca = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	cert, err := tls.X509KeyPair(certPEM, keyPEM)
	return &cert, errors.Join(certErr, keyErr, err,
		os.WriteFile(filepath.Join(dir, certFile), certPEM, 0o600),
		os.WriteFile(filepath.Join(dir, keyFile), keyPEM, 0o600))
}
