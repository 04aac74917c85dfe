package inflate

import (
	"bufio"
	"bytes"
	"compress/flate"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"testing/iotest"

	peer "github.com/klauspost/compress/flate"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
)

// seeds is how many random cases a test takes: ten times as many in the long form.
func seeds(short uint64) uint64 {
	if soak.On() {
		return 10 * short
	}
	return short
}

// sample mixes what makes an encoder use each kind of block, long codes, and near and far matches.
//
//go:norace
func sample(rng *rand.Rand, size int) []byte {
	var data []byte
	for len(data) < size {
		n := 1 + rng.IntN(1<<rng.IntN(17))
		switch kind, distance := rng.IntN(4), 1+rng.IntN(1<<rng.IntN(16)); {
		case kind == 0 && distance <= len(data):
			for range n {
				data = append(data, data[len(data)-distance])
			}
		case kind == 1:
			for range n {
				data = append(data, byte(rng.Uint32()))
			}
		default:
			for range n {
				data = append(data, byte(rng.ExpFloat64()*8))
			}
		}
	}
	return data[:size]
}

func deflate(rng *rand.Rand, data []byte) []byte {
	var packed bytes.Buffer
	var w interface {
		io.WriteCloser
		Flush() error
	}
	if level := rng.IntN(12) - 2; rng.IntN(2) == 0 {
		w, _ = flate.NewWriter(&packed, level)
	} else {
		w, _ = peer.NewWriter(&packed, level)
	}
	for len(data) > 0 {
		n := min(len(data), 1+rng.IntN(1<<rng.IntN(20)))
		_, _ = w.Write(data[:n])
		data = data[n:]
		if rng.IntN(4) == 0 {
			_ = w.Flush()
		}
	}
	_ = w.Close()
	return packed.Bytes()
}

func open(source io.Reader, history []byte, skipBits uint8) (*Reader, *bufio.Reader) {
	buffered, r := bufio.NewReader(source), new(Reader)
	r.Reset(buffered, history, skipBits)
	return r, buffered
}

// portably runs test without the assembly, if there is any.
func portably(test func()) {
	defer func(was bool) { accelerated = was }(accelerated)
	accelerated = false
	test()
}

func TestTracedHistoryIsEnoughToResume(t *testing.T) {
	type start struct {
		in, out int
		bit     uint8
		history []byte
	}
	var whole, kept int
	for seed := range seeds(2) {
		rng := rand.New(rand.NewPCG(seed, 5))
		want := sample(rng, 600_000)
		packed := deflate(rng, want)
		var out bytes.Buffer
		var starts []start
		in, next := bytes.NewReader(packed), 0
		r, source := open(in, nil, 0)
		r.BetweenBlocks = func(history []byte, unread int, bit uint8) {
			if at := out.Len() + unread; at >= next {
				used := new([HistorySize]byte)
				r.Trace(used)
				starts = append(starts, start{len(packed) - in.Len() - source.Buffered(), at, bit, used[HistorySize-len(history):]})
				next = at + HistorySize
			}
		}
		if _, err := out.ReadFrom(r); err != nil || !bytes.Equal(out.Bytes(), want) {
			t.Fatalf("seed %d: wrong bytes, or %v", seed, err)
		}
		for _, s := range starts {
			r, _ := open(bytes.NewReader(packed[s.in:]), s.history, s.bit)
			got := make([]byte, min(len(want)-s.out, 2*HistorySize))
			if _, err := io.ReadFull(r, got); err != nil || !bytes.HasPrefix(want[s.out:], got) {
				t.Fatalf("seed %d, from byte %d: wrong bytes, or %v", seed, s.out, err)
			}
			whole, kept = whole+len(s.history), kept+len(s.history)-bytes.Count(s.history, []byte{0})
		}
	}
	if kept == 0 || kept > whole/2 {
		t.Errorf("%d bytes of %d were kept", kept, whole)
	}
}

func TestDecodesAndLeavesWhatFollows(t *testing.T) {
	for seed := range seeds(20) {
		rng := rand.New(rand.NewPCG(seed, 1))
		want := sample(rng, rng.IntN(1<<rng.IntN(21)))
		trailer := sample(rng, rng.IntN(3)*rng.IntN(3000))
		input := append(deflate(rng, want), trailer...)
		decode := func() {
			r, source := open(iotest.HalfReader(bytes.NewReader(input)), nil, 0)
			var got bytes.Buffer
			_, err := io.CopyBuffer(struct{ io.Writer }{&got}, r, make([]byte, 16+rng.IntN(1<<rng.IntN(20))))
			if rest, _ := io.ReadAll(source); err != nil || !bytes.Equal(got.Bytes(), want) || !bytes.Equal(rest, trailer) {
				t.Fatalf("seed %d: %v; %d bytes of %d, and %d left of %d", seed, err, got.Len(), len(want), len(rest), len(trailer))
			}
		}
		decode()
		portably(decode)
	}
}

