package archive

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

var (
	packSamples   sync.Once
	packedSamples map[Format][]byte
)

// samples returns an archive of each format, with several chunks. All tests share the bytes.
func samples(t testing.TB) map[Format][]byte {
	packSamples.Do(func() {
		text := string(prose(seeded(1), 1_300_000))
		members := []member{symlink("link", "a.z"), file("a.z", text), file("b", "b")}
		plain := tarOf(t, members...)
		packedSamples = map[Format][]byte{Zip: zipOf(t, members...), Tar: plain, TarGzip: gzipOf(t, plain)}
	})
	return packedSamples
}

func TestARunOfChunksTakesOneRange(t *testing.T) {
	t.Parallel()
	for format, data := range samples(t) {
		ix, in := mustBuild(t, format, data)
		in.ranges.Store(0)
		_, err := extractAll(ix, in)
		check(t, err)
		if ix.Chunks() < 2 || in.ranges.Load() != 1 || in.open.Load() != 0 {
			t.Errorf("format %d: %d chunks took %d ranges", format, ix.Chunks(), in.ranges.Load())
		}
		for n := range ix.Chunks() {
			_, err := extract(ix, in, n, n+1)
			check(t, err)
		}
	}
}

func TestSourceFailuresAreNotCorruption(t *testing.T) {
	t.Parallel()
	wrapped := fmt.Errorf("connection closed: %w", io.EOF)
	for format, data := range samples(t) {
		ix, _ := mustBuild(t, format, data)
		for failure, want := range map[error]error{errInjected: errInjected, wrapped: wrapped, io.EOF: io.ErrUnexpectedEOF} {
			for _, at := range []int{0, 5, 32, 700, len(data) / 2} {
				in := &memoryInput{parts: [][]byte{data}, failure: failure, failAt: int64(at)}
				_, err := extractAll(ix, in)
				wantError(t, err, want)
				_, err = build(format, in, Options{}, nil)
				wantError(t, err, want)
			}
		}
	}
}

type discardSink struct{ failure error }

func (s discardSink) Write(int, filetree.ID, int64, []byte) error { return s.failure }
func (s discardSink) Done(int, uint32) error                      { return s.failure }

func TestExtractStops(t *testing.T) {
	t.Parallel()
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for format, data := range samples(t) {
		ix, in := mustBuild(t, format, data)
		wantError(t, ix.Extract(t.Context(), in, 0, 1, discardSink{io.ErrUnexpectedEOF}), io.ErrUnexpectedEOF)
		wantError(t, ix.Extract(cancelled, in, 0, 1, discardSink{}), context.Canceled)
	}
}

func TestDamagedWindowsAndSpans(t *testing.T) {
	t.Parallel()
	data := samples(t)[TarGzip]
	ix, in := mustBuild(t, TarGzip, data)
	for _, index := range [][]byte{nil, flipped(in.index, 0), flipped(in.index, int(ix.windows[1].length)/2)} {
		damaged := &memoryInput{parts: in.parts, index: index}
		sink, err := extract(ix, damaged, 1, 2)
		wantError(t, err, ErrWindow)
		if len(sink.files) > 0 {
			t.Error("bytes were written without a window")
		}
		_, err = extractAll(ix, damaged)
		check(t, err)
	}

	in.parts[0] = flipped(data, int(ix.Chunk(1).SourceOffset)+5000)
	_, err := extract(ix, in, 1, 2)
	wantError(t, err, ErrCorrupt, `"a.z"`)
}

func TestALargeZipMemberFailsLikeASmallOne(t *testing.T) {
	t.Parallel()
	content := strings.Repeat(string(prose(seeded(1), 20_000)), 2*minPipelined/20_000)
	data := zipOf(t, file("a.z", content))
	ix, in := mustBuild(t, Zip, data)
	if got := list(t, ix, in)["a.z"].content; got != content {
		t.Error("wrong bytes")
	}
	_, err := extractAll(ix, &memoryInput{parts: in.parts, failure: errInjected, failAt: int64(len(data) * 3 / 4)})
	wantError(t, err, errInjected)
	_, err = extractAll(ix, inputOf(flipped(data, len(data)*3/4)))
	wantError(t, err, ErrCorrupt, `"a.z"`)
	wantError(t, ix.Extract(t.Context(), in, 0, 1, discardSink{errInjected}), errInjected)
}

func TestFromFiles(t *testing.T) {
	t.Parallel()
	large := prose(seeded(1), 2*rawChunkSize+1)

	ix, err := FromFiles([]File{{Size: int64(len(large)), ModTime: archiveTime}}, Limits{})
	check(t, err)
	sink, err := extractAll(ix, inputOf(large))
	check(t, err)
	if top := ix.Entry(0); top.Kind != filetree.Regular || top.Links != 1 || !top.ModTime.Equal(archiveTime) ||
		ix.Chunks() != 3 || string(sink.content(0)) != string(large) {
		t.Errorf("got %+v in %d chunks", top, ix.Chunks())
	}
	for _, tc := range []struct{ offset, length, first, end int }{
		{0, 0, 0, 0}, {0, rawChunkSize, 0, 1}, {rawChunkSize - 1, 2, 0, 2}, {rawChunkSize, 1 << 30, 1, 3}, {len(large), 1, 0, 0},
	} {
		if first, end := ix.Covering(0, int64(tc.offset), int64(tc.length)); first != tc.first || end != tc.end {
			t.Errorf("%+v: got [%d, %d)", tc, first, end)
		}
	}

	ix, err = FromFiles([]File{
		{Dir: true}, {Path: "z", Size: 1}, {Path: "d", Dir: true, Size: 4096}, {Path: "d/large", Size: int64(len(large))}, {Path: "empty"},
	}, Limits{})
	check(t, err)
	got := list(t, ix, inputOf(nil, []byte("z"), nil, large, nil))
	if len(got) != 4 || got["z"].content != "z" || got["d/large"].content != string(large) || ix.Entry(0).Links != 3 {
		t.Errorf("got %v", got)
	}

	_, err = FromFiles([]File{{Size: 1 << 50}}, Limits{})
	wantError(t, err, ErrLimit)
	_, err = FromFiles([]File{{Dir: true}, {Path: strings.Repeat("n", 256)}}, Limits{})
	wantError(t, err, ErrLimit)
}

func TestFormatOf(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]Format{
		"a.ZIP": Zip, "a.jar": Zip, "a.tar": Tar, "a.Tar.Gz": TarGzip, "a.tgz": TarGzip,
		"a.gz": Plain, "a.tar.zst": Plain, "a.whl": Plain, "zip": Plain,
	} {
		if got := FormatOf(name); got != want {
			t.Errorf("%s: got %d, want %d", name, got, want)
		}
	}
}
