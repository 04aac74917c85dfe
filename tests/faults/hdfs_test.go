package faults

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/testing/faultproxy"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// midPacket is a count of bytes that ends inside a DataNode's second packet.
const midPacket = 100_001

// These share the cluster, so they run in turn, and each leaves it whole.
func TestHDFS(t *testing.T) {
	t.Parallel()
	t.Run("connections are cut and stalled", testBrokenConnections)
	t.Run("a stalled source delays nobody else", testStalledSource)
	t.Run("the server ends under a stalled repair", testStalledRepair)
	t.Run("the source is out of reach", testOutage)
	t.Run("the source is replaced or deleted", testChangedSource)
	t.Run("daemons die", testDaemonsDie)
}

func bothProxies(act func(*faultproxy.Proxy)) {
	act(cluster.DataNodeProxy(1))
	act(cluster.DataNodeProxy(2))
}

func proxyFaults() int64 {
	return cluster.DataNodeProxy(1).Faults() + cluster.DataNodeProxy(2).Faults()
}

func (n *node) awaitBlocked(reads int64) {
	n.t.Helper()
	rig.Eventually(n.t, "reads to wait", func() bool { return n.mount.Stats().BlockedReads >= reads })
}

// removeUploads ends a round. The indexes that the mount has published would be stale in the next one.
func (n *node) removeUploads() {
	n.t.Helper()
	rig.Check(n.t, cluster.Remove(n.remote("")))
}

func testBrokenConnections(t *testing.T) {
	n := hdfsNode(t, stallTimeoutKey+"1s")
	defer bothProxies((*faultproxy.Proxy).Heal)
	for round := range int64(rounds(1, 10)) {
		r := n.reader("--archives", eachFormat(n.remoteArchive, 3))
		r.read(part(0))

		before := proxyFaults()
		bothProxies(func(p *faultproxy.Proxy) { p.CutAfter(3*midPacket + 7919*round) })
		r.read(part(1))
		equal(t, "connections were cut", proxyFaults() > before, true)

		// Only the server can end a stall: it gives up on one DataNode, and tries the next.
		before = proxyFaults()
		bothProxies(func(p *faultproxy.Proxy) { p.StallAfter(8*midPacket + 7919*round) })
		r.read(part(2))
		equal(t, "connections were stalled", proxyFaults() > before, true)
		bothProxies((*faultproxy.Proxy).Heal)
		equal(t, "what the job was told", r.finish(), "")
		n.removeUploads()
	}
}

func testStalledSource(t *testing.T) {
	n := hdfsNode(t, timeoutKey+"1h", stallTimeoutKey+"1h")
	defer bothProxies((*faultproxy.Proxy).Heal)
	archives := eachFormat(n.remoteArchive, 2)
	warm := n.reader("--archives", archives)
	warm.read(part(0))
	// More reads than the memory budget has room for, and than the kernel would allow by default.
	const stalled = 80
	for i := range stalled {
		n.put(fmt.Sprint("many/", i), contentOf(freshName(4*kib)))
	}
	many := n.mount.Run("--fill", "none", "--files", cluster.URL+n.remote("many/*")).Hold()
	unindexed := n.put("new.tar.gz", n.pack("new.tar.gz", 1))
	cold := n.reader("--archives", archives)

	bothProxies(func(p *faultproxy.Proxy) { p.StallAfter(0) })
	waiting := many.Bash(`ls | xargs -P 0 -n 1 cat | wc -c`).Start()
	n.awaitBlocked(stalled)
	cold.ask(part(1))
	leasing := n.startReader(rereadPause(), "--archives", unindexed)
	n.awaitBlocked(stalled + 1)

	// Nothing times out in this test, so whatever waited for the stalled reads would never end.
	others := func() {
		warm.read(part(0))
		local := n.reader("--archives", eachFormat(n.archive, 1)+","+n.File("pass.tgz", n.pack("pass.tar.gz", 1)))
		local.read(part(0))
		local.finish()
		n.mount.Yarnfs("cache", "ls").Output()
		n.Command("ls", "-lR", n.mount.Point).Output()
		n.gc()
	}
	others()
	// Only this server has seen the DataNodes answer. The next would keep this lease waiting for them.
	again := n.reader("--archives", archives)
	again.read(part(0))
	again.finish()
	n.killServer(syscall.SIGKILL)
	n.awaitBlocked(stalled + 1)
	others()
	equal(t, "the stalled jobs went on", cold.answered() || leasing.Stdout() != "" || !waiting.Running(), false)

	bothProxies((*faultproxy.Proxy).Heal)
	cold.wantPassed()
	leasing.read(part(0))
	equal(t, "bytes read", waiting.Wait().Want(0).Stdout, fmt.Sprintln(stalled*4*kib))
	equal(t, "what the jobs were told", warm.finish()+cold.finish()+leasing.finish(), "")
}

