package cache

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/store"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/archive"
)

// splitChunks is how many chunks the big file of corruptZip has.
const splitChunks = 5

// corruptZip stores its big file, so that it is served by range, with one byte wrong in its second chunk.
// The sample has the bytes as the archive holds them, since a read of a part cannot know better.
func (n *node) corruptZip() sample {
	s := n.describe("a.zip", resource.Archive, files{bigFile: content(1, splitChunks*mib), smallFile: tree[smallFile]})
	packed := packZip(s.files)
	packed[bytes.Index(packed, s.files[bigFile][mib:mib+64])]++
	s.files[bigFile][mib]++
	writeFile(n.t, s.path, packed)
	return s
}

// readChunk reads too little to start a read-ahead.
func (n *node) readChunk(h held, chunk int) error { return n.readRange(h, bigFile, chunk*mib+5, 10) }

func TestNoJobFinishesReadingAMemberWithAWrongCRC(t *testing.T) {
	t.Parallel()
	for name, between := range map[string]func(n *node, h held){
		"nothing":   func(*node, held) {},
		"a restart": func(n *node, _ held) { n.restart() },
		"a crash": func(n *node, _ held) {
			n.crash()
			n.open()
		},
		"a lost store": func(n *node, _ held) { n.loseStore() },
		"a new copy":   func(n *node, _ held) { n.steps.FailOnce("disk write", unix.EIO) },
		"a new copy and then a restart": func(n *node, h held) {
			n.steps.FailOnce("disk write", unix.EIO)
			must(n.t, n.readFile(h, smallFile))
			n.restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			for at := 1; at < splitChunks; at++ {
				n := newNode(t)
				h := n.lease("job", none, n.corruptZip())
				order := rand.New(rand.NewPCG(uint64(at), 0)).Perm(splitChunks)
				for i, chunk := range order {
					if i == at {
						between(n, h)
					}
					if err := n.readChunk(h, chunk); i < splitChunks-1 {
						must(t, err)
					} else {
						wantError(t, err, archive.ErrCorrupt)
					}
				}
			}
		})
	}
}

func TestConcurrentReadersCannotShareOutAMemberWithAWrongCRC(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.lease("job", none, n.corruptZip())
	wantError(t, together(splitChunks, func(chunk int) error { return n.readChunk(h, chunk) })(), archive.ErrCorrupt)
}

func TestStartPackDoesNotHideAWrongCRC(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	s := n.corruptZip()
	h := n.ask(cacheapi.Request{ID: "record", Fill: none, RecordStart: true}, s)
	must(t, n.readRange(h, bigFile, mib, mib))
	_, err := n.PublishPacks(t.Context(), "record")
	must(t, err)
	n.release("record")
	must(t, n.Evict(h.ID))

	h = n.lease("job", none, s)
	for _, chunk := range []int{1, 0, 2, 3} {
		must(t, n.readChunk(h, chunk))
	}
	equal(t, "bytes served from the pack", n.state(h).PackReadBytes, 10)
	wantError(t, n.readChunk(h, 4), archive.ErrCorrupt)
	wantError(t, n.readChunk(h, 1), archive.ErrCorrupt)
}

func TestMemberInTheStartPackIsCheckedWithoutTheArchive(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	s := n.sample("a.zip")
	h := n.ask(cacheapi.Request{ID: "record", Fill: none, RecordStart: true}, s)
	must(t, n.readFile(h, bigFile))
	_, err := n.PublishPacks(t.Context(), "record")
	must(t, err)
	n.release("record")
	must(t, n.Evict(h.ID))
	h = n.lease("job", none, s)
	must(t, n.readFile(h, bigFile))
	equal(t, "bytes taken from the archive", n.state(h).ResidentBytes, 0)
}

func TestMemberThatHasPassedIsServedByRangeFromANewCopy(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.warm(n.sample("a.zip"))
	removeTree(t, filepath.Dir(h.Path))
	must(t, n.readChunk(n.lease("job", none, h.sample), 0))
	equal(t, "resident bytes", n.state(h).ResidentBytes, mib)
}

