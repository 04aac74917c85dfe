package zipmethod

import (
	"errors"
	"io"
	"math/bits"
	"slices"
)

const (
	minWidth, maxWidth = 9, 13
	tableSize          = 1 << maxWidth
	// The codes below escape are the bytes, and a command follows it.
	escape       = 256
	widenCodes   = 1
	freeLeaves   = 2
	noCode       = -1
	codesPerWord = 64
)

var (
	errCommand  = errors.New("a command is unknown, or makes the codes too wide")
	errNoString = errors.New("a code stands for no string")
)

// NewShrink reads method 1, which is LZW with a table that is cleared in part. The data ends with the string that reaches size.
func NewShrink(source io.ByteReader, size int64) io.Reader {
	d := &shrink{bits: bitReader{source: source}, width: minWidth, previous: noCode}
	for code := range escape + 1 {
		d.used.add(code)
		d.kept.add(code)
	}
	return &reader{decoder: d, bits: &d.bits, left: size}
}

// codeSet is searched by the word, or a run of commands to clear would take thousands of steps for each byte.
type codeSet [tableSize / codesPerWord]uint64

func (s *codeSet) add(code int)      { s[code/codesPerWord] |= 1 << (code % codesPerWord) }
func (s *codeSet) remove(code int)   { s[code/codesPerWord] &^= 1 << (code % codesPerWord) }
func (s *codeSet) has(code int) bool { return s[code/codesPerWord]&(1<<(code%codesPerWord)) != 0 }

type shrink struct {
	bits      bitReader
	width     int
	previous  int  // the last code that was decoded
	firstByte byte // of its string

	// A code stands for its prefix's string and one more byte.
	prefix   [tableSize]uint16
	suffix   [tableSize]byte
	children [tableSize]uint16
	used     codeSet
	kept     codeSet // the codes that outlast a clearing: the fixed ones, and those with children
	freeWord int     // no word of used before it has a free code
}

func (d *shrink) step(out []byte) ([]byte, error) {
	code := d.bits.take(d.width)
	if code == escape {
		return out, d.runCommand()
	}
	// The new string may be used at once, and then it ends with the byte that it starts with.
	added := d.addString()
	start := len(out)
	out, err := d.appendString(out, code)
	if err != nil {
		return nil, err
	}
	d.previous, d.firstByte = code, out[start]
	if added != noCode {
		d.suffix[added] = d.firstByte
	}
	return out, nil
}

func (d *shrink) runCommand() error {
	command := d.bits.take(d.width)
	switch {
	case command == widenCodes && d.width < maxWidth:
		d.width++
	case command == freeLeaves:
		d.clearLeaves()
	default:
		return errCommand
	}
	return nil
}

// addString gives the lowest free code, if there is one, to a string that continues the previous one.
func (d *shrink) addString() int {
	for d.freeWord < len(d.used) && ^d.used[d.freeWord] == 0 {
		d.freeWord++
	}
	if d.previous == noCode || d.freeWord == len(d.used) {
		return noCode
	}
	code := d.freeWord*codesPerWord + bits.TrailingZeros64(^d.used[d.freeWord])
	d.prefix[code], d.suffix[code] = uint16(d.previous), d.firstByte
	d.used.add(code)
	d.kept.add(d.previous)
	d.children[d.previous]++
	return code
}

func (d *shrink) appendString(out []byte, code int) ([]byte, error) {
	start := len(out)
	for code > escape {
		// A clearing can free the prefix of the next string, and so lead to a loop.
		if !d.used.has(code) || len(out)-start == tableSize {
			return nil, errNoString
		}
		out = append(out, d.suffix[code])
		code = int(d.prefix[code])
	}
	out = append(out, byte(code))
	slices.Reverse(out[start:])
	return out, nil
}

func (d *shrink) clearLeaves() {
	kept := d.kept // a copy, since a code that loses its last child now stays until the next clearing
	for word := range d.used {
		for leaves := d.used[word] &^ kept[word]; leaves != 0; leaves &= leaves - 1 {
			d.free(word*codesPerWord + bits.TrailingZeros64(leaves))
		}
	}
	d.freeWord = 0
}

func (d *shrink) free(code int) {
	d.used.remove(code)
	prefix := int(d.prefix[code])
	d.children[prefix]--
	if prefix > escape && d.children[prefix] == 0 {
		d.kept.remove(prefix)
	}
}
