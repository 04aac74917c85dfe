package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// killKeeper kills the process that the test started, and leaves its server.
func (n *node) killKeeper() {
	n.t.Helper()
	n.mount.Signal(syscall.SIGKILL)
	n.mount.Wait()
}

// adopt kills the keeper, and starts another.
func (n *node) adopt() {
	n.t.Helper()
	n.killKeeper()
	n.mount.Start()
	rig.Mentions(n.t, n.mount.Log(), "adopting")
	equal(n.t, "the keeper", n.mount.Stats().KeeperPID, n.mount.PID)
}

func (n *node) signalKeeper(sig syscall.Signal) {
	n.t.Helper()
	rig.Check(n.t, syscall.Kill(n.mount.Stats().KeeperPID, sig))
}

// awaitEnd waits for a mount that the test has no process of.
func (n *node) awaitEnd() {
	n.t.Helper()
	rig.Eventually(n.t, "no socket, process or mount to be left", func() bool {
		sockets, _ := filepath.Glob(n.mount.Socket + "*")
		return len(sockets) == 0 && len(n.Leftovers()) == 0
	})
}

func TestServerGetsAStandInForItsKeeper(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	site := n.File("yarn-site.xml", []byte("<configuration/>"))
	n.mount = n.Mount(rig.MountOptions{Conf: filepath.Dir(site), Define: []string{cleanupKey + "12345"}})
	r, direct := n.reader("--visibility", "private", "--archives", n.archive("a.zip", 5)), n.onDisk()
	server := n.mount.Stats().ServerPID
	rig.Check(t, os.WriteFile(site, []byte("<broken"), 0o644)) // a stand-in starts without it
	n.awaitLog("a stand-in keeps the mount", n.killKeeper)
	r.read(part(0))
	equal(t, "the server", n.mount.Stats().ServerPID, server)

	// The stand-in has not started this server, and still knows a crash from a kill.
	n.awaitLog("the server failed", func() { n.killServer(syscall.SIGABRT) })
	r.read(part(1))
	n.awaitLog("a stand-in keeps the mount", func() { n.signalKeeper(syscall.SIGKILL) })
	r.read(part(2))

	n.awaitLog("reload refused", func() { n.signalKeeper(syscall.SIGHUP) })
	target := "<property><name>" + strings.TrimSuffix(targetKey, "=") + "</name><value>77</value></property>"
	rig.Check(t, os.WriteFile(site, []byte("<configuration>"+target+"</configuration>"), 0o644))
	n.signalKeeper(syscall.SIGHUP)
	rig.Eventually(t, "the new target", func() bool { return n.mount.Stats().TargetBytes == 77*mib })
	r.read(part(3))

	n.awaitLog("draining", func() { n.signalKeeper(syscall.SIGTERM) })
	n.awaitLog("a stand-in keeps the mount", func() { n.signalKeeper(syscall.SIGKILL) })
	equal(t, "the drain goes on", n.mount.Stats().Draining, true)
	r.read(part(4))
	equal(t, "what the jobs were told", r.finish()+direct.finish(), "")
	n.awaitEnd()
}

// The server is stopped while its keeper dies, so that it has to end before it has started a stand-in.
func TestServerThatEndsWithoutAKeeperStrandsNoMount(t *testing.T) {
	n := localNode(t)
	r, direct := n.reader("--archives", n.archive("a.zip", 2)), n.onDisk()
	endAlone := func(end func(server int)) {
		stats := n.mount.Stats()
		n.mount.Freeze(stats.KeeperPID)
		n.mount.Freeze(stats.ServerPID)
		end(stats.ServerPID)
		n.mount.KillAndAwait(stats.KeeperPID)
		_ = syscall.Kill(stats.ServerPID, syscall.SIGCONT) // the kernel does so too, for an orphaned group
	}
	for i, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP} {
		n.awaitLog("a stand-in keeps the mount", func() {
			endAlone(func(server int) { rig.Check(t, syscall.Kill(server, sig)) })
		})
		r.read(part(i))
	}
	equal(t, "what the jobs were told", r.finish()+direct.finish(), "")
	endAlone(func(int) { n.Unmount(n.mount.Point) })
	n.awaitEnd()
}

