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
	c := &spanFinder{fetched: fetched}
	c.source = bufio.NewReaderSize(readerFunc(c.readSource), readSize)
	c.gzip = gzipReader{source: c.source, afterMember: c.noteEnd, beforeMember: c.noteMember, startMember: c.startMember}
	c.inflater.BetweenBlocks = c.noteBlock
	return c
}

func (c *spanFinder) readSource(p []byte) (int, error) {
	n, err := c.fetched.Read(p)
	c.consumed += int64(n)
	if err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a failure of the source
		c.failure = err
	}
	return n, err
}

func (c *spanFinder) sourceOffset() int64 { return c.consumed - int64(c.source.Buffered()) }

func (c *spanFinder) note(at spanStart, historyLength int) {
	if at.start < c.nextAt {
		return
	}
	traced := tracedWindow{readyAt: at.start + windowSize}
	if historyLength > 0 {
		used := new([windowSize]byte)
		c.inflater.Trace(used)
		traced.history = used[windowSize-historyLength:]
	}
	c.pending, c.windows = append(c.pending, at), append(c.windows, traced)
	c.nextAt = at.start + spanTarget
}

func (c *spanFinder) noteMember() {
	c.memberStart = c.produced
	c.note(spanStart{start: c.produced, sourceOffset: c.sourceOffset(), framing: framedGzipMember}, 0)
}

// noteEnd passes over an empty member that says so, since any number of those may follow each other.
func (c *spanFinder) noteEnd(trailer gzipTrailer) {
	if c.produced > c.memberStart || trailer != (gzipTrailer{}) && len(c.ends) < segmentSize {
		c.ends = append(c.ends, memberEnd{int(c.produced - c.segmentStart), trailer})
	}
}

func (c *spanFinder) noteBlock(history []byte, unread int, bit uint8) {
	at := spanStart{start: c.produced + int64(unread), sourceOffset: c.sourceOffset(), bit: bit, framing: framedGzipBlock}
	c.note(at, len(history))
}

func (c *spanFinder) startMember() io.Reader {
	c.inflater.Reset(c.source, nil, 0)
	return &c.inflater
}

func (c *spanFinder) Read(p []byte) (int, error) {
	n, err := c.gzip.Read(p)
	c.produced += int64(n)
	return n, err
}

// nextSegment makes the next segment of the stream.
func (c *spanFinder) nextSegment(buffer []byte) segment {
	c.segmentStart = c.produced
	b := readSegment(c, buffer)
	b.memberEnds, c.ends = c.ends, nil
	b.spanStarts, c.pending = c.pending, nil
	for len(c.windows) > 0 && (c.windows[0].readyAt <= c.produced || b.err != nil) {
		b.windows, c.windows = append(b.windows, c.windows[0].history), c.windows[1:]
	}
	if errors.Is(b.err, io.EOF) {
		b.err = c.finish()
	} else if b.err != nil {
		b.err = asCorrupt(b.err)
	}
	if b.err != nil && c.failure != nil {
		b.err = c.failure
	}
	return b
}

// finish looks at what follows the last member. Like gzip, it passes over zeros in silence.
func (c *spanFinder) finish() error {
	if c.sourceOffset() == 0 {
		head, _ := c.source.Peek(tarBlockSize) // a short file is described as well as it can be
		return corruptf("not a gzip file%s", describeContent(head))
	}
	for !c.trailingGarbage {
		padding, err := c.source.ReadByte()
		if err != nil {
			break
		}
		c.trailingGarbage = padding != 0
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
