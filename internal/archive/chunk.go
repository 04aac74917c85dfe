package archive

import (
	"iter"
	"sort"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

const (
	// rawChunkSize is the chunk of a source that can be entered anywhere.
	rawChunkSize = 1 << 20
	// spanTarget is the least output of one span of a gzip stream.
	spanTarget = 256 << 10
)

// Chunk is the unit of fetching: a gzip span, a zip member, or 1 MiB of a plain
// file, a tar or a large stored zip member. Every content byte is in exactly one.
type Chunk struct {
	// Size counts content bytes, and may be 0.
	Size int64
	// Part, SourceOffset and SourceLength are the range to fetch. The ranges of
	// neighbouring gzip spans share a few bytes.
	Part                       int
	SourceOffset, SourceLength int64
	// Sum is the wrapping sum of the IEEE CRC-32 of each of the chunk's pieces.
	Sum    uint32
	HasSum bool
}

// Piece is the part of one file, or of one extent of a sparse file, within one chunk.
type Piece struct {
	File           filetree.ID // an Inode
	Offset, Length int64
}

// framing says what lies at a chunk's source offset. Its values are part of the encoded index.
type framing uint8

const (
	framedRaw          framing = iota // the stream's own bytes
	framedZipStored                   // a local header, then the bytes
	framedZipDeflated                 // a local header, then a deflate stream
	framedGzipMember                  // a gzip header
	framedGzipBlock                   // a deflate block within a gzip member
	framedZipBzip2                    // a local header, then a bzip2 stream
	framedZipDeflate64                // a local header, then a Deflate64 stream
	framedZipShrunk                   // a local header, then a Shrink stream
	framedZipImploded                 // a local header, whose flags say which kind of Implode stream follows

	lastFraming = framedZipImploded
)

func (f framing) isZipMember() bool {
	return f == framedZipStored || f == framedZipDeflated || f >= framedZipBzip2
}

type chunk struct {
	start                      int64 // in the stream; the next chunk's start is the end
	size                       int64
	sourceOffset, sourceLength int64
	sum                        uint32
	part                       uint32
	framing                    framing
	bit                        uint8 // where in its first byte a framedGzipBlock starts
}

func (c chunk) hasSum() bool { return c.framing != framedRaw }

func (c chunk) sourceEnd() int64 { return c.sourceOffset + c.sourceLength }

// extent is a run of a file's bytes. It is never empty, and those of one file are adjacent.
type extent struct {
	start          int64 // in the stream
	offset, length int64 // in the file
	file           filetree.ID
}

// Chunks returns the number of chunks.
func (ix *Index) Chunks() int { return ix.chunks.len() }

// Chunk returns chunk n. Chunks are in source order.
func (ix *Index) Chunk(n int) Chunk {
	c := ix.chunks.at(n)
	return Chunk{
		Size:         c.size,
		Part:         int(c.part),
		SourceOffset: c.sourceOffset,
		SourceLength: c.sourceLength,
		Sum:          c.sum,
		HasSum:       c.hasSum(),
	}
}

// Pieces yields the pieces of chunk n in source order.
func (ix *Index) Pieces(n int) iter.Seq[Piece] {
	return func(yield func(Piece) bool) {
		for e := range ix.extentsIn(n) {
			if !yield(Piece{File: e.file, Offset: e.offset, Length: e.length}) {
				return
			}
		}
	}
}

// Covering returns the chunks [first, end) that hold a range of a file. They
// are none for a hole, an empty file or a range past the end.
func (ix *Index) Covering(file filetree.ID, offset, length int64) (first, end int) {
	r := ix.record(file)
	if r.inode != file {
		r = ix.record(r.inode)
	}
	if r.kind != filetree.Regular || offset < 0 || offset >= r.size || length <= 0 {
		return 0, 0
	}
	limit := offset + min(length, r.size-offset)
	nth := func(i int) extent { return ix.extents.at(int(r.first) + i) }
	from := sort.Search(int(r.count), func(i int) bool {
		e := nth(i)
		return e.offset+e.length > offset
	})
	to := sort.Search(int(r.count), func(i int) bool { return nth(i).offset >= limit })
	if from >= to {
		return 0, 0
	}
	head, tail := nth(from), nth(to-1)
	firstByte := head.start + max(offset-head.offset, 0)
	lastByte := tail.start + min(limit-tail.offset, tail.length) - 1
	return ix.chunkAt(firstByte), ix.chunkAt(lastByte) + 1
}

func (ix *Index) chunkAt(position int64) int {
	return sort.Search(ix.chunks.len(), func(n int) bool { return ix.chunkStart(n) > position }) - 1
}

func (ix *Index) chunkStart(n int) int64 {
	if n < ix.chunks.inBlocks() {
		return ix.chunks.column(n, startColumn)
	}
	return ix.chunks.plain[n-ix.chunks.inBlocks()].start
}

func (ix *Index) chunkEnd(n int) int64 {
	if n+1 < ix.chunks.len() {
		return ix.chunkStart(n + 1)
	}
	return ix.streamSize
}

// extentsIn yields the extents that reach into chunk n, clipped to it.
func (ix *Index) extentsIn(n int) iter.Seq[extent] {
	return func(yield func(extent) bool) {
		start, end := ix.chunkStart(n), ix.chunkEnd(n)
		first := sort.Search(ix.extents.len(), func(i int) bool {
			e := ix.extents.at(i)
			return e.start+e.length > start
		})
		for i := first; i < ix.extents.len(); i++ {
			e := ix.extents.at(i)
			if e.start >= end {
				return
			}
			before := max(start-e.start, 0)
			e.start += before
			e.offset += before
			e.length = min(e.length-before, end-e.start)
			if !yield(e) {
				return
			}
		}
	}
}

// appendRaw extends the stream with a range of the source, taken as it is.
func (ix *Index) appendRaw(part int, offset, length int64) {
	for done := int64(0); done < length; done += rawChunkSize {
		ix.chunks.plain = append(ix.chunks.plain, chunk{
			start:        ix.streamSize + done,
			sourceOffset: offset + done,
			sourceLength: min(rawChunkSize, length-done),
			part:         uint32(part),
		})
	}
	ix.streamSize += length
}
