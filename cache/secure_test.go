package cache

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/sidecar"
	"github.com/yarnfs/yarnfs/internal/testing/failpoint"
)

const neverUnpack = "yarnfs.unpack.delay=1h"

var archiveSamples = []string{"a.zip", "a.tar", "indexed.tgz", "a.tgz"}

func (n *node) awaitSecured(h held) {
	n.t.Helper()
	eventually(n.t, h.URL+" is secured", func() bool { return n.state(h).Secured })
}

func (n *node) removeSources() { removeTree(n.t, filepath.Join(n.root, "source")) }

func (n *node) sourceCopy(h held) string { return filepath.Dir(n.state(h).DiskPath) + ".source" }

func TestSecuredJobNeedsNothingOutsideTheNode(t *testing.T) {
	forSamples(t, allSamples, func(t *testing.T, name string) {
		n := newNode(t, neverUnpack)
		h := n.lease("job", filling, n.sample(name))
		n.awaitSecured(h)
		if slices.Contains(archiveSamples, name) {
			equal(t, "what is unpacked", n.state(h).ResidentBytes, 0)
		}
		equal(t, "secured resources", n.Totals().SecuredResources, 1)
		n.removeSources()
		n.crash()
		n.open()
		calls := n.sourceCalls()
		must(t, n.readAll(h))
		equal(t, "calls to the source", n.sourceCalls(), calls)
	})
}

func TestFirstPassFetchesTheArchiveOnce(t *testing.T) {
	t.Parallel()
	n := newNode(t, neverUnpack)
	h := n.lease("job", filling, n.sample("a.tgz"))
	s := n.state(h)
	equal(t, "secured, and unpacked bytes", [2]any{s.Secured, s.ResidentBytes}, [2]any{true, int64(0)})
	must(t, n.readAll(h))
	equal(t, "fetched", n.fetched(), s.SourceSize)
}

func TestSecuringGoesOnBetweenAnApplicationsContainers(t *testing.T) {
	forSamples(t, lazySamples, func(t *testing.T, name string) {
		n := newNode(t, neverUnpack, "yarnfs.fill.delay=1h")
		s := n.sample(name).as(resource.Private)
		h := n.ask(cacheapi.Request{ID: "first", App: "app"}, s)
		n.release("first")
		equal(t, "secured at the release", n.state(h).Secured, false)
		n.keys = append(n.keys, "yarnfs.fill.delay=1")
		n.restart()
		n.awaitSecured(h)

		n.removeSources()
		later := n.ask(cacheapi.Request{ID: "second", App: "app"}, s.at(h.Timestamp))
		equal(t, "the id", later.ID, h.ID)
		must(t, n.readAll(later))
	})
}

func TestApplicationKeepsItsTokensOnlyUntilItsEnd(t *testing.T) {
	t.Parallel()
	n := newNode(t, "yarnfs.fill.delay=1h")
	h := n.ask(cacheapi.Request{ID: "first", App: "app"}, n.sample("a.zip"))
	n.release("first")
	anyone := func(remote.Identity) bool { return true }
	_, found := n.catalog.FindLessee(h.ID, anyone)
	equal(t, "rights and demand between containers", [2]bool{found, n.catalog.Demand(h.ID).Fill}, [2]bool{true, true})
	n.EndApplication("app", everyone)
	n.restart()
	_, found = n.catalog.FindLessee(h.ID, anyone)
	equal(t, "rights and demand after the end", [2]bool{found, n.catalog.Demand(h.ID).Fill}, [2]bool{})
}

func TestOnlyAPublicResourceOutlivesItsSourceForAnotherUser(t *testing.T) {
	t.Parallel()
	for change, spoil := range map[string]func(n *node, s sample){
		"deleted":  func(n *node, _ sample) { n.removeSources() },
		"replaced": func(_ *node, s sample) { must(t, os.Chtimes(s.path, time.Time{}, time.Unix(1e9, 0))) },
	} {
		n := newNode(t)
		s := n.sample("a.zip")
		public, private := n.warm(s.as(resource.Public)), n.warm(s.as(resource.Private))
		spoil(n, s)
		equal(t, change, n.ask(cacheapi.Request{ID: "public", Who: bob}, public.sample.at(public.Timestamp)).ID, public.ID)
		_, err := n.try(cacheapi.Request{ID: "private", Who: bob}, private.sample.at(private.Timestamp))
		equal(t, change+": the private one is refused", err != nil, true)
	}
}

