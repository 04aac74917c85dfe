package archive

import (
	"slices"
	"unsafe"

	"github.com/yarnfs/yarnfs/internal/archive/packed"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// maxPlainRows keeps the index of a usual environment plain, which is quickest to make and to read.
const maxPlainRows = 1 << 15

// row is a struct of integers.
type row[T any] interface {
	appendColumns(to []int64) []int64
	// unpack ignores its receiver.
	unpack(b packed.Block, i int) T
}

// rows is a list that takes about a fifth of its memory once it is packed. Until then all of it is in plain,
// where it may be changed.
type rows[T row[T]] struct {
	blocks []packed.Block
	plain  []T // those after the blocks
}

func (r *rows[T]) inBlocks() int { return len(r.blocks) * packed.BlockRows }

func (r *rows[T]) len() int { return r.inBlocks() + len(r.plain) }

func (r *rows[T]) at(i int) T {
	if i >= r.inBlocks() {
		return r.plain[i-r.inBlocks()]
	}
	var none T
	return none.unpack(r.blocks[i/packed.BlockRows], i%packed.BlockRows)
}

// column reads one value of a row below inBlocks, for a search that needs no more.
func (r *rows[T]) column(i, column int) int64 {
	return r.blocks[i/packed.BlockRows].At(i%packed.BlockRows, column)
}

// all yields the rows in order.
func (r *rows[T]) all(yield func(int, T) bool) {
	for i := range r.len() {
		if !yield(i, r.at(i)) {
			return
		}
	}
}

// add packs the list as it grows.
func (r *rows[T]) add(value T) {
	r.plain = append(r.plain, value)
	if len(r.plain) > maxPlainRows {
		r.plain = append(r.plain[:0], r.packBlocks()...)
	}
}

// pack is for a list that is complete.
func (r *rows[T]) pack() {
	if r.len() > maxPlainRows {
		r.plain = append([]T(nil), r.packBlocks()...)
	}
}

// packBlocks returns the rows that fill no block.
func (r *rows[T]) packBlocks() (rest []T) {
	r.blocks = slices.Grow(r.blocks, len(r.plain)/packed.BlockRows)
	var values []int64
	for rest = r.plain; len(rest) >= packed.BlockRows; rest = rest[packed.BlockRows:] {
		values = values[:0]
		for i := range packed.BlockRows {
			values = rest[i].appendColumns(values)
		}
		r.blocks = append(r.blocks, packed.Pack(values))
	}
	return rest
}

func (r *rows[T]) memory() int64 {
	bytes := sizeOf[T](cap(r.plain)) + sizeOf[packed.Block](cap(r.blocks))
	for _, b := range r.blocks {
		bytes += int64(len(b))
	}
	return bytes
}

// sizeOf returns the bytes of so many values.
func sizeOf[T any](count int) int64 {
	var value T
	return int64(count) * int64(unsafe.Sizeof(value))
}

// The columns that are searched by.
const (
	nameAtColumn, nameLengthColumn = 0, 1 // of a record
	startColumn                    = 0    // of a chunk
)

func (r record) appendColumns(to []int64) []int64 {
	var sparse int64
	if r.sparse {
		sparse = 1
	}
	return append(to, int64(r.nameAt), int64(r.nameLength), r.size, r.seconds, int64(r.nanos), int64(r.parent),
		int64(r.inode), int64(r.links), int64(r.first), int64(r.count), int64(r.kind), sparse)
}

func (record) unpack(b packed.Block, i int) record {
	return record{
		nameAt: uint32(b.At(i, nameAtColumn)), nameLength: uint8(b.At(i, nameLengthColumn)),
		size: b.At(i, 2), seconds: b.At(i, 3), nanos: uint32(b.At(i, 4)),
		parent: filetree.ID(b.At(i, 5)), inode: filetree.ID(b.At(i, 6)), links: uint32(b.At(i, 7)),
		first: uint32(b.At(i, 8)), count: uint32(b.At(i, 9)), kind: filetree.Kind(b.At(i, 10)), sparse: b.At(i, 11) != 0,
	}
}

func (e extent) appendColumns(to []int64) []int64 {
	return append(to, e.start, e.offset, e.length, int64(e.file))
}

func (extent) unpack(b packed.Block, i int) extent {
	return extent{start: b.At(i, 0), offset: b.At(i, 1), length: b.At(i, 2), file: filetree.ID(b.At(i, 3))}
}

func (c chunk) appendColumns(to []int64) []int64 {
	return append(to, c.start, c.size, c.sourceOffset, c.sourceLength, int64(c.sum), int64(c.part), int64(c.framing), int64(c.bit))
}

func (chunk) unpack(b packed.Block, i int) chunk {
	return chunk{
		start: b.At(i, startColumn), size: b.At(i, 1), sourceOffset: b.At(i, 2), sourceLength: b.At(i, 3),
		sum: uint32(b.At(i, 4)), part: uint32(b.At(i, 5)), framing: framing(b.At(i, 6)), bit: uint8(b.At(i, 7)),
	}
}

func (p pieceSum) appendColumns(to []int64) []int64 {
	return append(to, int64(p.chunk), int64(p.file), int64(p.crc))
}

func (pieceSum) unpack(b packed.Block, i int) pieceSum {
	return pieceSum{chunk: uint32(b.At(i, 0)), file: inodeID(b.At(i, 1)), crc: uint32(b.At(i, 2))}
}
