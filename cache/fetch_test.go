package cache

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/queue"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/sidecar"
	"github.com/yarnfs/yarnfs/internal/testing/failpoint"
)

func TestConcurrentReadersShareOneFetch(t *testing.T) {
	t.Parallel()
	const readers = 20
	n := newNode(t)
	h := n.lease("job", none, n.sample("plain"))
	stalled, resume := n.stall(h.sample.path)
	join := together(readers, func(i int) error { return n.readRange(h, "", mib+i*1000, 4096) })
	eventually(t, "all readers wait", func() bool { return n.state(h).BlockedReads == readers })
	resume()
	must(t, join())
	equal(t, "fetches", stalled.Load(), 1)
	equal(t, "bytes fetched", n.fetched(), mib)
}

func TestConcurrentLeasesShareOnePass(t *testing.T) {
	t.Parallel()
	const jobs = 20
	n := newNode(t)
	s := n.sample("a.tgz")
	stalled, resume := n.stall(s.path)
	ctx, giveUp := context.WithCancel(t.Context())
	first := together(1, func(int) error {
		_, err := n.Lease(ctx, cacheapi.Request{ID: "first", Who: bob, Resources: []resource.Resource{s.Resource}})
		return err
	})
	eventually(t, "the pass has begun", func() bool { return stalled.Load() > 0 })
	join := together(jobs, func(i int) error {
		h, err := n.try(cacheapi.Request{ID: fmt.Sprint("job", i)}, s)
		if err != nil {
			return err
		}
		return n.readFile(h, smallFile)
	})
	eventually(t, "all jobs wait", func() bool { return n.List(everyone)[0].Leases == jobs+1 })
	giveUp() // the pass must outlive the job that began it
	wantError(t, first(), context.Canceled)
	resume()
	must(t, join())
	equal(t, "bytes fetched", n.fetched(), int64(len(packedTree()[".tgz"])))
}

func TestFillModes(t *testing.T) {
	forSamples(t, lazySamples, func(t *testing.T, name string) {
		n := newNode(t)
		s := n.sample(name)
		lazy := n.lease("none", none, s)
		must(t, n.readRange(lazy, s.big(), mib+5, 10))
		before := n.state(lazy)
		if before.ResidentBytes == 0 || before.ResidentBytes > mib || lazy.direct() {
			t.Fatalf("after one small read through %s: %+v", lazy.Path, before)
		}

		n.awaitComplete(n.lease("background", filling, s.as(resource.Private)))
		whole := n.ask(cacheapi.Request{ID: "eager", Who: bob, Fill: eager}, s.as(resource.Private))
		equal(t, "state after an eager lease", n.state(whole).State, resource.Complete)
		equal(t, "an eager lease leaves the mount", whole.direct(), true)
		equal(t, "resident bytes without a fill", n.state(lazy).ResidentBytes, before.ResidentBytes)

		must(t, n.readAll(lazy))
		n.awaitComplete(lazy)
		removeTree(t, s.path)
		must(t, n.readAll(whole))
	})
}

func TestBackgroundFillEndsWithItsLeaseAndResumesAfterARestart(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	s := n.sample("plain")
	stalled, resume := n.stall(s.path)
	h := n.lease("filling", filling, s)
	n.lease("reading", none, s)
	eventually(t, "the fill has begun", func() bool { return stalled.Load() == 1 })
	join := together(1, func(int) error { return n.readRange(h, "", 0, 10) })
	eventually(t, "a read waits for the fill", func() bool { return n.state(h).BlockedReads == 1 })
	n.release("filling")
	eventually(t, "the read fetches for itself", func() bool { return stalled.Load() == 2 })
	resume()
	must(t, join())
	equal(t, "resident bytes", n.state(h).ResidentBytes, mib)

	_, resume = n.stall(s.path)
	n.lease("again", filling, s)
	n.crash()
	resume()
	n.open()
	n.awaitComplete(h)
}

func TestNothingIsFetchedAgainAfterARestart(t *testing.T) {
	forSamples(t, allSamples, func(t *testing.T, name string) {
		n := newNode(t)
		s := n.sample(name)
		h := n.lease("first", none, s)
		must(t, n.readRange(h, s.big(), mib, 10))
		n.release("first")
		n.restart()
		equal(t, "id", n.lease("second", none, s).ID, h.ID)
		must(t, n.readRange(h, s.big(), mib, 10))
		equal(t, "bytes fetched for a part", n.fetched(), 0)

		n.lease("third", eager, s)
		n.stop(true)
		n.powerCycle()
		n.open()
		must(t, n.readAll(n.lease("fourth", eager, s)))
		equal(t, "bytes fetched after a reboot", n.fetched(), 0)
	})
}

func TestKnownTimestampAsksNoSource(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	s := n.sample("a.zip")
	s = s.at(n.warm(s).Timestamp)
	n.restart()
	before := n.sourceCalls()
	must(t, n.readAll(n.lease("again", filling, s)))
	equal(t, "calls to the source", n.sourceCalls(), before)

	// One user's copy grants nothing to another, and without a timestamp the source decides.
	must(t, os.Remove(s.path))
	_, err := n.try(cacheapi.Request{ID: "other", Who: bob}, s)
	wantError(t, err, os.ErrNotExist)
	_, err = n.try(cacheapi.Request{ID: "undated"}, s.at(0))
	wantError(t, err, os.ErrNotExist)
}