func TestUnpackingWaitsForASecondJob(t *testing.T) {
	forSamples(t, archiveSamples, func(t *testing.T, name string) {
		n := newNode(t, neverUnpack)
		h := n.ask(cacheapi.Request{ID: "first", App: "one"}, n.sample(name))
		n.ask(cacheapi.Request{ID: "second", App: "one"}, h.sample)
		n.awaitSecured(h)
		equal(t, "shared by one application", n.catalog.Demand(h.ID).Shared, false)
		fetched := n.fetched()
		n.ask(cacheapi.Request{ID: "third", App: "two"}, h.sample)
		n.awaitComplete(h)
		equal(t, "fetched", n.fetched(), fetched)

		_, err := os.Stat(n.sourceCopy(h))
		must(t, err)
		charged := n.Totals().ChargedBytes
		n.items.MakeDurable(context.Background(), 0)
		_, err = os.Stat(n.sourceCopy(h))
		wantError(t, err, fs.ErrNotExist)
		equal(t, "its room is given back", charged-n.Totals().ChargedBytes >= n.state(h).SourceSize, true)
	})
}

func TestDamagedSourceCopyIsNeverServed(t *testing.T) {
	forSamples(t, archiveSamples, func(t *testing.T, name string) {
		for _, found := range []string{"by a read", "by verify", "missing"} {
			n := newNode(t, neverUnpack)
			h := n.lease("job", filling, n.sample(name))
			n.awaitSecured(h)
			fetched := n.fetched()
			rewrite(t, n.sourceCopy(h), func(p []byte) []byte {
				p[mib] ^= 1
				return p
			})
			switch found {
			case "by verify":
				n.verify(h)
				eventually(t, "it is fetched again", func() bool { return n.fetched() > fetched })
				n.awaitSecured(h)
				n.removeSources()
			case "missing":
				must(t, os.Remove(n.sourceCopy(h)))
			}
			must(t, n.readAll(h))
			equal(t, found+": the archive is blamed", n.state(h).State == resource.Failed, false)
		}
	})
}

func TestSourceThatChangesDuringTheDownloadIsNotKept(t *testing.T) {
	t.Parallel()
	n := newNode(t, "yarnfs.fill.delay=1h")
	s := n.sample("a.tar")
	h := n.lease("job", none, s)
	n.steps.Before("source Verify", func(failpoint.Step) error { return remote.ErrChanged })
	n.keys = append(n.keys, "yarnfs.fill.delay=1")
	n.restart()
	n.lease("job", filling, s.at(h.Timestamp))
	eventually(t, "the fill has failed", func() bool { return strings.Contains(n.state(h).LastError, "background fill") })
	equal(t, "secured", n.state(h).Secured, false)
	wantError(t, n.readFile(h, bigFile), remote.ErrChanged)
}

func TestSecuredWithoutThePublishedIndex(t *testing.T) {
	t.Parallel()
	n := newNode(t, neverUnpack)
	h := n.lease("job", none, n.sample("indexed.tgz"))
	must(t, os.Remove(sidecar.Index.Path(h.sample.path)))
	n.lease("job", filling, h.sample)
	n.awaitSecured(h)
	n.removeSources()
	must(t, n.readFile(h, smallFile))
}

func TestTreeStandsInForASourceCopyThatCannotBeMade(t *testing.T) {
	forSamples(t, archiveSamples, func(t *testing.T, name string) {
		small := newSmallNode(t, []int64{4 * mib}, neverUnpack)
		failing := newNode(t, neverUnpack)
		failing.steps.FailOnce("disk allocate .source", unix.ENOSPC)
		for _, n := range []*node{small, failing} {
			h := n.lease("job", filling, n.sample(name))
			n.awaitComplete(h)
			must(t, n.readAll(h))
		}
	})
}

func TestStalledSourceHoldsUpNoSecuredJob(t *testing.T) {
	t.Parallel()
	n := newNode(t, neverUnpack, "yarnfs.fetch.memory-mb=16")
	secured := n.lease("job", filling, n.sample("a.zip"))
	n.awaitSecured(secured)
	var others []held
	for _, name := range strings.Split("abcdefgh", "") {
		others = append(others, n.lease(name, none, n.plain(name, tree[smallFile])))
	}
	_, resume := n.stall(n.root)
	join := together(len(others), func(i int) error { return n.readAll(others[i]) })
	eventually(t, "all wait", func() bool { return n.Totals().BlockedReads == int64(len(others)) })
	must(t, n.readAll(secured))
	resume()
	must(t, join())
}
