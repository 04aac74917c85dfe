package archive

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
)

type member struct {
	kind          byte
	name, content string // or a link's target
}

func file(name, content string) member    { return member{tar.TypeReg, name, content} }
func directory(name string) member        { return member{tar.TypeDir, name, ""} }
func symlink(name, target string) member  { return member{tar.TypeSymlink, name, target} }
func hardLink(name, target string) member { return member{tar.TypeLink, name, target} }

func tarOf(t testing.TB, members ...member) []byte {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for n, m := range members {
		h := &tar.Header{Typeflag: m.kind, Name: m.name, Mode: 0o755, ModTime: time.Unix(1e9+int64(n), 0)}
		if m.kind == tar.TypeLink || m.kind == tar.TypeSymlink {
			h.Linkname, m.content = m.content, ""
		}
		h.Size = int64(len(m.content))
		check(t, w.WriteHeader(h))
		_, err := io.WriteString(w, m.content)
		check(t, err)
	}
	check(t, w.Close())
	return out.Bytes()
}

func gzipOf(t testing.TB, data []byte) []byte {
	t.Helper()
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	w.Name, w.Comment, w.Extra = "name", "comment", []byte("BC\x02\x00\x00\x00")
	_, err := w.Write(data)
	check(t, err)
	check(t, w.Close())
	return out.Bytes()
}

func flipped(data []byte, at int) []byte {
	data = bytes.Clone(data)
	data[at] ^= 0x10
	return data
}

