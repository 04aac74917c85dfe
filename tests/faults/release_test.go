package faults

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// lastRelease is the commit whose mounts and local dirs users have.
const lastRelease = "bb5cd59"

func TestMountOfTheLastReleaseIsUpgradedUnderJobs(t *testing.T) {
	t.Parallel()
	released := rig.ReleasedBinary(t, lastRelease)
	n := newNode(t)
	binary := filepath.Join(n.Dir(), "yarnfs")
	install := func(from string) { n.Command("install", from, binary).Output() }
	install(released)
	n.mount = n.Mount(rig.MountOptions{Binary: binary, LocalDirs: []string{n.Dir(), n.Dir()}})
	equal(t, "the version", n.mount.Stats().Version, lastRelease)

	// The last release stores partial and complete copies, a start pack, and their leases.
	archives, packed := eachFormat(n.archive, 4), n.archive("packed.zip", 3)
	n.Command(released, "index", packed, "--", "sh", "-c", "cat packed.zip/0/* >/dev/null").Output()
	lazy, fromPack, direct := n.reader("--visibility", "private", "--archives", archives), n.reader("--archives", packed), n.onDisk()
	lazy.read(part(0))
	fromPack.read(part(0))
	stored := n.mount.List()

	wantKept := func() {
		t.Helper()
		now := n.mount.List()
		equal(t, "resources", len(now), len(stored))
		for i, was := range stored {
			is := now[i]
			if was.State == resource.Partial && is.State == resource.Complete && was.PackBytes == 0 {
				was.State = is.State // the job's reads and the read-ahead have fetched the rest
			}
			equal(t, "the resource", [5]any{is.ID, is.URL, is.State, is.DiskPath, is.PackBytes}, [5]any{was.ID, was.URL, was.State, was.DiskPath, was.PackBytes})
			equal(t, was.URL+" keeps its bytes", is.ResidentBytes >= was.ResidentBytes, true)
			checked, err := n.mount.Client.Verify(n.mount.Context(), is.ID, control.VerifyRequest{})
			rig.Check(t, err)
			equal(t, "damage in "+was.URL, strings.Join(checked.Damaged, " ")+checked.Error, "")
		}
	}
	install(rig.Binary(t))
	n.reload()
	equal(t, "the version", n.mount.Stats().Version, rig.Version)
	equal(t, "leases", n.mount.Stats().Leases, 3)
	equal(t, "reloads and restarts", [2]int{n.mount.Stats().Reloads, n.mount.Stats().Restarts}, [2]int{1, 0})
	wantKept()
	fromPack.read(part(0))
	equal(t, "the stored start pack is served", n.mount.Resource("packed.zip").PackReadBytes > 0, true)
	for _, r := range []*reader{lazy, direct} {
		r.read(part(0))
	}
	lazy.read(part(1))

	// The old keeper restarts the new server, and can go back to its own.
	n.killServer(syscall.SIGABRT)
	lazy.read(part(2))
	install(released)
	n.reload()
	lazy.read(part(2))
	install(rig.Binary(t))
	n.reload()

	// The new server outlives the old keeper, and is adopted.
	n.awaitLog("a stand-in keeps the mount", n.killKeeper)
	lazy.read(part(2))
	n.awaitLog("reload refused", func() { n.signalKeeper(syscall.SIGHUP) })
	n.killServer(syscall.SIGKILL)
	n.mount.Start()
	rig.Mentions(t, n.mount.Log(), "adopting")
	lazy.read(part(2))
	equal(t, "what the jobs were told", lazy.finish()+fromPack.finish()+direct.finish(), "")

	n.mount.Stop()
	n.mount.Start()
	wantKept()
	again := n.reader("--visibility", "private", "--fill", "eager", "--archives", archives)
	again.read("*/*/*")
	again.finish()
	equal(t, "the state of a copy that the last release began", n.mount.Resource("a.tar.gz").State, resource.Complete)
	equal(t, "resources", len(n.mount.List()), len(stored))
}

// The keeper is the last release's too, since a keeper outlives upgrades.
func TestLeaseThatMeetsTwoCrashesIsRefusedAndCostsNoRead(t *testing.T) {
	t.Parallel()
	for name, keeper := range map[string]string{"this keeper": rig.Binary(t), "an old keeper": rig.ReleasedBinary(t, lastRelease)} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			binary := filepath.Join(n.Dir(), "yarnfs")
			n.Command("install", keeper, binary).Output()
			n.mount = n.Mount(rig.MountOptions{Binary: binary, Define: []string{bandwidthKey + "1"}})
			n.Command("install", rig.Binary(t), binary).Output()
			n.reload()

			file := freshName(mib)
			bystander := n.reader("--files", n.File(file, contentOf(file)))
			bystander.ask(file)
			leasing := n.mount.Run("--archives", n.File("new.tar.gz", n.pack("new.tar.gz", 1)), "--", "true").Start()
			inFlight := func() bool {
				stats := n.mount.Stats()
				return stats.Leases == 2 && stats.BlockedReads > 0
			}
			// A kill is not the request's doing, and does not count.
			for _, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGKILL, syscall.SIGABRT, syscall.SIGKILL, syscall.SIGABRT} {
				rig.Eventually(t, "the lease and the read to wait", inFlight)
				n.killServer(sig)
			}
			leasing.Wait().Want(exitFailed, "crashed twice")
			rig.Eventually(t, "the read to wait again", func() bool { return n.mount.Stats().BlockedReads > 0 })
			equal(t, "a read was failed", strings.Contains(n.mount.Log(), "in flight during two crashes"), false)

			// Only the mount's end frees a read from a source this slow.
			n.mount.Signal(syscall.SIGTERM)
			n.mount.Await("draining")
			n.mount.Signal(syscall.SIGTERM)
			n.mount.Wait()
			bystander.Finish()
			if keeper != rig.Binary(t) { // it knows of no layers, so the next mount clears up
				n.mount.Start()
				rig.Eventually(t, "the layers to go", func() bool { return len(n.layerMounts()) == 0 })
			}
		})
	}
}
