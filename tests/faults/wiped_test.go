package faults

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestRunningJobsOutliveAWipedCache(t *testing.T) {
	t.Parallel()
	for name, then := range map[string]func(*node){"and nothing else": func(*node) {}, "and a reload": (*node).reload} {
		t.Run(name, func(t *testing.T) {
			n := localNode(t)
			lazy, whole := n.reader("--archives", n.archive("lazy.zip", 2)), n.reader("--fill", "eager", "--archives", n.archive("whole.zip", 2))
			lazy.read(part(0))
			equal(t, "the complete one lies on the mount", n.mount.Serves(whole.path("whole.zip")), false)
			direct, err := n.mount.Client.Lease(n.mount.Context(), "direct", control.LeaseRequest{User: "alice", Reader: "nobody", Fill: resource.FillEager,
				Resources: []resource.Resource{{URL: "file://" + n.File("f", []byte("text")), Type: resource.File, Visibility: resource.Public}}})
			rig.Check(t, err)

			n.Wipe(filepath.Join(n.mount.LocalDirs[0], "yarnfs"))
			then(n)
			rig.Eventually(t, "the jobs to read and write again", func() bool {
				const script = `touch "$1/new" "$2/new"; ls "$1/1" "$2/1"; [ "$(cat "$3")" = text ]`
				return n.Bash(script, lazy.path("lazy.zip"), whole.path("whole.zip"), direct.Resources[0].Path).Run().Status == 0
			})
			lazy.read("*/*/*")
			whole.read("*/*/*")
			stats := n.mount.Stats()
			equal(t, "leases and layers", [2]int{stats.Leases, stats.Layers}, [2]int{3, 2})
			equal(t, "what the jobs were told", lazy.finish()+whole.finish(), "")
			equal(t, "the layers that stay mounted", strings.Join(n.layerMounts(), " "), "")
		})
	}
}

func TestChangesOutliveTheirTree(t *testing.T) {
	n := localNode(t)
	archive := n.archive("a.zip", 2)
	first := n.container("first", archive, resource.FillEager)
	n.Bash(`echo mine >"$1/note"`, first).As(rig.Nobody).Output()
	want := n.Bash(`cat "$1"/note "$1"/?/* | cksum`, first).Output()

	n.Wipe(filepath.Join(n.mount.LocalDirs[0], "yarnfs", "usercache", "alice"))
	second := n.container("second", archive, resource.FillNone)
	for _, path := range []string{second, first} {
		equal(t, "the files in "+path, n.Bash(`cat "$1"/note "$1"/?/* | cksum`, path).As(rig.Nobody).Output(), want)
	}
}

func TestLaterContainerGetsNoDamagedTree(t *testing.T) {
	n := localNode(t)
	archive := n.archive("a.zip", 2)
	const sum = `cat "$1"/?/* | cksum`
	want := n.Bash(sum, n.container("first", archive, resource.FillEager)).Output()
	tree := n.mount.Resource("a.zip")
	n.Bash(`rm -r "$1/0"; truncate -s 1 "$1"/1/*`, tree.DiskPath).Output()
	n.mount.Yarnfs("cache", "verify").Run()
	equal(t, "the files", n.Bash(sum, n.container("second", archive, resource.FillNone)).As(rig.Nobody).Output(), want)
}

func TestRootMountMakesNoLocalDir(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	parent := n.Dir()
	missing := filepath.Join(parent, "yarn")
	for _, paths := range [][2]string{{missing + "/mnt", n.Dir() + "/s"}, {n.Dir(), missing + "/run/s"}} {
		n.Yarnfs("mount", paths[0], "--socket", paths[1], "--local-dirs", missing+","+n.Dir()).Run().Want(1, missing, "missing")
	}
	n.Yarnfs("mount", n.Dir(), "--socket", n.Dir()+"/s", "--local-dirs", missing).Run().Want(1, missing, "missing")
	rig.Mentions(t, n.Yarnfs("doctor", "-D", "yarn.nodemanager.local-dirs="+missing).Run().Want(1).Stdout, missing+" is missing")

	n.mount = n.Mount(rig.MountOptions{LocalDirs: []string{missing, n.Dir()}})
	n.awaitDisks("failed good")
	n.runWriter()
	n.reload()
	n.onDisk().finish()
	n.gc()
	n.mount.Stop()
	n.mount.Start()
	equal(t, "what was made", n.Command("ls", "-A", parent).Output(), "")

	n.Command("install", "-d", "-o", "nobody", missing).Output()
	n.awaitDisks("good good")
	for range 2 {
		n.runWriter()
	}
	equal(t, "the disk is used", slices.Contains(n.disksInUse(), missing), true)
	equal(t, "its owner", n.Command("stat", "-c", "%U", missing).Output(), "nobody\n")
}

func TestRunningContainerLeavesATreeThatHasLostManyFiles(t *testing.T) {
	n := localNode(t)
	dir := n.Dir()
	n.Bash(`cd "$1"; mkdir d; for i in $(seq 300); do echo $i >d/$i; done; tar -cf many.tar d`, dir).Output()
	archive := filepath.Join(dir, "many.tar")
	running := n.container("first", archive, resource.FillEager)
	const sum = `cat "$1"/d/* | cksum`
	want := n.Bash(sum, dir).Output()
	n.Bash(`rm "$1"/d/*`, n.mount.Resource("many.tar").DiskPath).Output()
	n.mount.Yarnfs("cache", "verify").Run()
	rig.Eventually(t, "the container to have its files again", func() bool {
		got := n.Bash(sum, running).As(rig.Nobody).Run()
		return got.Stdout == want
	})
}
