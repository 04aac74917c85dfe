package cache

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	source "github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/startpack"
)

var packedSamples = []string{"a.zip", "a.tar", "indexed.tgz"}

// start reads two frames' worth, from three files.
func (n *node) start(h held) {
	n.t.Helper()
	must(n.t, n.readFile(h, smallFile))
	must(n.t, n.readRange(h, bigFile, mib+5, mib))
	must(n.t, n.readFile(h, "bin/tool"))
}

// withPack records start as a sample's pack, and leaves the cache empty.
func (n *node) withPack(s sample) sample {
	n.t.Helper()
	h := n.ask(Request{ID: "record", Fill: none, RecordStart: true}, s)
	n.start(h)
	_, err := n.PublishPacks(n.t.Context(), "record")
	must(n.t, err)
	n.release("record")
	_, err = n.Evict(h.ID)
	must(n.t, err)
	return s
}

func rewrite(t *testing.T, name string, change func([]byte) []byte) {
	t.Helper()
	p, err := os.ReadFile(name)
	must(t, err)
	must(t, os.WriteFile(name, change(p), 0o644))
}

func flipLast(p []byte) []byte {
	p[len(p)-20] ^= 1
	return p
}

func TestPackServesTheStart(t *testing.T) {
	forSamples(t, packedSamples, func(t *testing.T, name string) {
		n := newNode(t)
		h := n.lease("job", none, n.withPack(n.sample(name)))
		n.start(h)
		s := n.state(h)
		equal(t, "bytes taken from the archive", s.ResidentBytes, 0)
		equal(t, "bytes served from the pack", s.PackReadBytes, int64(5000+mib+70*kib))
		n.release("job")
		equal(t, "charged", n.Totals().ChargedBytes, s.PackBytes)
		equal(t, "the pack is charged in full", s.PackBytes > s.PackReadBytes, true)

		for _, interrupt := range []func(){n.restart, func() { n.crash(); n.open() }} {
			interrupt()
			n.start(n.lease("job", none, h.sample))
			equal(t, "bytes fetched by a second run", n.fetched(), 0)
		}
		must(t, n.readRange(h, bigFile, mib-10, 100)) // half in the pack
		must(t, n.readAll(h))
		n.warm(h.sample)
		equal(t, "the pack of a complete copy", n.state(h).PackBytes, 0)
		equal(t, "packs on disk", len(n.glob("filecache/*.pack")), 0)
	})
}

func TestBadPackCostsOnlyTime(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(n *node, s sample, pack string){
		"truncated": func(n *node, _ sample, pack string) { must(n.t, os.Truncate(pack, 100*kib)) },
		"empty":     func(n *node, _ sample, pack string) { must(n.t, os.Truncate(pack, 0)) },
		"bad frame": func(n *node, _ sample, pack string) { rewrite(n.t, pack, flipLast) },
		"newer":     func(n *node, _ sample, pack string) { rewrite(n.t, pack, func(p []byte) []byte { p[8]++; return p }) },
		"writable":  func(n *node, _ sample, pack string) { must(n.t, os.Chmod(pack, 0o664)) },
		"too large": func(n *node, _ sample, _ string) { n.keys = append(n.keys, packLimitKey+"=1m"); n.restart() },
		"stale": func(n *node, s sample, _ string) {
			s.files[smallFile] = content(9, 5000)
			writeFile(n.t, s.path, packZip(s.files))
		},
		"vanished": func(n *node, _ sample, pack string) {
			n.probe.beforeRead(func(_ context.Context, _ Identity, path string) error {
				if path == pack {
					return os.Remove(pack)
				}
				return nil
			})
		},
		"stalled": func(n *node, _ sample, pack string) {
			n.keys = append(n.keys, "yarnfs.source.timeout=1s")
			n.restart()
			n.probe.stall(pack)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNode(t)
			s := n.sample("a.zip")
			s.files = maps.Clone(s.files)
			spoil(n, n.withPack(s), packPath(s.path))
			h := n.lease("job", none, s)
			n.start(h)
			eventually(t, "the problem is shown", func() bool { return n.state(h).PackProblem != "" })
			equal(t, "failures", len(n.release("job").Failures), 0)
		})
	}
}

