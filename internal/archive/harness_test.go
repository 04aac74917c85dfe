package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"go.uber.org/goleak"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testVersion = "inode 16386, 1700000000000 ms"

var (
	archiveTime = time.Unix(1_700_000_000, 0)
	errInjected = errors.New("injected failure")
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, class error, words ...string) {
	t.Helper()
	if !errors.Is(err, class) || (!errors.Is(class, ErrCorrupt) && errors.Is(err, ErrCorrupt)) {
		t.Fatalf("got the error %v, want %v", err, class)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("the error %q does not mention %q", err, word)
		}
	}
}

// memoryInput is a source in memory that counts what is asked of it.
type memoryInput struct {
	parts [][]byte
	index []byte
	// failure, if set, is met on reaching the byte failAt.
	failure error
	failAt  int64

	ranges, open, fetched atomic.Int64
}

func inputOf(parts ...[]byte) *memoryInput { return &memoryInput{parts: parts} }

func (in *memoryInput) ReadRange(_ context.Context, part int, offset, length int64) (io.ReadCloser, error) {
	data := in.parts[part]
	if offset < 0 || length <= 0 || offset+length > int64(len(data)) {
		panic(fmt.Sprintf("%d bytes at %d are not within the source's %d", length, offset, len(data)))
	}
	in.ranges.Add(1)
	in.open.Add(1)
	var body io.Reader = bytes.NewReader(data[offset:][:length])
	if in.failure != nil && in.failAt < offset+length {
		body = io.MultiReader(io.LimitReader(body, in.failAt-offset), iotest.ErrReader(in.failure))
	}
	return &memoryRange{body, in}, nil
}

func (in *memoryInput) ReadIndex(_ context.Context, offset, length int64) ([]byte, error) {
	if offset+length > int64(len(in.index)) {
		return nil, errInjected
	}
	return in.index[offset:][:length], nil
}

type memoryRange struct {
	body io.Reader
	in   *memoryInput
}

func (r *memoryRange) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	r.in.fetched.Add(int64(n))
	return n, err
}

func (r *memoryRange) Close() error {
	r.in.open.Add(-1)
	return nil
}

// build indexes an archive, and leaves the encoded index in the input.
func build(f Format, in *memoryInput, opt Options, unpack Unpacker) (ix *Index, err error) {
	var encoded bytes.Buffer
	size := int64(len(in.parts[0]))
	opt.ModTime = archiveTime
	opt.Version, opt.Unpack, opt.Encoded = testVersion, unpack, &encoded
	if ix, err = f.Index(context.Background(), in, size, opt); err == nil && !f.NeedsPass() {
		err = ix.EncodeTable(&encoded, testVersion)
	}
	if in.open.Load() != 0 {
		panic("a range was left open")
	}
	in.index = encoded.Bytes()
	return ix, err
}

func mustBuild(t testing.TB, f Format, data []byte) (*Index, *memoryInput) {
	t.Helper()
	in := inputOf(data)
	ix, err := build(f, in, Options{}, nil)
	check(t, err)
	return ix, in
}

func decode(encoded []byte, sourceSize int, limits Limits) (*Index, error) {
	return Decode(bytes.NewReader(encoded), int64(len(encoded)), testVersion, int64(sourceSize), limits)
}

// memorySink assembles files, and holds Extract to the order that Sink promises.
type memorySink struct {
	ix    *Index
	next  int
	files map[filetree.ID][]byte
	sums  map[int]uint32
}

func extract(ix *Index, in IndexedInput, first, end int) (*memorySink, error) {
	sink := &memorySink{ix: ix, next: first, files: map[filetree.ID][]byte{}, sums: map[int]uint32{}}
	err := ix.Extract(context.Background(), in, first, end, sink)
	if err == nil && sink.next != end {
		panic("Extract left chunks out")
	}
	return sink, err
}

func (s *memorySink) content(file filetree.ID) []byte {
	e := s.ix.Entry(file)
	if s.files[e.Inode] == nil {
		s.files[e.Inode] = make([]byte, e.Size)
	}
	return s.files[e.Inode]
}

func (s *memorySink) Write(chunk int, file filetree.ID, offset int64, p []byte) error {
	if chunk != s.next || s.ix.Entry(file).Inode != file {
		panic("a write is out of order or not to an inode")
	}
	copy(s.content(file)[offset:][:len(p)], p)
	return nil
}

func (s *memorySink) Done(chunk int, sum uint32) error {
	var want uint32
	var size int64
	for piece := range s.ix.Pieces(chunk) {
		want += crc32.ChecksumIEEE(s.content(piece.File)[piece.Offset:][:piece.Length])
		size += piece.Length
	}
	if chunk != s.next || sum != want || size != s.ix.Chunk(chunk).Size {
		panic("a chunk is out of order or differs from its pieces")
	}
	s.sums[chunk] = sum
	s.next++
	return nil
}

func extractAll(ix *Index, in IndexedInput) (*memorySink, error) {
	sink, err := extract(ix, in, 0, ix.Chunks())
	if err != nil {
		return nil, err
	}
	for file := range ix.SplitMembers() {
		err = errors.Join(err, ix.CheckSplit(file, func(n int) uint32 { return sink.sums[n] }))
	}
	return sink, err
}

