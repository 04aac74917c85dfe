package layer

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/stall"
)

// treeless is a cache that knows each resource, and vouches for no tree.
type treeless struct{ Cache }

func (treeless) HasTree(uint64, string, int64) bool       { return false }
func (treeless) Listing(uint64) (cacheapi.Listing, error) { return cacheapi.Listing{}, nil }
func (treeless) Gate(string) *diskhealth.Gate             { return diskhealth.NewGate() }

// laidOut returns a layer that is not mounted, on a tree that is missing.
func laidOut(t *testing.T) (*place, *layer) {
	dirs := []string{t.TempDir(), t.TempDir()}
	p := &place{mountPoint: filepath.Join(dirs[1], "mnt"), localDirs: dirs, cache: treeless{}, disks: newDisks(dirs, treeless{})}
	l := &layer{folder: folder{LocalDir: dirs[0], Name: "a"}, Scope: "filecache", LowerDir: dirs[1], Members: map[uint64]member{1: {Name: "f"}}}
	check.OK(t, os.Mkdir(cacheapi.DiskRoot(l.LocalDir), 0o700))
	check.OK(t, p.layOut(l, time.Now()))
	check.OK(t, os.Mkdir(kernelsWork(l.work()), 0o700))
	return p, l
}

func TestRebuildLeavesTheLiveOverlayAlone(t *testing.T) {
	p, l := laidOut(t)
	check.OK(t, os.Remove(l.record()))
	next, err := p.rebuildIfLost(l)
	check.OK(t, err)
	check.Equal(t, "rebuilt", next != l, os.Geteuid() == 0)
	check.Equal(t, "the folder", next.folder, l.folder)
	check.Equal(t, "the old work dir is whole", exists(kernelsWork(l.work())), true)
	check.OK(t, p.check(l.folder))
}

func TestFailedRebuildKeepsTheChanges(t *testing.T) {
	p, l := laidOut(t)
	check.OK(t, os.Remove(l.record()))
	check.OK(t, os.Symlink("/dev/full", l.record()+".new"))
	_, err := p.rebuildIfLost(l)
	check.Error(t, err, syscall.ENOSPC)
	check.Equal(t, "the changes are there", exists(l.upper()), true)
}

func TestTreeOnADiskThatHangsIsNotLost(t *testing.T) {
	p, l := laidOut(t)
	check.Equal(t, "a missing tree exists", p.treeExists(l, 1), false)
	stall.Gate(t, p.disk(l.LowerDir).gate)
	check.Equal(t, "one on a hung disk exists", p.treeExists(l, 1), true)
}

func TestMountPointsAreBehindTheirDisksGate(t *testing.T) {
	p, l := laidOut(t)
	stall.Gate(t, p.disk(filepath.Dir(p.mountPoint)).gate)
	p.private = true // so that no tmpfs is mounted
	check.Error(t, p.makeTarget(l), diskhealth.ErrHung)
	check.Error(t, p.unmount(l), diskhealth.ErrHung)
}
