package cache

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/tokenfile"
	"github.com/yarnfs/yarnfs/internal/testing/failpoint"
)

func (n *node) holding(id string) []uint64 {
	h, _ := n.FindLease(id)
	return h.Resources
}

func TestRepeatedRequestKeepsItsPaths(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	s := n.sample("a.zip").as(resource.Private)
	first := n.lease("early", none, s)
	s = s.at(first.Timestamp)
	repeat := func(id string, want held) {
		t.Helper()
		calls := n.sourceCalls()
		equal(t, "the repeated answer", n.ask(cacheapi.Request{ID: id, Fill: none}, s).Localized, want.Localized)
		equal(t, "calls to the source", n.sourceCalls(), calls)
	}
	repeat("early", first)
	late := n.lease("late", eager, s)
	if first.direct() || !late.direct() {
		t.Fatalf("the paths are %s before the fill, and %s after it", first.Path, late.Path)
	}
	must(t, os.Remove(s.path))
	for range 2 {
		repeat("early", first)
		repeat("late", late)
		n.crash()
		n.open()
	}
	must(t, n.readAll(first))
}

func TestBestEffortRefusesResourcesOneByOne(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	damaged := n.plain("damaged.zip", content(1, kib))
	damaged.Type = resource.Archive
	cases := []struct {
		sample
		want error
	}{
		{n.describe("missing", resource.File, nil), fs.ErrNotExist},
		{n.sample("a.tgz"), nil},
		{sample{Resource: resource.Resource{URL: "s3a://bucket/a.jar", Type: resource.File}}, cacheapi.ErrInvalid},
		{n.describe("*", resource.File, nil), cacheapi.ErrInvalid},
		{n.sample("plain").as(resource.Application), cacheapi.ErrInvalid},
		{n.sample("a.zip"), nil},
	}
	req := cacheapi.Request{ID: "job", Who: alice, BestEffort: true}
	for _, c := range cases {
		req.Resources = append(req.Resources, c.Resource)
	}
	req.Resources = append(req.Resources, damaged.Resource)
	grant, err := n.Lease(t.Context(), req)
	must(t, err)
	for i, c := range cases {
		wantError(t, grant.Refused[i], c.want)
		equal(t, "the URL in its place", grant.Resources[i].URL, c.URL)
		equal(t, c.URL+" has a path", grant.Resources[i].Path != "", c.want == nil)
		if c.want == nil {
			must(t, n.readAll(held{grant.Resources[i], c.sample}))
		}
	}
	equal(t, "the damaged archive is refused", grant.Refused[len(cases)] != nil, true)
	equal(t, "resources held", len(n.holding("job")), 2)
}

// Each request is valid as it is written, and leads to a source that a restarted server would lose.
func TestSourceThatCannotBeStoredIsRefused(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	link := n.describe("link", resource.File, nil)
	must(t, os.Symlink(n.plain("lib/caf\xe9.jar", nil).path, link.path))
	for want, s := range map[string]sample{
		`caf%E9.jar": the path is not UTF-8`:     n.describe("lib/*", resource.File, nil),
		`caf\xe9.jar", a path that is not UTF-8`: link,
		"is over 8192 bytes":                     n.plain(strings.Repeat(strings.Repeat("é", 120)+"/", 12)+"file", nil),
	} {
		if _, err := n.try(cacheapi.Request{ID: "job"}, s); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got the error %v, want %s", err, want)
		}
	}
}

func TestDirectoryThatSymlinksMultiplyIsRefused(t *testing.T) {
	t.Parallel()
	const levels = 200
	n := newNode(t, archive.EntriesKey+"=20000") // which is more than the listing's limit allows here
	s := n.describe("0", resource.File, nil)
	for level := range levels {
		dir := filepath.Join(filepath.Dir(s.path), fmt.Sprint(level))
		must(t, os.MkdirAll(dir, 0o755))
		for _, letter := range []string{"a", "b"} {
			must(t, os.Symlink(fmt.Sprint("../", level+1), filepath.Join(dir, strings.Repeat(letter, 255))))
		}
	}
	_, err := n.try(cacheapi.Request{ID: "job"}, s)
	wantError(t, err, archive.ErrLimit)
	if !strings.Contains(err.Error(), "its listing") {
		t.Errorf("got the error %v", err)
	}
}

func TestAbandonedBestEffortLeavesNoLease(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	s := n.sample("a.tgz")
	ctx, hangUp := context.WithCancel(t.Context())
	n.steps.Before(readStep, func(step failpoint.Step) error {
		hangUp()
		<-step.Context.Done()
		return step.Context.Err()
	})
	_, err := n.Lease(ctx, cacheapi.Request{ID: "job", Who: alice, BestEffort: true, Resources: []resource.Resource{s.Resource}})
	wantError(t, err, context.Canceled)
	equal(t, "leases", len(n.Leases()), 0)
}

func TestConcurrentRequestsToOneLease(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	samples := []sample{n.describe("missing", resource.File, nil), n.plain("a", content(1, kib)), n.plain("b", content(2, kib))}
	for round := range 20 {
		id, got := fmt.Sprint("job", round), make([]held, 3*len(samples))
		_ = together(len(got), func(i int) (err error) {
			got[i], err = n.try(cacheapi.Request{ID: id}, samples[i%len(samples)])
			return err
		})()
		for i, h := range got {
			equal(t, "a path was given", h.Path != "", i%len(samples) != 0)
			equal(t, "the path of the same resource", h.Path, got[i%len(samples)].Path)
		}
		equal(t, "resources held", len(n.release(id).Resources), 2)
	}
	equal(t, "leases", len(n.Leases()), 0)
}

