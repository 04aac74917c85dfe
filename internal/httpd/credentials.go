package httpd

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"fmt"
	"os"
	"strings"

	"github.com/golang-jwt/jwt/v5"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	// SigningKeyKey names the resource manager's Ed25519 key, in PEM. It turns authentication on.
	SigningKeyKey = "yarnfs.auth.key-file"
	// TokenFileKey names the bearer token of a client or a node.
	TokenFileKey = "yarnfs.auth.token-file"
	// TokenEnv holds such a token itself, and comes first.
	TokenEnv = "YARNFS_TOKEN"

	caKey = "yarnfs.tls.ca-file"
)

func readText(conf *hadoopconf.Config, key string) ([]byte, error) {
	text, err := os.ReadFile(conf.Get(key))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", conf.Invalid(key, "a readable file"), err)
	}
	return bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))), nil
}

// SigningKey returns nil if none is configured.
func SigningKey(conf *hadoopconf.Config) (ed25519.PrivateKey, error) {
	name := conf.Get(SigningKeyKey)
	if name == "" {
		return nil, nil
	}
	text, err := readText(conf, SigningKeyKey)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(name); err == nil && info.Mode()&0o007 != 0 {
		return nil, fmt.Errorf("%s is open to all users, who could then be anyone; chmod it to 600", name)
	}
	key, err := jwt.ParseEdPrivateKeyFromPEM(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; make one with `openssl genpkey -algorithm ed25519`", name, err)
	}
	return key.(ed25519.PrivateKey), nil
}

// CAFile names the certificates that the daemons' are checked against, or is empty for the system's.
func CAFile(conf *hadoopconf.Config) string { return cmp.Or(os.Getenv(api.CAFileEnv), conf.Get(caKey)) }

// ClientScheme is that of an address which the configuration gives for one of several resource managers.
func ClientScheme(conf *hadoopconf.Config) string {
	if CAFile(conf) != "" || conf.Get(certKey) != "" {
		return "https"
	}
	return "http"
}

// Dial returns a client of the resource manager, with the token and certificates that are configured.
func Dial(address string, conf *hadoopconf.Config) (*api.Client, error) {
	c, err := api.NewClient(address, CAFile(conf))
	if err != nil {
		return nil, err
	}
	c.Token = strings.TrimSpace(os.Getenv(TokenEnv))
	if c.Token == "" && conf.Get(TokenFileKey) != "" {
		text, err := readText(conf, TokenFileKey)
		if err != nil {
			return nil, err
		}
		if len(text) == 0 {
			conf.Warn(TokenFileKey, "that file is empty, so no token is sent; fill it from `yarnfs token`")
		}
		c.Token = string(text)
	}
	if strings.ContainsFunc(c.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, fmt.Errorf("the token in $%s or %s is not one line of ASCII", TokenEnv, TokenFileKey)
	}
	return c, nil
}
