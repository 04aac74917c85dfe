package cache

import (
	"context"
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/sidecar"
	"github.com/yarnfs/yarnfs/internal/testing/failpoint"
)

func TestOneFailedStepOnADiskFailsNoJob(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"discard", "create", "write .index", "write .json", "write", "open .sums", "read", "seal", "write .complete"} {
		t.Run(step, func(t *testing.T) {
			for _, name := range []string{"dir", "a.zip", "a.tar"} {
				n := newNode(t)
				failed := n.steps.FailOnce("disk "+step, unix.EIO)
				h := n.lease("job", none, n.sample(name))
				must(t, n.readAll(h))
				must(t, n.readAll(n.lease("next", eager, h.sample)))
				equal(t, "the step was taken", failed.Load(), true)
				equal(t, "failed reads", n.Totals().FailedReads, 0)
			}
		})
	}
}

func TestFailedStepOnTheSourceLeavesNothing(t *testing.T) {
	t.Parallel()
	for step, name := range map[string]string{"Stat": "plain", "List": "dir", "CheckRead": "dir", "ReadRange": "a.tgz", "Verify": "a.zip"} {
		t.Run(step, func(t *testing.T) {
			n := newNode(t)
			s := n.sample(name)
			n.steps.FailOnce("source "+step, remote.ErrUnavailable)
			_, err := n.try(cacheapi.Request{ID: "job"}, s)
			wantError(t, err, remote.ErrUnavailable)
			equal(t, "what is left", [3]int{len(n.Leases()), len(n.List(everyone)), len(n.stored())}, [3]int{})
			must(t, n.readAll(n.lease("job", none, s)))
		})
	}
}

func TestCopyIsNeverDurableAfterAFailedSync(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.warm(n.sample("a.zip"))
	n.steps.FailOnce("disk sync", unix.EIO)
	n.items.MakeDurable(context.Background(), 0)
	n.stop(true)
	n.powerCycle()
	n.open()
	equal(t, "it is believed after a reboot", n.cached(h), false)
}

func TestLostWriteIsFoundWhereSyncHidesIt(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.items.SyncHidesErrors = true
	lost := n.warm(n.sample("a.zip"))
	folder := n.folders()[0]
	sound := n.warm(n.sample("a.tgz"))
	unseal(folder)
	eachFile(t, folder, func(name string, size int64) {
		must(t, errors.Join(os.Truncate(name, 0), os.Truncate(name, size)))
	})
	n.items.MakeDurable(context.Background(), 0)
	n.stop(false)
	n.powerCycle()
	n.open()
	equal(t, "the lost and the sound one are believed after a reboot", [2]bool{n.cached(lost), n.cached(sound)}, [2]bool{false, true})
}

func TestLostWriteIsRepairedOnceFound(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.items.SyncHidesErrors = true
	s := n.sample("a.zip")
	n.warm(s)
	h := n.lease("job", none, s)
	unseal(n.folders()[0])
	eachFile(t, n.folders()[0], func(name string, size int64) {
		info, err := os.Stat(name)
		must(t, err)
		must(t, errors.Join(os.Truncate(name, 0), os.Truncate(name, size), os.Chtimes(name, info.ModTime(), info.ModTime())))
	})
	n.items.MakeDurable(context.Background(), 0)
	equal(t, "the job is linked straight to the disk", h.direct(), true)
	// No read goes through the mount, whose own check would repair the file.
	eventually(t, "the copy can be linked", func() bool { return n.items.Catalog.Entries()[0].Item.Copy().Linkable() })
	must(t, n.readLinked(h, s.files.names()...))
}

// The first lease waits for its start pack, after its copy has been built and before it is the item's.
func TestRoomIsPromisedFromTheChoiceOfADisk(t *testing.T) {
	t.Parallel()
	n := newSmallNode(t, []int64{5 * mib})
	s := n.withPack(n.sample("a.zip"))
	n.EmptyTrash(t.Context())
	manifests := n.steps.Count("disk write .json")
	_, resume := n.stall(sidecar.Pack.Path(s.path))
	join := together(1, func(int) error {
		_, err := n.try(cacheapi.Request{ID: "first", Fill: none}, s)
		return err
	})
	eventually(t, "the copy is built", func() bool { return n.steps.Count("disk write .json") > manifests })
	_, err := n.try(cacheapi.Request{ID: "second", Fill: none}, n.megabytes("b", 3))
	wantError(t, err, cacheapi.ErrNoRoom)
	resume()
	must(t, join())
}

func TestHungDeletionOnOneDiskDelaysNoLeaseOnAnother(t *testing.T) {
	t.Parallel()
	n := newSmallNode(t, []int64{8 * mib, 3 * mib})
	equal(t, "disk of the idle resource", n.diskOf(n.warm(n.megabytes("idle", 6))), 0)
	stalled, resume := n.steps.Stall("disk discard", n.dirs[0])
	defer resume()
	large := n.megabytes("large", 5)
	join := together(1, func(int) error {
		_, err := n.try(cacheapi.Request{ID: "large", Fill: none}, large)
		return err
	})
	eventually(t, "the eviction hangs", func() bool { return stalled.Load() > 0 })
	n.leaveFree(0, 0)
	must(t, n.readAll(n.lease("small", none, n.megabytes("small", 1))))
	resume()
	must(t, join())
}

func TestCancelledRequestProvesNoRight(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	s := n.sample("plain").as(resource.Private)
	ctx, hangUp := context.WithCancel(t.Context())
	n.steps.Before("source Stat", func(failpoint.Step) error {
		hangUp()
		return nil
	})
	_, err := n.Lease(ctx, cacheapi.Request{ID: "job", Who: alice, Resources: []resource.Resource{s.Resource}})
	wantError(t, err, context.Canceled)
	equal(t, "resources", len(n.List(everyone)), 0)
}

func TestReadAheadFetchesForAReaderInOrder(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.lease("job", none, n.plain("model", content(1, 24*mib)))
	for offset := 0; offset < 4*mib; offset += 128 * kib {
		must(t, n.readRange(h, "", offset, 128*kib))
	}
	eventually(t, "more is here than was read", func() bool { return n.state(h).ResidentBytes > 5*mib })
}
