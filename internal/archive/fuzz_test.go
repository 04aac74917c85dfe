package archive

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

var (
	fuzzLimits  = Limits{Entries: 1000, Bytes: 8 << 20}
	fuzzMembers = []member{
		directory("d/"), file("d/a.z", strings.Repeat("abc", 50)), symlink("s", "d"), file("s/b", "b"),
		hardLink("h", "d/b"), file(strings.Repeat("n", 120), ""),
	}
)

func wantRefusal(t *testing.T, err error) {
	t.Helper()
	for _, class := range []error{nil, ErrCorrupt, ErrLimit, ErrUnsafe, ErrStale, ErrWindow} {
		if errors.Is(err, class) {
			return
		}
	}
	t.Fatalf("an error of no class: %v", err)
}

// fuzzArchive checks that an archive is refused, or gives an index that decodes and is safe to use.
func fuzzArchive(t *testing.T, format Format, data []byte) {
	in := inputOf(data)
	built, err := build(format, in, Options{Limits: fuzzLimits}, nil)
	wantRefusal(t, err)
	if err != nil {
		return
	}
	ix, err := decode(in.index, len(data), fuzzLimits)
	check(t, err)
	sameIndex(t, ix, built)
	checkShape(t, ix)
	_, err = extractAll(ix, in)
	wantRefusal(t, err)
	if format != Zip { // only a zip is indexed without a look at all of it
		check(t, err)
	}
}

func FuzzZip(f *testing.F) {
	f.Add(zipOf(f, fuzzMembers...))
	f.Add(bzip2Zip(f))
	f.Add(packedZip(f, smallMembers(f)...))
	f.Add([]byte(strings.Repeat("#", 40) + string(zipOf(f, symlink("bin/p", "/p"), symlink(`a\..\q`, "bin/../bin/p"))) + "end"))
	f.Add(zipWith(f, withExtra(extraZip64, make([]byte, 24)), fuzzMembers...))
	f.Fuzz(func(t *testing.T, data []byte) { fuzzArchive(t, Zip, data) })
}

func FuzzTarGzip(f *testing.F) {
	plain := tarOf(f, fuzzMembers...)
	f.Add(gzipOf(f, plain))
	f.Add(append(gzipOf(f, plain[:700]), gzipOf(f, plain[700:])...))
	f.Fuzz(func(t *testing.T, data []byte) { fuzzArchive(t, TarGzip, data) })
}

func FuzzTar(f *testing.F) {
	f.Add(tarOf(f, fuzzMembers...))
	needTools(f, "tar")
	for _, options := range []string{"--format=gnu", "--format=pax", "--format=pax --sparse-version=0.1"} {
		dir := f.TempDir()
		shell(f, dir, "a.tar", "truncate -s 64K f; echo data >> f; tar -b1 -S "+options+" -cf $A f")
		data, err := os.ReadFile(filepath.Join(dir, "a.tar"))
		check(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) { fuzzArchive(t, Tar, data) })
}

// FuzzDecode mutates the table beneath its compression and checksum, which would stop every change.
func FuzzDecode(f *testing.F) {
	encoder, err := zstd.NewWriter(io.Discard, zstd.WithWindowSize(tableLookback), zstd.WithEncoderLevel(zstd.SpeedFastest))
	check(f, err)
	decoder, err := zstd.NewReader(nil)
	check(f, err)
	defer decoder.Close()

	plain := tarOf(f, fuzzMembers...)
	golden, err := os.ReadFile("testdata/v1.tar.gz")
	check(f, err)
	var inputs []*memoryInput
	var windowBytes []int64
	for n, data := range [][]byte{zipOf(f, fuzzMembers...), plain, golden} {
		ix, in := mustBuild(f, Zip+Format(n), data)
		table, err := decoder.DecodeAll(in.index[ix.windowBytes:len(in.index)-footerSize], nil)
		check(f, err)
		inputs, windowBytes = append(inputs, in), append(windowBytes, ix.windowBytes)
		f.Add(uint8(n), table)
	}
	f.Fuzz(func(t *testing.T, source uint8, table []byte) {
		n := int(source) % len(inputs)
		ix, err := decode(appendFooter(encoder.EncodeAll(table, nil), windowBytes[n], secondVersion), len(inputs[n].parts[0]), fuzzLimits)
		wantRefusal(t, err)
		if err != nil {
			return
		}
		checkShape(t, ix)
		_, err = extractAll(ix, inputs[n])
		wantRefusal(t, err)
		_, err = extract(ix, inputs[n], ix.Chunks()/2, ix.Chunks())
		wantRefusal(t, err)
	})
}
