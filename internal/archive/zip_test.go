package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/flate"

	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
)

// dosDate is 15 June 2010.
const dosDate = 30<<9 | 6<<5 | 15

func zipOf(t testing.TB, members ...member) []byte { return zipWith(t, nil, members...) }

// zipWith lets adjust change each header once its sizes and CRC are right.
// Members whose names end in ".z" are deflated.
func zipWith(t testing.TB, adjust func(*zip.FileHeader), members ...member) []byte {
	t.Helper()
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, m := range members {
		data := []byte(m.content)
		h := &zip.FileHeader{Name: m.name, CRC32: crc32.ChecksumIEEE(data), UncompressedSize64: uint64(len(data))}
		h.ModifiedDate, h.ModifiedTime = dosDate, 12<<11|34<<5|28 //nolint:staticcheck // CreateRaw ignores Modified
		if m.kind == tar.TypeSymlink {
			h.SetMode(fs.ModeSymlink | 0o777)
		}
		if strings.HasSuffix(m.name, ".z") {
			h.Method, data = zip.Deflate, deflated(t, data)
		}
		h.CompressedSize64 = uint64(len(data))
		if adjust != nil {
			adjust(h)
		}
		body, err := w.CreateRaw(h)
		check(t, err)
		_, err = body.Write(data)
		check(t, err)
	}
	check(t, w.Close())
	return out.Bytes()
}

func deflated(t testing.TB, data []byte) []byte {
	var out bytes.Buffer
	w, err := flate.NewWriter(&out, flate.BestSpeed)
	check(t, err)
	_, err = w.Write(data)
	check(t, err)
	check(t, w.Close())
	return out.Bytes()
}

func withExtra(tag uint16, field []byte) func(*zip.FileHeader) {
	return func(h *zip.FileHeader) {
		h.Extra = append(le.AppendUint16(le.AppendUint16(nil, tag), uint16(len(field))), field...)
	}
}

func TestMembersApplyAsInUnzip(t *testing.T) {
	t.Parallel()
	stamps := le.AppendUint32(le.AppendUint32(nil, 1_100_000_001), 1_200_000_001)
	late := le.AppendUint32([]byte{1}, 1<<31+1001)
	unicode := append(le.AppendUint32([]byte{1}, crc32.ChecksumIEEE([]byte("a"))), "ä"...)
	for name, data := range map[string][]byte{
		"last wins":       zipOf(t, file("a", "old"), file("b.z", "b"), file("a", "new")),
		"empty things":    zipOf(t, directory("d/"), file("e", ""), file("e.z", "")),
		"leading slash":   zipOf(t, file("/etc/a", "a"), file("./b", "b")),
		"DOS backslashes": zipOf(t, file(`d\e\f`, "f"), file(`g/h\i`, "i")),
		"old Unix time":   zipWith(t, withExtra(extraOldUnix, stamps), file("a", "a")),
		"PKWARE time":     zipWith(t, withExtra(extraPKWareUnix, append(stamps, 0, 0, 0, 0)), file("a", "a")),
		"negative time":   zipWith(t, withExtra(extraTimestamp, late), file("a", "a")),
		"Unicode path": zipWith(t, func(h *zip.FileHeader) {
			h.SetMode(0o644)
			withExtra(extraUnicodePath, unicode)(h)
		}, file("a", "a")),
		"trailing bytes": append(zipOf(t, file("a", "a")), "signature"...),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			compareBytesWithTool(t, "a.zip", data)
		})
	}
}

func TestZipSizes(t *testing.T) {
	t.Parallel()
	cases := []struct{ members, ranges int }{{0, 1}, {100, 1}, {3000, 2}}
	if soak.On() {
		cases[2].members = 66_000 // more than the end record can count
	}
	for _, tc := range cases {
		members := make([]member, tc.members)
		for n := range members {
			members[n] = file(fmt.Sprint(n), "x")
		}
		ix, in := mustBuild(t, Zip, append([]byte("#!/bin/sh\n"), zipOf(t, members...)...))
		if ix.Len() != tc.members+1 || in.ranges.Load() != int64(tc.ranges) {
			t.Errorf("%d members gave %d entries, in %d ranges", tc.members, ix.Len(), in.ranges.Load())
		}
		_, err := extract(ix, in, max(ix.Chunks()-10, 0), ix.Chunks())
		check(t, err)
	}
}

func TestNearbySymlinksShareARange(t *testing.T) {
	t.Parallel()
	var members []member
	for group := range 3 {
		for n := range 50 {
			members = append(members, symlink(fmt.Sprint(group, "/", n), fmt.Sprint("../far", group)))
		}
		members = append(members, file(fmt.Sprint("far", group), strings.Repeat("x", 2*maxGap)))
	}
	ix, in := mustBuild(t, Zip, zipOf(t, members...))
	if in.ranges.Load() != 1+3 {
		t.Errorf("read %d ranges", in.ranges.Load())
	}
	if got := list(t, ix, in)["2/49"]; got.kind != filetree.Symlink || got.content != "../far2" {
		t.Errorf("got %v", got)
	}
}

