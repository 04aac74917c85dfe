package archive

import (
	"archive/zip"
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/yarnfs/yarnfs/internal/archive/zipmethod"
)

// packedMember is a zip member whose data is already compressed.
type packedMember struct {
	name          string
	method, flags uint16
	data, content []byte
}

func packedZip(t testing.TB, members ...packedMember) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, m := range members {
		body, err := w.CreateRaw(&zip.FileHeader{
			Name: m.name, Method: m.method, Flags: m.flags, CRC32: crc32.ChecksumIEEE(m.content),
			CompressedSize64: uint64(len(m.data)), UncompressedSize64: uint64(len(m.content)),
		})
		check(t, err)
		_, err = body.Write(m.data)
		check(t, err)
	}
	check(t, w.Close())
	return out.Bytes()
}

// oldMembers has content in Shrink and in each kind of Implode.
func oldMembers(content []byte) []packedMember {
	members := []packedMember{{"shrink", zipShrink, 0, shrunk(content, 8192), content}}
	for _, flags := range []uint16{0, implodeLargeWindow, implodeCodedLiterals, implodeLargeWindow | implodeCodedLiterals} {
		members = append(members, packedMember{fmt.Sprint("implode", flags), zipImplode, flags, imploded(content, flags), content})
	}
	return members
}

// largeMembers outgrow the decoders' history, and fill Shrink's table many times.
var largeMembers = sync.OnceValue(func() []packedMember {
	content := slices.Concat(make([]byte, 700), prose(seeded(1), 140_000), bytes.Repeat([]byte("\xffab"), 1000))
	data, matches := longMatches()
	return append(oldMembers(content), packedMember{"deflate64", zipDeflate64, 0, data, matches})
})

// smallMembers end with a match.
func smallMembers(t testing.TB) []packedMember {
	content := slices.Concat(prose(seeded(2), 300), bytes.Repeat([]byte("z"), 210))
	// Without a match of 258 bytes, deflate is also Deflate64.
	return append(oldMembers(content), packedMember{"deflate64", zipDeflate64, 0, deflated(t, content), content})
}

func TestEncodedMethodsMatchUnzip(t *testing.T) {
	t.Parallel()
	needTools(t, "unzip")
	for _, members := range [][]packedMember{smallMembers(t), largeMembers()} {
		data, archive, dir := packedZip(t, members...), filepath.Join(t.TempDir(), "a.zip"), t.TempDir()
		check(t, os.WriteFile(archive, data, 0o644))
		shell(t, dir, archive, "unzip -q $A")
		ix, in := mustBuild(t, Zip, data)
		ours, theirs := list(t, ix, in), listDisk(t, dir)
		for _, m := range members {
			if ours[m.name].content != string(m.content) || theirs[m.name].content != string(m.content) {
				t.Errorf("%s: got %v, and unzip %v", m.name, ours[m.name], theirs[m.name])
			}
		}
	}
}

