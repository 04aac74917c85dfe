package plugin

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// readOn holds a file open across the pause, and only then reads the rest.
const readOn = "exec 5<env.zip/lib/deep/first; head -c 10 <&5 >/dev/null\n" + pause + "cmp <(cat <&5) env.zip/lib/deep/first 0 10\n" + digest

func (c *cluster) killServer(m *rig.Mount) {
	c.t.Helper()
	old := m.Stats().ServerPID
	rig.Check(c.t, syscall.Kill(old, syscall.SIGKILL))
	c.await("a new server", func() bool { return m.Stats().ServerPID != old })
}

func testServerKilled(c *cluster) {
	archive := c.archive("env.zip", "PRIVATE")
	a := c.submit("alice", "default")
	want := a.downloaded(archive)
	k := a.start(1, nil, readOn, archive).awaitPause()

	c.killServer(k.mount)
	k.lease()
	k.resume().want(want, archive.Link).awaitRelease()
	a.start(1, nil, digest, archive).want(want, archive.Link)
}

func testNodeManagerKilled(c *cluster) {
	archive := c.archive("env.zip", "APPLICATION")
	small, smallDigest := c.file("small", "PRIVATE", 10)
	a := c.submit("alice", "default")
	want := a.downloaded(archive)
	a.start(2, nil, "mkdir env.zip/../written", archive).output()
	const changed = "test -d env.zip/../written\n"
	survivor, ended := a.start(2, nil, readOn+changed, archive, small), a.start(2, nil, pause+digest, archive)
	before := survivor.awaitPause().lease()
	ended.awaitPause()

	rig.Check(c.t, c.StopDaemon(hadooptest.NodeManager(2)))
	ended.resume()
	c.await("a container to run on without its NodeManager", func() bool { return ended.log("stdout") == want })
	rig.Check(c.t, c.StartDaemon(hadooptest.NodeManager(2)))
	ended.want(want, archive.Link).awaitRelease()

	a.start(2, nil, changed+digest, archive).want(want, archive.Link)
	if after := survivor.lease(); !after.Created.Equal(before.Created) || !slices.Equal(after.Resources, before.Resources) {
		c.t.Errorf("the lease %+v has become %+v", before, after)
	}
	survivor.resume().want(want+smallDigest, archive.Link).awaitRelease()
	a.finish()
	a.awaitNoResources(2)
}

func testReleaseWhileAbsent(c *cluster) {
	file, want := c.file("file", "APPLICATION", fileSize)
	a := c.submit("alice", "default")
	k := a.start(1, nil, pause+digest, file).awaitPause()
	restore := c.hideSocket(1)
	k.resume().want(want, file.Link)
	a.finish()
	c.awaitLogged(1, a.id+" transitioned from APPLICATION_RESOURCES_CLEANINGUP to FINISHED")
	restore()
	k.awaitRelease()
	a.awaitNoResources(1)
}

func testRecoveryWhileAbsent(c *cluster) {
	archive := c.archive("env.zip", "PRIVATE")
	a := c.submit("alice", "default")
	want := a.downloaded(archive)
	k := a.start(2, nil, readOn, archive).awaitPause()

	rig.Check(c.t, c.StopDaemon(hadooptest.NodeManager(2)))
	// Not even a download could help the recovering container now.
	remote := archive.URL[len(c.URL):]
	rig.Check(c.t, c.Do(func(client *hdfs.Client) error { return client.Rename(remote, remote+".moved") }))
	restore := c.hideSocket(2)
	rig.Check(c.t, c.StartDaemon(hadooptest.NodeManager(2)))
	c.await("the container's recovery", func() bool {
		return strings.Count(c.Log(hadooptest.NodeManager(2)), k.id+" transitioned from SCHEDULED to RUNNING") == 2
	})
	restore()
	k.lease()
	k.resume().want(want, archive.Link)
}

func testRecoveryWhileLocalizing(c *cluster) {
	file, want := c.file("file", "PRIVATE", fileSize)
	a := c.submit("alice", "default")
	thaw := c.freeze(2)
	k := a.start(2, nil, digest, file)
	c.awaitLogged(2, k.id+" transitioned from NEW to LOCALIZING")
	rig.Check(c.t, c.StopDaemon(hadooptest.NodeManager(2)))
	thaw()
	rig.Check(c.t, c.StartDaemon(hadooptest.NodeManager(2)))
	if got := k.output(); got != want {
		c.t.Errorf("the container printed %q, want %q", got, want)
	}
}

// That is also how a NodeManager without recovery comes back.
func testStateLost(c *cluster) {
	file, want := c.file("file", "APPLICATION", fileSize)
	a, between := c.submit("alice", "default"), c.submit("alice", "default")
	between.start(2, nil, digest, file).want(want, file.Link).awaitRelease()
	k := a.start(2, nil, pause+digest, file).awaitPause()
	rig.Check(c.t, c.StopDaemon(hadooptest.NodeManager(2)))
	k.resume()
	c.await("the container's end", func() bool { return k.log("stdout") == want })
	rig.Check(c.t, os.RemoveAll(filepath.Join(c.NodeManagerDir(2), "state")))
	k.lease()
	rig.Check(c.t, c.StartDaemon(hadooptest.NodeManager(2)))
	k.awaitRelease()
	a.awaitNoResources(2)
	between.awaitNoResources(2)
	c.await("the layers to go", func() bool { return k.mount.Stats().Layers == 0 })
}
