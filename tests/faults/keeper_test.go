package faults

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const bandwidthKey = "yarnfs.fetch.bytes-per-second="

// reload returns when another server has taken over.
func (n *node) reload() {
	n.t.Helper()
	old := n.mount.Stats().ServerPID
	n.mount.Signal(syscall.SIGHUP)
	rig.Eventually(n.t, "a new server", func() bool { return n.mount.Stats().ServerPID != old })
}

// awaitLog waits for one more mention than there was before act.
func (n *node) awaitLog(text string, act func()) {
	n.t.Helper()
	before := strings.Count(n.mount.Log(), text)
	act()
	rig.Eventually(n.t, "the log to say "+text, func() bool { return strings.Count(n.mount.Log(), text) > before })
}

// onDisk starts a job that is linked straight to a complete copy.
func (n *node) onDisk() *reader {
	const name = "whole.zip"
	n.t.Helper()
	r := n.reader("--fill", "eager", "--archives", n.archive(name, 1))
	equal(n.t, "the link leads into the mount", n.mount.Serves(r.path(name)), false)
	r.read(part(0))
	return r
}

func TestServerIsReplacedUnderReadsAndLeases(t *testing.T) {
	n := localNode(t, bandwidthKey+"12m") // so that fetches last long enough to be caught
	warm := n.reader("--archives", eachFormat(n.archive, 1))
	warm.read(part(0))
	ways := []func(){func() { n.killServer(syscall.SIGKILL) }, n.reload, func() { n.killServer(syscall.SIGABRT) }, n.adopt}
	for range rounds(1, 20) {
		for _, replace := range ways {
			for caught := false; !caught; {
				cold := n.reader("--archives", eachFormat(n.archive, 1))
				// Without an index, the lease waits for a pass over the archive.
				leasing := n.startReader(rereadPause(), "--archives", n.File("new.tar.gz", n.pack("new.tar.gz", 3)))
				rig.Eventually(t, "the lease to be asked for", func() bool { return n.mount.Stats().Leases == 3 })
				cold.ask(part(0))
				rig.Eventually(t, "a read to wait", func() bool { return n.mount.Stats().BlockedReads > 0 || cold.answered() })
				caught = !cold.answered() && leasing.Stdout() == ""
				replace()
				cold.wantPassed()
				leasing.read("*/*/*")
				equal(t, "leases", n.mount.Stats().Leases, 3)
				equal(t, "what the jobs were told", cold.finish()+leasing.finish(), "")
			}
		}
	}
	warm.read(part(0))
	warm.finish()
}

func TestServerOrKeeperIsKilledAtAnyMoment(t *testing.T) {
	n := localNode(t, targetKey+"8", "yarnfs.fill.delay=1")
	random := rand.New(rand.NewPCG(3, 4))
	for range rounds(1, 40) {
		const parts = 3
		r := n.startReader(0, "--archives", eachFormat(n.archive, parts))
		for i := range parts {
			r.ask(part(i))
		}
		for kill := range 12 {
			if kill%4 == 3 {
				// It takes a server to outlive the keeper.
				n.mount.Stats()
				n.adopt()
			}
			// Also a server that is still starting.
			for pid, command := range n.Processes() {
				if strings.HasSuffix(command, " mount-server") {
					_ = syscall.Kill(pid, syscall.SIGKILL)
				}
			}
			time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
		}
		r.wantAllPassed()
		r.read("*/*/*")
		equal(t, "what the job was told", r.finish(), "")
	}
	equal(t, "leases", n.mount.Stats().Leases, 0)
}

func TestRequestThatMeetsTwoCrashesFails(t *testing.T) {
	n := localNode(t, bandwidthKey+"1")
	name := freshName(mib)
	r := n.reader("--files", n.File(name, contentOf(name)))
	r.ask(name)
	for {
		rig.Eventually(t, "the read to wait or end", func() bool { return n.mount.Stats().BlockedReads > 0 || r.answered() })
		if r.answered() {
			break
		}
		n.killServer(syscall.SIGABRT)
	}
	rig.Mentions(t, r.answer(), syscall.EIO.Error())
	rig.Mentions(t, n.mount.Log(), "in flight during two crashes")
	equal(t, "the read counts as failed", n.mount.Stats().FailedReads > 0, true)
	r.finish()
}

