package archive

import (
	"archive/tar"
	"bytes"
	"strconv"
	"strings"
)

// Places within tar header blocks.
const (
	tarSizeAt     = 124
	tarTypeAt     = 156
	tarNumberSize = 12

	gnuSparseAt          = 386
	gnuSparseInHeader    = 4
	gnuSparseInExtension = 21
)

// region is a part of a file that the tar stores. The rest is holes.
type region struct{ offset, length int64 }

// dataRegions returns the regions of a member, whose header blocks are raw.
func dataRegions(h *tar.Header, raw []byte) ([]region, error) {
	major, minor := h.PAXRecords["GNU.sparse.major"], h.PAXRecords["GNU.sparse.minor"]
	list := h.PAXRecords["GNU.sparse.map"] // archive/tar also presents version 0.0 this way
	var numbers []int64
	switch {
	case h.Typeflag == tar.TypeGNUSparse:
		numbers = oldGNUSparseMap(fromMainHeader(raw))
	case major == "1" && minor == "0":
		numbers = leadingSparseMap(fromMainHeader(raw))
	case major == "0" && (minor == "0" || minor == "1"), major == "" && minor == "" && list != "":
		numbers = decimals(strings.FieldsFunc(list, func(c rune) bool { return c == ',' }))
	case major != "" || minor != "":
		return nil, corruptf("unknown sparse format %.20q.%.20q", major, minor)
	default:
		return []region{{0, h.Size}}, nil
	}
	if numbers == nil || len(numbers)%2 != 0 {
		return nil, corruptf("bad sparse map")
	}
	regions := make([]region, 0, len(numbers)/2)
	var end int64
	for ; len(numbers) > 0; numbers = numbers[2:] {
		r := region{offset: numbers[0], length: numbers[1]}
		if r.offset < end || r.length < 0 || r.offset > h.Size || r.length > h.Size-r.offset {
			return nil, corruptf("bad sparse map")
		}
		regions = append(regions, r)
		end = r.offset + r.length
	}
	return regions, nil
}

// fromMainHeader drops the extended headers that precede a member's own. It
// returns at least one block, or nil.
func fromMainHeader(raw []byte) []byte {
	for len(raw) >= tarBlockSize {
		if kind := raw[tarTypeAt]; kind != tar.TypeXHeader && kind != tar.TypeGNULongName && kind != tar.TypeGNULongLink {
			return raw
		}
		size := tarNumber(raw[tarSizeAt:])
		if size < 0 || size > int64(len(raw)) {
			break
		}
		raw = raw[min(tarBlockSize+size+tarPadding(size), int64(len(raw))):]
	}
	return nil
}

// oldGNUSparseMap reads the pairs in a header and in the extension blocks after it.
func oldGNUSparseMap(blocks []byte) []int64 {
	if blocks == nil {
		return nil
	}
	numbers := []int64{}
	at, pairs := gnuSparseAt, gnuSparseInHeader
	for ; len(blocks) >= tarBlockSize; blocks = blocks[tarBlockSize:] {
		for ; pairs > 0 && blocks[at] != 0; pairs, at = pairs-1, at+2*tarNumberSize {
			numbers = append(numbers, tarNumber(blocks[at:]), tarNumber(blocks[at+tarNumberSize:]))
		}
		at, pairs = 0, gnuSparseInExtension
	}
	return numbers
}

// leadingSparseMap reads the map of pax version 1.0: lines after the header, the first a count of pairs.
func leadingSparseMap(blocks []byte) []int64 {
	if blocks == nil {
		return nil
	}
	lines := strings.Split(string(blocks[tarBlockSize:]), "\n")
	pairs, err := strconv.Atoi(lines[0])
	if err != nil || pairs < 0 || pairs > (len(lines)-1)/2 {
		return nil
	}
	return decimals(lines[1:][:2*pairs])
}

// decimals returns nil if a word is not a number.
func decimals(words []string) []int64 {
	numbers := make([]int64, len(words))
	for i, word := range words {
		var err error
		if numbers[i], err = strconv.ParseInt(word, 10, 64); err != nil {
			return nil
		}
	}
	return numbers
}

// tarNumber reads a field in octal or base 256. It is negative if the field is bad.
func tarNumber(field []byte) int64 {
	field = field[:tarNumberSize]
	if field[0] == 0x80 {
		var n int64
		for _, digit := range field[1:] {
			if n > maxOffset>>8 {
				return -1
			}
			n = n<<8 | int64(digit)
		}
		return n
	}
	digits, _, _ := bytes.Cut(bytes.Trim(field, " \x00"), []byte{0})
	n, err := strconv.ParseInt("0"+string(digits), 8, 64)
	if err != nil {
		return -1
	}
	return n
}