// item is what a job can see of one path.
type item struct {
	kind    filetree.Kind
	content string // or a link's target
	modTime int64
	// firstLink is the least path among the item's hard links.
	firstLink string
	links     uint32
}

func (i item) String() string {
	return fmt.Sprintf("{kind %d, %d bytes %.20q, time %d, %d links as %q}",
		i.kind, len(i.content), i.content, i.modTime, i.links, i.firstLink)
}

type listing map[string]item

// nameLinks fills in firstLink, given an inode number for each path.
func (l listing) nameLinks(inodes map[string]uint64) {
	least := map[uint64]string{}
	for path, inode := range inodes {
		if known, ok := least[inode]; !ok || path < known {
			least[inode] = path
		}
	}
	for path, it := range l {
		it.firstLink = least[inodes[path]]
		l[path] = it
	}
}

// list extracts everything below the top.
func list(t testing.TB, ix *Index, in IndexedInput) listing {
	t.Helper()
	checkShape(t, ix)
	sink, err := extractAll(ix, in)
	check(t, err)
	l, inodes := listing{}, map[string]uint64{}
	for id := filetree.ID(1); int(id) < ix.Len(); id++ {
		e := ix.Entry(id)
		it := item{kind: e.Kind, content: e.Target, modTime: e.ModTime.UnixNano(), links: e.Links}
		if e.Kind == filetree.Regular {
			it.content = string(sink.content(id))
		}
		l[ix.Path(id)], inodes[ix.Path(id)] = it, uint64(e.Inode)
	}
	l.nameLinks(inodes)
	return l
}

// checkShape calls every accessor, and checks what must hold of any index.
func checkShape(t testing.TB, ix *Index) {
	t.Helper()
	subdirectories := make([]uint32, ix.Len())
	for id := filetree.ID(ix.Len() - 1); id > 0; id-- {
		e := ix.Entry(id)
		parent := ix.Entry(e.Parent)
		found, ok := ix.Lookup(e.Parent, e.Name)
		if !ok || found != id || id < parent.FirstChild || id >= parent.FirstChild+filetree.ID(parent.Children) {
			t.Fatalf("%q is not among its parent's children", ix.Path(id))
		}
		if e.Kind == filetree.Directory {
			subdirectories[e.Parent]++
			if e.Links != 2+subdirectories[id] {
				t.Fatalf("the directory %q has %d links", ix.Path(id), e.Links)
			}
		}
	}
	var size int64
	for n := range ix.Chunks() {
		for piece := range ix.Pieces(n) {
			size += piece.Length
			if first, end := ix.Covering(piece.File, piece.Offset, piece.Length); first != n || end != n+1 {
				t.Fatalf("chunks [%d, %d) cover %+v of chunk %d", first, end, piece, n)
			}
		}
	}
	if size != ix.Size() {
		t.Fatalf("the pieces have %d bytes, the index %d", size, ix.Size())
	}
}

func sameListing(t testing.TB, got, want listing) {
	t.Helper()
	for path, it := range want {
		if have, ok := got[path]; !ok || have != it {
			t.Fatalf("%q: got %v (present: %v), want %v", path, have, ok, it)
		}
	}
	for path := range got {
		if _, ok := want[path]; !ok {
			t.Fatalf("%q should not exist", path)
		}
	}
}

// checkRanges reads random ranges from no more than the chunks that cover them.
func checkRanges(t testing.TB, random *rand.Rand, ix *Index, in IndexedInput, want listing) {
	t.Helper()
	var files []filetree.ID
	for id := range filetree.ID(ix.Len()) {
		if e := ix.Entry(id); e.Kind == filetree.Regular && e.Size > 0 {
			files = append(files, slices.Repeat([]filetree.ID{id}, 1+int(e.Size>>16))...)
		}
	}
	for range min(8, len(files)) {
		id := files[random.IntN(len(files))]
		content := want[ix.Path(id)].content
		offset := random.IntN(len(content))
		length := 1 + random.IntN(min(len(content)-offset, 1<<random.IntN(20)))
		first, end := ix.Covering(id, int64(offset), int64(length))
		sink, err := extract(ix, in, first, end)
		check(t, err)
		if string(sink.content(id)[offset:][:length]) != content[offset:][:length] {
			t.Fatalf("%q differs in %d bytes at %d", ix.Path(id), length, offset)
		}
	}
}

// prose returns bytes that compress about threefold, with matches that reach across blocks.
//
//go:norace
func prose(random *rand.Rand, size int) []byte {
	data := make([]byte, 0, size+64)
	for len(data) < size {
		if r := random.Uint32(); len(data) > 64 && r&1 == 0 {
			from := len(data) - 64 - int(r>>8)%min(len(data)-63, 32000)
			data = append(data, data[from:][:8+r>>1&55]...)
		} else {
			data = le.AppendUint64(data, random.Uint64()&0x3f3f3f3f3f3f3f3f)
		}
	}
	return data[:size]
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }
