package cache

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/remote"
)

// spoilers are the accidents that a complete tree can meet.
var spoilers = map[string]func(top string) error{
	"deleted":           func(top string) error { return os.Remove(filepath.Join(top, smallFile)) },
	"truncated":         func(top string) error { return os.Truncate(filepath.Join(top, bigFile), 5) },
	"overwritten":       func(top string) error { return overwriteKeepingTime(filepath.Join(top, bigFile), mib) },
	"folder deleted":    func(top string) error { return os.RemoveAll(filepath.Join(top, "lib")) },
	"emptied":           func(top string) error { return errors.Join(os.RemoveAll(top), os.Mkdir(top, 0o755)) },
	"empty one deleted": func(top string) error { return os.Remove(filepath.Join(top, "empty")) },
	"added":             func(top string) error { return os.WriteFile(filepath.Join(top, "lib/extra"), []byte("x"), 0o644) },
	"renamed": func(top string) error {
		return os.Rename(filepath.Join(top, "bin/tool"), filepath.Join(top, "bin/other"))
	},
	"unreadable": func(top string) error { return os.Chmod(filepath.Join(top, "bin/tool"), 0o100) },
	"made a symlink": func(top string) error {
		return errors.Join(os.Remove(filepath.Join(top, smallFile)), os.Symlink("../bin/tool", filepath.Join(top, smallFile)))
	},
}

func overwriteKeepingTime(name string, offset int64) error {
	f, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	_, err = f.WriteAt([]byte{1}, offset)
	return errors.Join(err, os.Chtimes(name, info.ModTime(), info.ModTime()))
}

// describeTree gives all that a job can see of a tree.
func describeTree(t *testing.T, top string) string {
	var all strings.Builder
	must(t, filepath.Walk(top, func(name string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		content, _ := os.ReadFile(name)
		fmt.Fprintln(&all, strings.TrimPrefix(name, top), info.Mode(), info.ModTime().Unix(), crc32.ChecksumIEEE(content))
		return nil
	}))
	return all.String()
}

func TestLaterJobGetsTheRightTree(t *testing.T) {
	forSamples(t, slices.Sorted(maps.Keys(spoilers)), func(t *testing.T, accident string) {
		for i, name := range []string{"a.zip", "a.tgz", "dir"} {
			n := newNode(t)
			h := n.warm(n.sample(name))
			n.warm(h.sample) // whose survey leaves its names for the next
			want := describeTree(t, h.Path)
			must(t, spoilers[accident](n.backing(h, "")))
			if i == 1 {
				n.restart()
			}
			h = n.lease("job", eager, h.sample.at(h.Timestamp))
			equal(t, "tree", describeTree(t, h.Path), want)
			equal(t, "a repair was counted", n.Totals().Repairs > 0, true)
			n.release("job")
			n.wantAccountsRight()
		}
	})
}

func TestDamagedTreeWithoutASourceIsRefused(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.warm(n.sample("a.zip"))
	must(t, spoilers["overwritten"](n.backing(h, "")))
	must(t, os.Remove(h.sample.path))
	_, err := n.try(cacheapi.Request{ID: "job"}, h.sample.at(h.Timestamp))
	wantError(t, err, os.ErrNotExist)
	s := n.state(h)
	equal(t, "what the list says", fmt.Sprint(s.State, " ", s.Secured, " ", s.Size-s.ResidentBytes), fmt.Sprint("partial false ", len(tree[bigFile])))
}

func TestHarmlessChangeNeedsNoSource(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.warm(n.sample("a.zip"))
	must(t, os.Link(filepath.Join(h.Path, smallFile), filepath.Join(n.dirs[0], "backup")))
	must(t, os.Remove(h.sample.path))
	equal(t, "it leaves the mount", n.lease("job", none, h.sample.at(h.Timestamp)).direct(), true)
	equal(t, "repairs", n.Totals().Repairs, 0)
}

