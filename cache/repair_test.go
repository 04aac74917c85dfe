package cache

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/failpoint"
)

// backing returns where a file lies on disk, open to damage.
func (n *node) backing(h held, file string) string {
	top := n.state(h).DiskPath
	unseal(filepath.Dir(top))
	n.items.Files.CloseAll()
	return filepath.Join(top, file)
}

func (n *node) flipByte(h held, file string, offset int64) {
	f, err := os.OpenFile(n.backing(h, file), os.O_WRONLY, 0)
	must(n.t, err)
	defer f.Close()
	_, err = f.WriteAt([]byte{1}, offset)
	must(n.t, err)
}

func (n *node) verify(h held) resource.Verification {
	n.t.Helper()
	v, err := n.Verify(n.t.Context(), h.ID, alice)
	must(n.t, err)
	return v
}

func TestVerifyRepairsDamage(t *testing.T) {
	forSamples(t, allSamples, func(t *testing.T, name string) {
		n := newNode(t)
		s := n.sample(name)
		for _, fill := range []resource.Fill{none, eager} {
			h := n.lease(string(fill), fill, s)
			must(t, n.readRange(h, s.big(), mib, 10))
			n.flipByte(h, s.big(), mib+1)
			v := n.verify(h)
			if v.Error != "" || !slices.Contains(v.Damaged, path.Join(name, s.big())) || n.dropped.Swap(0) != int64(len(v.Damaged)) {
				t.Fatalf("with the fill %s: %+v", fill, v)
			}
			must(t, n.readRange(h, s.big(), mib, 10))
			must(t, n.readLinked(h, s.files.names()...))
			if v = n.verify(h); v.Damaged != nil || v.CheckedBytes != n.state(h).ResidentBytes {
				t.Fatalf("after the repair: %+v", v)
			}
		}
	})
}

func TestDamageThatCannotBeRepairedIsNeverServed(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.lease("job", eager, n.sample("a.zip"))
	n.flipByte(h, smallFile, 1)
	must(t, os.Remove(h.sample.path))
	if v := n.verify(h); v.Error == "" {
		t.Fatalf("without a source: %+v", v)
	}
	for _, between := range []func(){func() {}, n.restart, n.loseStore} {
		between()
		wantError(t, n.readFile(h, smallFile), remote.ErrChanged)
		must(t, n.readFile(h, bigFile))
		_, err := n.try(cacheapi.Request{ID: "next"}, h.sample.at(h.Timestamp))
		wantError(t, err, os.ErrNotExist)
	}
}

func TestNoJobIsLinkedToACopyUnderRepair(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.warm(n.sample("a.zip"))
	n.flipByte(h, smallFile, 1)
	stalled, resume := n.stall(h.sample.path)
	join := together(1, func(int) error {
		_, err := n.Verify(t.Context(), h.ID, alice)
		return err
	})
	eventually(t, "the repair has begun", func() bool { return stalled.Load() > 0 })
	for _, s := range []sample{h.sample, h.sample.at(h.Timestamp)} {
		ctx, giveUp := context.WithTimeout(t.Context(), 50*time.Millisecond)
		_, err := n.Lease(ctx, cacheapi.Request{ID: "during", Who: alice, Resources: []resource.Resource{s.Resource}})
		giveUp()
		wantError(t, err, context.DeadlineExceeded)
	}
	resume()
	must(t, join())
	equal(t, "a later lease leaves the mount", n.lease("after", none, h.sample).direct(), true)
}

func TestNoJobIsLinkedToACopyThatLacksFiles(t *testing.T) {
	t.Parallel()
	t.Run("one of several was repaired", func(t *testing.T) {
		n := newNode(t)
		h := n.lease("job", eager, n.sample("a.zip"))
		removeTree(t, n.backing(h, "lib"))
		must(t, n.readFile(h, "lib/middle"))
		must(t, n.readLinked(n.lease("next", eager, h.sample.at(h.Timestamp)), tree.names()...))
		must(t, n.readAll(h))
	})
	t.Run("the repair failed", func(t *testing.T) {
		n := newNode(t)
		h := n.lease("job", eager, n.sample("a.zip"))
		must(t, os.Remove(n.backing(h, smallFile)))
		must(t, os.Remove(h.sample.path))
		wantError(t, n.readFile(h, smallFile), remote.ErrChanged)
		_, err := n.try(cacheapi.Request{ID: "next"}, h.sample.at(h.Timestamp))
		wantError(t, err, os.ErrNotExist)
	})
}

