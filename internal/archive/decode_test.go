package archive

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

type countingReader struct {
	*bytes.Reader
	calls int
}

func (r *countingReader) ReadAt(p []byte, offset int64) (int, error) {
	r.calls++
	return r.Reader.ReadAt(p, offset)
}

func tableOf(t testing.TB, ix *Index) []byte {
	t.Helper()
	var table bytes.Buffer
	check(t, ix.EncodeTable(&table, testVersion))
	return table.Bytes()
}

func TestDecodeTakesTwoReads(t *testing.T) {
	t.Parallel()
	data := samples(t)[TarGzip]
	built, in := mustBuild(t, TarGzip, data)
	for _, encoded := range [][]byte{in.index, tableOf(t, built)} {
		r := &countingReader{Reader: bytes.NewReader(encoded)}
		ix, err := Decode(r, r.Size(), testVersion, int64(len(data)), Limits{})
		check(t, err)
		sameIndex(t, ix, built)
		_, err = extract(ix, in, 2, 3)
		check(t, err)
		if r.calls != 2 {
			t.Errorf("Decode read %d times", r.calls)
		}
	}
}

func TestDecodeRefusesDamagedFiles(t *testing.T) {
	t.Parallel()
	data := tarOf(t, file("a", "aa"), file("b", "bb"))
	_, in := mustBuild(t, Tar, data)
	for at := range in.index {
		class := ErrCorrupt
		if inFooter := at - (len(in.index) - footerSize); inFooter >= footerVersionAt && inFooter < footerMagicAt {
			class = ErrStale
		}
		_, err := decode(flipped(in.index, at), len(data), Limits{})
		wantError(t, err, class)
		_, err = decode(in.index[:at], len(data), Limits{})
		wantError(t, err, ErrCorrupt)
	}

	_, err := Decode(bytes.NewReader(in.index), int64(len(in.index)), "another", int64(len(data)), Limits{})
	wantError(t, err, ErrStale)
	_, err = decode(in.index, len(data)+1, Limits{})
	wantError(t, err, ErrStale)
	_, err = decode(in.index, len(data), Limits{Entries: 1})
	wantError(t, err, ErrLimit)
	_, err = decode(in.index, len(data), Limits{Bytes: 3})
	wantError(t, err, ErrLimit)
}

func TestDecodeRefusesForgedTables(t *testing.T) {
	t.Parallel()
	data := tarOf(t, file("aa", "1"), file("bb", "2"), directory("dd"), symlink("dd/ss", "tt"), hardLink("dd/zz", "aa"))
	rename := func(from, to string) func(*Index) {
		return func(ix *Index) { ix.text = strings.Replace(ix.text, from, to, 1) }
	}
	for name, forge := range map[string]func(*Index){
		"parent as a name":      rename("aa", ".."),
		"slash in a name":       rename("aa", "a/"),
		"NUL in a name":         rename("aa", "a\x00"),
		"NUL in a target":       rename("tt", "t\x00"),
		"repeated name":         rename("aa", "bb"),
		"unsorted names":        rename("aa", "cc"),
		"top is a file":         func(ix *Index) { ix.records.plain[0].kind = filetree.Regular },
		"orphan":                func(ix *Index) { ix.records.plain[3].count-- },
		"own child":             func(ix *Index) { ix.records.plain[0].count--; ix.records.plain[3].count++ },
		"missing child":         func(ix *Index) { ix.records.plain[3].count++ },
		"link to a directory":   func(ix *Index) { ix.records.plain[5].inode = 3 },
		"link to a later entry": func(ix *Index) { ix.records.plain[1].inode = 2 },
		"missing extent":        func(ix *Index) { ix.extents.plain = ix.extents.plain[:1] },
		"two extents":           func(ix *Index) { ix.extents.plain[1].file = 1 },
		"overlapping extents":   func(ix *Index) { ix.extents.plain[1].start = ix.extents.plain[0].start },
		"extent of a symlink":   func(ix *Index) { ix.extents.plain[1].file = 4 },
		"extent past the file":  func(ix *Index) { ix.records.plain[1].sparse, ix.extents.plain[0].offset = true, 1 },
		"extent past the end":   func(ix *Index) { ix.extents.plain[1].start = ix.streamSize },
		"no chunks":             func(ix *Index) { ix.chunks.plain = nil },
		"chunk past the source": func(ix *Index) { ix.chunks.plain[0].sourceOffset++ },
		"chunk of a zip":        func(ix *Index) { ix.chunks.plain[0].framing = framedZipDeflated },
		"CRC of a directory":    func(ix *Index) { ix.splits = []splitMember{{file: 3}} },
	} {
		t.Run(name, func(t *testing.T) {
			ix, _ := mustBuild(t, Tar, data)
			forge(ix)
			_, err := decode(tableOf(t, ix), len(data), Limits{})
			wantError(t, err, ErrCorrupt)
		})
	}
}

// Indexes stay beside their archives for years, so these files are never regenerated.
func TestVersion1StillDecodes(t *testing.T) {
	t.Parallel()
	data, err := os.ReadFile("testdata/v1.tar.gz")
	check(t, err)
	encoded, err := os.ReadFile("testdata/v1.index")
	check(t, err)
	ix, err := decode(encoded, len(data), Limits{})
	check(t, err)

	in := &memoryInput{parts: [][]byte{data}, index: encoded}
	fresh, _ := mustBuild(t, TarGzip, data)
	sameListing(t, list(t, ix, in), list(t, fresh, in))
	_, err = extract(ix, in, 1, 2)
	check(t, err)
}

func TestVersion2StillDecodes(t *testing.T) {
	t.Parallel()
	data := bzip2Zip(t)
	encoded, err := os.ReadFile("testdata/v2.index")
	check(t, err)
	ix, err := decode(encoded, len(data), Limits{})
	check(t, err)
	if got := list(t, ix, inputOf(data))["d/words"].content; got != strings.Repeat("word ", 1000) {
		t.Errorf("got %.30q", got)
	}
}

// bzip2Zip is the archive that testdata/v2.index describes.
func bzip2Zip(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/v2.zip")
	check(t, err)
	return data
}

// A release that knows only version 1 ignores any other, and so must get version 1 wherever that will do.
func TestVersion1WhereverItWillDo(t *testing.T) {
	t.Parallel()
	for want, data := range map[uint32][]byte{1: zipOf(t, file("a.z", "a")), 2: bzip2Zip(t)} {
		_, in := mustBuild(t, Zip, data)
		version := in.index[len(in.index)-footerSize+footerVersionAt:]
		if got := le.Uint32(version); got != want {
			t.Errorf("got version %d, want %d", got, want)
		}
		le.PutUint32(version, 3)
		_, err := decode(in.index, len(data), Limits{})
		wantError(t, err, ErrStale, "version 3")
	}
}

func TestDamagedBzip2Member(t *testing.T) {
	t.Parallel()
	data := bzip2Zip(t)
	ix, in := mustBuild(t, Zip, flipped(data, bytes.Index(data, []byte("BZh"))+17))
	_, err := extractAll(ix, in)
	wantError(t, err, ErrCorrupt, "d/words")
}

func TestEntryAndLookupDoNotAllocate(t *testing.T) {
	ix, _ := mustBuild(t, Tar, tarOf(t, symlink("link", "target")))
	if n := testing.AllocsPerRun(100, func() {
		id, _ := ix.Lookup(0, "link")
		ix.Entry(id)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