func TestPatternJar(t *testing.T) {
	t.Parallel()
	data := zipWith(t, func(h *zip.FileHeader) {
		if h.Name == "other" {
			h.Method = 14
		}
	}, file("lib/a.z", "a"), file("other", strings.Repeat("x", rawChunkSize)), file("job.jar", "inner"), file("lib/b", "b"))
	in := inputOf(data)
	_, err := build(Zip, in, Options{Pattern: regexp.MustCompile(`^(lib/.*|job.jar)$`), JarName: "job.jar"}, nil)
	check(t, err)
	ix, err := decode(in.index, len(data), Limits{})
	check(t, err)
	got := list(t, ix, in)
	if paths := slices.Sorted(maps.Keys(got)); !slices.Equal(paths, []string{"job.jar", "lib", "lib/a.z", "lib/b"}) {
		t.Errorf("got %q", paths)
	}
	if jar := got["job.jar"]; jar.content != string(data) || jar.modTime != archiveTime.UnixNano() || got["lib/b"].content != "b" {
		t.Errorf("got %v", got)
	}
}

func TestRefusedZips(t *testing.T) {
	t.Parallel()
	one := func(adjust func(*zip.FileHeader)) []byte { return zipWith(t, adjust, file("m.z", "content")) }
	bomb := zipOf(t, file("m.z", "content"), file("n.z", "content"))
	le.PutUint32(bomb[bytes.LastIndex(bomb, []byte(zipCentralMagic))+42:], 0)
	nested := zipOf(t, file("inner.jar", string(zipOf(t, file("a", "a")))), file("next", "content"))
	link := zipOf(t, symlink("m", "target"))
	for name, tc := range map[string]struct {
		data  []byte
		class error
		words string
	}{
		"a tar":               {tarOf(t, file("a", "aa")), ErrCorrupt, "needs the suffix .tar"},
		"gzip data":           {[]byte(gzipMagic + "and more"), ErrCorrupt, "needs the suffix .tar.gz"},
		"text":                {prose(seeded(1), 200_000), ErrCorrupt, "not a zip"},
		"cut fat jar":         {nested[:bytes.Index(nested, []byte("content"))+1], ErrCorrupt, "truncated"},
		"cut behind a script": {slices.Concat(make([]byte, 2*maxPreamble), nested[:bytes.Index(nested, []byte("content"))+1]), ErrCorrupt, "truncated"},
		"cut head":            {nested[10:], ErrCorrupt, "outside the file"},
		"encrypted":           {one(func(h *zip.FileHeader) { h.Flags |= 1 }), ErrCorrupt, "encrypted"},
		"lzma":                {one(func(h *zip.FileHeader) { h.Method = 14 }), ErrCorrupt, "method 14"},
		"stored size":         {one(func(h *zip.FileHeader) { h.Method = 0 }), ErrCorrupt, "stored in"},
		"zero size":           {one(func(h *zip.FileHeader) { h.UncompressedSize64 = 0 }), ErrCorrupt, "CRC"},
		"huge":                {one(func(h *zip.FileHeader) { h.UncompressedSize64 = 1 << 63 }), ErrLimit, `"m.z"`},
		"overlap":             {bomb, ErrCorrupt, "overlaps"},
		"link CRC":            {flipped(link, bytes.Index(link, []byte("target"))), ErrCorrupt, "CRC"},
		"NUL":                 {zipOf(t, file("a\x00b", "")), ErrCorrupt, "NUL"},
		"parent":              {zipOf(t, file(`..\a`, "")), ErrUnsafe, `"../a"`},
		"via symlink":         {zipOf(t, symlink("s", ".."), file("s/a", "")), ErrUnsafe, `"s/a"`},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := build(Zip, inputOf(tc.data), Options{}, nil)
			wantError(t, err, tc.class, tc.words)
		})
	}
}

func TestDamagedZipMembers(t *testing.T) {
	t.Parallel()
	one := func(adjust func(*zip.FileHeader)) []byte { return zipWith(t, adjust, file("m.z", "content")) }
	for words, data := range map[string][]byte{
		"CRC":                  one(func(h *zip.FileHeader) { h.CRC32++ }),
		"past its stated size": one(func(h *zip.FileHeader) { h.UncompressedSize64-- }),
		"truncated":            one(func(h *zip.FileHeader) { h.UncompressedSize64++ }),
		"no local header":      flipped(one(nil), 0),
	} {
		ix, in := mustBuild(t, Zip, data)
		sink, err := extract(ix, in, 0, 1)
		wantError(t, err, ErrCorrupt, `"m.z"`, words)
		if len(sink.sums) > 0 {
			t.Errorf("%s: the chunk was reported done", words)
		}
	}

	ix, in := mustBuild(t, Zip, flipped(zipOf(t, file("large", strings.Repeat("x", maxWholeStored+1))), rawChunkSize))
	_, err := extractAll(ix, in)
	wantError(t, err, ErrCorrupt, `"large"`, "CRC")
}
