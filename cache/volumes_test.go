package cache

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
)

func (n *node) diskOf(h held) int {
	at := n.state(h).DiskPath
	return slices.IndexFunc(n.dirs, func(dir string) bool { return strings.HasPrefix(at, dir+"/") })
}

// leaveFree has something other than the cache take all but free bytes of a disk.
func (n *node) leaveFree(i int, free int64) {
	f, err := os.Create(filepath.Join(n.dirs[i], "ballast"))
	must(n.t, err)
	defer f.Close()
	var st unix.Statfs_t
	must(n.t, unix.Statfs(n.dirs[i], &st))
	for size := int64(st.Bavail)*st.Frsize - free; size > 0; size -= st.Frsize {
		if err := unix.Fallocate(int(f.Fd()), 0, 0, size); !disk.IsFull(err) { // the store may have grown
			must(n.t, err)
			return
		}
	}
}

func (n *node) diskStates() string {
	var states []string
	for _, d := range n.Totals().Disks {
		states = append(states, d.State)
	}
	return strings.Join(states, " ")
}

// placements returns the disks that new resources go to.
func (n *node) placements(count int) (disks string) {
	for range count {
		disks += fmt.Sprint(n.diskOf(n.lease("placed", eager, n.plain(fmt.Sprint("new", n.lastID.Load()), []byte("x")))))
	}
	return disks
}

func TestDisksTakeTurnsWithinTheirWatermarks(t *testing.T) {
	t.Parallel()
	for name, keys := range map[string][]string{
		"percent":   {diskhealth.MaxUtilizationKey + "=80", diskCheckKey + "disk-utilization-watermark-low-per-disk-percentage=50"},
		"megabytes": {diskCheckKey + "min-free-space-per-disk-mb=2", diskCheckKey + "min-free-space-per-disk-watermark-high-mb=5"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newSmallNode(t, []int64{10 * mib, 10 * mib, 10 * mib}, keys...)
			for _, step := range []struct {
				free          int64
				state, placed string
			}{{3, "good", "012012"}, {1, "full", "0202"}, {3, "full", "0202"}, {6, "good", "012"}} {
				n.leaveFree(1, step.free*mib)
				equal(t, "states", n.diskStates(), "good "+step.state+" good")
				equal(t, "disks", n.placements(len(step.placed)), step.placed)
			}
		})
	}
}

func TestFailedDiskTakesNothingUntilItIsBack(t *testing.T) {
	t.Parallel()
	n := newSmallNode(t, []int64{8 * mib, 8 * mib}, diskCheckKey+"interval-ms=10")
	equal(t, "disks", n.placements(1), "0")
	h := n.lease("job", none, n.sample("plain"))
	must(t, n.readRange(h, "", 0, 10))
	n.setReadOnly(1, true)
	must(t, n.readAll(h))
	equal(t, "disk of the leased resource", n.diskOf(h), 0)
	equal(t, "states", n.diskStates(), "good failed")
	equal(t, "disks", n.placements(2), "00")
	n.setReadOnly(1, false)
	eventually(t, "the disk is back", func() bool { return n.diskStates() == "good good" })
	equal(t, "disks", n.placements(2), "10")
}

func TestVanishedDiskIsMadeUpFor(t *testing.T) {
	forSamples(t, allSamples, func(t *testing.T, name string) {
		n := newSmallNode(t, []int64{32 * mib, 32 * mib})
		h := n.lease("job", none, n.sample(name))
		h.Path = n.state(h).Path // a job that is linked to the disk shares its fate
		must(t, n.readRange(h, h.sample.big(), mib, 10))
		// Open descriptors would keep an unmounted disk's files readable.
		must(t, os.Rename(cacheapi.DiskRoot(n.dirs[0]), filepath.Join(n.dirs[0], "lost")))
		eventually(t, "the disk is empty", func() bool { return os.RemoveAll(filepath.Join(n.dirs[0], "lost")) == nil })
		must(t, unix.Unmount(n.dirs[0], unix.MNT_DETACH))
		n.items.Files.CloseAll()

		must(t, together(4, func(int) error { return n.readAll(h) })())
		equal(t, "disk", n.diskOf(h), 1)
		n.crash()
		n.open()
		equal(t, "leases", n.state(h).Leases, 1)
		must(t, n.readAll(h))
	})
}
