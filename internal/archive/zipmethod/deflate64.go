package zipmethod

import (
	"cmp"
	"errors"
	"io"
	"math"
	"slices"
	"sync"
)

const (
	endOfBlock = 256
	// longMatch stands for 258 bytes in deflate. Here 16 bits of length follow it.
	longMatch       = 285
	distanceSymbols = 32
)

var (
	errBlockType    = errors.New("a block is of an unknown type")
	errStoredLength = errors.New("a stored block's two lengths differ")
	errRepeat       = errors.New("a run of code lengths does not fit its tree")
	errDistance     = errors.New("a match starts before the data")
)

// NewDeflate64 reads method 9, which is deflate with longer matches and a window of 64 KiB.
func NewDeflate64(source io.ByteReader) io.Reader {
	d := &deflate64{bits: bitReader{source: source}}
	return &reader{decoder: d, bits: &d.bits, left: math.MaxInt64}
}

type deflate64 struct {
	bits    bitReader
	last    bool        // the current block is the last
	stored  int         // bytes left in a stored block
	codes   *blockCodes // nil outside a compressed block
	dynamic blockCodes
}

type blockCodes struct{ literals, distances prefixCode }

func (c *blockCodes) build(literals, distances []uint8) error {
	return cmp.Or(c.literals.build(literals), c.distances.build(distances))
}

func repeated(length uint8, count int) []uint8 { return slices.Repeat([]uint8{length}, count) }

var fixedCodes = sync.OnceValues(func() (*blockCodes, error) {
	literals := slices.Concat(repeated(8, 144), repeated(9, 112), repeated(7, 24), repeated(8, 8))
	codes := new(blockCodes)
	return codes, codes.build(literals, repeated(5, distanceSymbols))
})

func (d *deflate64) step(out []byte) ([]byte, error) {
	switch {
	case d.codes != nil:
		return d.decodeSymbol(out)
	case d.stored > 0:
		d.stored--
		return append(out, byte(d.bits.take(8))), nil
	case d.last:
		return nil, io.EOF
	}
	return out, d.startBlock()
}

func (d *deflate64) startBlock() (err error) {
	d.last = d.bits.take(1) == 1
	switch d.bits.take(2) {
	case 0:
		d.bits.skipToByte()
		d.stored = d.bits.take(16)
		if d.bits.take(16) != d.stored^0xffff {
			return errStoredLength
		}
		return nil
	case 1:
		d.codes, err = fixedCodes()
		return err
	case 2:
		d.codes = &d.dynamic
		return d.readCodes()
	}
	return errBlockType
}

var lengthOrder = [...]uint8{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}

func (d *deflate64) readCodes() error {
	literals := 257 + d.bits.take(5)
	distances := 1 + d.bits.take(5)
	var codeLengths [len(lengthOrder)]uint8
	for _, symbol := range lengthOrder[:4+d.bits.take(4)] {
		codeLengths[symbol] = uint8(d.bits.take(3))
	}
	var code prefixCode
	err := code.build(codeLengths[:])
	if err != nil {
		return err
	}
	lengths, err := d.readLengths(&code, literals+distances)
	if err != nil {
		return err
	}
	return d.dynamic.build(lengths[:literals], lengths[literals:])
}

func (d *deflate64) readLengths(code *prefixCode, count int) ([]uint8, error) {
	lengths := make([]uint8, 0, count)
	for len(lengths) < count {
		symbol := d.bits.symbol(code)
		length, run := uint8(0), 1
		switch {
		case symbol < 16:
			length = uint8(symbol)
		case symbol == 17:
			run = 3 + d.bits.take(3)
		case symbol == 18:
			run = 11 + d.bits.take(7)
		case len(lengths) == 0:
			return nil, errRepeat
		default:
			length, run = lengths[len(lengths)-1], 3+d.bits.take(2)
		}
		if len(lengths)+run > count {
			return nil, errRepeat
		}
		for range run {
			lengths = append(lengths, length)
		}
	}
	return lengths, nil
}

func (d *deflate64) decodeSymbol(out []byte) ([]byte, error) {
	symbol := d.bits.symbol(&d.codes.literals)
	length := 3
	switch {
	case symbol < endOfBlock:
		return append(out, byte(symbol)), nil
	case symbol == endOfBlock:
		d.codes = nil
		return out, nil
	case symbol < longMatch:
		length += d.readValue(symbol-endOfBlock-1, 4)
	case symbol == longMatch:
		length += d.bits.take(16)
	default:
		return nil, errUnknownCode
	}
	distance := 1 + d.readValue(d.bits.symbol(&d.codes.distances), 2)
	if distance > len(out) {
		return nil, errDistance
	}
	return appendMatch(out, distance, length), nil
}

// readValue completes a length or a distance. After two groups without extra bits, each group of symbols has one more.
func (d *deflate64) readValue(symbol, group int) int {
	if symbol < 2*group {
		return symbol
	}
	extra := symbol/group - 1
	return (group+symbol%group)<<extra + d.bits.take(extra)
}