// The kernel drops a damaged file's pages only once the reads of it have been answered.
func testStalledRepair(t *testing.T) {
	n := hdfsNode(t, timeoutKey+"1h", stallTimeoutKey+"1h")
	defer bothProxies((*faultproxy.Proxy).Heal)
	name := freshName(2 * mib)
	original := n.File("original", contentOf(name))
	job := n.mount.Run("--fill", "none", "--files", n.put(name, contentOf(name))+"#x").Hold()
	job.Bash(`head -c 1 x; head -c 9 /dev/zero | dd of="$1" conv=notrunc`, n.mount.Resource(name).DiskPath).Output()

	bothProxies(func(p *faultproxy.Proxy) { p.StallAfter(0) })
	waiting := job.Bash(`cmp -i 2000000 x "$1"`, original).Start()
	n.awaitBlocked(1)
	reads := n.mount.Stats().BlockedReads
	verifying := n.mount.Yarnfs("cache", "verify").Start()
	n.awaitBlocked(reads + 1)
	verifying.Kill()
	rig.Eventually(t, "the first page to go", func() bool { return !firstPageIsCached(t, job.Path("x")) })
	n.killServer(syscall.SIGKILL)

	bothProxies((*faultproxy.Proxy).Heal)
	waiting.Wait().Want(0)
	job.Bash(`cmp x "$1"`, original).Output()
}

func firstPageIsCached(t *testing.T, name string) bool {
	f, err := os.Open(name)
	rig.Check(t, err)
	defer f.Close()
	page, err := unix.Mmap(int(f.Fd()), 0, 1, unix.PROT_READ, unix.MAP_SHARED)
	rig.Check(t, err)
	defer func() { rig.Check(t, unix.Munmap(page)) }()
	var resident byte
	if _, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&page[0])), 1, uintptr(unsafe.Pointer(&resident))); errno != 0 {
		t.Fatal("mincore:", errno)
	}
	return resident&1 != 0
}

// wantCause expects it in the log, in `cache ls`, and from `yarnfs run` at the job's end.
func (r *reader) wantCause(cause string) {
	n := r.node
	n.t.Helper()
	rig.Mentions(n.t, n.mount.Log(), "read failed", cause)
	rig.Mentions(n.t, n.mount.Yarnfs("cache", "ls", "--json").Output(), cause)
	rig.Mentions(n.t, r.finish(), cause)
}

func testOutage(t *testing.T) {
	// The short timeout is for the outage alone, since a loaded machine could exceed it.
	n := hdfsNode(t)
	defer bothProxies((*faultproxy.Proxy).Heal)
	impatient := &node{Rig: n.Rig, t: t}
	impatient.mount = n.Mount(rig.MountOptions{Conf: cluster.ConfDir, Define: []string{timeoutKey + "2s"}})
	name := freshName(200 * kib)
	url := n.put(name, contentOf(name))
	var r *reader
	rig.Eventually(t, "a lease", func() bool {
		r = impatient.startReader(rereadPause(), "--fill", "none", "--files", url)
		rig.Eventually(t, "the job to start or not", func() bool { return r.answered() || !r.Running() })
		return r.Running()
	})
	bothProxies((*faultproxy.Proxy).Refuse)
	r.wantEIO(name)
	bothProxies((*faultproxy.Proxy).Heal)
	rig.Mentions(t, impatient.mount.Resource(name).LastError, "source unavailable")
	rig.Eventually(t, "the failure to pass", func() bool { r.ask(name); return r.answer() == passed })
	rig.Mentions(t, impatient.mount.Log(), "read failed", "source unavailable")
	rig.Mentions(t, r.finish(), "source unavailable")
}