func TestKeeperDiesBetweenTwoServers(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	binary := filepath.Join(n.Dir(), "yarnfs")
	n.Command("install", rig.Binary(t), binary).Output()
	n.mount = n.Mount(rig.MountOptions{Binary: binary})
	r := n.reader("--archives", n.archive("a.zip", 1))
	// It passes the keeper's check, and is then started in place of a server.
	const killer = "#!/bin/sh\nif [ \"$2\" ]; then printf ready; else kill -KILL $PPID; fi\n"
	n.Command("install", n.File("killer", []byte(killer)), binary).Output()
	n.mount.Signal(syscall.SIGHUP)
	n.mount.Wait().Want(-int(syscall.SIGKILL))
	r.read(part(0))
	equal(t, "what the job was told", r.finish(), "")
	n.signalKeeper(syscall.SIGTERM)
	n.awaitEnd()
}

func TestNextMountAdoptsTheServer(t *testing.T) {
	n := localNode(t)
	r := n.reader("--visibility", "private", "--archives", n.archive("a.zip", 4)) // and so through a layer
	mount := func(binary, point, dir string) *rig.Command {
		return n.Command(binary, "mount", point, "--socket", n.mount.Socket, "--local-dirs", dir)
	}
	binary, dir := rig.Binary(t), n.mount.LocalDirs[0]
	mount(binary, n.mount.Point, dir).Run().Want(1, "another mount is listening")

	n.killKeeper()
	standIn := n.mount.Stats().KeeperPID
	mount(binary, n.Dir(), dir).Run().Want(1, "another mount is listening")
	mount(binary, n.mount.Point, n.Dir()).Run().Want(1, "give the arguments that it was started with", dir)
	mount(binary, n.mount.Point, dir).As(rig.Nobody).Run().Want(1)
	// The stand-in does not rely on its socket's mode.
	rig.Check(t, os.Chmod(n.mount.Socket+".adopt", 0o666))
	n.awaitLog("an adoption was refused", func() { mount(binary, n.mount.Point, dir).As(rig.Nobody).Run().Want(1, "own user") })
	equal(t, "the keeper", n.mount.Stats().KeeperPID, standIn)
	r.read(part(0))

	n.mount.Define = []string{targetKey + "77"}
	n.mount.Start()
	stats := n.mount.Stats()
	equal(t, "the keeper", stats.KeeperPID, n.mount.PID)
	equal(t, "the adopter's target", stats.TargetBytes, 77*mib)
	equal(t, "the stand-in", n.Processes()[standIn], "")
	n.killServer(syscall.SIGKILL)
	r.read(part(1))
	n.reload()

	// An adopter that cannot start a server of its own keeps the one that it found.
	server := n.mount.Stats().ServerPID
	n.mount.Define = []string{targetKey + "lots"}
	n.adopt()
	rig.Mentions(t, n.mount.Log(), "reload refused")
	equal(t, "the server", n.mount.Stats().ServerPID, server)
	r.read(part(2))

	n.mount.Signal(syscall.SIGTERM)
	n.mount.Await("draining")
	r.read(part(3))
	equal(t, "what the job was told", r.finish(), "")
	n.mount.Wait().Want(0)
	n.awaitEnd()
}

func TestOnlyTheKeeperIsKeptFromTheOOMKiller(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	wrapper := filepath.Join(n.Dir(), "yarnfs")
	script := fmt.Sprintf("#!/bin/sh\necho 300 >/proc/self/oom_score_adj && exec %s \"$@\"\n", rig.Binary(t))
	n.Command("install", n.File("script", []byte(script)), wrapper).Output()
	n.mount = n.Mount(rig.MountOptions{Binary: wrapper})
	lowest := "0"
	if hasCapability(t, unix.CAP_SYS_RESOURCE) {
		lowest = "-1000"
	}
	score := func(pid int) string {
		text, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/oom_score_adj")
		rig.Check(t, err)
		return strings.TrimSpace(string(text))
	}
	killServer := func() { n.killServer(syscall.SIGKILL) }
	for _, change := range []func(){func() {}, n.reload, n.killKeeper, killServer, n.mount.Start} {
		change()
		stats := n.mount.Stats()
		equal(t, "the server's score", score(stats.ServerPID), "300")
		rig.Eventually(t, "the keeper's score", func() bool { return score(stats.KeeperPID) == lowest })
	}
}

func hasCapability(t *testing.T, capability uint) bool {
	var sets [2]unix.CapUserData
	rig.Check(t, unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]))
	return sets[capability/32].Effective&(1<<(capability%32)) != 0
}
