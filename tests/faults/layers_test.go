package faults

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func (n *node) layerMounts() []string {
	return slices.DeleteFunc(n.MountPoints(), func(point string) bool { return !strings.HasPrefix(point, n.mount.Point+"-rw/") })
}

// container leases an archive for an application, as a node agent does.
func (n *node) container(id, archive string, fill resource.Fill) string {
	n.t.Helper()
	granted, err := n.mount.Client.Lease(n.mount.Context(), id, control.LeaseRequest{User: "alice", Reader: "nobody", App: "app", Fill: fill,
		Resources: []resource.Resource{{URL: "file://" + archive, Type: resource.Archive, Visibility: resource.Private}}})
	rig.Check(n.t, err)
	return granted.Resources[0].Path
}

func TestApplicationsChangesOutliveRestarts(t *testing.T) {
	n := localNode(t)
	archives := map[resource.Fill]string{resource.FillNone: n.archive("lazy.zip", 2), resource.FillEager: n.archive("whole.zip", 2)}
	const script = `cd "$1"; echo -n + >>count; rm -rf 0; cat 1/* >/dev/null; ls | xargs; cat count`
	want := "1 count\n"
	for _, restart := range []func(){
		func() {},
		func() { n.killServer(syscall.SIGKILL) },
		n.reload,
		func() {
			rig.Check(t, os.Remove(filepath.Join(n.mount.LocalDirs[0], "yarnfs", "state.db")))
			n.killServer(syscall.SIGKILL)
		},
		func() {
			n.mount.Stop()
			equal(t, "what a drained mount leaves", strings.Join(n.MountPoints(), " "), "")
			n.mount.Start()
		},
	} {
		restart()
		want += "+"
		for fill, archive := range archives {
			equal(t, string(fill), n.Bash(script, n.container("c", archive, fill)).As(rig.Nobody).Output(), want)
			n.release("c")
		}
		equal(t, "layers", len(n.layerMounts()), len(archives))
	}
}

func TestServerIsKilledWhileLayersComeAndGo(t *testing.T) {
	n := localNode(t)
	lazy, whole := n.archive("lazy.zip", 1), n.archive("whole.zip", 1)
	const jobs = `while [[ ! -e $3 ]]; do
		for job in "none $1" "eager $2"; do
			yarnfs run --visibility private --fill ${job% *} --archives "${job#* }#x" -- sh -ec 'mkdir x/new; mv x/0 x/new; cat x/new/0/* >/dev/null'
		done
		echo round
	done`
	random := rand.New(rand.NewPCG(5, 6))
	stop := filepath.Join(n.Dir(), "stop")
	runs := n.Bash(jobs, lazy, whole, stop).Env("YARNFS_SOCKET=" + n.mount.Socket).As(rig.Nobody).Start()
	for i := 0; runs.Running() && (i < rounds(18, 500) || strings.Count(runs.Stdout(), "round") < 3); i++ {
		n.killServer(syscall.SIGKILL)
		n.mount.Stats()
		// Mostly short, to hit every step. The long ones let a slow machine finish a lease at all.
		time.Sleep(time.Duration(random.IntN(60<<(i%6))) * time.Millisecond)
	}
	rig.Check(t, os.WriteFile(stop, nil, 0o644))
	equal(t, "what the jobs were told", runs.Wait().Want(0).Stderr, "")
	rig.Eventually(t, "the layers to go", func() bool { return len(n.layerMounts()) == 0 && n.mount.Stats().Layers == 0 })
}

func TestPrivateCopyOfTheLastReleaseGetsALayer(t *testing.T) {
	t.Parallel()
	released := rig.ReleasedBinary(t, lastRelease)
	n := newNode(t)
	binary := filepath.Join(n.Dir(), "yarnfs")
	n.Command("install", released, binary).Output()
	n.mount = n.Mount(rig.MountOptions{Binary: binary})
	whole, begun := n.archive("whole.zip", 2), n.archive("begun.zip", 2)
	run := func(archive, fill string) *rig.Command {
		return n.mount.Run("--visibility", "private", "--fill", fill, "--archives", archive+"#x").As(rig.Nobody)
	}
	run(begun, "none").Script("cat x/0/* >/dev/null").Output()
	linked := run(whole, "eager").Hold()
	n.Command("install", rig.Binary(t), binary).Output()
	n.reload()

	write := func(archive string, fromDisk bool) {
		t.Helper()
		job := run(archive, "eager").Hold()
		equal(t, "the layer lies on the disk", !n.mount.Serves(job.Path("x")), fromDisk)
		const modes = `find x/ -printf '%y %m %u\n' | sort -u | xargs; ls -lR x/ | cut -c 11 | grep -c + || true`
		equal(t, "modes, and ACLs", job.Bash(modes).Output(), "d 700 nobody f 500 nobody\n0\n")
		job.Bash("chmod -R u+w x/; for f in x/*/*; do echo >>$f; done; mkdir x/0/new; rm -r x/1").Output()
		job.Finish().Want(0)
	}
	write(whole, false) // the old job needs the way to the tree
	tree := n.mount.Resource("whole.zip")
	n.Bash(`for f in "$1"/0/*; do echo damage | dd of="$f" conv=notrunc status=none; done`, tree.DiskPath).Output()
	n.mount.Yarnfs("cache", "verify").Run()
	linked.Bash("cat x/*/* >/dev/null; ! grep -q damage x/0/*").Output()
	n.Command("chmod", "u+w", tree.DiskPath).As(rig.Nobody).Run().Want(1, "not permitted")
	linked.Finish().Want(0)
	fetched := n.mount.Stats().SourceBytes
	write(whole, true)
	equal(t, "fetched", n.mount.Stats().SourceBytes, fetched)
	write(begun, true)
	for _, r := range n.mount.List() {
		n.Command("chmod", "u+w", r.DiskPath).As(rig.Nobody).Run().Want(1, "Permission denied")
		checked, err := n.mount.Client.Verify(n.mount.Context(), r.ID, control.VerifyRequest{})
		rig.Check(t, err)
		equal(t, "damage in "+r.URL, strings.Join(checked.Damaged, " ")+checked.Error, "")
	}
}

func TestSecuredJobOutlivesItsSource(t *testing.T) {
	// Publishing and the checksums for reuse would call the NameNode in the background, at any time.
	n := hdfsNode(t, "yarnfs.fill.delay=10", "yarnfs.unpack.delay=1h", timeoutKey+"2s", "yarnfs.index.publish=false", "yarnfs.reuse.enabled=false")
	r := n.reader("--fill", "background", "--archives", eachFormat(n.remoteArchive, 3))
	rig.Eventually(t, "all to be secured", func() bool { return n.mount.Stats().SecuredResources == len(formats) })
	equal(t, "unpacked", n.mount.Stats().ResidentBytes, 0)
	calls := n.mount.Stats().NameNodeCalls
	n.removeUploads()
	r.read(part(0))
	equal(t, "NameNode calls", n.mount.Stats().NameNodeCalls, calls)
	n.killServer(syscall.SIGKILL)
	r.read("*/*/*")
	equal(t, "NameNode calls of the next server", n.mount.Stats().NameNodeCalls, 0)
	equal(t, "what the job was told", r.finish(), "")
}
