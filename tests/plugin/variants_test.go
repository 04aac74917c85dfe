package plugin

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestWithKerberos(t *testing.T) {
	soak.Only(t)
	c := newCluster(t, hadooptest.Options{
		Secure: true, RPCProtection: "privacy", DataProtection: "privacy",
		NodeManagers: 1, NodeManagerUser: "root", // who owns the daemons' keytab
		Site: map[string]string{"hadoop.proxyuser.hdfs.hosts": "127.0.0.1", "hadoop.proxyuser.hdfs.users": "alice"},
	})
	// The mount has no login, so only the container's token can open alice's home.
	c.run("the container's token", func(c *cluster) {
		archive := hadooptest.YarnResource{URL: c.URL + "/user/alice/env.zip", Link: "env.zip", Type: "ARCHIVE", Visibility: "PRIVATE"}
		c.rig.Yarnfs("push", c.pack("env.zip"), archive.URL).
			Env("HADOOP_CONF_DIR="+c.ConfDir, "KRB5_CONFIG="+c.Krb5Conf(), "KRB5CCNAME=FILE:"+c.CCache("alice")).Output()
		a := c.submit("alice", "default")
		want := a.downloaded(archive)
		k := a.start(1, nil, readOn, archive).awaitPause()
		c.killServer(k.mount)
		k.resume().want(want, archive.Link)

		// The NodeManager's own login must do for asking about the queue.
		c.configure(1, "queues=default")
		a.start(1, nil, digest, archive).want(want, archive.Link)
	})
}

func TestOnHadoop33WithJava8(t *testing.T) {
	soak.Only(t)
	rig.Need(t, "micromamba")
	// Not in the user's cache, which the NodeManagers' user may be unable to enter.
	jdk := filepath.Join(rig.New(t).Dir(), "jdk")
	if output, err := exec.CommandContext(t.Context(), "micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge", "-p", jdk, "openjdk=8").CombinedOutput(); err != nil {
		t.Fatalf("install Java 8: %v\n%s", err, output)
	}
	c := newCluster(t, hadooptest.Options{NodeManagers: 2, Version: "3.3.6", NodeManagerJava: filepath.Join(jdk, "bin", "java")})
	rig.Mentions(t, c.Log("nodemanager1"), "version = 3.3.6", "java = 1.8")
	c.run("same bytes as YARN's download", testSameBytes)
	c.run("application resources", testApplicationResources)
	c.run("debug listing", testDebugListing)
	c.run("absent mount", testAbsentMount)
	c.run("NodeManager killed", testNodeManagerKilled)
}

const hadoop35 = "3.5.0"

func TestOnHadoop35(t *testing.T) {
	soak.Only(t)
	c := newCluster(t, hadooptest.Options{NodeManagers: 2, Version: hadoop35})
	rig.Mentions(t, c.Log("nodemanager1"), "version = "+hadoop35)
	c.run("same bytes as YARN's download", testSameBytes)
	c.run("private resources", testPrivateResources)
	c.run("application resources", testApplicationResources)
	c.run("killed while localizing", testKilledWhileLocalizing)
	c.run("debug listing", testDebugListing)
	c.run("failed read", testFailedRead)
	c.run("absent mount", testAbsentMount)
	c.run("roll-out", testRollOut)
	c.run("NodeManager killed", testNodeManagerKilled)
	c.run("MapReduce", func(c *cluster) { testMapReduce(c, false) })
}

func TestNodeManagersShareAMount(t *testing.T) {
	soak.Only(t)
	c := newCluster(t, hadooptest.Options{NodeManagers: 2})
	c.Mounts[1].Stop()
	c.Mounts[1] = c.Mounts[0]
	rig.Check(t, os.Symlink(c.Socket(1), c.Socket(2)))
	c.run("one restarts", func(c *cluster) {
		file, want := c.file("file", "PRIVATE", fileSize)
		a := c.submit("alice", "default")
		neighbour := a.start(1, nil, pause+digest, file).awaitPause()
		before := neighbour.lease()
		testNodeManagerKilled(c)
		if after := neighbour.lease(); !after.Created.Equal(before.Created) {
			c.t.Errorf("the other NodeManager's lease %+v has become %+v", before, after)
		}
		neighbour.resume().want(want, file.Link)
	})
}

// This tries the executor's Java half only: no package has the real container-executor.
func TestLinuxExecutorWithAStandIn(t *testing.T) {
	soak.Only(t)
	standIn, err := filepath.Abs("testdata/container-executor")
	rig.Check(t, err)
	c := newCluster(t, hadooptest.Options{NodeManagers: 2, NodeManagerUser: "root", Site: map[string]string{
		"yarn.nodemanager.container-executor.class":      "yarnfs.hadoop.LazyLinuxContainerExecutor",
		"yarn.nodemanager.linux-container-executor.path": standIn,
	}})
	c.run("read as the container's user", func(c *cluster) {
		file, want := c.file("file", "PRIVATE", fileSize)
		c.submit("alice", "default").start(1, nil, "id -un\n"+digest, file).want("nobody\n"+want, file.Link)
	})
	c.run("release", testRelease)
	c.run("debug listing", testDebugListing)
	c.run("failed read", testFailedRead)
}
