package cache

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/remote"
)

const deleteDelayKey = diskhealth.DeleteDelayKey

// megabytes returns a file whose copy takes just under so much, with the small files beside it.
func (n *node) megabytes(name string, size int) sample {
	return n.plain(name, []byte(strings.Repeat(name+"....", size*mib/4)[:size*mib-32*kib]))
}

func (n *node) wantCached(want string) {
	n.t.Helper()
	var names []string
	for _, s := range n.List(everyone) {
		names = append(names, filepath.Base(s.URL))
	}
	equal(n.t, "cached", strings.Join(names, " "), want)
}

func TestLeaseEvictsTheLeastRecentlyUsed(t *testing.T) {
	t.Parallel()
	n := newNode(t, targetKey+"=4")
	n.lease("oldest", eager, n.megabytes("held", 1))
	a := n.megabytes("a", 1)
	for _, s := range []sample{a, n.megabytes("b", 1), n.megabytes("c", 1), a} {
		n.warm(s)
	}
	n.restart() // the order is stored
	n.wantCached("held a b c")

	n.lease("job", none, n.megabytes("d", 2)) // counts in full before any of it is here
	n.wantCached("held a d")
	n.lease("job", none, n.megabytes("e", 5)) // the target refuses no lease
	n.wantCached("held d e")
}

func TestLeaseDoesNotEvictWhatItAsksFor(t *testing.T) {
	t.Parallel()
	n := newNode(t, targetKey+"=1")
	old := n.warm(n.megabytes("old", 1))
	grant, err := n.Lease(t.Context(), cacheapi.Request{ID: "job", Who: alice, Resources: []resource.Resource{n.megabytes("new", 1).Resource, old.Resource}})
	must(t, err)
	equal(t, "id", grant.Resources[1].ID, old.ID)
}

func TestTimerEvictsToTheTarget(t *testing.T) {
	t.Parallel()
	n := newNode(t, targetKey+"=2", nodeManagerKey+"localizer.cache.cleanup.interval-ms=10")
	for _, name := range []string{"a", "b", "c", "d"} {
		n.lease(name, eager, n.megabytes(name, 1))
	}
	n.ask(cacheapi.Request{ID: "exempt", App: "app", Fill: eager}, n.megabytes("own", 1).as(resource.Application))
	for _, id := range []string{"exempt", "c", "a", "d", "b"} {
		n.release(id)
	}
	eventually(t, "two copies are deleted", func() bool { return len(n.folders()) == 3 && len(n.trash()) == 0 })
	n.wantCached("b d own")
}

func TestApplicationResourcesEndWithIt(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	s := n.plain("conf", []byte("x")).as(resource.Application)
	h := n.ask(cacheapi.Request{ID: "first", App: "one"}, s)
	other := n.ask(cacheapi.Request{ID: "other", App: "two"}, s)
	n.release("first")
	n.release("other")
	equal(t, "id for the next container", n.ask(cacheapi.Request{ID: "second", App: "one"}, s).ID, h.ID)

	n.EndApplication("two", cacheapi.Filter{UID: alice.UID + 1})
	n.EndApplication("one", everyone)
	n.crash()
	n.open()
	must(t, n.readAll(h))
	n.release("second")
	equal(t, "the ended application's is cached", n.cached(h), false)
	equal(t, "the other application's is cached", n.cached(other), true)

	n.ask(cacheapi.Request{ID: "a", App: "two", EndsApp: true}, s)
	n.ask(cacheapi.Request{ID: "b", App: "two", EndsApp: true}, n.plain("more", nil).as(resource.Application))
	n.release("a")
	n.wantCached("conf more")
	n.release("b")
	n.wantCached("")
}

