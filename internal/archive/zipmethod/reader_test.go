package zipmethod

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
)

// The tests of the parent package compare whole members with 7-Zip, unzip and Hadoop, and fuzz these readers.

// field is a number and its width in bits.
type field [2]int

func packed(fields ...field) *bytes.Reader {
	var data []byte
	position := 0
	for _, f := range fields {
		for bit := range f[1] {
			if position%8 == 0 {
				data = append(data, 0)
			}
			data[position/8] |= byte(f[0]>>bit&1) << (position % 8)
			position++
		}
	}
	return bytes.NewReader(data)
}

func shrunk(codes ...int) io.Reader {
	var fields []field
	width := minWidth
	for i, code := range codes {
		fields = append(fields, field{code, width})
		if code == widenCodes && codes[i-1] == escape {
			width++
		}
	}
	return NewShrink(packed(fields...), 100)
}

func TestMalformedData(t *testing.T) {
	deflated := func(fields ...field) io.Reader { return NewDeflate64(packed(append(fields, field{0, 32})...)) }
	// dynamic starts a block in which the lengths 16, 17, 18 and 0 have codes of the given lengths.
	dynamic := func(a, b, c, d int, rest ...field) io.Reader {
		return deflated(append([]field{{5, 3}, {0, 14}, {a, 3}, {b, 3}, {c, 3}, {d, 3}}, rest...)...)
	}
	imploded := func(data string) io.Reader { return NewImplode(bytes.NewReader([]byte(data)), 0, 100) }
	fixed := field{3, 3}
	for name, tc := range map[string]struct {
		reader io.Reader
		want   error
	}{
		"block type":            {deflated(field{7, 3}), errBlockType},
		"stored length":         {deflated(field{1, 8}, field{1, 16}, field{1, 16}), errStoredLength},
		"match before the data": {deflated(fixed, field{0b1000000, 7}), errDistance},
		"symbol 286":            {deflated(fixed, field{0b01100011, 8}), errUnknownCode},
		"overfull tree":         {dynamic(1, 1, 1, 0), errTooManyCodes},
		"empty tree":            {dynamic(0, 0, 0, 0), errUnknownCode},
		"repeat of nothing":     {dynamic(1, 1, 0, 0), errRepeat},
		"run past the tree":     {dynamic(0, 0, 1, 1, field{0xffff, 16}), errRepeat},
		"no last block":         {NewDeflate64(packed(field{2, 3}, field{0, 7})), io.ErrUnexpectedEOF},
		"small implode tree":    {imploded("\x00\xf5"), errTreeSize},
		"large implode tree":    {imploded("\x04\xf5\xf5\xf5\xf5\x05"), errTreeSize},
		"overfull implode tree": {imploded("\x03\xf5\xf5\xf5\xf4"), errTooManyCodes},
		"sparse implode tree":   {imploded("\x03\xf5\xf5\xf5\xf6"), errIncompleteTree},
		"unknown command":       {shrunk('a', escape, 3), errCommand},
		"codes of 14 bits":      {shrunk(slices.Repeat([]int{escape, widenCodes}, 5)...), errCommand},
		"string before a byte":  {shrunk(257), errNoString},
		"string not yet made":   {shrunk('a', 258), errNoString},
		"freed string":          {shrunk('a', 'b', 'c', escape, freeLeaves, 258), errNoString},
		"its own prefix":        {shrunk('a', 'b', 257, escape, freeLeaves, 'c', 257), errNoString},
	} {
		_, err := io.ReadAll(tc.reader)
		if !errors.Is(err, tc.want) {
			t.Errorf("%s: got the error %v, want %v", name, err, tc.want)
		}
	}
}

func TestMemoryDoesNotGrowWithTheOutput(t *testing.T) {
	// A fixed block has a zero byte, and then 200 matches of the greatest length.
	match := []field{{0b10100011, 8}, {0xffff, 16}, {0, 5}}
	r := NewDeflate64(packed(slices.Concat([]field{{3, 3}, {0b00001100, 8}}, slices.Repeat(match, 200), []field{{0, 7}})...))
	n, err := io.Copy(io.Discard, r)
	if err != nil || n != 1+200*65538 {
		t.Fatalf("got %d bytes and the error %v", n, err)
	}
	held := cap(r.(*reader).out)
	if held > 512<<10 {
		t.Errorf("the reader holds %d bytes", held)
	}
}