// sevenZip returns a zip of Deflate64 members, and their contents. Only a distance past 32 KiB can compress "far".
func sevenZip(t *testing.T) (data []byte, files map[string][]byte) {
	needTools(t, "7z")
	random := seeded(3)
	var noise []byte
	for len(noise) < 65_000 {
		noise = le.AppendUint64(noise, random.Uint64())
	}
	files = map[string][]byte{
		"far":   slices.Concat(noise, noise, noise[:40_000], noise[:40_000]),
		"prose": slices.Concat(prose(random, 300_000), make([]byte, 100_000)),
		"short": bytes.Repeat([]byte("ab"), 30),
	}
	dir, archive := t.TempDir(), filepath.Join(t.TempDir(), "a.zip")
	for name, content := range files {
		check(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	shell(t, dir, archive, "7z a -tzip -mm=Deflate64 $A .")
	data, err := os.ReadFile(archive)
	check(t, err)
	return data, files
}

func TestDeflate64From7Zip(t *testing.T) {
	t.Parallel()
	data, files := sevenZip(t)
	ix, in := mustBuild(t, Zip, data)
	got := list(t, ix, in)
	for name, content := range files {
		id, _ := ix.Lookup(0, name)
		n, _ := ix.Covering(id, 0, 1)
		c := ix.chunks.plain[n]
		if c.framing != framedZipDeflate64 || name == "far" && c.sourceLength > 70_000 {
			t.Errorf("7-Zip gave %s the packing %d and %d bytes", name, c.framing, c.sourceLength)
		}
		if got[name].content != string(content) {
			t.Errorf("%s: got %v", name, got[name])
		}
	}
}

func TestPackedSymlink(t *testing.T) {
	t.Parallel()
	for _, m := range oldMembers([]byte("target")) {
		data := packedZip(t, m, packedMember{name: "target"})
		record := data[le.Uint32(data[len(data)-zipEndSize+16:]):] // the first of the central directory
		record[5] = hostUnix
		le.PutUint16(record[40:], unixSymlink)
		ix, _ := mustBuild(t, Zip, data)
		id, _ := ix.Lookup(0, m.name)
		if ix.Entry(id).Target != "target" {
			t.Errorf("%s: got %+v", m.name, ix.Entry(id))
		}
	}
}

func TestDamagedPackedMember(t *testing.T) {
	t.Parallel()
	for _, m := range smallMembers(t) {
		t.Run(m.name, func(t *testing.T) {
			wantCorrupt := func(data, content []byte, words ...string) {
				t.Helper()
				ix, in := mustBuild(t, Zip, packedZip(t, packedMember{m.name, m.method, m.flags, data, content}))
				_, err := extractAll(ix, in)
				wantError(t, err, ErrCorrupt, append(words, m.name)...)
			}
			for length := 1; length < len(m.data); length += 7 {
				wantCorrupt(m.data[:length], m.content, "truncated")
			}
			wantCorrupt(m.data[:len(m.data)-1], m.content, "truncated")
			wantCorrupt(flipped(m.data, len(m.data)/2), m.content)
			wantCorrupt(m.data, flipped(m.content, 0), "CRC")
			wantCorrupt(m.data, m.content[:len(m.content)-1], "past its stated size")
			wantCorrupt(m.data, slices.Concat(m.content, []byte("z")), "truncated")
		})
	}
}

func TestFailingInputOfPackedMember(t *testing.T) {
	t.Parallel()
	for _, m := range smallMembers(t) {
		ix, in := mustBuild(t, Zip, packedZip(t, m))
		in.failure = errInjected
		for in.failAt = 0; in.failAt < ix.chunks.plain[0].sourceEnd(); in.failAt += 5 {
			_, err := extractAll(ix, in)
			wantError(t, err, errInjected)
		}
	}
}

func TestVersion2MethodsStillDecode(t *testing.T) {
	t.Parallel()
	data, err := os.ReadFile("testdata/v2-methods.zip")
	check(t, err)
	encoded, err := os.ReadFile("testdata/v2-methods.index")
	check(t, err)
	ix, err := decode(encoded, len(data), Limits{})
	check(t, err)
	got := list(t, ix, inputOf(data))
	for _, name := range []string{"deflate64", "shrink", "implode0", "implode6"} {
		if got[name].content != strings.Repeat("word ", 40) {
			t.Errorf("%s: got %v", name, got[name])
		}
	}
}

func TestPackedMembersNeedVersion2(t *testing.T) {
	t.Parallel()
	for _, m := range smallMembers(t) {
		_, in := mustBuild(t, Zip, packedZip(t, m))
		version := le.Uint32(in.index[len(in.index)-footerSize+footerVersionAt:])
		if version != secondVersion {
			t.Errorf("%s: got version %d", m.name, version)
		}
	}
}

// fuzzMethod checks that the bytes a reader took give the same content alone, and that it needs the last of them.
func fuzzMethod(f *testing.F, method uint16, open func(source io.ByteReader, flags uint16, size int64) io.Reader) {
	for _, m := range smallMembers(f) {
		if m.method == method {
			f.Add(m.data, m.flags, uint16(len(m.content)))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte, flags, size uint16) {
		const limit = 1 << 20
		read := func(data []byte) (content []byte, taken int, err error) {
			source := bytes.NewReader(data)
			content, err = io.ReadAll(io.LimitReader(open(source, flags, int64(size)), limit))
			return content, len(data) - source.Len(), err
		}
		content, taken, err := read(data)
		if err != nil || taken == 0 || len(content) == limit {
			return
		}
		again, _, err := read(data[:taken])
		if err != nil || !bytes.Equal(again, content) {
			t.Fatalf("the content depends on what follows the data; the error is %v", err)
		}
		_, _, err = read(data[:taken-1])
		wantError(t, err, io.ErrUnexpectedEOF)
	})
}

func FuzzDeflate64(f *testing.F) {
	f.Add([]byte("\x63\x18\xfd\xff\x07\x00"), uint16(0), uint16(0)) // a zero, and the longest match
	fuzzMethod(f, zipDeflate64, func(source io.ByteReader, _ uint16, _ int64) io.Reader {
		return zipmethod.NewDeflate64(source)
	})
}

func FuzzImplode(f *testing.F) { fuzzMethod(f, zipImplode, zipmethod.NewImplode) }

func FuzzShrink(f *testing.F) {
	f.Add(shrunk(prose(seeded(4), 600), 320), uint16(0), uint16(600)) // clears its table often
	fuzzMethod(f, zipShrink, func(source io.ByteReader, _ uint16, size int64) io.Reader {
		return zipmethod.NewShrink(source, size)
	})
}
