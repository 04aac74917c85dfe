package hadooptest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

const defaultRealm = "YARNFS.TEST"

// NewKDC starts only the KDC of a secure cluster, for a realm of the given name. It stops when the test ends.
func NewKDC(tb testing.TB, realm string) *Cluster {
	tb.Helper()
	c, err := prepare(Options{Secure: true})
	Require(tb, err)
	tb.Cleanup(c.Stop)
	c.realm = realm
	_, err = c.run("kdc")
	Require(tb, err)
	return c
}

// Realm is that of the KDC.
func (c *Cluster) Realm() string { return cmp.Or(c.realm, defaultRealm) }

// KDCAddress is the KDC's host and port.
func (c *Cluster) KDCAddress() string { return address(daemonHost, c.front().port+kdcPort) }

// Kadmin runs one command of kadmin.local, such as addprinc.
func (c *Cluster) Kadmin(tb testing.TB, args ...string) {
	tb.Helper()
	_, err := c.front().run(append([]string{"kadmin"}, args...)...)
	Require(tb, err)
}

// RedHatKrb5Conf writes a krb5.conf with the settings and includes that RHEL 9 ships, and returns its path. Only
// an included file names the realm. Clients that use it get aes-sha2 session keys for the given services.
func (c *Cluster) RedHatKrb5Conf(tb testing.TB, services ...string) string {
	tb.Helper()
	dir := tb.TempDir()
	Require(tb, os.Mkdir(dir+"/krb5.conf.d", 0o755))
	for name, text := range map[string]string{
		"krb5.conf": "# The policy of the system applies through this folder.\nincludedir " + dir + `/krb5.conf.d/

[logging]
    default = FILE:/dev/null

[libdefaults]
    dns_lookup_realm = false
    ticket_lifetime = 24h
    renew_lifetime = 7d
    forwardable = true
    rdns = false
    pkinit_anchors = FILE:/etc/pki/tls/certs/ca-bundle.crt
    spake_preauth_groups = edwards25519
    dns_canonicalize_hostname = fallback
    qualify_shortname = ""
#    default_realm = EXAMPLE.COM
    default_ccache_name = KEYRING:persistent:%{uid}

[realms]
# EXAMPLE.COM = {
#     kdc = kerberos.example.com
# }

[domain_realm]
`,
		"policy": "[libdefaults]\npermitted_enctypes = aes256-cts-hmac-sha384-192 aes128-cts-hmac-sha256-128 " +
			"aes256-cts-hmac-sha1-96 aes128-cts-hmac-sha1-96\n",
		"krb5.conf.d/kcm_default_ccache": "[libdefaults]\n    default_ccache_name = KCM:\n",
		"krb5.conf.d/site.conf": fmt.Sprintf("[libdefaults]\ndefault_realm = %[1]s\n[realms]\n%[1]s = {\n  kdc = %s\n}\n",
			c.Realm(), c.KDCAddress()),
		"krb5.conf.d/old.conf.rpmsave": "[libdefaults]\ndefault_realm = OLD.TEST\n",
	} {
		Require(tb, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	Require(tb, os.Symlink(dir+"/policy", dir+"/krb5.conf.d/crypto-policies"))
	for _, service := range services {
		c.Kadmin(tb, "setstr", service, "session_enctypes", "aes256-sha2,aes128-sha2,aes256-sha1")
	}
	return dir + "/krb5.conf"
}
