// Package faults breaks the server, the disks and HDFS under jobs that check every byte they read.
// With YARNFS_SOAK set to a duration the tests take their long forms.
//
// One test builds the last release from git's history, and upgrades its mount under a job.
package faults

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	exitFailed = 125

	targetKey       = "yarn.nodemanager.localizer.cache.target-size-mb="
	cleanupKey      = "yarn.nodemanager.localizer.cache.cleanup.interval-ms="
	diskCheckKey    = "yarn.nodemanager.disk-health-checker."
	timeoutKey      = "yarnfs.source.timeout="
	stallTimeoutKey = "yarnfs.source.stall-timeout="
)

var cluster *hadooptest.Cluster

// Small blocks make reads cross them. The indexes too need a second replica.
var startCluster = sync.OnceValue(func() (err error) {
	cluster, err = hadooptest.Start(hadooptest.Options{HA: true, DataNodes: 2, Proxied: true, Site: map[string]string{"dfs.blocksize": "1m", "dfs.replication": "2"}})
	return err
})

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == readerCommand {
		os.Exit(runReader(os.Args[2]))
	}
	if len(os.Args) == 4 && os.Args[1] == waiterCommand {
		if err := runWaiter(os.Args[2], os.Args[3]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	status := rig.Main(m)
	if cluster != nil {
		cluster.Stop()
	}
	os.Exit(status)
}

// rounds chooses between a test's short and long form.
func rounds(short, long int) int {
	if soak.On() {
		return long
	}
	return short
}

// node is a rig with a standing mount.
type node struct {
	*rig.Rig
	t     *testing.T
	mount *rig.Mount
}

// newNode has no mount yet.
func newNode(t *testing.T) *node {
	t.Helper()
	n := &node{Rig: rig.New(t), t: t}
	n.Extend(soak.Duration())
	return n
}

// localNode runs the test in parallel with others. Define holds the mount's key=value pairs.
func localNode(t *testing.T, define ...string) *node {
	t.Helper()
	t.Parallel()
	n := newNode(t)
	n.mount = n.Mount(rig.MountOptions{Define: define})
	return n
}

// hdfsNode has a folder of its own on the shared cluster, which one test uses at a time.
func hdfsNode(t *testing.T, define ...string) *node {
	t.Helper()
	n := newNode(t)
	hadooptest.Require(t, startCluster())
	n.mount = n.Mount(rig.MountOptions{Conf: cluster.ConfDir, LocalDirs: []string{n.Dir(), n.Dir()}, Define: define})
	return n
}

func (n *node) remote(name string) string { return path.Join("/", filepath.Base(n.Root), name) }

// put uploads a file, and returns its URL.
func (n *node) put(name string, content []byte) string {
	n.t.Helper()
	rig.Check(n.t, cluster.Put(n.remote(name), content))
	return cluster.URL + n.remote(name)
}

// killServer returns without waiting for the next one.
func (n *node) killServer(sig syscall.Signal) {
	n.t.Helper()
	pid := n.mount.Stats().ServerPID
	rig.Check(n.t, syscall.Kill(pid, sig))
	rig.Eventually(n.t, "the server to end", func() bool { return syscall.Kill(pid, 0) != nil })
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}
