package startpack

import (
	"bytes"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
)

var update = flag.Bool("update", false, "write the golden file anew")

const version = "7:1000:1700000000000000000:0"

func byteAt(file uint32, offset int64) byte { return byte(int64(file) + offset%251 + offset>>16) }

func contentOf(ranges ...Range) (p []byte) {
	for _, r := range ranges {
		for i := range r.Length {
			p = append(p, byteAt(r.File, r.Offset+i))
		}
	}
	return p
}

func sample() *Header {
	return &Header{Version: version, Automatic: true,
		Files:  []File{{"bin/python", 3 * FrameSize}, {"lib/\xff.py", 10}},
		Ranges: []Range{{0, 8192, FrameSize - 5}, {1, 0, 10}, {0, 0, 4096}}}
}

func encode(t testing.TB, h *Header) []byte {
	t.Helper()
	var frames bytes.Buffer
	err := h.Pack(&frames, func(file uint32, p []byte, offset int64) error {
		copy(p, contentOf(Range{file, offset, int64(len(p))}))
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return slices.Concat(h.Encoded(), frames.Bytes())
}

func decode(t testing.TB, pack []byte) (*Header, []byte, error) {
	r := bytes.NewReader(pack)
	h, err := ReadHeader(r, version)
	if err != nil {
		return nil, nil, err
	}
	frames := make([][]byte, h.Frames())
	err = h.Unpack(t.Context(), r, 2, func(n int, content []byte) error {
		frames[n] = slices.Clone(content)
		return nil
	})
	return h, slices.Concat(frames...), err
}

func TestVersion1(t *testing.T) {
	const golden = "testdata/v1.pack"
	if *update {
		if err := os.WriteFile(golden, encode(t, sample()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	stored, err := os.ReadFile(golden)
	if err != nil {
		t.Fatal(err)
	}
	for _, pack := range [][]byte{stored, encode(t, sample())} {
		h, content, err := decode(t, pack)
		if err != nil {
			t.Fatal(err)
		}
		want := sample()
		if !h.Automatic || !reflect.DeepEqual(h.Files, want.Files) || !slices.Equal(h.Ranges, want.Ranges) || h.PackedSize() != int64(len(pack)) {
			t.Errorf("got the header %+v", h)
		}
		if !bytes.Equal(content, contentOf(want.Ranges...)) {
			t.Error("wrong content")
		}
		content[FrameSize]++
		if !h.Intact(0, content[:FrameSize]) || h.Intact(1, content[FrameSize:min(len(content), 2*FrameSize)]) {
			t.Error("only the second frame should be found damaged")
		}
	}
}

func TestRefusals(t *testing.T) {
	pack := encode(t, sample())
	if _, err := ReadHeader(bytes.NewReader(pack), "another"); !errors.Is(err, ErrStale) {
		t.Errorf("another archive: got %v", err)
	}
	pack[len(magic)]++
	if _, _, err := decode(t, pack); !errors.Is(err, ErrNewer) {
		t.Errorf("version 2: got %v", err)
	}
	for name, spoil := range map[string]func(*Header){
		"past the file's end": func(h *Header) { h.Ranges[1].Length++ },
		"no such file":        func(h *Header) { h.Ranges[1].File = 2 },
		"empty range":         func(h *Header) { h.Ranges[1].Length = 0 },
		"nothing":             func(h *Header) { h.Ranges = nil },
	} {
		h := sample()
		spoil(h)
		if _, _, err := decode(t, encode(t, h)); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestDamageNeverGivesWrongBytes(t *testing.T) {
	h := sample()
	h.Ranges[0].Length = 300
	pack, want := encode(t, h), contentOf(h.Ranges...)
	for at := range pack {
		if _, _, err := decode(t, pack[:at]); !errors.Is(err, ErrCorrupt) {
			t.Fatalf("cut at %d: got %v", at, err)
		}
		pack[at] ^= 1 << (at % 8)
		if got, content, err := decode(t, pack); err == nil && (!bytes.Equal(content, want) || !slices.Equal(got.Ranges, h.Ranges)) {
			t.Fatalf("a flipped bit at %d went unnoticed", at)
		}
		pack[at] ^= 1 << (at % 8)
	}
}

// TestTraceAndMap holds both to a set of pages.
func TestTraceAndMap(t *testing.T) {
	const size = 100*pageSize + 17
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 0))
		random := func() Range {
			offset := r.Int64N(size)
			return Range{r.Uint32N(3), offset, 1 + r.Int64N(min(size-offset, 6*pageSize))}
		}
		trace, limited := Trace{Limit: MaxBytes}, Trace{Limit: 20 * pageSize}
		pages := map[[2]int64]bool{}
		for range 60 {
			read := random()
			trace.Add(read, size)
			limited.Add(read, size)
			for at := read.Offset; at < read.Offset+read.Length; at = at - at%pageSize + pageSize {
				pages[[2]int64{int64(read.File), at / pageSize}] = true
			}
		}
		content, places := contentOf(trace.Ranges...), NewMap(trace.Ranges)
		if int64(len(content)) != trace.Bytes || (len(content)+pageSize-1)/pageSize > len(pages) {
			t.Fatalf("seed %d: %d bytes for %d pages", seed, len(content), len(pages))
		}
		if limited.Bytes > limited.Limit || limited.Dropped == 0 || !bytes.HasPrefix(content, contentOf(limited.Ranges...)) {
			t.Fatalf("seed %d: a limited trace should be the start of the whole: %+v", seed, limited)
		}
		for range 100 {
			read, covered := random(), true
			for page := read.Offset / pageSize; page*pageSize < read.Offset+read.Length; page++ {
				covered = covered && pages[[2]int64{int64(read.File), page}]
			}
			var got []byte
			for _, s := range places.Find(read) {
				got = append(got, content[s.At:][:s.Length]...)
			}
			if covered != (got != nil) || covered && !bytes.Equal(got, contentOf(read)) {
				t.Fatalf("seed %d: %+v, covered %v, gave %d bytes", seed, read, covered, len(got))
			}
		}
	}
}

// FuzzPack takes the table unpacked, so that its checksum does not shield the parser.
func FuzzPack(f *testing.F) {
	h := sample()
	h.Ranges[0].Length = 300
	pack := encode(f, h)
	f.Add(h.table(), pack[len(h.Encoded()):])
	f.Add([]byte{}, pack)
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, table, rest []byte) {
		if len(table) > 0 {
			rest = append(withPrefix(encoder.EncodeAll(table, nil)), rest...)
		}
		h, content, err := decode(t, rest)
		if err != nil {
			return
		}
		places := NewMap(h.Ranges)
		for _, r := range h.Ranges {
			if r.Offset < 0 || r.Length <= 0 || r.Length > h.Files[r.File].Size-r.Offset {
				t.Fatalf("%+v is outside its file", r)
			}
			for _, s := range places.Find(r) {
				_ = content[s.At : s.At+s.Length]
			}
		}
	})
}