func TestVersionsAreNeverMixed(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	old := n.lease("old", none, n.sample("plain"))
	must(t, n.readRange(old, "", 0, 10))
	info, err := os.Stat(old.sample.path)
	must(t, err)
	var s sample
	eventually(t, "the change time has moved on", func() bool {
		s = n.plain("plain", content(9, len(tree[bigFile])))
		must(t, os.Chtimes(s.path, time.Time{}, info.ModTime()))
		return n.lease("new", none, s).ID != old.ID
	})
	must(t, n.readAll(n.lease("new", none, s)))
	wantError(t, n.readRange(old, "", mib, 10), remote.ErrChanged)
	must(t, n.readRange(old, "", 0, 10))
	if failures := n.release("old").Failures; len(failures) != 1 || !strings.Contains(failures[0], "changed") {
		t.Errorf("the job is told %q", failures)
	}
	equal(t, "the old version outlives its lease", n.cached(old), false)
}

func TestAnotherLesseesRightsAreUsed(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	s := n.sample("plain")
	withToken := func(who remote.Identity, token string) remote.Identity {
		who.Tokens = []byte(token)
		return who
	}
	n.steps.Before(readStep, func(step failpoint.Step) error {
		if string(step.Who.Tokens) != "good" {
			return remote.ErrCredentials
		}
		return nil
	})
	h := n.ask(cacheapi.Request{ID: "older", Who: withToken(alice, "good"), Fill: none}, s)
	n.ask(cacheapi.Request{ID: "newer", Who: withToken(bob, "expired"), Fill: none}, s)
	n.restart() // the tokens are stored
	must(t, n.readRange(h, "", 0, 10))
	n.release("older")
	wantError(t, n.readRange(h, "", mib, 10), remote.ErrCredentials)
	n.ask(cacheapi.Request{ID: "newer", Who: withToken(bob, "good"), Fill: none}, s)
	must(t, n.readAll(h))
}

func TestStalledSourceDelaysNobodyElse(t *testing.T) {
	t.Parallel()
	const readers = 3 * queue.PerItem
	n := newNode(t)
	s := n.plain("slow", nil)
	must(t, os.Truncate(s.path, (readers+1)*mib))
	s.files = files{"": make([]byte, (readers+1)*mib)}
	slow := n.lease("slow", none, s)
	must(t, n.readRange(slow, "", readers*mib, 10))
	stalled, resume := n.stall(s.path)
	join := together(readers, func(i int) error { return n.readRange(slow, "", i*mib, 10) })
	eventually(t, "all readers wait", func() bool { return n.state(slow).BlockedReads == readers && stalled.Load() >= queue.PerItem })

	must(t, n.readRange(slow, "", readers*mib, 10))
	must(t, n.readAll(n.lease("same user", none, n.sample("a.tgz"))))
	must(t, n.readAll(n.ask(cacheapi.Request{ID: "other user", Who: bob, Fill: eager}, n.sample("a.zip"))))
	equal(t, "fetches of the stalled resource", stalled.Load(), queue.PerItem)
	resume()
	must(t, join())
}

func TestPassDoesNotHoldUpTheSameUsersJob(t *testing.T) {
	t.Parallel()
	n := newNode(t, "yarnfs.fetch.memory-mb=16")
	running, s := n.lease("running", none, n.plain("data", content(1, kib))), n.plain("a.tgz", packTarGzip(files{"a": {1}}))
	s.Type = resource.Archive
	stalled, resume := n.stall(s.path)
	pass := together(1, func(int) error { _, err := n.try(cacheapi.Request{ID: "starting"}, s); return err })
	eventually(t, "the pass has begun", func() bool { return stalled.Load() > 0 })
	read := together(1, func(int) error { return n.readAll(running) })
	eventually(t, "the job has its bytes", func() bool { return n.state(running).ResidentBytes > 0 })
	resume()
	must(t, errors.Join(read(), pass()))
}

func TestLostIndexCostsOnlyAPass(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.lease("job", none, n.sample("indexed.tgz"))
	must(t, os.Remove(sidecar.Index.Path(h.sample.path)))
	must(t, n.readFile(h, smallFile))
	n.awaitComplete(h)
	must(t, n.readAll(h))
}

func TestUntrustedIndexIsIgnored(t *testing.T) {
	t.Parallel()
	for reason, spoil := range map[string]func(t *testing.T, n *node, s sample){
		"mode 0664": func(t *testing.T, _ *node, s sample) { must(t, os.Chmod(sidecar.Index.Path(s.path), 0o664)) },
		"neither owns": func(t *testing.T, _ *node, s sample) {
			needMounts(t) // for root
			must(t, os.Chown(sidecar.Index.Path(s.path), 54321, 0))
		},
		"stale":   func(t *testing.T, _ *node, s sample) { must(t, os.Chtimes(s.path, time.Time{}, time.Unix(1e9, 0))) },
		"corrupt": func(t *testing.T, _ *node, s sample) { writeFile(t, sidecar.Index.Path(s.path), content(1, 999)) },
	} {
		t.Run(reason, func(t *testing.T) {
			n := newNode(t)
			s := n.describe("a.tgz", resource.Archive, files{smallFile: tree[smallFile]})
			writeFile(t, s.path, packTarGzip(s.files))
			n.index(s)
			spoil(t, n, s)
			grant, err := n.Lease(t.Context(), cacheapi.Request{ID: "job", Who: alice, Fill: none, Resources: []resource.Resource{s.Resource}})
			must(t, err)
			if len(grant.Warnings) != 1 || !strings.Contains(grant.Warnings[0], reason) {
				t.Errorf("warnings: %q", grant.Warnings)
			}
			h := held{grant.Resources[0], s}
			equal(t, "the pass was made", n.state(h).Secured, true)
			must(t, n.readAll(h))
		})
	}
}