func TestUpgrade(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	original, err := os.ReadFile(rig.Binary(t))
	rig.Check(t, err)
	binary, conf := filepath.Join(n.Dir(), "yarnfs"), n.Dir()
	install := func(content []byte) { // by another process, since a fork of this one could hold it open
		n.Command("install", n.File("next", content), binary).Output()
	}
	configure := func(targetMB string) {
		site := fmt.Sprintf("<configuration><property><name>%s</name><value>%s</value></property>"+
			"<property><name>yarnfs.server.start-timeout</name><value>1m</value></property></configuration>", strings.TrimSuffix(targetKey, "="), targetMB)
		rig.Check(t, os.WriteFile(filepath.Join(conf, "yarn-site.xml"), []byte(site), 0o644))
	}
	install(original)
	configure("100")
	n.mount = n.Mount(rig.MountOptions{Binary: binary, Conf: conf})
	r := n.reader("--archives", n.archive("a.zip", 10))
	next := 0
	wantServing := func(version string, targetMB int64) {
		t.Helper()
		r.read(part(next))
		next++
		stats := n.mount.Stats()
		equal(t, "the version", stats.Version, version)
		equal(t, "the target", stats.TargetBytes, targetMB*mib)
	}
	hangUp := func() { n.mount.Signal(syscall.SIGHUP) }
	wantServing(rig.Version, 100)

	upgraded := strings.ToUpper(rig.Version)
	install(bytes.ReplaceAll(original, []byte(rig.Version), []byte(upgraded)))
	configure("200")
	n.reload()
	wantServing(upgraded, 200)

	server := n.mount.Stats().ServerPID
	configure("lots")
	n.awaitLog("reload refused", hangUp)
	rig.Mentions(t, n.mount.Log(), "target-size-mb", "yarn-site.xml")
	configure("300")
	for _, broken := range [][]byte{original[:4*kib], []byte("#!/bin/sh\necho hello\n")} {
		install(broken)
		n.awaitLog("reload refused", hangUp)
	}
	equal(t, "the server", n.mount.Stats().ServerPID, server)
	n.killServer(syscall.SIGKILL) // its successor needs none of the broken files
	wantServing(upgraded, 200)

	// These pass the keeper's check, and then do not serve.
	for _, failure := range []string{"exit 1", "exit 0", "exit 3", "kill -KILL $$", "exec sleep 600"} {
		t.Log("a server that does:", failure)
		install([]byte("#!/bin/sh\nif [ \"$2\" ]; then printf ready; else " + failure + "; fi\n"))
		if strings.Contains(failure, "sleep") {
			n.Command("sed", "-i", "s/>1m</>1s</", filepath.Join(conf, "yarn-site.xml")).Output()
		}
		n.awaitLog("going back", hangUp)
		wantServing(upgraded, 200)
	}
	equal(t, "what the job was told", r.finish(), "")
}

func TestDrain(t *testing.T) {
	n := localNode(t)
	archives := eachFormat(n.archive, 3)
	r, direct := n.reader("--archives", archives), n.onDisk()
	r.read(part(0))
	n.mount.Signal(syscall.SIGTERM)
	n.mount.Await("draining")
	for i := 1; i < 3; i++ {
		n.mount.Run("--archives", archives, "--", "true").Run().Want(exitFailed, "draining")
		r.read(part(i))
		n.killServer(syscall.SIGKILL) // the next one drains too
	}
	r.finish()
	direct.read(part(0))
	equal(t, "leases", n.mount.Stats().Leases, 1)
	direct.finish()
	n.mount.Wait().Want(0)
	equal(t, "what is left", strings.Join(n.Leftovers(), ", "), "")
	if _, err := os.Lstat(n.mount.Socket); err == nil {
		t.Error("the socket is left")
	}
}

// wantDisconnected waits for a reader whose mount has gone. It must fail, but not on a wrong byte.
func (r *reader) wantDisconnected() {
	t := r.node.t
	t.Helper()
	if result := r.Wait().Want(1); strings.Contains(result.Stderr, errWrongBytes.Error()) {
		t.Error(result)
	}
}

func TestSecondSignalUnmountsAtOnce(t *testing.T) {
	n := localNode(t)
	r := n.reader("--archives", n.archive("a.zip", 2))
	r.read(part(0))
	n.mount.Signal(syscall.SIGTERM)
	n.mount.Await("draining")
	n.mount.Stop()
	r.wantDisconnected()
	equal(t, "what is left", strings.Join(n.Leftovers(), ", "), "")
}