func TestOnlyHDFSTokensAreKept(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	who := alice
	forHDFS := tokenfile.Token{Kind: "HDFS_DELEGATION_TOKEN", Service: "nn:8020", Identifier: []byte("id"), Password: []byte("password")}
	who.Tokens = tokenfile.Marshal([]tokenfile.Token{{Kind: "YARN_AM_RM_TOKEN", Password: []byte("master's")}, forHDFS, {Kind: "HIVE_DELEGATION_TOKEN"}})
	who.Tokens = append(who.Tokens[:len(who.Tokens)-1], "\x01\x07shuffle\x06secret"...) // one secret key in place of none
	n.ask(cacheapi.Request{ID: "job", Who: who}, n.plain("a", nil))
	n.restart()
	if stored := n.Leases()[0].Who.Tokens; !bytes.Equal(stored, tokenfile.Marshal([]tokenfile.Token{forHDFS})) {
		t.Errorf("the store has %q", stored)
	}
}

func TestFillOfADeletedSourceIsQuiet(t *testing.T) {
	forSamples(t, lazySamples, func(t *testing.T, name string) {
		n := newMachine(t, nil, 512*mib)
		var warnings bytes.Buffer
		n.log = &warnings
		n.open()
		h := n.lease("job", none, n.sample(name))
		if name == "indexed.tgz" {
			must(t, n.readFile(h, "bin/tool")) // so that the fill needs the index's windows
		}
		must(t, os.RemoveAll(filepath.Dir(h.sample.path)))
		_, err := n.Lease(t.Context(), cacheapi.Request{ID: "job", Who: alice, Fill: filling, Renew: []uint64{h.ID}})
		must(t, err)
		eventually(t, "the fill has failed", func() bool { return n.state(h).LastError != "" })
		equal(t, "failures on the lease", len(n.release("job").Failures), 0)
		n.stop(false)
		equal(t, "warnings", warnings.String(), "")
	})
}

func (n *node) renew(id string, h held) {
	n.t.Helper()
	_, err := n.Lease(n.t.Context(), cacheapi.Request{ID: id, Who: alice, Renew: []uint64{h.ID}})
	must(n.t, err)
}

func TestRenewalAndRefusalLeaveTheTerms(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	binding := cacheapi.Binding{PID: 42, StartTime: 7, WorkDir: "/work"}
	h := n.ask(cacheapi.Request{ID: "job", Fill: none, Binding: binding}, n.sample("plain"))
	n.renew("job", h)
	_, err := n.try(cacheapi.Request{ID: "job", Fill: filling, Binding: cacheapi.Binding{PID: 1}, Renew: []uint64{h.ID}}, n.describe("missing", resource.File, nil))
	wantError(t, err, fs.ErrNotExist)
	n.restart()
	equal(t, "binding", n.Leases()[0].Binding, binding)
	equal(t, "a fill is wanted", n.catalog.Demand(h.ID).Fill, false)
	equal(t, "reads of the source", n.steps.Count(readStep), 0)
}

func TestRequestUsesItsOwnTokensBeforeTheLeaseHasThem(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	expired, fresh := alice, alice
	expired.Tokens, fresh.Tokens = []byte("expired"), []byte("fresh")
	n.ask(cacheapi.Request{ID: "job", Who: expired}, n.plain("a", nil))
	n.steps.Before(readStep, func(step failpoint.Step) error {
		if string(step.Who.Tokens) != "fresh" {
			return remote.ErrCredentials
		}
		return nil
	})
	must(t, n.readAll(n.ask(cacheapi.Request{ID: "job", Who: fresh}, n.sample("a.tgz"))))
}

func TestLeaseIsToldOfItsFirstFailures(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	s := n.describe("many", resource.File, files{})
	for i := range 2 * cacheapi.MaxFailures {
		name := fmt.Sprint("file", i)
		s.files[name] = content(1, kib)
		writeFile(t, filepath.Join(s.path, name), s.files[name])
	}
	h := n.lease("job", none, s)
	must(t, os.RemoveAll(s.path))
	wantError(t, n.readFile(h, "file0"), fs.ErrNotExist)
	n.restart()
	for _, name := range append(s.files.names(), s.files.names()...) {
		wantError(t, n.readFile(h, name), fs.ErrNotExist)
	}
	failures := strings.Join(n.release("job").Failures, "\n")
	equal(t, "failures", strings.Count(failures, h.URL+" failed"), cacheapi.MaxFailures)
	equal(t, "mentions of the first", strings.Count(failures, `"many/file0"`), 1)
	equal(t, "times that the mount was told", n.told.Load(), cacheapi.MaxFailures)
}

func TestLogDirectoriesAreChecked(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	for _, dirs := range [][]string{{"relative"}, {""}, {"/a\x00"}, {strings.Repeat("/a", maxPathBytes)}, strings.Fields(strings.Repeat("/a ", maxLogDirs+1))} {
		_, err := n.Lease(t.Context(), cacheapi.Request{ID: "job", Who: alice, LogDirs: dirs})
		wantError(t, err, cacheapi.ErrInvalid)
	}
}