func TestAbandonedApplicationsGo(t *testing.T) {
	t.Parallel()
	n := newNode(t, "yarnfs.application.idle-timeout=0")
	n.ask(cacheapi.Request{ID: "live", App: "one"}, n.plain("live", []byte("x")).as(resource.Application))
	n.ask(cacheapi.Request{ID: "dead", App: "two"}, n.plain("dead", []byte("x")).as(resource.Application))
	n.release("dead")
	n.Clean()
	n.wantCached("live")
	n.stop(true)
	n.powerCycle()
	n.open()
	n.wantCached("")
}

func TestDeletionWaitsAndResumesAfterACrash(t *testing.T) {
	t.Parallel()
	n := newNode(t, deleteDelayKey+"=3600")
	for _, name := range []string{"dir", "plain"} {
		err := n.Evict(n.warm(n.sample(name)).ID)
		must(t, err)
	}
	equal(t, "copies waiting", n.EmptyTrash(t.Context()), 2)
	n.crash()
	due := n.trash()[0]
	must(t, os.Rename(due, filepath.Join(filepath.Dir(due), fmt.Sprint(time.Now().Add(-61*time.Minute).UnixNano(), "-10"))))

	n.keys = append(n.keys, deleteDelayKey+"=-1")
	n.open()
	equal(t, "copies kept for ever", n.EmptyTrash(t.Context()), 2)
	n.crash()
	n.keys = append(n.keys, deleteDelayKey+"=3600")
	n.open()
	eventually(t, "the older copy is deleted", func() bool { return len(n.trash()) == 1 })
	equal(t, "copies waiting", n.EmptyTrash(t.Context()), 1)
}

func TestRefusalLeavesNothing(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	kept := n.lease("job", eager, n.plain("kept", []byte("x")))
	cut := n.sample("a.tgz")
	must(t, os.Truncate(cut.path, mib))
	for _, id := range []string{"job", "new"} {
		if _, err := n.try(cacheapi.Request{ID: id}, cut); err == nil {
			t.Fatal("a truncated archive was leased")
		}
	}
	for _, req := range []cacheapi.Request{{ID: "../x"}, {ID: "x", App: "a/b"}, {ID: "x", Fill: "soon"}, {ID: "x", Who: remote.Identity{User: ".."}}} {
		_, err := n.try(req, kept.sample)
		wantError(t, err, cacheapi.ErrInvalid)
	}
	_, err := n.try(cacheapi.Request{ID: "job", Who: bob}, kept.sample)
	wantError(t, err, cacheapi.ErrConflict)

	n.wantCached("kept")
	equal(t, "leases", len(n.Leases()), 1)
	equal(t, "holders", n.state(kept).Leases, 1)
	equal(t, "folders", len(n.folders()), 1)
}

func TestJobsRaceWithEviction(t *testing.T) {
	t.Parallel()
	n := newNode(t, targetKey+"=0", nodeManagerKey+"localizer.cache.cleanup.interval-ms=10", diskCheckKey+"interval-ms=10")
	small := files{bigFile: tree["bin/tool"], smallFile: tree[smallFile]}
	samples := []sample{n.plain("plain", small[bigFile])}
	for name, pack := range map[string]func(files) []byte{"a.zip": packZip, "a.tgz": packTarGzip} {
		s := n.describe(name, resource.Archive, small)
		writeFile(t, s.path, pack(small))
		samples = append(samples, s)
	}
	must(t, together(4, func(job int) error {
		for round := range 30 {
			req := cacheapi.Request{ID: fmt.Sprint("job", job), Fill: []resource.Fill{none, filling, eager}[round/3%3]}
			h, err := n.try(req, samples[(job+round)%len(samples)])
			if err != nil {
				return err
			}
			if err := n.readAll(h); err != nil {
				return err
			}
			if v, err := n.Verify(t.Context(), h.ID, alice); err != nil || v.Damaged != nil || v.Error != "" {
				t.Errorf("%+v, %v from verifying", v, err)
			}
			n.release(req.ID)
			_ = n.Evict(h.ID) // another job may hold it
		}
		return nil
	})())
	eventually(t, "the disks are empty", func() bool { return len(n.stored())+len(n.trash()) == 0 })
}
