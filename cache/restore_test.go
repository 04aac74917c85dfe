package cache

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/record"
	"github.com/yarnfs/yarnfs/cache/internal/store"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/remote"
)

// loseStore crashes, and starts again on a store that is noise.
func (n *node) loseStore() {
	n.crash()
	stores := n.glob("state.db")
	equal(n.t, "stores", len(stores), 1)
	writeFile(n.t, stores[0], content(7, 64*kib))
	n.open()
}

// rewriteStore changes the store of a cache that is stopped.
func (n *node) rewriteStore(change func(store.Records)) {
	root := filepath.Dir(n.glob("state.db")[0])
	records, generation, err := store.Load(root, "boot-0")
	must(n.t, err)
	change(records)
	s, err := store.Create(root, "boot-0", generation, records)
	must(n.t, err)
	must(n.t, s.Close(true))
}

func (n *node) setReadOnly(i int, readOnly bool) {
	flags := uintptr(unix.MS_REMOUNT)
	if readOnly {
		flags |= unix.MS_RDONLY
	}
	eventually(n.t, "the disk is remounted", func() bool { return unix.Mount("", n.dirs[i], "", flags, "") == nil })
}

func TestDamagedStoreIsRebuiltAndEvictsNothingAtFirst(t *testing.T) {
	t.Parallel()
	n := newNode(t, targetKey+"=0", graceKey+"=1h")
	whole := n.lease("job", eager, n.sample("a.zip"))
	part := n.lease("job", none, n.sample("a.tar").as(resource.Private))
	idle := n.warm(n.sample("plain"))
	must(t, n.readFile(part, smallFile))
	n.loseStore()
	equal(t, "stores set aside", len(n.glob("state.db.damaged")), 1)
	n.restart() // the grace outlasts this
	n.Clean()
	err := n.Evict(idle.ID)
	wantError(t, err, cacheapi.ErrConflict)
	must(t, n.readAll(whole))
	equal(t, "bytes fetched for a complete resource", n.fetched(), 0)
	must(t, n.readAll(part))

	for _, who := range []remote.Identity{alice, bob} {
		_, err = n.Lease(t.Context(), cacheapi.Request{ID: who.User, Who: who, Renew: []uint64{whole.ID, part.ID, 999}})
		must(t, err)
	}
	equal(t, "holders of the private resource", n.state(part).Leases, 1)
	n.stop(false)
	n.rewriteStore(func(records store.Records) {
		records[nodeKey], _ = json.Marshal(record.Node{BootID: "boot-0", GraceUntil: time.Now()})
	})
	n.open()
	n.Clean()
	n.wantCached("a.zip a.tar")
}

func TestIDsAreNotReusedWhenAllElseIsLost(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	first := n.warm(n.plain("a", []byte("a")))
	err := n.Evict(first.ID)
	must(t, err)
	n.lastID.Store(0)
	n.loseStore()
	if next := n.warm(n.plain("b", []byte("b"))); next.ID <= first.ID {
		t.Errorf("id %d follows %d", next.ID, first.ID)
	}
}

func TestStoreMovesOffAVanishedDisk(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.lease("before", none, n.sample("plain"))
	must(t, os.Rename(cacheapi.DiskRoot(n.dirs[0]), filepath.Join(n.dirs[0], "lost")))
	n.lease("after", none, h.sample)
	n.crash()
	n.open()
	equal(t, "leases", n.state(h).Leases, 2)
	must(t, n.readAll(h))
}

// A disk that turns read-only keeps its store, which can be neither removed nor set aside.
func TestStoreOnAReadOnlyDiskCostsNoLease(t *testing.T) {
	t.Parallel()
	n := newSmallNode(t, []int64{8 * mib, 8 * mib})
	n.crash()
	n.setReadOnly(0, true)
	n.powerCycle()
	n.open()
	h := n.lease("job", none, n.sample("plain"))
	n.restart()
	equal(t, "leases", n.state(h).Leases, 1)
}

func TestStoreOfADiskThatIsBackIsNotBelieved(t *testing.T) {
	t.Parallel()
	n := newSmallNode(t, []int64{8 * mib, 8 * mib}, targetKey+"=0")
	n.stop(false)
	n.setReadOnly(0, true)
	n.open()
	h := n.lease("job", eager, n.sample("plain"))
	n.setReadOnly(0, false)
	n.checkVolumes()
	eventually(t, "the old store is deleted", func() bool { return len(n.glob("state.db")) == 1 })
	n.crash()
	must(t, os.Remove(filepath.Join(cacheapi.DiskRoot(n.dirs[1]), "state.db")))
	n.open()
	n.Clean()
	must(t, n.readAll(h))
}

func TestLocalDirsOfOthersAreRefused(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.lease("job", eager, n.sample("plain"))
	_, err := Open(n.options())
	wantError(t, err, disk.ErrUnusable)
	must(t, n.readAll(h))
}
