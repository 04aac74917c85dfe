package kms

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/remote"
)

const (
	fileBasedStores = "org.apache.hadoop.security.ssl.FileBasedKeyStoresFactory"
	// handshakeTimeout ends a dial that net/http lets run on after its request has given up.
	handshakeTimeout = time.Minute
)

// trustError is a failure of TLS that trying again cannot mend.
type trustError struct{ error }

func (e trustError) Unwrap() error { return e.error }

// dialTLS reads the trust store for each connection, so that a new one needs no restart.
func (c *Client) dialTLS(ctx context.Context, network, address string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(address)
	trust, err := c.readTrust()
	if err != nil {
		return nil, trustError{err}
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: handshakeTimeout}, Config: &tls.Config{
		// Go's own check refuses a certificate that names its host only in the subject, which Hadoop accepts.
		// VerifyConnection takes its place.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if err := trust.verify(host, state.PeerCertificates); err != nil {
				return trustError{err}
			}
			return nil
		},
	}}
	conn, err := dialer.DialContext(ctx, network, address)
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		return nil, trustError{errors.New("it does not speak https")}
	}
	return conn, err
}

// trust says which servers to believe.
type trust struct {
	roots    *x509.CertPool // nil for the system's
	verifier string         // a value of hadoop.ssl.hostname.verifier
}

func (c *Client) readTrust() (trust, error) {
	keys := c.conf.Reader()
	t := trust{verifier: strings.ToUpper(cmp.Or(c.conf.Get("hadoop.ssl.hostname.verifier"), "DEFAULT"))}
	switch factory := c.conf.Get("hadoop.ssl.keystores.factory.class"); {
	case keys.Bool("hadoop.ssl.require.client.cert", false):
		return t, fmt.Errorf("a client certificate (hadoop.ssl.require.client.cert) is %w", remote.ErrUnsupported)
	case keys.Err() != nil:
		return t, keys.Err()
	case factory != "" && factory != fileBasedStores:
		return t, fmt.Errorf("%s (hadoop.ssl.keystores.factory.class) is %w", factory, remote.ErrUnsupported)
	case !slices.Contains([]string{"DEFAULT", "DEFAULT_AND_LOCALHOST", "STRICT", "STRICT_IE6", "ALLOW_ALL"}, t.verifier):
		return t, c.conf.Invalid("hadoop.ssl.hostname.verifier", "DEFAULT, DEFAULT_AND_LOCALHOST, STRICT, STRICT_IE6 or ALLOW_ALL")
	}
	ssl, err := c.conf.Beside(cmp.Or(c.conf.Get("hadoop.ssl.client.conf"), "ssl-client.xml"))
	if err != nil {
		return t, err
	}
	path := ssl.Get("ssl.client.truststore.location")
	if path == "" {
		return t, nil
	}
	t.roots, err = readTrustStore(path, ssl.Get("ssl.client.truststore.password"))
	if err != nil {
		return t, fmt.Errorf("the trust store %s: %w", path, err)
	}
	return t, nil
}

func (t trust) verify(host string, chain []*x509.Certificate) error {
	options := x509.VerifyOptions{Roots: t.roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return fmt.Errorf("%w; check ssl.client.truststore.location in ssl-client.xml", err)
	}
	if !t.acceptsName(host, chain[0]) {
		return fmt.Errorf("its certificate is for %s, and not for %s", strings.Join(names(chain[0]), ", "), host)
	}
	return nil
}

func (t trust) acceptsName(host string, certificate *x509.Certificate) bool {
	host = strings.ToLower(host)
	local := slices.Contains([]string{"localhost", "localhost.localdomain", "127.0.0.1"}, host)
	if t.verifier == "ALLOW_ALL" || t.verifier == "DEFAULT_AND_LOCALHOST" && local || certificate.VerifyHostname(host) == nil {
		return true
	}
	return slices.ContainsFunc(names(certificate), func(name string) bool {
		name = strings.ToLower(name)
		domain, wild := strings.CutPrefix(name, "*.")
		if !wild || !strings.Contains(domain, ".") || net.ParseIP(host) != nil {
			return name == host
		}
		// Only the strict verifiers keep a * to one label.
		labels, below := strings.CutSuffix(host, "."+domain)
		return below && (!strings.HasPrefix(t.verifier, "STRICT") || !strings.Contains(labels, "."))
	})
}

func names(certificate *x509.Certificate) []string {
	return append([]string{certificate.Subject.CommonName}, certificate.DNSNames...)
}
