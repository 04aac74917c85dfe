package hdfs

import (
	"crypto/x509"
	"io/fs"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"strings"
	"testing"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/faultproxy"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

const ignoreAnnouncedKMS = "dfs.client.ignore.namenode.default.kms.uri=true"

// zoneFile is a file that Java has encrypted, and that the KMS lets only alice and the superuser decrypt.
type zoneFile struct {
	cluster *hadooptest.Cluster
	info    remote.Info
	data    []byte
}

func (z zoneFile) open(t *testing.T, backend *Backend, user string) remote.ReadWriter {
	return openFS(t, backend, z.cluster.URL, remote.Identity{User: user})
}

// through is a client whose configuration names the KMS.
func (z zoneFile) through(t *testing.T, provider string, keys ...string) remote.ReadWriter {
	keys = append(keys, ignoreAnnouncedKMS, "hadoop.security.key.provider.path="+provider)
	return z.open(t, newBackend(t, z.cluster.ConfDir, keys...), "alice")
}

// A Kerberised KMS is in tests/secure.
func TestKMS(t *testing.T) {
	c := hadooptest.New(t, hadooptest.Options{KMS: true, DaemonSite: map[string]string{
		"key.acl." + hadooptest.ZoneKey("/zone") + ".DECRYPT_EEK": "alice," + remotetest.Me(t).User,
	}})
	z := zoneFile{cluster: c, data: remotetest.RandomBytes(1, 100*kib+3)}
	check.OK(t, c.MakeZone("/zone", 128))
	check.OK(t, c.Put("/plain", z.data))
	_, err := c.FsShell("-cp", "/plain", "/zone/file")
	check.OK(t, err)
	z.info = remotetest.Stat(t, z.open(t, newBackend(t, c.ConfDir), "alice"), "/zone/file")

	t.Run("each user's own rights", func(t *testing.T) {
		// The NameNode's KMS goes before the configuration's.
		backend := newBackend(t, c.ConfDir, "hadoop.security.key.provider.path=jceks://file/keys")
		remotetest.WantContent(t, z.open(t, backend, "alice"), z.info, z.data)
		bob := z.open(t, backend, "bob")
		remotetest.WantError(t, bob.CheckRead(t.Context(), z.info), fs.ErrPermission, "bob", "DECRYPT_EEK")
		_, err := remotetest.ReadRange(t, bob, z.info, 0, 1)
		remotetest.WantError(t, err, fs.ErrPermission)
	})
	t.Run("no KMS", func(t *testing.T) {
		remotetest.WantError(t, z.through(t, "").CheckRead(t.Context(), z.info), remote.ErrUnsupported, "hadoop.security.key.provider.path")
		remotetest.WantError(t, z.through(t, "jceks://file/keys").CheckRead(t.Context(), z.info), remote.ErrUnsupported, "jceks")
	})
	t.Run("several hosts", z.testFailover)
	t.Run("https", z.testHTTPS)
	t.Run("restart", z.testRestart)
}

func (z zoneFile) testFailover(t *testing.T) {
	port := parseURL(t, "//"+z.cluster.KMSAddress()).Port()
	var proxies []*faultproxy.Proxy
	for _, host := range []string{"127.0.0.2", "127.0.0.3"} {
		proxy, err := faultproxy.Start(host+":"+port, "127.0.0.1:"+port)
		check.OK(t, err)
		defer proxy.Close()
		proxies = append(proxies, proxy)
	}
	backend := newBackend(t, z.cluster.ConfDir, ignoreAnnouncedKMS, "hadoop.security.kms.client.timeout=1",
		"hadoop.security.key.provider.path=kms://http@127.0.0.2;127.0.0.3:"+port+"/kms")
	alice := z.open(t, backend, "alice")
	// The host that has just answered is asked first, so the later rounds are sure to meet their fault.
	for round, fault := range []func(*faultproxy.Proxy){
		(*faultproxy.Proxy).Refuse, (*faultproxy.Proxy).Refuse,
		func(p *faultproxy.Proxy) { p.StallAfter(0) }, func(p *faultproxy.Proxy) { p.CutAfter(20) },
	} {
		fault(proxies[round%2])
		proxies[1-round%2].Heal()
		backend.keys.Purge()
		check.OK(t, alice.CheckRead(t.Context(), z.info))
	}
	proxies[0].Refuse()
	proxies[1].Refuse()
	remotetest.WantContent(t, alice, z.info, z.data)
	check.OK(t, alice.CheckRead(t.Context(), z.info)) // the key is remembered
	backend.keys.Purge()
	backend.checkTimeout /= 100
	remotetest.WantError(t, alice.CheckRead(t.Context(), z.info), remote.ErrUnavailable, "KMS 127.0.0.2", "KMS 127.0.0.3")
}

func (z zoneFile) testHTTPS(t *testing.T) {
	front := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(parseURL(t, "http://"+z.cluster.KMSAddress())))
	defer front.Close()
	store, err := pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{front.Certificate()}, "secret")
	check.OK(t, err)
	path := t.TempDir() + "/store"
	check.OK(t, os.WriteFile(path, store, 0o600))
	provider := "kms://" + strings.Replace(front.URL, "://", "@", 1) + "/kms"
	alice := z.through(t, provider, "ssl.client.truststore.location="+path, "ssl.client.truststore.password=secret")
	remotetest.WantContent(t, alice, z.info, z.data)
}

func (z zoneFile) testRestart(t *testing.T) {
	check.OK(t, z.cluster.StopDaemon("kms"))
	alice := z.open(t, newBackend(t, z.cluster.ConfDir), "alice")
	started := inBackground(func() error { return z.cluster.StartDaemon("kms") })
	remotetest.WantContent(t, alice, z.info, z.data)
	check.OK(t, started())
}

func TestOtherCiphersAreRefusedByName(t *testing.T) {
	for name, fields := range map[string][3]uint64{
		"SM4": {suiteSM4, protocolOfZones, 16}, "suite number 9": {9, protocolOfZones, 16},
		"version 3": {suiteAES, 3, 16}, "64 bits": {suiteAES, protocolOfZones, 8},
	} {
		encryption := wire.Message{}.WithUint(encryptionSuite, fields[0]).WithUint(encryptionProtocol, fields[1]).
			WithBytes(encryptionKey, make([]byte, fields[2]))
		_, err := new(hdfsFS).decryptKey(t.Context(), nil, encryption)
		remotetest.WantError(t, err, remote.ErrUnsupported, name)
	}
}