// Each block is read from a source that ends with it, as a span's does.
func TestResumesAtEveryBlock(t *testing.T) {
	for seed := range seeds(2) {
		rng := rand.New(rand.NewPCG(seed, 2))
		want := sample(rng, 400_000)
		packed := deflate(rng, want)
		starts := []peer.InflateCheckpoint{{}}
		all := peer.NewReaderOpts(bytes.NewReader(packed), peer.WithEobCallback(func(at peer.InflateCheckpoint) { starts = append(starts, at) }))
		if _, err := io.Copy(io.Discard, all); err != nil {
			t.Fatal(err)
		}
		for i, from := range starts[:len(starts)-1] {
			to := starts[i+1]
			span := packed[from.CompressedOffset:min(to.CompressedOffset+1, int64(len(packed)))]
			r, _ := open(bytes.NewReader(span), want[:from.UncompressedOffset], from.BitOffset)
			got := make([]byte, to.UncompressedOffset-from.UncompressedOffset)
			if _, err := io.ReadFull(r, got); err != nil || !bytes.Equal(got, want[from.UncompressedOffset:to.UncompressedOffset]) {
				t.Fatalf("seed %d, block %d: wrong bytes, or %v", seed, i, err)
			}
		}
	}
}

func TestReportsTheBlocksThatAnotherDecoderFinds(t *testing.T) {
	type place struct {
		in, out int64
		bit     uint8
	}
	for seed := range seeds(2) {
		rng := rand.New(rand.NewPCG(seed, 4))
		data := sample(rng, 400_000)
		packed := deflate(rng, data)
		var want, got []place
		other := peer.NewReaderOpts(bytes.NewReader(packed), peer.WithEobCallback(func(at peer.InflateCheckpoint) {
			if !at.Final {
				want = append(want, place{at.CompressedOffset, at.UncompressedOffset, at.BitOffset})
			}
		}))
		_, _ = io.Copy(io.Discard, other)

		var out bytes.Buffer
		in := bytes.NewReader(packed)
		r, source := open(in, nil, 0)
		r.BetweenBlocks = func(history []byte, unread int, bit uint8) {
			end := out.Len() + unread
			got = append(got, place{int64(len(packed) - in.Len() - source.Buffered()), int64(end), bit})
			if !bytes.Equal(history, data[max(0, end-HistorySize):end]) {
				t.Fatalf("seed %d: wrong history at byte %d", seed, end)
			}
		}
		if _, err := out.ReadFrom(r); err != nil || len(want) == 0 || !slices.Equal(got, want) {
			t.Fatalf("seed %d: %v; blocks end at %v, want %v", seed, err, got, want)
		}
	}
}

func TestTruncationGivesAnErrorAndNoWrongByte(t *testing.T) {
	for seed := range seeds(4) {
		rng := rand.New(rand.NewPCG(seed, 3))
		want := sample(rng, 3000)
		packed := deflate(rng, want)
		for cut := seed % 7; cut < uint64(len(packed)); cut += 7 {
			r, _ := open(bytes.NewReader(packed[:cut]), nil, 0)
			if got, err := io.ReadAll(r); !errors.Is(err, io.ErrUnexpectedEOF) || !bytes.HasPrefix(want, got) {
				t.Fatalf("seed %d, cut at %d of %d: %d bytes, %v", seed, cut, len(packed), len(got), err)
			}
		}
	}
}

func TestSourceErrorIsPassedOn(t *testing.T) {
	broken := errors.New("broken")
	r, _ := open(iotest.ErrReader(broken), nil, 0)
	if _, err := io.ReadAll(r); !errors.Is(err, broken) {
		t.Fatal(err)
	}
}

// Whatever we accept, the standard library must decode alike. It also takes a few streams that zlib
// and we refuse.
func FuzzAgainstTheStandardLibrary(f *testing.F) {
	for seed := range uint64(24) {
		rng := rand.New(rand.NewPCG(seed, 4))
		f.Add(deflate(rng, sample(rng, 600)))
	}
	f.Fuzz(func(t *testing.T, packed []byte) {
		r, _ := open(bytes.NewReader(packed), nil, 0)
		got, err := io.ReadAll(r)
		portably(func() {
			r, _ := open(bytes.NewReader(packed), nil, 0)
			if same, sameErr := io.ReadAll(r); (err == nil) != (sameErr == nil) || err == nil && !bytes.Equal(got, same) {
				t.Fatalf("%d bytes and %v; the portable loop gives %d and %v", len(got), err, len(same), sameErr)
			}
		})
		want, wantErr := io.ReadAll(flate.NewReader(bytes.NewReader(packed)))
		switch {
		case err == nil && (wantErr != nil || !bytes.Equal(got, want)):
			t.Fatalf("%d bytes; the standard library gives %d and %v", len(got), len(want), wantErr)
		case err != nil && wantErr == nil && !errors.Is(err, errCodeLengths):
			t.Fatalf("%v; the standard library gives %d bytes", err, len(want))
		}
	})
}

// The input is this test's own executable, which is like the libraries that jobs wait for.
func BenchmarkInflate(b *testing.B) {
	data, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		b.Fatal(err)
	}
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.DefaultCompression)
	_, _ = w.Write(data)
	_ = w.Close()
	for name, reader := range map[string]func(*bufio.Reader) io.Reader{
		"yarnfs":    func(source *bufio.Reader) io.Reader { r, _ := open(source, nil, 0); return r },
		"klauspost": func(source *bufio.Reader) io.Reader { return peer.NewReader(source) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				r := reader(bufio.NewReaderSize(bytes.NewReader(packed.Bytes()), 128<<10))
				if _, err := io.ReadFull(r, data); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
