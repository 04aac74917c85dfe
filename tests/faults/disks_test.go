package faults

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const diskSize = 32 * mib

// twoDisks gives each local dir a small file system of its own. That hides a file with the local dir's
// name, so the server cannot make the local dir anew at any moment after the disk has gone.
func twoDisks(t *testing.T, define ...string) (n *node, first, second string) {
	t.Helper()
	t.Parallel()
	n = newNode(t)
	dirs := []string{n.File("local", nil), n.File("local", nil)}
	for _, dir := range dirs {
		point := filepath.Dir(dir)
		rig.Check(t, syscall.Mount("tmpfs", point, "tmpfs", 0, "size=32m,mode=755"))
		t.Cleanup(func() { _ = syscall.Unmount(point, syscall.MNT_DETACH) }) // unless it has vanished
		rig.Check(t, os.Mkdir(dir, 0o755))
	}
	n.mount = n.Mount(rig.MountOptions{LocalDirs: dirs, Define: define})
	return n, dirs[0], dirs[1]
}

// fillUp takes all the space of a disk, as another program might, until the result is called.
func (n *node) fillUp(dir string) (free func()) {
	n.t.Helper()
	ballast := filepath.Join(dir, "ballast")
	if err := os.WriteFile(ballast, make([]byte, diskSize), 0o600); !errors.Is(err, syscall.ENOSPC) {
		n.t.Fatalf("filling %s: %v", dir, err)
	}
	return func() { rig.Check(n.t, os.Remove(ballast)) }
}

// unplug takes a local dir's disk away. It also deletes the files, which open folders would still reach.
func (n *node) unplug(dir string) {
	n.t.Helper()
	point, name := filepath.Split(dir)
	disk, err := os.OpenRoot(point)
	rig.Check(n.t, err)
	defer disk.Close()
	n.Unmount(point)
	rig.Eventually(n.t, "the disk to be empty", func() bool { return disk.RemoveAll(name) == nil }) // the server may write there
}

// disksInUse names, for each resource, the local dir that has it.
func (n *node) disksInUse() (dirs []string) {
	n.t.Helper()
	for _, r := range n.mount.List() {
		dir, _, _ := strings.Cut(r.DiskPath, "/yarnfs/")
		dirs = append(dirs, dir)
	}
	return dirs
}

func (n *node) wantAllOn(dir string) {
	n.t.Helper()
	equal(n.t, "the disks in use", strings.Join(slices.Compact(n.disksInUse()), " "), dir)
}

func (n *node) awaitDisks(states string) {
	n.t.Helper()
	rig.Eventually(n.t, "the disks to be "+states, func() bool {
		var got []string
		for _, disk := range n.mount.Stats().Disks {
			got = append(got, disk.State)
		}
		return strings.Join(got, " ") == states
	})
}

func TestFullDisk(t *testing.T) {
	n, first, second := twoDisks(t, diskCheckKey+"max-disk-utilization-per-disk-percentage=90")
	r := n.reader("--archives", eachFormat(n.archive, 3)+","+n.archive("b.zip", 3))
	r.read(part(0))
	equal(t, "resources on the first disk", strings.Count(strings.Join(n.disksInUse(), " ")+" ", first+" "), 2)

	free := n.fillUp(first) // the store is there too
	r.read(part(1))
	rig.Eventually(t, "the first disk to be full", func() bool {
		n.Bash(`cat /dev/zero >>"$1/ballast"`, first).Run().Want(1, "No space left") // what the copies that moved have left
		return n.mount.Stats().Disks[0].State == "full"
	})
	late := n.reader("--archives", n.archive("c.tar", 1)+","+n.archive("d.tar", 1))
	late.read(part(0))
	equal(t, "the new resources' disks", strings.Join(n.disksInUse()[4:], " "), second+" "+second)
	n.killServer(syscall.SIGKILL)
	equal(t, "leases", n.mount.Stats().Leases, 2)
	r.read(part(2))
	equal(t, "what the jobs were told", r.finish()+late.finish(), "")

	free()
	n.awaitDisks("good good")
	n.reader("--archives", n.archive("e.tar", 1)+","+n.archive("f.tar", 1)).finish()
	equal(t, "the first disk is used again", slices.Contains(n.disksInUse()[6:], first), true)
}

func TestEveryDiskFull(t *testing.T) {
	n, first, second := twoDisks(t)
	r := n.reader("--archives", n.archive("a.zip", 4))
	r.read(part(0))
	free := n.fillUp(first)
	n.fillUp(second)
	n.mount.Run("--archives", n.archive("b.zip", 2), "--", "true").Run().Want(exitFailed, first, second)
	r.read(part(1))
	n.killServer(syscall.SIGKILL)
	r.read(part(0))
	r.read(part(2))
	free()
	r.read("*/*/*")
	equal(t, "what the job was told", r.finish(), "")
}

func TestVanishedDisk(t *testing.T) {
	t.Parallel()
	// A read finds it first, or else the health check.
	for _, interval := range []string{"interval-ms=120000", "interval-ms=50"}[:rounds(1, 2)] {
		t.Run(interval, func(t *testing.T) {
			n, first, second := twoDisks(t, diskCheckKey+interval)
			// Two of each, so that each disk has partial copies, and a complete one that is read through the mount.
			r := n.reader("--archives", eachFormat(n.archive, 3)+","+n.archive("b.zip", 3))
			whole := n.reader("--archives", n.archive("c.tar.gz", 1)+","+n.archive("d.tar.gz", 1))
			r.read(part(0))
			whole.read(part(0))
			n.mount.AwaitComplete("c.tar.gz")
			n.mount.AwaitComplete("d.tar.gz")

			n.unplug(first)
			r.read(part(1))
			whole.read(part(0))
			n.awaitDisks("failed good")
			late := n.reader("--archives", n.archive("e.tar", 1)+","+n.archive("f.tar", 1))
			late.read(part(0))
			n.killServer(syscall.SIGKILL)
			equal(t, "leases", n.mount.Stats().Leases, 3)
			r.read("*/*/*")
			whole.read(part(0))
			n.wantAllOn(second)
			equal(t, "what the jobs were told", r.finish()+whole.finish()+late.finish(), "")
		})
	}
}

func TestEveryDiskVanishes(t *testing.T) {
	n, first, second := twoDisks(t, diskCheckKey+"interval-ms=50")
	r := n.startReader(rig.Patience, "--fill", "none", "--archives", n.archive("a.zip", 2))
	r.read(part(0))
	n.unplug(first)
	n.unplug(second)
	n.awaitDisks("failed failed")
	r.read(part(1))
	equal(t, "bytes were served without being stored", n.mount.Stats().UnstoredBytes > 0, true)
	n.mount.Run("--archives", n.archive("b.zip", 1), "--", "true").Run().Want(exitFailed, "failed")
	rig.Check(t, errors.Join(os.Remove(second), os.Mkdir(second, 0o755)))
	n.awaitDisks("failed good")
	r.read("*/*/*")
	equal(t, "what the job was told", r.finish(), "")
}
