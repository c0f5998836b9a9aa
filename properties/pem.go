package properties

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/youmark/pkcs8"

	"github.com/rediboot/rediboot/properties/internal/loader"
)

// pemSource is a location, base64: data or PEM text.
type pemSource struct {
	files loader.Files
	text  string
	// fail reports an error under the key that gave text.
	fail func(error)
}

// Key material that lost its PEM header reads as a location, so only what looks like a file's name is repeated.
var fileNamePattern = regexp.MustCompile(`^(?:file:|classpath:).{0,200}$|^.{0,200}\.\w{1,5}$`)

func (s pemSource) read() ([]byte, error) {
	if strings.Contains(s.text, "-----BEGIN") {
		return []byte(s.text), nil
	}
	if encoded, ok := strings.CutPrefix(s.text, "base64:"); ok {
		data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(encoded), ""))
		if err != nil {
			return nil, errors.New("is not valid base64")
		}
		return data, nil
	}
	data, err := s.files.Read(loader.Locate(s.text, loader.File{}))
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && !fileNamePattern.MatchString(s.text) {
		return nil, fmt.Errorf("is neither PEM text, base64: data nor a readable file: %w", pathErr.Err)
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

// keyPair is a client certificate and its key.
type keyPair struct {
	certificate, key pemSource
	password         Secret
}

func (p keyPair) configure(config *tls.Config, reload bool) {
	switch {
	case p.certificate.text == "" && p.key.text == "":
		return
	case p.key.text == "":
		p.key.fail(errors.New("is missing, and the client certificate needs it"))
		return
	case p.certificate.text == "":
		p.certificate.fail(errors.New("is missing, and the private key needs it"))
		return
	}
	first, failedSource, err := p.load()
	if err != nil {
		failedSource.fail(err)
		return
	}
	config.Certificates = []tls.Certificate{*first}
	if !reload {
		return
	}
	var current atomic.Pointer[tls.Certificate]
	current.Store(first)
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		// While the two files are being replaced they may not match. The last valid pair is used until they do.
		if fresh, _, err := p.load(); err == nil {
			current.Store(fresh)
		}
		return current.Load(), nil
	}
}

// load returns the pair, or the source that failed.
func (p keyPair) load() (*tls.Certificate, pemSource, error) {
	certificate, err := p.certificate.read()
	if err == nil && !x509.NewCertPool().AppendCertsFromPEM(certificate) {
		err = errors.New("holds no valid PEM certificate")
	}
	if err != nil {
		return nil, p.certificate, err
	}
	key, err := p.key.read()
	if err == nil {
		key, err = decrypt(key, p.password)
	}
	if err != nil {
		return nil, p.key, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	return &pair, p.key, err
}

// decrypt decrypts an encrypted PKCS #8 key, and returns any other as it is.
func decrypt(data []byte, password Secret) ([]byte, error) {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "ENCRYPTED PRIVATE KEY" {
			continue
		}
		if password == "" {
			return nil, errors.New("is encrypted; use a bundle with keystore.private-key-password")
		}
		key, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, []byte(password))
		if err != nil {
			return nil, fmt.Errorf("cannot be opened with keystore.private-key-password: %w", err)
		}
		der, err := x509.MarshalPKCS8PrivateKey(key)
		return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
	}
	return data, nil
}