func TestMemberThatIsKnownToBeBadIsNeitherServedNorSummedAgain(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.lease("job", filling, n.corruptZip())
	eventually(t, "the kernel's pages are dropped", func() bool { return n.dropped.Load() == 1 })
	equal(t, "state", n.state(h).State, resource.Failed)
	eventually(t, "the manifest has the fault", func() bool {
		manifest, _ := os.ReadFile(n.glob("filecache/*.json")[0])
		return bytes.Contains(manifest, []byte("CRC is"))
	})
	_, err := n.try(cacheapi.Request{ID: "eager", Fill: eager}, h.sample)
	wantError(t, err, archive.ErrCorrupt)

	// Summing begins with the record of the checksums.
	sums, calls := n.steps.Count("disk open .sums"), n.sourceCalls()
	for range 20 {
		n.renew("job", h)
		wantError(t, n.readChunk(h, 0), archive.ErrCorrupt)
	}
	n.stop(false) // which waits for any fill
	equal(t, "looks at the checksums", n.steps.Count("disk open .sums"), sums)
	equal(t, "calls to the source", n.sourceCalls(), calls)
	equal(t, "files whose pages were dropped", n.dropped.Load(), 1)

	for _, between := range []func(){n.open, n.loseStore} {
		between()
		equal(t, "state", n.state(h).State, resource.Failed)
		wantError(t, n.readChunk(h, 0), archive.ErrCorrupt)
		must(t, n.readFile(h, smallFile))
	}
}

func TestLostChecksumsAreNotBlamedOnTheArchive(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.lease("job", none, n.sample("a.zip"))
	must(t, n.readChunk(h, 0))
	must(t, os.Remove(n.glob("filecache/*.sums")[0]))
	must(t, n.readAll(h))
	n.awaitComplete(n.lease("job", filling, h.sample))
}

func TestCorruptChunksCostOnlyTheirFiles(t *testing.T) {
	t.Parallel()
	many := files{}
	for i := range 60 {
		many[fmt.Sprintf("f%02d", i)] = content(byte(i), 150*kib)
	}
	bad := []string{"f00", "f01", "f30", "f59"}
	n := newNode(t)
	s := n.describe("a.zip", resource.Archive, many)
	packed := packZip(many)
	for _, name := range bad {
		packed[bytes.Index(packed, many[name][:64])]++
	}
	writeFile(t, s.path, packed)
	h := n.lease("job", filling, s)
	eventually(t, "the sound files are filled", func() bool { return n.state(h).ResidentBytes == 56*150*kib })
	status := n.state(h)
	if status.State != resource.Failed || !strings.Contains(status.LastError, "CRC is") {
		t.Errorf("the status is %+v", status)
	}
	for _, name := range bad {
		wantError(t, n.readFile(h, name), archive.ErrCorrupt)
	}
	calls := n.sourceCalls()
	n.renew("job", h)
	must(t, os.Remove(s.path))
	for _, name := range many.names() {
		if !slices.Contains(bad, name) {
			must(t, n.readFile(h, name))
		}
	}
	n.stop(false)
	equal(t, "calls to the source after the fill", n.sourceCalls(), calls)
	// The first release takes this field to mean that no file can be read, and a mount may go back to it.
	n.rewriteStore(func(records store.Records) {
		equal(t, "it is stored as broken", bytes.Contains(records[fmt.Sprint(itemPrefix, h.ID)], []byte(`"broken"`)), false)
	})
}

func TestChunkThatWasCorruptOnlyOnceIsFetchedAgain(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	h := n.lease("job", none, n.sample("a.zip"))
	n.steps.FailOnce(readStep, archive.ErrCorrupt)
	wantError(t, n.readFile(h, smallFile), archive.ErrCorrupt)
	equal(t, "state", n.state(h).State, resource.Failed)
	must(t, n.readAll(h))
	n.awaitComplete(h)
	n.restart()
	equal(t, "state after a restart", n.state(h).State, resource.Complete)
}
