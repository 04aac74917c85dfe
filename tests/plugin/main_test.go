// Package plugin tests the plug-in in stock NodeManagers, with real containers and real mounts, and under
// MapReduce, Spark, Flink and Tez. One table of jobs, which use uv, numba, pex and pip, must end the same with
// the plug-in and without it.
package plugin

import (
	"cmp"
	"maps"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// TestOnTwoNodes shares one cluster. Its parts take turns, because they compare the nodes' counters.
func TestOnTwoNodes(t *testing.T) {
	c := newCluster(t, hadooptest.Options{NodeManagers: 2})
	c.run("same bytes as YARN's download", testSameBytes)
	c.run("awkward names", testAwkwardNames)
	c.run("viewfs", testViewFS)
	c.run("private resources", testPrivateResources)
	c.run("release", testRelease)
	c.run("killed while localizing", testKilledWhileLocalizing)
	c.run("application resources", testApplicationResources)
	c.run("debug listing", testDebugListing)
	c.run("failed read", testFailedRead)
	c.run("bad archive", testBadArchive)
	c.run("left to YARN", testLeftToYARN)
	c.run("refused resource", testRefusedResource)
	c.run("absent mount", testAbsentMount)
	c.run("frozen mount", testFrozenMount)
	c.run("roll-out", testRollOut)
	c.run("observe", testObserve)
	c.run("server killed", testServerKilled)
	c.run("NodeManager killed", testNodeManagerKilled)
	c.run("same outcomes as under YARN", testSameOutcomes)
	if soak.On() {
		c.run("slow lease", testSlowLease)
		c.run("release while the mount is absent", testReleaseWhileAbsent)
		c.run("NodeManager restarts while the mount is absent", testRecoveryWhileAbsent)
		c.run("NodeManager killed while localizing", testRecoveryWhileLocalizing)
		c.run("NodeManager loses its state", testStateLost)
		c.run("MapReduce", func(c *cluster) { testMapReduce(c, true) })
		c.run("MapReduce with separate jars", func(c *cluster) { testMapReduce(c, false) })
	}
}

// cluster runs containers as the NodeManagers' user, who by default is neither root nor the submitter.
type cluster struct {
	*rig.Stock
	t      *testing.T
	rig    *rig.Rig
	master *hadooptest.Master
}

func newCluster(t *testing.T, opts hadooptest.Options) *cluster {
	site := map[string]string{
		"yarnfs.plugin.min-size": strconv.Itoa(minSize),
		// A loaded machine must not look like a frozen mount.
		"yarnfs.plugin.answer-timeout":                   "5m",
		"yarn.nodemanager.recovery.enabled":              "true",
		"yarn.nodemanager.resource.memory-mb":            "65536",
		"yarn.nodemanager.sleep-delay-before-sigkill.ms": "0",
		"yarn.scheduler.capacity.root.queues":            "default,etl",
		"yarn.scheduler.capacity.root.default.capacity":  "50",
		"yarn.scheduler.capacity.root.etl.capacity":      "50",
	}
	site[viewLink] = "hdfs:///"
	maps.Copy(site, opts.Site)
	opts.Site, opts.Heartbeat = site, 100*time.Millisecond
	opts.NodeManagerUser = cmp.Or(opts.NodeManagerUser, "nobody")
	c := &cluster{t: t, rig: rig.New(t)}
	// Without the background fill, all that is resident was asked for by a container.
	c.Stock = c.rig.Stock(opts, "yarnfs.fill.delay=1h", "yarnfs.pack.publish=false")
	var err error
	c.master, err = c.StartMaster()
	rig.Check(t, err)
	t.Cleanup(c.master.Close)
	return c
}

// run ends with a check that the part has left no lease, once its applications have ended.
func (c *cluster) run(name string, test func(*cluster)) {
	c.t.Run(name, func(t *testing.T) {
		part := *c
		part.t, part.rig = t, c.rig.For(t)
		t.Cleanup(part.logFailure)
		t.Cleanup(func() {
			for _, m := range c.Mounts {
				part.await("all leases to end", func() bool { return m.Stats().Leases == 0 })
			}
		})
		test(&part)
	})
}
