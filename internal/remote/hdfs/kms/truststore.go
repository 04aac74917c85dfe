package kms

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/crypto/cryptobyte"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/yarnfs/yarnfs/internal/remote"
)

const (
	maxTrustStore = 16 << 20

	jksMagic    = "\xfe\xed\xfe\xed"
	jceksMagic  = "\xce\xce\xce\xce"
	pkcs12Start = "\x30"

	// These are the kinds of entry in JKS and JCEKS.
	jksPrivateKey  = 1
	jksCertificate = 2
)

var errDamagedStore = errors.New("it is truncated or damaged")

func readTrustStore(path, password string) (*x509.CertPool, error) {
	file, err := os.Open(path)
	if err != nil {
		// Not wrapped, or it would read as if the file in HDFS were missing or forbidden.
		return nil, errors.New(errors.Unwrap(err).Error())
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxTrustStore))
	if err != nil {
		return nil, errors.New(err.Error())
	}
	certificates, err := parseTrustStore(data, password)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool, nil
}

// parseTrustStore goes by the content and not by ssl.client.truststore.type, as Java does for JKS and PKCS12.
func parseTrustStore(data []byte, password string) ([]*x509.Certificate, error) {
	if bytes.HasPrefix(data, []byte(jksMagic)) || bytes.HasPrefix(data, []byte(jceksMagic)) {
		return parseJKS(data[len(jksMagic):])
	}
	if !bytes.HasPrefix(data, []byte(pkcs12Start)) {
		return nil, fmt.Errorf("its format is %w; JKS, JCEKS and PKCS12 are", remote.ErrUnsupported)
	}
	certificates, err := pkcs12.DecodeTrustStore(data, password)
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		return nil, errors.New("ssl.client.truststore.password is missing or wrong; credential providers are not read")
	} else if err != nil {
		return nil, fmt.Errorf("it is %w: it must be PKCS12 with only trusted certificates (%s)", remote.ErrUnsupported, err.Error())
	}
	return certificates, nil
}

// parseJKS needs no password, since certificates are stored in clear. Libraries insist on one, which
// Hadoop's configuration need not have. Like Java, it also trusts the certificate of each private key.
func parseJKS(in cryptobyte.String) (trusted []*x509.Certificate, err error) {
	const onlyVersion, dateSize = 2, 8
	var version, entries uint32
	if !in.ReadUint32(&version) || version != onlyVersion || !in.ReadUint32(&entries) {
		return nil, errDamagedStore
	}
	for range entries {
		var kind uint32
		var alias cryptobyte.String
		if !in.ReadUint32(&kind) || !in.ReadUint16LengthPrefixed(&alias) || !in.Skip(dateSize) {
			return nil, errDamagedStore
		}
		chainLength := uint32(1)
		if kind == jksPrivateKey {
			if _, ok := readBlob(&in); !ok || !in.ReadUint32(&chainLength) {
				return nil, errDamagedStore
			}
		} else if kind != jksCertificate {
			return nil, fmt.Errorf("the secret key %q in it is %w", alias, remote.ErrUnsupported)
		}
		for position := range chainLength {
			var format cryptobyte.String
			if !in.ReadUint16LengthPrefixed(&format) {
				return nil, errDamagedStore
			}
			der, ok := readBlob(&in)
			if !ok {
				return nil, errDamagedStore
			}
			// One old certificate that Go refuses must not spoil the others.
			if certificate, err := x509.ParseCertificate(der); err == nil && position == 0 {
				trusted = append(trusted, certificate)
			}
		}
	}
	return trusted, nil
}

func readBlob(in *cryptobyte.String) (blob []byte, ok bool) {
	var size uint32
	ok = in.ReadUint32(&size) && in.ReadBytes(&blob, int(size))
	return blob, ok
}