func TestReadersShareOneRepair(t *testing.T) {
	t.Parallel()
	const readers = 8
	n := newNode(t)
	h := n.lease("job", eager, n.sample("a.zip"))
	must(t, os.Truncate(n.backing(h, smallFile), 7))
	// All readers have found the damage before any of them repairs it.
	found, resume := n.steps.Stall("disk read", n.root)
	fetches, flow := n.stall(h.sample.path)
	flow()
	join := together(readers, func(int) error { return n.readFile(h, smallFile) })
	eventually(t, "all are reading", func() bool { return found.Load() == readers })
	resume()
	must(t, join())
	equal(t, "fetches", fetches.Load(), 1)
	must(t, n.readAll(h))
}

func TestRepairsOfOtherFilesCostAReaderNothing(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	many := files{}
	for i := range 8 {
		many[fmt.Sprint("f", i)] = []byte(fmt.Sprint("content ", i))
	}
	h := n.lease("job", eager, n.archive("many.zip", many))
	names := many.names()
	for _, name := range names {
		must(t, os.Truncate(n.backing(h, name), 1))
	}
	// Another file is repaired during each of the reader's tries.
	others := names[1:]
	var repairing atomic.Bool
	n.steps.Before("disk read", func(failpoint.Step) error {
		if len(others) == 0 || repairing.Swap(true) {
			return nil
		}
		defer repairing.Store(false)
		next := others[0]
		others = others[1:]
		return n.readFile(h, next)
	})
	must(t, n.readFile(h, names[0]))
}

func TestLostFileOfAPartialCopyIsNotReadAsZeros(t *testing.T) {
	forSamples(t, lazySamples, func(t *testing.T, name string) {
		n := newNode(t)
		h := n.lease("job", none, n.sample(name))
		for _, lose := range []func(string) error{os.Remove, func(file string) error { return os.Truncate(file, 0) }} {
			must(t, n.readRange(h, h.sample.big(), mib, 10))
			n.restart()
			must(t, lose(n.backing(h, h.sample.big())))
			must(t, n.readRange(h, h.sample.big(), 2*mib+50*kib, 10))
			must(t, n.readRange(h, h.sample.big(), mib, 10))
		}
	})
}

func TestWhatIsResidentStaysWhenNoNewCopyCanBeFetched(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.lease("job", none, n.sample("a.zip"))
	must(t, n.readFile(h, smallFile))
	must(t, n.readFile(h, "bin/tool"))
	must(t, os.Remove(n.backing(h, smallFile)))
	must(t, os.Remove(h.sample.path))
	wantError(t, n.readFile(h, smallFile), remote.ErrChanged)
	must(t, n.readFile(h, "bin/tool"))
}

func TestLostIndexOnDiskHarmsNoJob(t *testing.T) {
	forSamples(t, []string{"dir", "a.zip", "a.tar", "a.tgz"}, func(t *testing.T, name string) {
		for disks := 1; disks <= 2; disks++ {
			n := newMachine(t, nil, slices.Repeat([]int64{64 * mib}, disks)...)
			n.open()
			h := n.lease("job", eager, n.sample(name))
			writeFile(t, filepath.Dir(h.Path)+".index", []byte("noise"))
			n.keys = append(n.keys, "yarnfs.limit.entries=2") // applies to new resources only
			n.restart()
			must(t, n.readAll(h))
			n.Clean()
			must(t, n.readAll(h))
			n.release("job")
			eventually(t, "the old copy has gone", func() bool {
				n.Clean() // passes over a resource that is being sealed
				return len(n.folders()) == 1
			})
		}
	})
}

func TestDeletedCopyIsFetchedAgainForANewLease(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.warm(n.sample("a.tar"))
	removeTree(t, filepath.Dir(h.Path))
	must(t, n.readAll(n.lease("job", none, h.sample.at(h.Timestamp))))
}