func TestLargeTreeIsSurveyedOnceForAnApplication(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.warm(n.archive("many.zip", tinyFiles(200)))
	n.Clean() // it is measured, which is a survey too
	before := n.steps.Count("disk survey")
	for i, app := range []string{"one", "one", "one", "two", "two"} {
		n.ask(cacheapi.Request{ID: fmt.Sprint("container", i), App: app}, h.sample.at(h.Timestamp))
	}
	equal(t, "surveys", n.steps.Count("disk survey")-before, 2)
}

func TestDamagedPartialCopyIsNeitherServedNorSealed(t *testing.T) {
	forSamples(t, lazySamples, func(t *testing.T, name string) {
		for _, restart := range []bool{false, true} {
			n := newNode(t)
			h := n.lease("job", none, n.sample(name))
			must(t, n.readRange(h, h.sample.big(), mib, 10))
			n.flipByte(h, h.sample.big(), mib+1)
			if restart { // which forgets the blocks' checksums
				n.restart()
			}
			must(t, n.readRange(h, h.sample.big(), mib, 10))
			n.flipByte(h, h.sample.big(), mib+2)
			must(t, n.readLinked(n.lease("next", eager, h.sample), h.sample.files.names()...))
			equal(t, "both repairs were counted", n.Totals().Repairs >= 2, true)
		}
	})
}

// rot changes a byte as a disk would, without a trace in the inode.
func (n *node) rot(h held, file string, offset int64) {
	n.stop(false)
	must(n.t, overwriteKeepingTime(filepath.Join(h.Path, file), offset))
	stamp := disk.NextStamp()
	must(n.t, os.Chtimes(filepath.Dir(h.Path)+string(disk.Complete), stamp, stamp))
	n.open()
}

func TestScrubFindsRot(t *testing.T) {
	forSamples(t, allSamples, func(t *testing.T, name string) {
		n := newNode(t, "yarnfs.scrub.bytes-per-second=0")
		h := n.warm(n.sample(name))
		unseal(filepath.Dir(h.Path))
		n.keys = append(n.keys, "yarnfs.scrub.interval=50ms")
		n.rot(h, h.sample.big(), mib)
		eventually(t, "it is repaired", func() bool { return n.Totals().Repairs > 0 })
		must(t, n.readAll(n.lease("job", eager, h.sample)))
		equal(t, "the scrub's reads were counted", n.Totals().ScrubbedBytes >= int64(len(tree[bigFile])), true)
	})
}

func TestRotIsNotServedThroughTheMount(t *testing.T) {
	forSamples(t, allSamples, func(t *testing.T, name string) {
		n := newNode(t)
		h := n.lease("job", eager, n.sample(name))
		unseal(filepath.Dir(h.Path))
		n.rot(h, h.sample.big(), mib)
		must(t, n.readAll(h))
	})
}

// wipe does what `rm -rf` of the cache's folders does.
func (n *node) wipe(dirs ...string) {
	for _, dir := range dirs {
		eventually(n.t, "the folder is wiped", func() bool { // the cache may be writing there
			unseal(dir)
			return os.RemoveAll(cacheapi.DiskRoot(dir)) == nil
		})
	}
}

func TestWipeAndReloadLoseNoRunningJobsResource(t *testing.T) {
	forSamples(t, allSamples, func(t *testing.T, name string) {
		for _, fill := range []resource.Fill{none, eager} {
			n := newNode(t)
			h := n.lease("job", fill, n.sample(name))
			n.wipe(n.dirs...)
			n.restart()
			equal(t, "leases", n.state(h).Leases, 1)
			if h.direct() {
				eventually(t, "the job's link leads to the mount", func() bool {
					target, _ := os.Readlink(h.Path)
					return target == n.state(h).Path
				})
				h.Path = n.state(h).Path
			}
			must(t, n.readAll(h))
			must(t, n.readAll(n.lease("next", eager, h.sample)))
			n.release("job")
			n.release("next")
			n.wantAccountsRight()
			must(t, n.readAll(n.warm(h.sample)))
		}
	})
}

