// Package cluster tests a resource manager and node agents as separate processes, with
// authentication, over a real HDFS.
package cluster

import (
	"context"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// Accounts that every Debian and Ubuntu has stand for the cluster's users.
const (
	alice  = "www-data" // uid 33
	bob    = "backup"   // uid 34
	admin  = "operator" // needs no account
	lowUID = "games"    // uid 5
	banned = "nobody"

	mib = 1 << 20
)

var hdfs *hadooptest.Cluster

var startHDFS = sync.OnceValue(func() (err error) {
	hdfs, err = hadooptest.Start(hadooptest.Options{})
	return err
})

func TestMain(m *testing.M) {
	go startHDFS() //nolint:errcheck // each test asks again; this overlaps it with the build
	status := rig.Main(m)
	if startHDFS() == nil {
		hdfs.Stop()
	}
	os.Exit(status)
}

// cluster has a folder of its own on the shared HDFS, for its logs, staging and inputs.
type cluster struct {
	*rig.Cluster
	t     *testing.T
	ctx   context.Context
	admin *api.Client
}

// newCluster runs the test in parallel with others.
func newCluster(t *testing.T, opts rig.ClusterOptions) *cluster {
	t.Helper()
	t.Parallel()
	r := rig.New(t)
	hadooptest.Require(t, startHDFS())
	home := "/" + path.Base(r.Root)
	rig.Check(t, hdfs.Mkdir(home, 0o755))
	rig.Check(t, hdfs.Chown(home, "root", ""))
	opts.Conf, opts.Define = hdfs.ConfDir, append([]string{
		"yarn.admin.acl=" + admin,
		"yarn.log-aggregation-enable=true",
		"yarn.nodemanager.remote-app-log-dir=" + hdfs.URL + home + "/logs",
		"yarnfs.staging-dir=" + hdfs.URL + home + "/staging",
		"yarn.sharedcache.enabled=true",
		"yarn.sharedcache.root-dir=" + hdfs.URL + home + "/shared",
	}, opts.Define...)
	return forTest(t, r.Cluster(opts))
}

func forTest(t *testing.T, shared *rig.Cluster) *cluster {
	c := &cluster{Cluster: shared, t: t}
	c.admin = c.Client(c.Token(admin))
	var cancel context.CancelFunc
	c.ctx, cancel = context.WithTimeout(context.Background(), 5*rig.Patience+soak.Duration())
	t.Cleanup(cancel)
	return c
}

// run runs a subtest on the same cluster.
func (c *cluster) run(name string, test func(*cluster)) {
	c.t.Run(name, func(t *testing.T) { test(forTest(t, c.For(t))) })
}

func (c *cluster) remote(name string) string { return path.Join("/", path.Base(c.Root), name) }

// put uploads a file that alice owns and anyone may read, and returns its URL.
func (c *cluster) put(name string, content []byte) string {
	c.t.Helper()
	rig.Check(c.t, hdfs.Put(c.remote(name), content))
	rig.Check(c.t, hdfs.Chown(c.remote(name), alice, ""))
	return hdfs.URL + c.remote(name)
}

// submit prepares a `yarnfs submit` of small containers. Complete it with Script.
func (c *cluster) submit(user string, flags ...string) *rig.Command {
	return c.As(user, "submit", "--memory", "128").Args(flags...)
}

func (c *cluster) app(id api.AppID) api.App {
	c.t.Helper()
	app, err := c.admin.App(c.ctx, id)
	rig.Check(c.t, err)
	return app
}

func (c *cluster) awaitEnd(id api.AppID) api.App {
	c.t.Helper()
	rig.Eventually(c.t, "the end of "+string(id), func() bool { return c.app(id).State.Ended() })
	return c.app(id)
}

func (c *cluster) awaitNode(n *rig.Node, state api.NodeState) {
	c.t.Helper()
	rig.Eventually(c.t, "the node to be "+string(state), func() bool {
		nodes, err := c.admin.Nodes(c.ctx)
		rig.Check(c.t, err)
		return slices.ContainsFunc(nodes, func(node api.Node) bool { return node.ID == n.Address() && node.State == state })
	})
}

// wantNothingLeft waits until no node has a file, a process, a lease or a share of any application.
func (c *cluster) wantNothingLeft() {
	c.t.Helper()
	var left []string
	defer func() {
		if len(left) > 0 {
			c.t.Errorf("left behind:\n%s", strings.Join(left, "\n"))
		}
	}()
	rig.Eventually(c.t, "the nodes to be clean", func() bool {
		left = nil
		for _, n := range c.Nodes {
			left = slices.Concat(left, n.Files("application_"), n.Files("container_"))
			for pid, command := range n.Processes() {
				if pid != n.PID && !strings.Contains(command, " mount") {
					left = append(left, command)
				}
			}
			resources, err := n.Mount.Resources(c.ctx)
			rig.Check(c.t, err)
			for _, r := range resources {
				if r.Leases > 0 {
					left = append(left, "a lease on "+r.URL)
				}
			}
		}
		queue, err := c.admin.Queues(c.ctx)
		rig.Check(c.t, err)
		if queue.Used != (api.Size{}) || queue.Pending != (api.Size{}) {
			left = append(left, "a share of "+queue.Path)
		}
		return len(left) == 0
	})
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func refused(t *testing.T, err error, kind api.Exception, parts ...string) {
	t.Helper()
	if !api.Refused(err, kind) {
		t.Errorf("got %#v, want %s", err, kind)
		return
	}
	rig.Mentions(t, err.Error(), parts...)
}

// noise is bytes that do not compress.
func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}
