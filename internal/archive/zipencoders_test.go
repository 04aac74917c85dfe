package archive

import (
	"bytes"
	"cmp"
	"math/bits"
	"slices"
)

// No tool at hand writes Shrink, Implode or Deflate64's long matches, so this file does. Its output
// is held against unzip and Hadoop.

type bitWriter struct {
	data  []byte
	count int
}

func (w *bitWriter) put(value, width int) {
	for bit := range width {
		if w.count%8 == 0 {
			w.data = append(w.data, 0)
		}
		w.data[w.count/8] |= byte(value>>bit&1) << (w.count % 8)
		w.count++
	}
}

// putCode writes the high bit first.
func (w *bitWriter) putCode(code, width int) {
	w.put(int(bits.Reverse16(uint16(code))>>(16-width)), width)
}

// longMatches returns Deflate64 data and its content: a stored block, and then matches at the limits.
func longMatches() (data, content []byte) {
	content = prose(seeded(9), 0xffff)
	var w bitWriter
	w.put(0, 8)
	w.put(len(content), 16)
	w.put(^len(content), 16)
	for _, b := range content {
		w.put(int(b), 8)
	}
	w.put(3, 3) // the last block, with the fixed codes
	for _, m := range []struct{ length, distance int }{{259, 32769}, {65538, 65536}, {3, 49152}, {65538, 49153}, {258, 65536}} {
		w.putCode(0b11000101, 8) // symbol 285
		w.put(m.length-3, 16)
		w.putCode(28+(m.distance-1)>>14, 5)
		w.put(m.distance-1, 14)
		for range m.length {
			content = append(content, content[len(content)-m.distance])
		}
	}
	w.put(0, 7)
	return w.data, content
}

// shrinker clears its table when that holds the given number of codes.
type shrinker struct {
	bitWriter
	width   int
	codes   map[shrinkString]int
	strings map[int]shrinkString
	free    []int
}

type shrinkString struct {
	prefix int
	suffix byte
}

func shrunk(content []byte, tableSize int) []byte {
	s := shrinker{width: 9, codes: map[shrinkString]int{}, strings: map[int]shrinkString{}}
	s.listFree(tableSize)
	current := int(content[0])
	for _, b := range content[1:] {
		longer := shrinkString{current, b}
		code, known := s.codes[longer]
		if known {
			current = code
			continue
		}
		s.emit(current)
		if len(s.free) == 0 {
			s.clearLeaves()
			s.listFree(tableSize)
		}
		s.codes[longer], s.strings[s.free[0]] = s.free[0], longer
		s.free = s.free[1:]
		current = int(b)
	}
	s.emit(current)
	return s.data
}

func (s *shrinker) emit(code int) {
	for code >= 1<<s.width {
		s.put(256, s.width)
		s.put(1, s.width)
		s.width++
	}
	s.put(code, s.width)
}

func (s *shrinker) clearLeaves() {
	s.put(256, s.width)
	s.put(2, s.width)
	parents := map[int]bool{}
	for _, str := range s.strings {
		parents[str.prefix] = true
	}
	for code, str := range s.strings {
		if !parents[code] {
			delete(s.strings, code)
			delete(s.codes, str)
		}
	}
}

func (s *shrinker) listFree(tableSize int) {
	for code := 257; code < tableSize; code++ {
		_, used := s.strings[code]
		if !used {
			s.free = append(s.free, code)
		}
	}
}

// shannonFano has a code and its length for each symbol.
type shannonFano struct{ codes, lengths []int }

// putTree makes and writes a complete tree, whose lengths run from 2 to 16 and are not in the symbols' order.
func (w *bitWriter) putTree(symbols int) shannonFano {
	lengths := []int{2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 16}
	for next := []int{1}; len(lengths) < symbols; next = append(next[1:], next[0]+1, next[0]+1) {
		if len(lengths)+len(next) == symbols {
			lengths = append(lengths, next...)
		}
	}
	slices.Reverse(lengths)

	var runs []int
	for i, length := range lengths {
		if i > 0 && length == lengths[i-1] && runs[len(runs)-1] < 0xf0 {
			runs[len(runs)-1] += 0x10
		} else {
			runs = append(runs, length-1)
		}
	}
	w.put(len(runs)-1, 8)
	for _, run := range runs {
		w.put(run, 8)
	}

	// This is the specification's way to the codes, which the decoder does not take.
	order := make([]int, symbols)
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(lengths[a], lengths[b]) })
	codes, code := make([]int, symbols), 0
	for _, symbol := range slices.Backward(order) {
		codes[symbol] = code >> (16 - lengths[symbol])
		code += 1 << (16 - lengths[symbol])
	}
	return shannonFano{codes, lengths}
}

func (w *bitWriter) putSymbol(tree shannonFano, symbol int) {
	w.putCode(tree.codes[symbol], tree.lengths[symbol])
}

const implodeLargeWindow, implodeCodedLiterals = 2, 4

func imploded(content []byte, flags uint16) []byte {
	var w bitWriter
	var literals shannonFano
	lowBits, minLength := 6, 2
	if flags&implodeLargeWindow != 0 {
		lowBits = 7
	}
	if flags&implodeCodedLiterals != 0 {
		literals, minLength = w.putTree(256), 3
	}
	lengths := w.putTree(64)
	distances := w.putTree(64)
	window := 64 << lowBits
	text := append(make([]byte, window), content...) // a match may start in the zeros before the content
	for at := window; at < len(text); {
		distance, length := findMatch(text, at, window, minLength+63+255)
		if length < minLength {
			w.put(1, 1)
			if literals.codes != nil {
				w.putSymbol(literals, int(text[at]))
			} else {
				w.put(int(text[at]), 8)
			}
			at++
			continue
		}
		w.put(0, 1)
		w.put(distance-1, lowBits)
		w.putSymbol(distances, (distance-1)>>lowBits)
		w.putSymbol(lengths, min(length-minLength, 63))
		if length-minLength >= 63 {
			w.put(length-minLength-63, 8)
		}
		at += length
	}
	return w.data
}

// findMatch takes the furthest place where the next two bytes occur.
func findMatch(text []byte, at, window, maxLength int) (distance, length int) {
	found := bytes.Index(text[at-window:at], text[at:min(at+2, len(text))])
	if found < 0 {
		return 0, 0
	}
	distance = window - found
	for length < maxLength && at+length < len(text) && text[at+length] == text[at+length-distance] {
		length++
	}
	return distance, length
}
