package zipmethod

import (
	"errors"
	"math/bits"
)

const (
	maxCodeLength = 16
	maxSymbols    = 288
	// shortLength is the longest code that one lookup decodes.
	shortLength = 9
)

var (
	errTooManyCodes = errors.New("a tree has more codes than their lengths allow")
	errUnknownCode  = errors.New("a code is not in its tree")
)

// prefixCode is a canonical Huffman code: shorter codes come first, and those of one length follow their symbols' order.
type prefixCode struct {
	// inverted is 1 if all bits are flipped, which turns a complete code into Implode's Shannon-Fano code.
	inverted int
	complete bool
	counts   [maxCodeLength + 1]int // by length
	symbols  [maxSymbols]uint16     // in the order of their codes
	short    [1 << shortLength]shortCode
}

type shortCode struct {
	symbol uint16
	length uint8 // 0 if no short code starts these bits
}

// build takes each symbol's code length, which is 0 for an unused symbol.
func (c *prefixCode) build(lengths []uint8) error {
	*c = prefixCode{inverted: c.inverted}
	for _, length := range lengths {
		c.counts[length]++
	}
	var nextCode, nextPlace [maxCodeLength + 1]int
	code, place := 0, 0
	for length := 1; length <= maxCodeLength; length++ {
		code *= 2
		nextCode[length], nextPlace[length] = code, place
		code += c.counts[length]
		place += c.counts[length]
	}
	if code > 1<<maxCodeLength {
		return errTooManyCodes
	}
	c.complete = code == 1<<maxCodeLength
	for symbol, length := range lengths {
		if length == 0 {
			continue
		}
		c.symbols[nextPlace[length]] = uint16(symbol)
		if length <= shortLength {
			c.addShort(nextCode[length], shortCode{uint16(symbol), length})
		}
		nextPlace[length]++
		nextCode[length]++
	}
	return nil
}

func (c *prefixCode) addShort(code int, entry shortCode) {
	if c.inverted == 1 {
		code = ^code
	}
	asRead := int(bits.Reverse16(uint16(code)) >> (16 - entry.length))
	for i := asRead; i < len(c.short); i += 1 << entry.length {
		c.short[i] = entry
	}
}

// symbol loads a byte only once the bits at hand have proved too few.
func (b *bitReader) symbol(c *prefixCode) int {
	for {
		entry := c.short[b.held%(1<<shortLength)]
		if entry.length > 0 && int(entry.length) <= b.count {
			b.drop(int(entry.length))
			return int(entry.symbol)
		}
		if b.count >= shortLength {
			return b.longSymbol(c)
		}
		b.loadByte()
	}
}

func (b *bitReader) longSymbol(c *prefixCode) int {
	rank, place := 0, 0 // rank is among the codes of the current length
	for _, count := range c.counts[1:] {
		rank = 2*rank + (b.take(1) ^ c.inverted)
		if rank < count {
			return int(c.symbols[place+rank])
		}
		rank -= count
		place += count
	}
	if b.err == nil {
		b.err = errUnknownCode
	}
	return 0
}
