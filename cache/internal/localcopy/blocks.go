package localcopy

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"slices"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// A chunk's checksum is too coarse for a read: a span has many files, and a zip member may have gigabytes.
// So each piece is cut into blocks, whose checksums are kept in memory. They are taken when the chunk is
// fetched, or else when it is read back whole and matches its own.

const (
	// A block ends at each multiple of blockBytes in its file, and at the end of its piece.
	blockBytes = 32 << 10
	// blockSumBytes of memory cover some 60 GiB of large files.
	blockSumBytes = 16 << 20
)

// castagnoli is about twice as fast as the checksum that archives have.
var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// chunkKey names a chunk of a copy without keeping the copy in memory.
type chunkKey struct {
	item  uint64
	epoch int64
	chunk int
}

func (c *Copy) keyOf(chunk int) chunkKey { return chunkKey{c.parent.Spec.ID, c.epoch, chunk} }

func blockCount(p archive.Piece) int {
	return int((p.Offset+p.Length-1)/blockBytes - p.Offset/blockBytes + 1)
}

// isOneBlock reports whether a chunk's own checksum, in the index, is that of its only block.
func isOneBlock(chunk archive.Chunk, first archive.Piece) bool {
	return chunk.HasSum && first.Length == chunk.Size && blockCount(first) == 1
}

// blockSummer takes the content of one chunk, in order.
type blockSummer struct {
	rest []archive.Piece
	sum  uint32 // of the unfinished block
	sums []uint32
}

func newBlockSummer(lay *Layout, chunk int) *blockSummer {
	return &blockSummer{rest: slices.Collect(lay.Pieces(chunk))}
}

// expects reports whether the next byte is at this place.
func (s *blockSummer) expects(file filetree.ID, offset int64) bool {
	return s != nil && len(s.rest) > 0 && s.rest[0].File == file && s.rest[0].Offset == offset
}

func (s *blockSummer) add(p []byte) {
	for len(p) > 0 {
		piece := &s.rest[0]
		n := min(int64(len(p)), piece.Length, blockBytes-piece.Offset%blockBytes)
		s.sum = crc32.Update(s.sum, castagnoli, p[:n])
		p = p[n:]
		piece.Offset += n
		piece.Length -= n
		if piece.Length == 0 || piece.Offset%blockBytes == 0 {
			s.sums = append(s.sums, s.sum)
			s.sum = 0
		}
		if piece.Length == 0 {
			s.rest = s.rest[1:]
		}
	}
}

var errMismatch = disk.Fault(errors.New("its bytes on disk do not match their checksum"))

// blockSums returns those of a chunk that is present. It gives a fault if it finds the chunk damaged.
func (c *Copy) blockSums(ctx context.Context, lay *Layout, chunk int) ([]uint32, error) {
	known := c.parent.blockSums
	if sums, found := known.Get(c.keyOf(chunk)); found {
		return sums, nil
	}
	return volume.Read(ctx, c.Space.Volume, func(context.Context) ([]uint32, error) {
		summing := &c.summing[chunk%len(c.summing)] // the kernel asks for several parts of a chunk at once
		summing.Lock()
		defer summing.Unlock()
		if sums, found := known.Get(c.keyOf(chunk)); found {
			return sums, nil
		}
		want, err := c.sums(lay, chunks.One(chunk))
		if err != nil {
			return nil, err
		}
		reader := c.Folder.Reader(lay.Index, false)
		defer reader.Close()
		summer := newBlockSummer(lay, chunk)
		sum, _, err := sumChunk(reader, lay, chunk, summer.add)
		if err != nil || sum != want(chunk) {
			return nil, cmp.Or(err, errMismatch)
		}
		known.Put(c.keyOf(chunk), summer.sums)
		return summer.sums, nil
	})
}

// region is bytes of a file, from an offset on.
type region struct {
	offset int64
	bytes  []byte
}

func (r region) end() int64 { return r.offset + int64(len(r.bytes)) }

// part returns what the region has of a range.
func (r region) part(from, to int64) []byte {
	from, to = max(from, r.offset), min(to, r.end())
	if from >= to {
		return nil
	}
	return r.bytes[from-r.offset : to-r.offset]
}

// checkBlocks checks the blocks that reach into wanted, all of which lie in read. Whatever the disk has for
// a hole, it sets to zeros.
func (c *Copy) checkBlocks(ctx context.Context, lay *Layout, file filetree.ID, read, wanted region) error {
	run, checked := lay.Run(file, wanted.offset, int64(len(wanted.bytes))), read.offset
	for n := run.First; n < run.End; n++ {
		chunk, blocksBefore := lay.Chunk(n), 0
		for piece := range lay.Pieces(n) {
			first, end := blocksBefore, piece.Offset+piece.Length
			blocksBefore += blockCount(piece)
			if piece.File != file || end <= wanted.offset || piece.Offset >= wanted.end() {
				continue
			}
			sums, table := []uint32{chunk.Sum}, crc32.IEEETable
			if !isOneBlock(chunk, piece) {
				table = castagnoli
				var err error
				if sums, err = c.blockSums(ctx, lay, n); err != nil {
					return err
				}
			}
			clear(read.part(checked, piece.Offset))
			for at := max(piece.Offset, read.offset); at < min(end, read.end()); at = checked {
				checked = min(end, (at/blockBytes+1)*blockBytes)
				if crc32.Checksum(read.part(at, checked), table) != sums[first+int(at/blockBytes-piece.Offset/blockBytes)] {
					return errMismatch
				}
			}
		}
	}
	clear(read.part(checked, read.end()))
	return nil
}
