// Package inflate decodes raw deflate streams (RFC 1951), from their start or from any block.
//
// A cold job spends most of its start waiting for a few large libraries to be inflated, one after
// another. This decoder is two to four times as fast as klauspost/compress/flate, because it takes
// its input a word at a time, keeps its history in a straight buffer, and has its hot loop in
// assembly on amd64. Its callers check every byte against the archive's own checksum, or against one
// that was made while that was checked.
package inflate

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
)

const (
	// HistorySize is how far back a match can reach.
	HistorySize = 32 << 10
	// bufferSize is a power of two, so that masking an index spares its bounds check.
	bufferSize = 256 << 10
	// overshoot is more than one turn of the decoding loop can write.
	overshoot = 512
	// minInput is what the source is asked to have buffered: more than a block's longest header.
	minInput = 1024
	wordSize = 8
)

var (
	errBlockType    = errors.New("deflate: a block has the reserved type")
	errStoredLength = errors.New("deflate: a stored block's length does not match its complement")
	errCodeLengths  = errors.New("deflate: a block's code lengths are not valid")
	errSymbol       = errors.New("deflate: an unassigned code")
	errDistance     = errors.New("deflate: a match lies before the start of the output")
)

type state uint8

const (
	atHeader state = iota
	inStored
	inCodes
)

// Reader decodes little more than is read from it, and takes no byte from its source that lies past
// the end of the stream. The zero value is ready for Reset.
type Reader struct {
	// BetweenBlocks, if set, is called where Reset could start again. The source then stands at the
	// byte that holds the next bit, and history, which is not to be kept, ends with unread bytes
	// that Read has yet to return.
	BetweenBlocks func(history []byte, unread int, skipBits uint8)

	source *bufio.Reader
	// in is the source's buffer, or near its end a copy in tail that is padded with zeros.
	in   []byte
	real int // how much of in is the source's
	tail [2 * minInput]byte

	next  int    // in in
	bits  uint64 // above count, they repeat what lies at next
	count uint

	state  state
	final  bool
	stored int // bytes left of a stored block
	err    error

	// trace receives what matches take from before traceFrom, which is otherwise 0.
	trace     *[HistorySize]byte
	traceFrom int

	codes         *codes
	dynamic       codes
	read, written int
	buffer        [bufferSize + wordSize]byte
}

// Reset starts at a block that begins skipBits into the source's next byte, with history as the
// output that went before. The source must buffer at least 1 KiB.
func (r *Reader) Reset(source *bufio.Reader, history []byte, skipBits uint8) {
	r.source, r.in, r.real, r.next, r.bits, r.count = source, nil, 0, 0, 0, uint(skipBits&7)
	r.state, r.final, r.err = atHeader, false, nil
	r.trace, r.traceFrom = nil, 0
	r.written = copy(r.buffer[:], history[max(0, len(history)-HistorySize):])
	r.read = r.written
}

// Trace is for BetweenBlocks. It copies to used those bytes of the history that later matches refer
// to, each to its place, with the history's end at the end of used. Zeros may stand for the others
// when Reset starts here. It is done once HistorySize more bytes have been read, or all.
func (r *Reader) Trace(used *[HistorySize]byte) { r.trace, r.traceFrom = used, r.written }

func (r *Reader) Read(p []byte) (int, error) {
	for r.read == r.written && len(p) > 0 {
		if r.err != nil {
			return 0, r.err
		}
		if r.written >= r.traceFrom+HistorySize {
			r.trace, r.traceFrom = nil, 0
		}
		if r.written >= bufferSize-overshoot {
			r.traceFrom = max(0, r.traceFrom-(r.written-HistorySize))
			r.written = copy(r.buffer[:], r.buffer[r.written-HistorySize:r.written])
			r.read = r.written
		}
		r.err = r.step(min(r.written+len(p), bufferSize-overshoot))
	}
	n := copy(p, r.buffer[r.read:r.written])
	r.read += n
	return n, nil
}

// step makes some progress towards limit. Between steps the source stands at the byte that holds the
// next bit, and count is how many of its bits are used up.
func (r *Reader) step(limit int) error {
	if r.state == atHeader && r.final {
		_, _ = r.source.Discard(int(r.count+7) / 8) // it was buffered
		return io.EOF
	}
	sourceErr := r.borrow()
	var err error
	switch r.state {
	case atHeader:
		err = r.readHeader()
	case inStored:
		r.copyStored(limit)
	case inCodes:
		err = r.decode(limit)
	}
	used := r.next*8 - int(r.count)
	if used > r.real*8 { // what came of the padding means nothing
		r.written = r.read
		if sourceErr == nil || errors.Is(sourceErr, io.EOF) {
			return io.ErrUnexpectedEOF
		}
		return sourceErr
	}
	_, _ = r.source.Discard(used / 8)
	r.count = uint(used % 8)
	if err == nil && r.state == atHeader && !r.final && r.BetweenBlocks != nil {
		r.BetweenBlocks(r.buffer[max(0, r.written-HistorySize):r.written], r.written-r.read, uint8(r.count))
	}
	return err
}

// borrow points in at the source's buffer, and loads the bits that are left of its first byte.
func (r *Reader) borrow() error {
	_, err := r.source.Peek(minInput)
	r.in, _ = r.source.Peek(r.source.Buffered())
	if r.real = len(r.in); r.real < minInput {
		clear(r.tail[copy(r.tail[:], r.in):])
		r.in = r.tail[:]
	}
	skip := r.count
	r.next, r.bits, r.count = 0, 0, 0
	r.take(skip)
	return err
}

// refill tops the bits up to at least 56.
func (r *Reader) refill() {
	r.bits |= binary.LittleEndian.Uint64(r.in[r.next:]) << r.count
	r.next += int(63-r.count) >> 3
	r.count |= 56
}

func (r *Reader) take(n uint) int {
	r.refill()
	value := r.bits & (1<<n - 1)
	r.bits, r.count = r.bits>>n, r.count-n
	return int(value)
}

func (r *Reader) readHeader() error {
	r.final = r.take(1) == 1
	switch r.take(2) {
	case 0:
		r.take(r.count % 8)
		if r.stored = r.take(16); r.stored != r.take(16)^0xffff {
			return errStoredLength
		}
		r.state = inStored
		return nil
	case 1:
		r.codes, r.state = fixedCodes(), inCodes
		return nil
	case 2:
		r.codes, r.state = &r.dynamic, inCodes
		return r.readCodes()
	}
	return errBlockType
}

func (r *Reader) copyStored(limit int) {
	// Asking for one byte of an empty source shows the truncation.
	n := copy(r.buffer[r.written:limit], r.in[:min(r.stored, max(r.real, 1))])
	r.written, r.next, r.count = r.written+n, n, 0
	r.stored -= n
	if r.stored == 0 {
		r.state = atHeader
	}
}
