// Package secure tests the yarnfs binary against an MIT KDC and Kerberised HDFS: logins, delegation tokens and
// encryption zones.
package secure

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote/backends"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const (
	exitFailed = 125
	// daemonUser is a principal of the fixture's that is no superuser. It is in the Unix group that the daemons have.
	daemonUser = "router"
	// tokenLife is how long a token lasts unless it is renewed. The fixture's own are left to expire.
	tokenLife = 15 * time.Second
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// TestSecure uses the strictest protection, and all three in a soak. The sources' own tests have the other two.
func TestSecure(t *testing.T) {
	levels := []string{"privacy"}
	if soak.On() {
		levels = append(levels, "integrity", "authentication")
	}
	for _, level := range levels {
		t.Run(level, func(t *testing.T) {
			rig.Binary(t)
			cluster := hadooptest.New(t, hadooptest.Options{
				Secure: true, KMS: true, RPCProtection: level, DataProtection: level,
				DaemonSite: map[string]string{
					"dfs.namenode.delegation.token.renew-interval":                  fmt.Sprint(tokenLife.Milliseconds()),
					"hadoop.kms.authentication.delegation-token.renew-interval.sec": fmt.Sprint(tokenLife.Seconds()),
					"key.acl." + hadooptest.ZoneKey(zone) + ".DECRYPT_EEK":          "alice," + daemonUser,
					"hadoop.user.group.static.mapping.overrides":                    daemonUser + "=root",
				},
			})
			rig.Check(t, cluster.MakeZone(zone, 256))
			rig.Check(t, cluster.Chown(zone, daemonUser, ""))
			t.Setenv("KRB5_CONFIG", cluster.Krb5Conf())
			run := func(name string, test func(*node)) {
				t.Run(name, func(t *testing.T) { test(newNode(t, cluster)) })
			}
			finishLongJob := startLongJob(newNode(t, cluster))
			finishClusterJob := startClusterJob(newNode(t, cluster))
			run("ticket and keytab", testOwnLogins)
			run("token file", testTokenFile)
			run("viewfs", testViewFS)
			run("encryption zone", testZone)
			run("bad logins", testBadLogins)
			run("doctor", testDoctor)
			run("named renewer", testNamedRenewer)
			run("restart", testRestart)
			finishLongJob()
			finishClusterJob()
			run("expired token", testExpiredToken)
			run("without the KMS", testWithoutKMS)
		})
	}
}

// node is a rig with a standing mount, whose server holds the superuser's ticket and must never use it.
type node struct {
	*rig.Rig
	t       *testing.T
	cluster *hadooptest.Cluster
	mount   *rig.Mount
}

func newNode(t *testing.T, cluster *hadooptest.Cluster) *node {
	t.Helper()
	n := &node{Rig: rig.New(t), t: t, cluster: cluster}
	n.Env = append(n.Env, "KRB5_CONFIG="+cluster.Krb5Conf(), "KRB5CCNAME=FILE:"+n.Root+"/no-ticket", "HADOOP_CONF_DIR="+cluster.ConfDir)
	n.mount = n.Mount(rig.MountOptions{Conf: cluster.ConfDir, Env: []string{n.ticket("hdfs")}})
	return n
}

func (n *node) ticket(user string) string { return "KRB5CCNAME=FILE:" + n.cluster.CCache(user) }

func (n *node) keytab(user string) []string {
	return []string{"-D", "yarnfs.kerberos.keytab=" + n.cluster.Keytab(user), "-D", "yarnfs.kerberos.principal=" + n.cluster.Principal(user)}
}

// url names a file in the user's private home, or for the superuser one that anyone may read.
func (n *node) url(user, name string) string {
	return n.cluster.URL + filepath.Join("/user", user, filepath.Base(n.Root), name)
}

// put uploads "words".
func (n *node) put(user, name string) string {
	n.t.Helper()
	n.Yarnfs("push", n.File(name, []byte("words")), n.url(user, name)).Env(n.ticket(user)).Output()
	return n.url(user, name)
}

// delegate returns a token of the user's, which is renewed until cancel is called or the test ends.
func (n *node) delegate(user string) (tokens []byte, cancel func() error) {
	n.t.Helper()
	keytab := n.keytab(user)
	conf, err := hadoopconf.Load(n.cluster.ConfDir, []string{keytab[1], keytab[3]})
	rig.Check(n.t, err)
	sources, err := backends.New(conf, nil)
	rig.Check(n.t, err)
	n.t.Cleanup(sources.Close)
	delegation, err := sources.HDFS.Delegate(n.t.Context(), []string{n.url(user, "any")})
	rig.Check(n.t, err)
	n.t.Cleanup(func() { _ = delegation.Close() })
	return delegation.Tokens(), delegation.Close
}

func (n *node) tokenFile(tokens []byte) string {
	return "HADOOP_TOKEN_FILE_LOCATION=" + n.File("tokens", tokens)
}

func files(urls ...string) (all []resource.Resource) {
	for _, url := range urls {
		all = append(all, resource.Resource{URL: url, Type: resource.File})
	}
	return all
}

func (n *node) wantWords(cmd *rig.Command) {
	n.t.Helper()
	if result := cmd.Run().Want(0); result.Stdout != "words" || result.Stderr != "" {
		n.t.Errorf("want only words, but %v", result)
	}
}

// restart kills the server, and with it the connections that have already logged in.
func (n *node) restart() {
	n.t.Helper()
	old := n.mount.Stats().ServerPID
	server, err := os.FindProcess(old)
	rig.Check(n.t, err)
	rig.Check(n.t, server.Kill())
	rig.Eventually(n.t, "a new server", func() bool { return n.mount.Stats().ServerPID != old })
}
