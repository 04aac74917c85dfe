package inflate

import (
	"math/bits"
	"sync"
)

// An entry of a table says what the code at its index means:
//
//	bits 0-5    how many bits the symbol takes, with its extra ones
//	bits 8-11   how many of those are its code; for a subtable, the width of that
//	bits 12-15  the flags below; none means a length or a distance
//	bits 16-31  the literal, the base of the length or distance, or where the subtable starts
const (
	isLiteral  = 1 << 12
	isSubtable = 1 << 13
	isBlockEnd = 1 << 14
	isInvalid  = 1 << 15

	maxCodeLength = 15
	// Longer codes than these take a second look-up.
	literalBits  = 11
	distanceBits = 8
	lengthBits   = 7 // of the code that the other two are described in

	literalSymbols  = 288
	distanceSymbols = 32
	blockEnd        = 256
	tableSize       = 8192 // the first level, and a subtable for every pair of symbols
)

type table [tableSize]uint32

// codes decodes one block.
type codes struct{ literals, distances table }

func literalEntry(symbol int) uint32 {
	switch n := uint32(symbol - blockEnd - 1); {
	case symbol < blockEnd:
		return uint32(symbol)<<16 | isLiteral
	case symbol == blockEnd:
		return isBlockEnd
	case n < 8:
		return (3 + n) << 16
	case n < 28:
		extra := n/4 - 1
		return (3+(4+n%4)<<extra)<<16 | extra
	case n == 28:
		return 258 << 16
	}
	return isInvalid
}

func distanceEntry(symbol int) uint32 {
	switch n := uint32(symbol); {
	case n < 4:
		return (1 + n) << 16
	case n < 30:
		extra := n/2 - 1
		return (1+(2+n%2)<<extra)<<16 | extra
	}
	return isInvalid
}

var literalEntries, distanceEntries = entriesOf(literalEntry), entriesOf(distanceEntry)

func entriesOf(meaning func(symbol int) uint32) *[literalSymbols]uint32 {
	var entries [literalSymbols]uint32
	for symbol := range entries {
		entries[symbol] = meaning(symbol)
	}
	return &entries
}

// build fills t with the canonical code of these lengths. Like zlib, it takes an incomplete code
// only if that has no symbol, or one of one bit.
func (t *table) build(lengths []uint8, rootBits uint32, meanings *[literalSymbols]uint32) bool {
	var counts, ends [maxCodeLength + 1]uint32
	for _, n := range lengths {
		counts[n&maxCodeLength]++
	}
	var longest, used uint32
	for n := uint32(1); n <= maxCodeLength; n++ {
		if counts[n] > 0 {
			longest = n
		}
		used = used<<1 + counts[n]
		ends[n] = ends[n-1] + counts[n-1]
	}
	if complete := uint32(1 << maxCodeLength); used > complete || used < complete && longest > 1 {
		return false
	}
	var byLength [literalSymbols]uint32
	for symbol, n := range lengths {
		byLength[ends[n&maxCodeLength]] = meanings[symbol]
		ends[n&maxCodeLength]++
	}

	// The table for codes of n bits is that for shorter ones twice over, with the new codes added.
	var code uint16 // at the top, since codes arrive high bit first
	t[0] = isInvalid
	for n := uint32(1); n <= rootBits; n++ {
		copy(t[1<<(n-1):], t[:1<<(n-1)])
		for _, meaning := range byLength[ends[n-1]:ends[n]] {
			t[bits.Reverse16(code)] = meaning + n<<8 + n
			code += 1 << (16 - n)
		}
	}
	free, subBits := uint32(1)<<rootBits, longest-rootBits
	for n := rootBits + 1; n <= longest; n++ {
		for _, meaning := range byLength[ends[n-1]:ends[n]] {
			index, rest := uint32(bits.Reverse16(code)), n-rootBits
			root := &t[index&(1<<rootBits-1)]
			if *root&isSubtable == 0 {
				*root = free<<16 | isSubtable | subBits<<8 | rootBits
				free += 1 << subBits
			}
			for level, i := t[*root>>16:][:1<<subBits], index>>rootBits; int(i) < len(level); i += 1 << rest {
				level[i] = meaning + rest<<8 + rest
			}
			code += 1 << (16 - n)
		}
	}
	return true
}

var fixedCodes = sync.OnceValue(func() *codes {
	var lengths [literalSymbols + distanceSymbols]uint8
	for i := range lengths {
		switch {
		case i >= literalSymbols:
			lengths[i] = 5
		case i >= 144 && i < 256:
			lengths[i] = 9
		case i >= 256 && i < 280:
			lengths[i] = 7
		default:
			lengths[i] = 8
		}
	}
	c := new(codes)
	c.build(lengths[:literalSymbols], lengths[literalSymbols:])
	return c
})

func (c *codes) build(literals, distances []uint8) bool {
	return c.literals.build(literals, literalBits, literalEntries) && c.distances.build(distances, distanceBits, distanceEntries)
}

var lengthOrder = [...]uint8{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}

// readCodes reads a dynamic block's description of its codes.
func (r *Reader) readCodes() error {
	literals, distances, described := 257+r.take(5), 1+r.take(5), 4+r.take(4)
	var lengthCode [len(lengthOrder)]uint8
	for _, symbol := range lengthOrder[:described] {
		lengthCode[symbol] = uint8(r.take(3))
	}
	t := &r.dynamic.distances // free until the lengths are known
	if literals > 286 || distances > 30 || !t.build(lengthCode[:], lengthBits, literalEntries) {
		return errCodeLengths
	}
	var space [literalSymbols + distanceSymbols]uint8
	lengths := space[:0]
	for len(lengths) < literals+distances {
		r.refill()
		entry := t[r.bits&(1<<lengthBits-1)]
		r.take(uint(entry & 63))
		length, repeat := uint8(entry>>16), 1
		switch {
		case entry&isInvalid != 0, length == 16 && len(lengths) == 0:
			return errCodeLengths
		case length == 16:
			length, repeat = lengths[len(lengths)-1], 3+r.take(2)
		case length == 17:
			length, repeat = 0, 3+r.take(3)
		case length == 18:
			length, repeat = 0, 11+r.take(7)
		}
		if len(lengths)+repeat > literals+distances {
			return errCodeLengths
		}
		for range repeat {
			lengths = append(lengths, length)
		}
	}
	if lengths[blockEnd] == 0 || !r.dynamic.build(lengths[:literals], lengths[literals:]) {
		return errCodeLengths
	}
	return nil
}
