package faults

import (
	"io"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/testing/loopdisk"
	"github.com/yarnfs/yarnfs/internal/unixsock"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// freezableNode has two local dirs. The first can be frozen, and has the store.
func freezableNode(t *testing.T) (*node, *loopdisk.Disk) {
	t.Helper()
	t.Parallel()
	n := newNode(t)
	disk := loopdisk.New(t, n.Dir(), 2*diskSize, 0)
	n.mount = n.Mount(rig.MountOptions{LocalDirs: []string{disk.Dir, n.Dir()}, Define: []string{"yarnfs.disk.timeout=1s"}})
	return n, disk
}

// runWriter runs a job that needs a new resource and a layer.
func (n *node) runWriter() {
	n.t.Helper()
	job := n.mount.Run("--visibility", "private", "--files", n.File("f", []byte("old "))).As(rig.Nobody)
	equal(n.t, "the job's output", job.Script("chmod u+w f; echo new >>f; cat f").Output(), "old new\n")
}

func (n *node) layerFolders(localDir string) []string {
	folders, err := filepath.Glob(filepath.Join(localDir, "yarnfs", "layers", "*"))
	rig.Check(n.t, err)
	return folders
}

func (n *node) health() string {
	n.t.Helper()
	conn, err := unixsock.Dial(n.mount.Context(), n.mount.Socket)
	rig.Check(n.t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "GET /healthz HTTP/1.0\r\n\r\n")
	rig.Check(n.t, err)
	reply, err := io.ReadAll(conn)
	rig.Check(n.t, err)
	return string(reply)
}

func TestLayersPassOverAFrozenDisk(t *testing.T) {
	n, disk := freezableNode(t)
	archives := []string{n.archive("a.zip", 1), n.archive("b.zip", 1)} // one for each disk
	const script = `cd "$1"; echo -n + >>count; cat 0/* >/dev/null`
	for _, archive := range archives {
		n.Bash(script, n.container("first", archive, resource.FillEager)).As(rig.Nobody).Output()
	}
	rig.Eventually(t, "a layer on the first disk", func() bool { return len(n.layerFolders(disk.Dir)) == 1 })

	disk.Freeze()
	for range 2 {
		n.runWriter()
	}
	n.awaitDisks("hung good")
	for _, archive := range archives {
		n.Bash(script, n.container("second", archive, resource.FillEager)).As(rig.Nobody).Output()
	}
	rig.Mentions(t, n.health(), "200 OK", disk.Dir+" is hung")
	rig.Mentions(t, n.mount.Yarnfs("cache", "stats").Output(), disk.Dir+" is hung: ")
	rig.Mentions(t, n.mount.Yarnfs("doctor").Run().Want(1).Stdout, disk.Dir+" is hung", "fsfreeze")
	n.release("first")
	n.release("second")
	rig.Check(t, n.mount.Client.EndApplication(n.mount.Context(), "app"))
	equal(t, "the layers that are mounted", strings.Join(n.layerMounts(), " "), "")

	disk.Thaw()
	n.awaitDisks("good good")
	rig.Eventually(t, "the layer's folder to go", func() bool { return len(n.layerFolders(disk.Dir)) == 0 })
}

func TestServerIsReplacedWhileADiskIsFrozen(t *testing.T) {
	n, disk := freezableNode(t)
	r := n.reader("--archives", n.archive("a.zip", 5)+","+n.archive("b.zip", 5))
	r.read(part(0))
	disk.Freeze()
	kill := func(sig syscall.Signal) func() {
		return func() { rig.Check(t, syscall.Kill(n.mount.Stats().ServerPID, sig)) }
	}
	adopt := func() {
		equal(t, "the ends that were taken for crashes", strings.Count(n.mount.Log(), "the server failed"), 1)
		n.killKeeper()
		n.mount.Start()
	}
	for i, replace := range []func(){n.reload, kill(syscall.SIGKILL), kill(syscall.SIGABRT), adopt} {
		n.awaitDisks("hung good") // so the server has a thread there
		old := n.mount.Stats().ServerPID
		replace()
		// The client's connection stays open at the old server's end.
		rig.Eventually(t, "a new server", func() bool { return n.mount.Stats().ServerPID != old })
		r.read(part(i + 1))
		n.runWriter()
		stats := n.mount.Stats()
		equal(t, "leases and stuck servers", [2]int{stats.Leases, stats.StuckServers}, [2]int{1, i + 1})
	}
	n.Yarnfs("mount", n.Dir(), "--socket", filepath.Join(n.Dir(), "s"), "--local-dirs", n.mount.LocalDirs[1]).Run().Want(1, "another yarnfs mount")

	disk.Thaw()
	rig.Eventually(t, "the old servers to go", func() bool { return n.mount.Stats().StuckServers == 0 })
	n.awaitDisks("good good")
	r.read("*/*/*")
	equal(t, "what the job was told", r.finish(), "")
	rig.Eventually(t, "the layers to go", func() bool { return len(n.layerMounts())+len(n.layerFolders(disk.Dir)) == 0 })
}

func TestMountStopsAndStartsWhileADiskIsFrozen(t *testing.T) {
	n, disk := freezableNode(t)
	for _, name := range []string{"a", "b"} { // so that each disk has a view
		_, err := n.mount.Client.Lease(n.mount.Context(), "direct", control.LeaseRequest{Reader: "nobody", User: "alice", Fill: resource.FillEager,
			Resources: []resource.Resource{{URL: "file://" + n.File(name, []byte(name)), Type: resource.File, Visibility: resource.Public}}})
		rig.Check(t, err)
	}
	equal(t, "the first disk has a view", slices.Contains(n.MountPoints(), disk.Dir+"/yarnfs-ro"), true)
	disk.Freeze()
	n.awaitDisks("hung good")
	n.release("direct")
	n.mount.Stop()
	equal(t, "what stays mounted", strings.Join(n.MountPoints(), " "), disk.Dir)
	n.mount.Start()
	n.runWriter()
}

func TestLayerWaitsForTheOnlyDisk(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	disk := loopdisk.New(t, n.Dir(), 2*diskSize, 0)
	n.mount = n.Mount(rig.MountOptions{LocalDirs: []string{disk.Dir}, Define: []string{"yarnfs.disk.timeout=1s"}})
	archive := n.archive("a.zip", 1)
	first := n.container("first", archive, resource.FillEager)
	n.Bash(`echo mine >"$1/note"`, first).As(rig.Nobody).Output()

	disk.Freeze()
	n.awaitDisks("hung")
	defer time.AfterFunc(time.Second, disk.Thaw).Stop() // a lease that comes even later passes too
	second := n.container("second", archive, resource.FillEager)
	equal(t, "the note", n.Bash(`echo too >>"$1/note"; cat "$1/note"`, second).As(rig.Nobody).Output(), "mine\ntoo\n")
}

func TestLayerOfALateDiskIsMountedAgain(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	disk := loopdisk.New(t, n.Dir(), 2*diskSize, 0)
	n.mount = n.Mount(rig.MountOptions{LocalDirs: []string{n.Dir(), disk.Dir}, Define: []string{"yarnfs.disk.timeout=1s"}})
	var paths []string
	for _, name := range []string{"a", "b"} { // one layer for each disk
		path := n.container(name, n.archive(name+".zip", 1), resource.FillNone)
		n.Bash(`echo mine >"$1/note"`, path).As(rig.Nobody).Output()
		n.release(name)
		paths = append(paths, path)
	}
	equal(t, "the layers on the second disk", len(n.layerFolders(disk.Dir)), 1)
	n.mount.Stop()

	disk.Freeze()
	n.mount.Start()
	n.awaitDisks("good hung")
	disk.Thaw()
	rig.Eventually(t, "both layers to be back", func() bool {
		return n.Bash(`cat "$1/note" "$2/note"`, paths...).As(rig.Nobody).Run().Stdout == "mine\nmine\n"
	})
}
