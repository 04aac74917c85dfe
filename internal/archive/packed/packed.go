// Package packed keeps rows of integers in a fraction of their size, and reads any one in constant time.
// Neighbouring rows of an index are alike, so a block keeps each column's least value, and for each row only
// the bits by which it differs.
package packed

import (
	"encoding/binary"
	"math/bits"
)

const (
	// BlockRows is the number of rows in a Block.
	BlockRows = 256

	// A column's header has its least value, the offset of its bits in the block, and how many each row has.
	offsetAt, widthAt, headerSize = 8, 10, 11
	// A value is read by one load of a word, which may start up to 7 bits before it.
	wordSize, maxShifted = 8, 56
)

var le = binary.LittleEndian

// Block is a header for each column, then each column's bits, and then room for the last load.
type Block []byte

// Pack takes BlockRows rows end to end, of at most 30 columns.
func Pack(values []int64) Block {
	columns := len(values) / BlockRows
	headers := make([]byte, 0, 30*headerSize)
	size := columns * headerSize
	for column := range columns {
		least, width := measure(values[column:], columns)
		headers = le.AppendUint64(headers, uint64(least))
		headers = le.AppendUint16(headers, uint16(size))
		headers = append(headers, uint8(width))
		size += width * BlockRows / 8
	}
	b := make(Block, size+wordSize)
	copy(b, headers)
	for column := range columns {
		b.fill(column, values[column:], columns)
	}
	return b
}

func measure(values []int64, stride int) (least int64, width int) {
	least, most := values[0], values[0]
	for i := stride; i < len(values); i += stride {
		least, most = min(least, values[i]), max(most, values[i])
	}
	width = bits.Len64(uint64(most - least))
	if width > maxShifted {
		width = 64
	}
	return least, width
}

func (b Block) fill(column int, values []int64, stride int) {
	least, offset, width := b.header(column)
	if width == 0 {
		return
	}
	var word uint64
	var filled uint
	for i := 0; i < len(values); i += stride {
		value := uint64(values[i] - least)
		word |= value << filled
		filled += width
		if filled >= 64 {
			le.PutUint64(b[offset:], word)
			offset += wordSize
			filled -= 64
			word = value >> (width - filled)
		}
	}
}

func (b Block) header(column int) (least int64, offset, width uint) {
	h := b[column*headerSize:][:headerSize]
	return int64(le.Uint64(h)), uint(le.Uint16(h[offsetAt:])), uint(h[widthAt])
}

// At returns one value.
func (b Block) At(row, column int) int64 {
	least, offset, width := b.header(column)
	bit := uint(row) * width
	return least + int64(le.Uint64(b[offset+bit/8:])>>(bit%8)&(1<<width-1))
}
