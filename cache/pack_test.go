package cache

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/sidecar"
	"github.com/yarnfs/yarnfs/internal/testing/failpoint"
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
	h := n.ask(cacheapi.Request{ID: "record", Fill: none, RecordStart: true}, s)
	n.start(h)
	_, err := n.PublishPacks(n.t.Context(), "record")
	must(n.t, err)
	n.release("record")
	err = n.Evict(h.ID)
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
		equal(t, "the pack is charged in full", n.Totals().ChargedBytes > s.PackBytes && s.PackBytes > s.PackReadBytes, true)
		n.wantAccountsRight()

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
		"too large": func(n *node, _ sample, _ string) { n.keys = append(n.keys, "yarnfs.pack.max-bytes=1m"); n.restart() },
		"stale": func(n *node, s sample, _ string) {
			s.files[smallFile] = content(9, 5000)
			writeFile(n.t, s.path, packZip(s.files))
		},
		"vanished": func(n *node, _ sample, pack string) {
			n.steps.Before(readStep, func(step failpoint.Step) error {
				if step.Path == pack {
					return os.Remove(pack)
				}
				return nil
			})
		},
		"stalled": func(n *node, _ sample, pack string) {
			n.keys = append(n.keys, "yarnfs.source.timeout=1s")
			n.restart()
			n.stall(pack)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNode(t)
			s := n.sample("a.zip")
			s.files = maps.Clone(s.files)
			spoil(n, n.withPack(s), sidecar.Pack.Path(s.path))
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
		err := n.Evict(h.ID)
		must(t, err)
	}
}

func TestDamagedCopyIsNotPacked(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.ask(cacheapi.Request{ID: "record", Fill: none, RecordStart: true}, n.sample("a.zip"))
	n.start(h)
	rewrite(t, filepath.Join(n.state(h).DiskPath, smallFile), flipLast)
	if _, err := n.PublishPacks(t.Context(), "record"); err == nil {
		t.Error("damaged bytes were published")
	}
	_, err := os.Stat(sidecar.Pack.Path(h.sample.path))
	equal(t, "there is no pack", errors.Is(err, os.ErrNotExist), true)
}

func TestOnlyAColdStartIsRecorded(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.lease("first", none, n.sample("a.zip"))
	n.start(n.ask(cacheapi.Request{ID: "record", Fill: none, RecordStart: true}, h.sample))
	_, err := n.PublishPacks(t.Context(), "record")
	wantError(t, err, cacheapi.ErrConflict)
}

func TestEagerLeaseSkipsThePack(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.warm(n.withPack(n.sample("a.zip")))
	equal(t, "packs used", n.Totals().PacksUsed, 0)
}

func TestPackThatIsDroppedWhileItsDiskHangsIsDeletedLater(t *testing.T) {
	t.Parallel()
	n := newNode(t, quickTimeout)
	s := n.withPack(n.sample("a.zip"))
	n.lease("other", none, n.sample("plain"))
	h := n.lease("job", none, s)
	n.start(h)
	file := filepath.Dir(n.state(h).DiskPath) + ".pack"
	equal(t, "it is on the first disk", strings.HasPrefix(file, n.dirs[0]+"/"), true)
	thaw := n.hang(0, false)
	n.awaitDisks("hung good")
	for it := range n.catalog.Listed {
		it.Pack.Drop() // as for damage. A read would also move the copy to the other disk
	}
	equal(t, "its file still counts", n.state(h).PackBytes > 0, true)
	thaw()
	eventually(t, "the file has gone", func() bool {
		for it := range n.catalog.Listed {
			it.Tend(true) // it would come round in some seconds
		}
		_, err := os.Stat(file)
		return errors.Is(err, fs.ErrNotExist) && n.state(h).PackBytes == 0
	})
}
