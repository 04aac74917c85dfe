// Package e2e tests the yarnfs binary as its users meet it: on real mounts, against a real HDFS. It covers the
// commands of one node, which are run, mount, cache, push, index and doctor.
package e2e

import (
	"math/rand/v2"
	"os"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	exitUsage  = 2
	exitFailed = 125
)

var cluster *hadooptest.Cluster

// Small blocks make reads cross them.
var startCluster = sync.OnceValue(func() (err error) {
	dataNodes := 1
	if soak.On() {
		dataNodes = 2
	}
	cluster, err = hadooptest.Start(hadooptest.Options{DataNodes: dataNodes, Site: map[string]string{"dfs.blocksize": "2m"}})
	return err
})

func TestMain(m *testing.M) {
	status := rig.Main(m)
	if cluster != nil {
		cluster.Stop()
	}
	os.Exit(status)
}

// some gives that many of the cases, and all of them in the long form.
func some[T any](count int, cases ...T) []T {
	if soak.On() {
		return cases
	}
	return cases[:count]
}

// node is a rig with a standing mount, and a folder of its own on the shared HDFS.
type node struct {
	*rig.Rig
	t     *testing.T
	mount *rig.Mount
}

// newNode runs the test in parallel with others. Define holds the mount's key=value pairs.
func newNode(t *testing.T, define ...string) *node {
	t.Helper()
	t.Parallel()
	n := &node{Rig: rig.New(t), t: t}
	hadooptest.Require(t, startCluster())
	rig.Check(t, cluster.Mkdir(n.remote(""), 0o755))
	rig.Check(t, cluster.Chown(n.remote(""), "root", ""))
	n.mount = n.anotherMount(define...)
	return n
}

// anotherMount stands for a further node of the cluster, with an empty cache.
func (n *node) anotherMount(define ...string) *rig.Mount {
	n.t.Helper()
	return n.Mount(rig.MountOptions{Conf: cluster.ConfDir, Define: define})
}

// remote is the HDFS path of a name in the test's folder.
func (n *node) remote(name string) string { return path.Join("/", path.Base(n.Root), name) }

func (n *node) url(name string) string { return cluster.URL + n.remote(name) }

// put uploads a file that root owns and anyone may read, and returns its URL.
func (n *node) put(name string, content []byte) string {
	n.t.Helper()
	rig.Check(n.t, cluster.Put(n.remote(name), content))
	rig.Check(n.t, cluster.Chown(n.remote(name), "root", ""))
	return n.url(name)
}

func (n *node) putFile(local string) string {
	n.t.Helper()
	return n.put(path.Base(local), read(n.t, local))
}

// lazily prepares a run that fetches only what is read.
func (n *node) lazily(flags ...string) *rig.Command {
	return n.mount.Run("--fill", "none").Args(flags...)
}

func (n *node) wantState(suffix string, want resource.State) {
	n.t.Helper()
	equal(n.t, "the state of "+suffix, n.mount.Resource(suffix).State, want)
}

func read(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(name)
	rig.Check(t, err)
	return data
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

// wantLines compares output with its lines, which are given with spaces between them.
func wantLines(t *testing.T, output, want string) {
	t.Helper()
	equal(t, "the output", strings.Join(strings.Fields(output), " "), want)
}

func atMost(t *testing.T, what string, got, limit int64) {
	t.Helper()
	if got > limit {
		t.Errorf("%s: got %d, want at most %d", what, got, limit)
	}
}

// noise is bytes that do not compress.
func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}