func TestPackDamagedOnDisk(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	s := n.withPack(n.sample("a.zip"))
	for name, spoil := range map[string]func(h held, file string){
		"truncated": func(_ held, file string) { must(t, os.Truncate(file, 8*kib)) },
		"lost":      func(_ held, file string) { must(t, os.Remove(file)); n.restart() },
		"flipped": func(h held, file string) {
			rewrite(t, file, flipLast)
			v := n.verify(h)
			equal(t, "verify names its files", slices.Contains(v.Damaged, "a.zip/bin/tool") && v.Error == "", true)
		},
	} {
		h := n.lease("job", none, s)
		n.start(h)
		spoil(h, filepath.Dir(n.state(h).DiskPath)+".pack")
		n.start(h)
		equal(t, name+": the pack that is kept", n.state(h).PackBytes, 0)
		n.release("job")
		_, err := n.Evict(h.ID)
		must(t, err)
	}
}

func TestDamagedCopyIsNotPacked(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.ask(Request{ID: "record", Fill: none, RecordStart: true}, n.sample("a.zip"))
	n.start(h)
	rewrite(t, filepath.Join(n.state(h).DiskPath, smallFile), flipLast)
	if _, err := n.PublishPacks(t.Context(), "record"); err == nil {
		t.Error("damaged bytes were published")
	}
	_, err := os.Stat(packPath(h.sample.path))
	equal(t, "there is no pack", errors.Is(err, os.ErrNotExist), true)
}

func TestOnlyAColdStartIsRecorded(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.lease("first", none, n.sample("a.zip"))
	n.start(n.ask(Request{ID: "record", Fill: none, RecordStart: true}, h.sample))
	_, err := n.PublishPacks(t.Context(), "record")
	wantError(t, err, ErrConflict)
}

func TestEagerLeaseSkipsThePack(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.warm(n.withPack(n.sample("a.zip")))
	equal(t, "packs used", n.Totals().PacksUsed, 0)
}

func TestWhatAnAutomaticPackHolds(t *testing.T) {
	t.Parallel()
	n := newNode(t, packLimitKey+"=1m")
	view, err := n.View(n.lease("job", none, n.sample("a.zip")).ID)
	must(t, err)
	lay := view.item.replica.Load().layout.Load()
	file, _ := lay.find(bigFile)
	run := func(fromKiB, toKiB int64) []startpack.Range {
		return []startpack.Range{{File: uint32(file), Offset: fromKiB * kib, Length: (toKiB - fromKiB) * kib}}
	}
	for name, c := range map[string]struct {
		read, earlier, want []startpack.Range
		age                 time.Duration
	}{
		"first":                  {read: run(0, 400), want: run(0, 400)},
		"too little":             {read: run(0, 40)},
		"past the limit":         {read: run(0, 1200), want: run(0, 1024)},
		"most of the archive":    {read: run(0, 2000)},
		"mostly inside":          {read: run(240, 640), earlier: run(0, 480), age: 2 * packTenure},
		"mostly outside":         {read: run(360, 800), earlier: run(0, 400), want: append(run(360, 800), run(0, 360)...)},
		"no room for both":       {read: run(800, 1600), earlier: run(0, 400)},
		"outside one that's old": {read: run(800, 1600), earlier: run(0, 400), age: 2 * packTenure, want: run(800, 1600)},
	} {
		rec := &recording{earlier: c.earlier, replaces: &source.Info{ModTime: time.Now().Add(-c.age)}, trace: startpack.Trace{Limit: n.packLimit}}
		rec.note(lay.Entry(file), c.read[0].Offset, int(c.read[0].Length))
		if got, err := n.chooseRanges(view.item, rec); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, c.want)
		}
	}
}