func testChangedSource(t *testing.T) {
	n := hdfsNode(t)
	for turn := range rounds(1, len(formats)) {
		for i, c := range []struct {
			name    string
			archive func(name string, parts int) string
			change  func(name, url string)
		}{
			{"deleted", n.remoteArchive, func(name, _ string) { rig.Check(t, cluster.Remove(n.remote(name))) }},
			{"rewritten", n.archive, func(name, path string) { rig.Check(t, os.WriteFile(path, n.pack(name, 3), 0o644)) }},
			{"replaced", n.remoteArchive, func(name, _ string) { n.remoteArchive(name, 3) }},
		} {
			name := c.name + formats[(i+turn)%len(formats)]
			url := c.archive(name, 3)
			r := n.reader("--archives", url)
			r.read(part(0))
			c.change(name, url)
			// A deleted file's blocks last a little longer, and may still be read. They are the right ones.
			// A new server has to ask the NameNode. A kill could lose the record of the last read.
			n.reload()
			r.wantEIO(part(2))
			r.read(part(0))
			if c.name != "deleted" {
				next := n.reader("--archives", url)
				next.read("*/*/*")
				next.finish()
			}
			r.wantCause("changed on the source file system")
		}
	}
}

func testDaemonsDie(t *testing.T) {
	n := hdfsNode(t)
	active, standby := "namenode", "namenode2"
	for range rounds(1, 3) {
		const parts = 4
		archives, unindexed := eachFormat(n.remoteArchive, parts), n.put("new.tar.gz", n.pack("new.tar.gz", 1))
		r := n.reader("--archives", archives)
		r.read(part(0))
		// A new server knows no block locations, so its reads need a NameNode.
		withoutNameNode := func(i int, cure func()) {
			rig.Check(t, cluster.StopDaemon(active))
			n.killServer(syscall.SIGKILL)
			r.ask(part(i))
			leasing := n.startReader(time.Second, "--archives", unindexed)
			n.awaitBlocked(1)
			equal(t, "a job went on without a NameNode", r.answered() || leasing.answered(), false)
			cure()
			r.wantPassed()
			leasing.read(part(0))
			leasing.finish()
		}
		withoutNameNode(1, func() { rig.Check(t, cluster.Failover()) })
		active, standby = standby, active
		if soak.On() {
			withoutNameNode(2, func() { // the pair's other half is still down, and this one starts in safe mode
				rig.Check(t, cluster.StartDaemon(standby))
				rig.Check(t, cluster.Failover())
			})
			active, standby = standby, active
		}

		before := proxyFaults()
		bothProxies(func(p *faultproxy.Proxy) { p.StallAfter(midPacket) })
		r.ask(part(3))
		rig.Eventually(t, "a read to be under way", func() bool { return proxyFaults() > before })
		victim := 1 // the one that is being read
		if cluster.DataNodeProxy(2).Open() > cluster.DataNodeProxy(1).Open() {
			victim = 2
		}
		rig.Check(t, cluster.StopDaemon(fmt.Sprint("datanode", victim)))
		cluster.DataNodeProxy(victim).Refuse() // what the proxy holds back dies with it
		cluster.DataNodeProxy(3 - victim).Heal()
		r.wantPassed()
		equal(t, "what the job was told", r.finish(), "")
		cluster.DataNodeProxy(victim).Heal()
		if soak.On() { // otherwise this is the cluster's last use
			rig.Check(t, cluster.StartDaemon(fmt.Sprint("datanode", victim)))
			rig.Check(t, cluster.StartDaemon(standby))
			rig.Eventually(t, "the DataNode to take writes", func() bool { return cluster.Put(n.remote("probe"), []byte{0}) == nil })
			n.removeUploads()
		}
	}
}
