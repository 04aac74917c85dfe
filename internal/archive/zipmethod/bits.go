package zipmethod

import "io"

// bitReader reads the low bits of each byte first. After a failure it gives zeros, so that one check serves many reads.
type bitReader struct {
	source io.ByteReader
	held   uint32
	count  int // of the bits held
	err    error
}

func (b *bitReader) loadByte() {
	var next byte
	if b.err == nil {
		next, b.err = b.source.ReadByte()
	}
	if b.err == io.EOF { //nolint:errorlint // a wrapped EOF is the source's own error, to pass on
		b.err = io.ErrUnexpectedEOF
	}
	b.held |= uint32(next) << b.count
	b.count += 8
}

// take reads a number of up to 16 bits.
func (b *bitReader) take(width int) int {
	for b.count < width {
		b.loadByte()
	}
	value := b.held & (1<<width - 1)
	b.drop(width)
	return int(value)
}

func (b *bitReader) drop(width int) {
	b.held >>= width
	b.count -= width
}

func (b *bitReader) skipToByte() { b.drop(b.count % 8) }
