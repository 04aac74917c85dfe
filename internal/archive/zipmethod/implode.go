package zipmethod

import (
	"errors"
	"io"
)

const (
	// These are among a member's general purpose flags.
	largeWindow   = 1 << 1
	codedLiterals = 1 << 2

	matchSymbols = 64
)

var (
	errTreeSize       = errors.New("a tree has the wrong number of codes")
	errIncompleteTree = errors.New("a tree is incomplete")
)

// NewImplode reads method 6, given the member's general purpose flags. The data ends with the match that reaches size.
func NewImplode(source io.ByteReader, flags uint16, size int64) io.Reader {
	d := &implode{bits: bitReader{source: source}, lowBits: 6, minLength: 2}
	if flags&largeWindow != 0 {
		d.lowBits = 7
	}
	if flags&codedLiterals != 0 {
		d.literals, d.minLength = new(prefixCode), 3
	}
	return &reader{decoder: d, bits: &d.bits, left: size}
}

type implode struct {
	bits               bitReader
	lowBits            int // of a distance, which are not coded
	minLength          int
	hasTrees           bool
	literals           *prefixCode // nil if literals are plain bytes
	lengths, distances prefixCode
}

func (d *implode) step(out []byte) ([]byte, error) {
	if !d.hasTrees {
		d.hasTrees = true
		return out, d.readTrees()
	}
	isLiteral := d.bits.take(1) == 1
	switch {
	case !isLiteral:
		return d.decodeMatch(out), nil
	case d.literals != nil:
		return append(out, byte(d.bits.symbol(d.literals))), nil
	}
	return append(out, byte(d.bits.take(8))), nil
}

func (d *implode) readTrees() error {
	var err error
	if d.literals != nil {
		err = d.readTree(d.literals, 256)
	}
	if err == nil {
		err = d.readTree(&d.lengths, matchSymbols)
	}
	if err == nil {
		err = d.readTree(&d.distances, matchSymbols)
	}
	return err
}

func (d *implode) readTree(code *prefixCode, symbols int) error {
	lengths := make([]uint8, 0, symbols)
	for range 1 + d.bits.take(8) {
		length := uint8(1 + d.bits.take(4))
		for range 1 + d.bits.take(4) {
			lengths = append(lengths, length)
		}
	}
	if len(lengths) != symbols {
		return errTreeSize
	}
	code.inverted = 1
	err := code.build(lengths)
	if err == nil && !code.complete {
		return errIncompleteTree
	}
	return err
}

func (d *implode) decodeMatch(out []byte) []byte {
	distance := 1 + d.bits.take(d.lowBits)
	distance += d.bits.symbol(&d.distances) << d.lowBits
	length := d.bits.symbol(&d.lengths)
	if length == matchSymbols-1 {
		length += d.bits.take(8)
	}
	length += d.minLength
	// What lies before the data counts as zeros.
	for ; length > 0 && distance > len(out); length-- {
		out = append(out, 0)
	}
	return appendMatch(out, distance, length)
}