// wantOnlyHolder starts a mount that has ended badly, and expects one lease to have outlasted that.
func (n *node) wantOnlyHolder(direct *reader, name string) {
	n.t.Helper()
	n.mount.Define = []string{targetKey + "0", cleanupKey + "50"}
	n.mount.Start()
	rig.Eventually(n.t, "all else to be evicted", func() bool { return len(n.mount.List()) <= 1 })
	held := n.mount.Resource(name)
	equal(n.t, "its leases", held.Leases, 1)
	equal(n.t, "its state", held.State, resource.Complete)
	direct.read(part(0))
	fresh := n.reader("--archives", eachFormat(n.archive, 1))
	fresh.read(part(0))
	equal(n.t, "what the jobs were told", fresh.finish()+direct.finish(), "")
	n.mount.Stop()
	equal(n.t, "what is left", strings.Join(n.Leftovers(), ", "), "")
}

func TestKeeperAndServerAreKilled(t *testing.T) {
	n := localNode(t)
	r, direct := n.reader("--archives", n.archive("a.zip", 2)), n.onDisk()
	r.read(part(0))
	for range rounds(1, 100) { // at once, as a service manager might
		n.mount.KillBoth()
		n.mount.Start()
		rig.Mentions(t, n.mount.Log(), "a stale mount was cleared")
	}
	n.mount.KillBoth()
	n.Command("stat", "-f", n.mount.Point).Run().Want(1)
	r.Kill() // it may have slept through the gaps, or not
	direct.read(part(0))
	n.wantOnlyHolder(direct, "whole.zip")
}

func TestNoServerWillStart(t *testing.T) {
	n := localNode(t)
	r, direct := n.reader("--archives", n.archive("a.zip", 2)), n.onDisk()
	r.read(part(0))
	version := filepath.Join(n.mount.LocalDirs[0], "yarnfs", "VERSION")
	rig.Check(t, os.WriteFile(version, []byte("999\n"), 0o644))
	n.killServer(syscall.SIGKILL)
	leasing := n.startReader(0, "--archives", n.archive("b.zip", 1))
	n.mount.Wait().Want(1, "no server will start", "999")
	r.wantDisconnected()
	leasing.Wait().Want(exitFailed)
	direct.read(part(0))
	rig.Check(t, os.Remove(version))
	n.wantOnlyHolder(direct, "whole.zip")
}

func TestDamagedStore(t *testing.T) {
	t.Parallel()
	scripts := []string{`dd if=/dev/urandom of="$1" bs=4k seek=2 count=30 conv=notrunc`, `truncate -s 5000 "$1"`, `rm "$1"`}
	for _, script := range scripts[:rounds(1, len(scripts))] {
		t.Run(strings.Fields(script)[0], func(t *testing.T) {
			n := localNode(t, targetKey+"0", cleanupKey+"50")
			r, direct := n.reader("--visibility", "private", "--archives", eachFormat(n.archive, 3)), n.onDisk()
			r.read(part(0))
			// Its `yarnfs run` cannot renew the lease, so the reader is on its own.
			r.Signal(syscall.SIGSTOP)
			t.Cleanup(func() { r.Signal(syscall.SIGCONT) })
			server := n.mount.Stats().ServerPID
			rig.Check(t, syscall.Kill(server, syscall.SIGSTOP))
			n.Bash(script, filepath.Join(n.mount.LocalDirs[0], "yarnfs", "state.db")).Output()
			n.awaitLog("the store was rebuilt", func() { rig.Check(t, syscall.Kill(server, syscall.SIGKILL)) })
			n.killServer(syscall.SIGKILL) // the next server too must spare what may be held

			n.mount.Yarnfs("cache", "gc").Output()
			equal(t, "resources", len(n.mount.List()), 4)
			r.ask(part(1))
			direct.read(part(0))
			r.Signal(syscall.SIGCONT)
			r.wantPassed()
			rig.Eventually(t, "the leases to be renewed", func() bool {
				return n.mount.Resource("a.tar").Leases == 1 && n.mount.Resource("whole.zip").Leases == 1
			})
			r.read(part(2))
			equal(t, "what the jobs were told", r.finish()+direct.finish(), "")
		})
	}
}