func TestMissingLocalDirIsNotMade(t *testing.T) {
	t.Parallel()
	n := newMachine(t, nil, 64*mib)
	late := filepath.Join(n.root, "late", "local")
	n.dirs = append(n.dirs, late)
	n.open()
	equal(t, "states", n.diskStates(), "good failed")
	equal(t, "disks", n.placements(2), "00")
	_, err := os.Stat(filepath.Dir(late))
	wantError(t, err, os.ErrNotExist)
	must(t, os.MkdirAll(late, 0o755))
	n.awaitDisks("good good")
}

func TestLostCopyWithoutASourceGivesAnError(t *testing.T) {
	forSamples(t, allSamples, func(t *testing.T, name string) {
		n := newNode(t)
		h := n.lease("job", none, n.sample(name))
		n.removeSources()
		n.wipe(n.dirs...)
		n.restart()
		if n.readAll(h) == nil {
			t.Fatal("it was read")
		}
	})
}

func TestSecuredJobOutlivesTroubleThatLeavesItsCopy(t *testing.T) {
	t.Parallel()
	for name, trouble := range map[string]func(*node){
		"read-only disk": func(n *node) { n.setReadOnly(0, true) },
		"deleted trash":  func(n *node) { removeTree(n.t, filepath.Join(cacheapi.DiskRoot(n.dirs[0]), "trash")) },
	} {
		t.Run(name, func(t *testing.T) {
			n := newSmallNode(t, []int64{16 * mib, 16 * mib}, neverUnpack)
			complete := n.lease("job", eager, n.sample("a.zip"))
			n.placements(1)
			secured := n.lease("other", filling, n.sample("a.tar"))
			n.awaitSecured(secured)
			n.removeSources()
			n.stop(false) // a disk with a file that is open for writing cannot become read-only
			trouble(n)
			n.open()
			n.checkVolumes()
			for it := range n.catalog.Listed {
				_ = it.AwaitSound(t.Context(), true) // a new job would be refused
			}
			must(t, errors.Join(n.readAll(complete), n.readAll(secured)))
		})
	}
}

func TestFileThatWasUnreadableForAWhileNeedsNoSource(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.lease("job", eager, n.sample("a.zip"))
	n.removeSources()
	file, away := n.backing(h, smallFile), filepath.Join(n.dirs[0], "away")
	for _, after := range []func() error{
		func() error { return n.readFile(h, smallFile) },
		func() error { return n.readAll(n.lease("next", none, h.sample.at(h.Timestamp))) },
	} {
		must(t, os.Rename(file, away))
		n.items.Files.CloseAll()
		wantError(t, n.readFile(h, smallFile), remote.ErrChanged)
		must(t, os.Rename(away, file))
		eventually(t, "it is read", func() bool { return after() == nil })
	}
}

func TestWrittenHoleIsFound(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	holes := make([]byte, 3*mib)
	copy(holes[mib:], "content")
	s := n.describe("holes.tar", resource.Archive, files{"holes": holes})
	must(t, os.MkdirAll(filepath.Dir(s.path), 0o755))
	pack := exec.Command("sh", "-c", `truncate -s 1M holes && printf content >>holes && truncate -s 3M holes && tar --sparse -cf holes.tar holes`)
	pack.Dir = filepath.Dir(s.path)
	must(t, pack.Run())
	h := n.warm(s)
	equal(t, "the holes take no room", n.state(h).Size < mib, true)
	for _, offset := range []int64{5, 2 * mib} {
		must(t, overwriteKeepingTime(n.backing(h, "holes"), offset))
		must(t, n.readLinked(n.warm(s), "holes"))
	}
}

func TestJobsLeaveATreeThatHasLostManyFiles(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.lease("job", eager, n.archive("many.zip", tinyFiles(600)))
	for i := range 5 {
		removeTree(t, n.backing(h, fmt.Sprint("d", i)))
	}
	must(t, n.readAll(n.lease("next", none, h.sample)))
	target, err := os.Readlink(h.Path)
	must(t, err)
	equal(t, "where the first job's link leads", target, n.state(h).Path)
}
