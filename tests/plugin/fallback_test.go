package plugin

import (
	"os"
	"strings"
	"syscall"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// probe is a file with which to find out what a node does with an application's containers.
type probe struct {
	file   hadooptest.YarnResource
	digest string
	node   int
}

func (c *cluster) probe(node int) probe {
	file, digest := c.file("probe", "PRIVATE", fileSize)
	return probe{file, digest, node}
}

func (p probe) wantLazy(a *app) {
	a.t.Helper()
	counted := a.count(p.node)
	a.start(p.node, nil, digest, p.file).want(p.digest, p.file.Link).wantLogged("yarnfs serves")
	counted(counts{"LazyResources": 1, "LazyBytes": fileSize})
}

func (p probe) wantFallback(a *app, env map[string]string, reason string, details ...string) {
	a.t.Helper()
	counted := a.count(p.node)
	a.start(p.node, env, digest, p.file).want(p.digest).wantLogged(append(details, "leaves to YARN", "reason="+reason)...)
	counted(counts{"LazyResources": 0, "Fallback" + reason: 1})
}

func testLeftToYARN(c *cluster) {
	p, a := c.probe(2), c.submit("alice", "default")
	p.wantFallback(a, optOut, "OptOut")
	// The default executor runs such a container without Docker.
	p.wantFallback(a, map[string]string{"YARN_CONTAINER_RUNTIME_TYPE": "docker"}, "Docker")

	below, belowDigest := c.file("below", "PUBLIC", minSize-1)
	at, atDigest := c.file("at", "PUBLIC", minSize)
	counted := c.count(2)
	a.start(2, nil, digest, below, at).want(belowDigest+atDigest, at.Link).wantLogged("reason=Small", below.Link)
	counted(counts{"LazyResources": 1, "FallbackSmall": 1})
}

// YARN reads a zip from its start, and so accepts one whose directory is far from its end.
func testRefusedResource(c *cluster) {
	whole, err := os.ReadFile(c.pack("whole.zip"))
	rig.Check(c.t, err)
	padded := c.put("padded.zip", "ARCHIVE", "PRIVATE", append(whole, make([]byte, 5*fileSize)...))
	good, goodDigest := c.file("good", "PRIVATE", fileSize)
	a := c.submit("alice", "default")
	want := a.downloaded(padded)

	counted := c.count(2)
	a.start(2, nil, digest, padded, good).want(want+goodDigest, good.Link).wantLogged("WARN", "reason=Refused", "422", padded.URL)
	counted(counts{"LazyResources": 1, "FallbackRefused": 1})
}

func testAbsentMount(c *cluster) {
	p, a := c.probe(1), c.submit("alice", "default")
	last := a.start(1, nil, pause+digest, p.file).awaitPause()
	m := last.mount
	m.Signal(syscall.SIGTERM)
	c.await("the mount to drain", func() bool { return m.Stats().Draining })
	p.wantFallback(a, nil, "Refused", "WARN", "503")

	last.resume().want(p.digest, p.file.Link)
	m.Wait().Want(0)
	start := c.later(m.Start)
	p.wantFallback(a, nil, "Absent", "WARN", m.Socket)
	c.awaitMountUp(1, 0)

	start()
	p.wantLazy(a)
}

func testFrozenMount(c *cluster) {
	p, a := c.probe(2), c.submit("alice", "default")
	reset := c.later(func() { c.configure(2) })
	c.configure(2, "answer-timeout=1s")
	thaw := c.freeze(2)
	p.wantFallback(a, nil, "Slow", "WARN", "answer-timeout")

	reset()
	thaw()
	c.awaitMountUp(2, 1)
	p.wantLazy(a)
}

// The mount answers its health check, but the pass over the archive outlasts the limit.
func testSlowLease(c *cluster) {
	archive := c.archive("env.tar.gz", "PRIVATE")
	a := c.submit("alice", "default")
	want := a.downloaded(archive)
	c.later(func() { c.configure(2) })
	c.configure(2, "lease-timeout=1s")
	dataNode, err := c.PID("datanode1")
	rig.Check(c.t, err)
	rig.Check(c.t, syscall.Kill(dataNode, syscall.SIGSTOP))
	thaw := c.later(func() { rig.Check(c.t, syscall.Kill(dataNode, syscall.SIGCONT)) })

	counted := c.count(2)
	k := a.start(2, nil, digest, archive)
	c.await("the fallback", func() bool { return len(c.pluginLog(2, k.id, "reason=Slow", "lease-timeout")) == 1 })
	thaw()
	k.want(want)
	counted(counts{"LazyResources": 0, "FallbackSlow": 1})
}

func testRollOut(c *cluster) {
	p := c.probe(1)
	alice, etl, bob := c.submit("alice", "default"), c.submit("alice", "etl"), c.submit("bob", "default")
	rig.Check(c.t, c.Chmod(strings.TrimPrefix(p.file.URL, c.URL), 0o644))
	running := alice.start(1, nil, pause+digest, p.file).awaitPause()
	reset := c.later(func() { c.configure(1) })

	c.configure(1, "users=alice", "queues=root.etl")
	p.wantLazy(etl)
	p.wantFallback(alice, nil, "Queue")
	p.wantFallback(bob, nil, "User")

	c.configure(1, "excluded-users=bob", "excluded-queues=etl")
	p.wantLazy(alice)
	p.wantFallback(etl, nil, "Queue")
	p.wantFallback(bob, nil, "User")

	c.configure(1, "mode=off")
	rig.Check(c.t, os.WriteFile(c.PluginFile(1), []byte("<configuration><property>"), 0o644))
	c.awaitLogged(1, "yarnfs keeps its settings")
	p.wantFallback(alice, nil, "Off")
	running.lease()
	running.resume().want(p.digest, p.file.Link).awaitRelease()

	reset()
	p.wantLazy(bob)
}

func testObserve(c *cluster) {
	p, a := c.probe(2), c.submit("alice", "default")
	c.later(func() { c.configure(2) })
	c.configure(2, "mode=observe")
	counted := c.count(2)
	a.start(2, nil, digest, p.file).want(p.digest).wantLogged("would have served", "bytes=1048576")
	// YARN's own cache serves the second, so nothing would have been saved.
	a.start(2, nil, digest, p.file).want(p.digest)
	counted(counts{"LazyResources": 0, "ObservedResources": 1, "ObservedBytes": fileSize})
	for _, r := range c.Mounts[1].List() {
		if r.URL == p.file.URL {
			c.t.Errorf("the mount was asked for %+v", r)
		}
	}
}
