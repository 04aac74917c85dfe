package archive

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/yarnfs/yarnfs/internal/archive/inflate"
)

// spanStart is a place where inflating can start.
type spanStart struct {
	start        int64 // in the stream
	sourceOffset int64
	bit          uint8
	framing      framing
}

// tracedWindow is the window of a spanStart, with zeros for the bytes that are not needed.
type tracedWindow struct {
	history []byte
	readyAt int64 // in the stream
}

// spanFinder inflates a whole gzip file, and notes a spanStart about every spanTarget bytes.
type spanFinder struct {
	fetched  *pipe
	consumed int64 // bytes taken from fetched
	failure  error // of fetched

	source   *bufio.Reader
	gzip     gzipReader
	inflater inflate.Reader
	produced int64

	// ends are those of the segment that began at segmentStart.
	ends                      []memberEnd
	segmentStart, memberStart int64

	nextAt  int64
	pending []spanStart
	// windows are those not yet passed on. The inflater copies into each the bytes that later data refers to.
	windows []tracedWindow

	// trailingGarbage may be read once the stream has ended.
	trailingGarbage bool
}

type readerFunc func(p []byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func newSpanFinder(fetched *pipe) *spanFinder {
	f := &spanFinder{fetched: fetched}
	f.source = bufio.NewReaderSize(readerFunc(f.readSource), readSize)
	f.gzip = gzipReader{source: f.source, afterMember: f.noteEnd, beforeMember: f.noteMember, startMember: f.startMember}
	f.inflater.BetweenBlocks = f.noteBlock
	return f
}

func (f *spanFinder) readSource(p []byte) (int, error) {
	n, err := f.fetched.Read(p)
	f.consumed += int64(n)
	if err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a failure of the source
		f.failure = err
	}
	return n, err
}

func (f *spanFinder) sourceOffset() int64 { return f.consumed - int64(f.source.Buffered()) }

func (f *spanFinder) note(at spanStart, historyLength int) {
	if at.start < f.nextAt {
		return
	}
	traced := tracedWindow{readyAt: at.start + windowSize}
	if historyLength > 0 {
		used := new([windowSize]byte)
		f.inflater.Trace(used)
		traced.history = used[windowSize-historyLength:]
	}
	f.pending, f.windows = append(f.pending, at), append(f.windows, traced)
	f.nextAt = at.start + spanTarget
}

func (f *spanFinder) noteMember() {
	f.memberStart = f.produced
	f.note(spanStart{start: f.produced, sourceOffset: f.sourceOffset(), framing: framedGzipMember}, 0)
}

// noteEnd passes over an empty member that says so, since any number of those may follow each other.
func (f *spanFinder) noteEnd(trailer gzipTrailer) {
	if f.produced > f.memberStart || trailer != (gzipTrailer{}) && len(f.ends) < segmentSize {
		f.ends = append(f.ends, memberEnd{int(f.produced - f.segmentStart), trailer})
	}
}

func (f *spanFinder) noteBlock(history []byte, unread int, bit uint8) {
	at := spanStart{start: f.produced + int64(unread), sourceOffset: f.sourceOffset(), bit: bit, framing: framedGzipBlock}
	f.note(at, len(history))
}

func (f *spanFinder) startMember() io.Reader {
	f.inflater.Reset(f.source, nil, 0)
	return &f.inflater
}

func (f *spanFinder) Read(p []byte) (int, error) {
	n, err := f.gzip.Read(p)
	f.produced += int64(n)
	return n, err
}

// nextSegment makes the next segment of the stream.
func (f *spanFinder) nextSegment(buffer []byte) segment {
	f.segmentStart = f.produced
	s := readSegment(f, buffer)
	s.memberEnds, f.ends = f.ends, nil
	s.spanStarts, f.pending = f.pending, nil
	for len(f.windows) > 0 && (f.windows[0].readyAt <= f.produced || s.err != nil) {
		s.windows, f.windows = append(s.windows, f.windows[0].history), f.windows[1:]
	}
	if errors.Is(s.err, io.EOF) {
		s.err = f.finish()
	} else if s.err != nil {
		s.err = asCorrupt(s.err)
	}
	if s.err != nil && f.failure != nil {
		s.err = f.failure
	}
	return s
}

// finish looks at what follows the last member. Like gzip, it passes over zeros in silence.
func (f *spanFinder) finish() error {
	if f.sourceOffset() == 0 {
		head, _ := f.source.Peek(tarBlockSize) // a short file is described as well as it can be
		return corruptf("not a gzip file%s", describeContent(head))
	}
	for !f.trailingGarbage {
		padding, err := f.source.ReadByte()
		if err != nil {
			break
		}
		f.trailingGarbage = padding != 0
	}
	return io.EOF
}

// describeContent gives a hint for a file whose name and bytes disagree.
func describeContent(head []byte) string {
	const tarMagicAt = 257
	switch {
	case bytes.HasPrefix(head, []byte(gzipMagic)):
		return ": it is gzip data, which needs the suffix .tar.gz or .tgz"
	case bytes.HasPrefix(head, []byte(zipLocalMagic)):
		return ": it is a zip, which needs the suffix .zip or .jar"
	case len(head) > tarMagicAt && bytes.HasPrefix(head[tarMagicAt:], []byte("ustar")):
		return ": it is an uncompressed tar, which needs the suffix .tar"
	}
	return ""
}