func TestMembersApplyAsInTar(t *testing.T) {
	t.Parallel()
	large := string(prose(seeded(1), 700_000))
	for name, tc := range map[string]struct {
		members []member
		warning string
	}{
		"no members":              {},
		"last wins":               {members: []member{file("a", large), file("b", "b"), file("a", large[1:])}},
		"link outlives target":    {members: []member{file("a", "old"), hardLink("b", "a"), file("a", "new")}},
		"link replaces file":      {members: []member{file("a", "a"), file("b", "b"), hardLink("b", "./a")}},
		"link to itself":          {members: []member{file("a", "a"), hardLink("a", "a")}},
		"link before its inode":   {members: []member{file("z/z", "z"), hardLink("a", "z/z")}},
		"link to symlink":         {members: []member{symlink("s", "nowhere"), hardLink("h", "s")}},
		"file replaces symlink":   {members: []member{file("a", "a"), symlink("s", "a"), file("s", "s")}},
		"symlink replaces file":   {members: []member{file("s", "s"), symlink("s", "a")}},
		"file replaces directory": {members: []member{directory("d/"), directory("e/"), file("d", "d")}},
		"directory replaces file": {members: []member{file("d", "d"), directory("d/"), file("d/f", "f")}},
		"directory replaces link": {members: []member{directory("d"), symlink("s", "d"), directory("s"), file("s/f", "f")}},
		"directory after content": {members: []member{file("d/f", "f"), directory("d")}},
		"untidy names":            {members: []member{directory("./"), file("./a//./b", "b")}},
		"unknown type":            {members: []member{{'Q', "q", "q"}, {tar.TypeCont, "c", "c"}}},
		"under a symlink": {members: []member{
			directory("usr/lib"), symlink("lib", "usr/lib"), symlink("lib64", "./lib/"),
			file("lib64/x/f", "f"), hardLink("h", "lib/x/f"),
		}},
		"leading slash": {[]member{file("/etc/a", "a"), hardLink("//b", "/etc/a")}, "leading /"},
		"FIFO":          {[]member{file("d/p", "p"), {tar.TypeFifo, "d/p", ""}, hardLink("q", "d/p")}, `"d/p"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			data := tarOf(t, tc.members...)
			wantWarning(t, compareBytesWithTool(t, "a.tar", data), tc.warning)
			wantWarning(t, compareBytesWithTool(t, "a.tgz", gzipOf(t, data)), tc.warning)
		})
	}
}

func TestRefusedMembers(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		members []member
		limits  Limits
		class   error
	}{
		"parent":             {members: []member{file("../a", "")}, class: ErrUnsafe},
		"inner parent":       {members: []member{file("a/../b", "")}, class: ErrUnsafe},
		"link to outside":    {members: []member{hardLink("a", "../b")}, class: ErrUnsafe},
		"absolute symlink":   {members: []member{symlink("s", "/tmp"), file("s/a", "")}, class: ErrUnsafe},
		"climbing symlink":   {members: []member{symlink("d/up", ".."), symlink("s", "d/up/.."), file("s/a", "")}, class: ErrUnsafe},
		"link through exit":  {members: []member{symlink("s", "/etc"), hardLink("a", "s/passwd")}, class: ErrUnsafe},
		"symlink loop":       {members: []member{symlink("s", "s"), file("s/a", "")}, class: ErrCorrupt},
		"dangling symlink":   {members: []member{symlink("s", "d"), file("s/a", "")}, class: ErrCorrupt},
		"empty target":       {members: []member{symlink("s", "")}, class: ErrCorrupt},
		"under a file":       {members: []member{file("a", ""), file("a/b", "")}, class: ErrCorrupt},
		"over a directory":   {members: []member{file("a/b", ""), file("a", "")}, class: ErrCorrupt},
		"over the top":       {members: []member{file(".", "")}, class: ErrCorrupt},
		"link to nothing":    {members: []member{hardLink("a", "b")}, class: ErrCorrupt},
		"link to directory":  {members: []member{directory("d"), hardLink("a", "d")}, class: ErrCorrupt},
		"long name":          {members: []member{file(strings.Repeat("n", 256), "")}, class: ErrLimit},
		"long path":          {members: []member{file(strings.Repeat(strings.Repeat("n", 127)+"/", 31)+strings.Repeat("n", 128), "")}, class: ErrLimit},
		"long target":        {members: []member{symlink("s", strings.Repeat("n", 4096))}, class: ErrLimit},
		"deep path":          {members: []member{file(strings.Repeat("d/", 256)+"f", "")}, class: ErrLimit},
		"implied entries":    {[]member{file("a/b/c", "")}, Limits{Entries: 2}, ErrLimit},
		"endless duplicates": {slices.Repeat([]member{file("a", "")}, 4), Limits{Entries: 2}, ErrLimit},
		"bytes":              {[]member{file("a", "123"), file("b", "456")}, Limits{Bytes: 5}, ErrLimit},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := build(Tar, inputOf(tarOf(t, tc.members...)), Options{Limits: tc.limits}, nil)
			wantError(t, err, tc.class, fmt.Sprintf("%.300q", tc.members[len(tc.members)-1].name))
		})
	}
}

func TestLimitsAdmitTheirOwnValue(t *testing.T) {
	t.Parallel()
	in := inputOf(tarOf(t, directory("./"),
		file(strings.Repeat(strings.Repeat("n", 15)+"/", 255)+strings.Repeat("n", 15), "12345"),
		symlink(strings.Repeat("n", 255), strings.Repeat("n", 4095))))
	limits := Limits{Entries: 257, Bytes: 5}
	_, err := build(Tar, in, Options{Limits: limits}, nil)
	check(t, err)
	_, err = decode(in.index, len(in.parts[0]), limits)
	check(t, err)
}

func TestDamagedTars(t *testing.T) {
	t.Parallel()
	plain := tarOf(t, file("first", "1"), file("second", "2"))
	packed := gzipOf(t, plain)
	for name, tc := range map[string]struct {
		format Format
		data   []byte
		words  string
	}{
		"empty":           {Tar, nil, "empty"},
		"text":            {Tar, prose(seeded(1), 2000), "not a tar"},
		"gzip as tar":     {Tar, packed, ".tar.gz"},
		"tar as gzip":     {TarGzip, plain, "suffix .tar"},
		"zip as gzip":     {TarGzip, zipOf(t, file("a", "a")), ".zip"},
		"gzip of text":    {TarGzip, gzipOf(t, prose(seeded(1), 2000)), "not a tar"},
		"gzip of nothing": {TarGzip, gzipOf(t, nil), "not a tar"},
		"header checksum": {Tar, flipped(plain, 1024), `after member "first"`},
		"within a header": {Tar, plain[:1100], "truncated"},
		"wiped header":    {Tar, slices.Concat(plain[:1024], make([]byte, tarBlockSize), plain[1536:]), "bad tar header"},
		"within a member": {TarGzip, gzipOf(t, plain[:1536]), `"second"`},
		"gzip CRC":        {TarGzip, flipped(packed, len(packed)-5), "gzip CRC"},
		"gzip length":     {TarGzip, flipped(packed, len(packed)-1), "gzip length"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := build(tc.format, inputOf(tc.data), Options{}, nil)
			wantError(t, err, ErrCorrupt, tc.words)
		})
	}
}

func TestTruncationAnywhere(t *testing.T) {
	t.Parallel()
	members := []member{file("a", "a"), file(strings.Repeat("n", 200), "b")}
	plain := tarOf(t, members...)
	for format, data := range map[Format][]byte{Tar: plain, TarGzip: gzipOf(t, plain), Zip: zipOf(t, members...)} {
		step := 1
		if format == Tar {
			step = 64
		}
		for size := 0; size < len(data); size += step {
			ix, err := build(format, inputOf(data[:size]), Options{}, nil)
			switch {
			case format == Tar && size >= len(data)-tarBlockSize:
				check(t, err)
				wantWarning(t, ix, "one zero block")
			case format == Tar && (size == 2*tarBlockSize || size >= len(data)-2*tarBlockSize): // between members
				check(t, err)
				wantWarning(t, ix, "no end marker")
			default:
				wantError(t, err, ErrCorrupt)
			}
		}
	}
}

func TestWarnings(t *testing.T) {
	t.Parallel()
	var devices []member
	for n := range 100 {
		devices = append(devices, member{tar.TypeChar, fmt.Sprint(n), ""})
	}
	ix, _ := mustBuild(t, Tar, tarOf(t, devices...))
	wantWarning(t, ix, "and 80 more")

	ix, _ = mustBuild(t, TarGzip, append(gzipOf(t, tarOf(t)), "\x00signature"...))
	wantWarning(t, ix, "trailing garbage")

	ix, _ = mustBuild(t, TarGzip, gzipOf(t, tarOf(t, file("a", "a"))[:2*tarBlockSize]))
	if len(ix.Warnings()) > 0 {
		t.Errorf("the gzip CRC vouches for a tar without an end marker, yet: %q", ix.Warnings())
	}
}

func TestTarScanSkipsLargeMembers(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("x", 4<<20)
	_, in := mustBuild(t, Tar, tarOf(t, file("a", large), file("b", "b"), file("c", "c"), file("d", large)))
	if in.ranges.Load() != 3 || in.fetched.Load() > 3*readSize {
		t.Errorf("fetched %d bytes in %d ranges", in.fetched.Load(), in.ranges.Load())
	}
}

type failingWriter struct{}

func (failingWriter) Write([]byte) (int, error)          { return 0, errInjected }
func (failingWriter) WriteAt([]byte, int64) (int, error) { return 0, errInjected }
func (failingWriter) Close() error                       { return nil }

type fullDisk struct{ Unpacker }

func (fullDisk) Create(string, int64) (FileWriter, error) { return failingWriter{}, nil }

func TestScanStopsItsPipeline(t *testing.T) {
	t.Parallel()
	data := gzipOf(t, tarOf(t, file("zeros", string(make([]byte, 2*inflateAhead*segmentSize)))))
	in, size := inputOf(data), int64(len(data))

	_, err := build(TarGzip, in, Options{}, fullDisk{})
	wantError(t, err, errInjected, "zeros")

	_, err = TarGzip.Index(t.Context(), in, size, Options{Encoded: failingWriter{}})
	wantError(t, err, errInjected, "write the index")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = TarGzip.Index(ctx, in, size, Options{Encoded: io.Discard})
	wantError(t, err, context.Canceled)
}
