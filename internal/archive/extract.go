package archive

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

const (
	// A zip member cannot be split among cores, but one this large is written while it is inflated.
	minPipelined      = 2 << 20
	pipelinedSegments = 4
)

// Sink receives what Extract produces, in order.
type Sink interface {
	// Write takes bytes that are not yet checked. It must not keep p.
	Write(chunk int, file filetree.ID, offset int64, p []byte) error
	// Done follows each chunk, empty ones too, once its Sum, if any, has matched.
	Done(chunk int, sum uint32) error
}

// Extract streams the chunks [first, end) to out, in bounded memory and with
// one ReadRange for each run of chunks that are adjacent in the source.
func (ix *Index) Extract(ctx context.Context, in IndexedInput, first, end int, out Sink) error {
	if first < 0 || first > end || end > ix.chunks.len() {
		return fmt.Errorf("chunks [%d, %d) are not among the index's %d", first, end, ix.chunks.len())
	}
	for first < end {
		next := first + 1
		for next < end && ix.continuesRun(next) {
			next++
		}
		if err := ix.extractRun(ctx, in, first, next, out); err != nil {
			return err
		}
		first = next
	}
	return nil
}

func (ix *Index) continuesRun(n int) bool {
	before, c := ix.chunks.at(n-1), ix.chunks.at(n)
	gap := c.sourceOffset - before.sourceEnd()
	return ix.format.HasWindows() || (c.part == before.part && gap >= 0 && gap <= maxGap)
}

// extraction is the state of one run of chunks.
type extraction struct {
	ix     *Index
	cursor *cursor
	out    Sink

	gzip     *gzipReader // for a TarGzip only
	position int64       // of gzip, in the stream
}

func (ix *Index) extractRun(ctx context.Context, in IndexedInput, first, end int, out Sink) error {
	head := ix.chunks.at(first)
	awaitWindow := ix.startWindow(ctx, in, first)
	c, err := openCursor(ctx, in, int(head.part), head.sourceOffset, ix.chunks.at(end-1).sourceEnd())
	if err == nil {
		defer c.close()
		_, _ = c.Peek(1) // a source may send its request only now; a failure shows again at the next read
	}
	window, windowErr := awaitWindow()
	if windowErr != nil {
		return fmt.Errorf("%w for chunk %d: %w", ErrWindow, first, windowErr)
	}
	if err != nil {
		return err
	}

	x := extraction{ix: ix, cursor: c, out: out, position: head.start}
	if ix.format.HasWindows() {
		x.gzip = &gzipReader{source: c.Reader, startMember: func() io.Reader { return c.inflate(nil, 0) }}
	}
	if head.framing == framedGzipBlock {
		x.gzip.member = c.inflate(window, head.bit)
	}
	for n := first; n < end; n++ {
		if err := x.extractChunk(ctx, n); err != nil {
			return err
		}
	}
	return nil
}

func (x *extraction) extractChunk(ctx context.Context, n int) error {
	c := x.ix.chunks.at(n)
	var sum uint32
	var last filetree.ID
	for piece := range x.ix.extentsIn(n) {
		crc, err := x.copyPiece(ctx, n, piece)
		if err != nil {
			return x.inFile(piece.file, err)
		}
		sum += crc
		last = piece.file
	}
	if c.hasSum() && sum != c.sum {
		if x.gzip != nil {
			return corruptf("the gzip span at byte %d, which ends with %q, does not match its checksum in the index",
				c.sourceOffset, x.ix.Path(last))
		}
		return x.inFile(last, badCRC(sum, c.sum))
	}
	if err := x.out.Done(n, sum); err != nil {
		return fmt.Errorf("finish chunk %d: %w", n, err)
	}
	return nil
}

func (x *extraction) inFile(file filetree.ID, err error) error {
	if file == 0 {
		return err
	}
	return inMember(x.ix.Path(file), err)
}

func (x *extraction) copyPiece(ctx context.Context, n int, piece extent) (uint32, error) {
	c := x.ix.chunks.at(n)
	content, err := x.seek(&c, piece.start, piece.length)
	if err != nil {
		return 0, x.cursor.classify(err)
	}
	crc, readErr, err := x.copyContent(ctx, n, piece, content)
	if readErr != nil {
		return 0, x.cursor.classify(readErr)
	}
	if err != nil {
		return 0, err
	}
	x.position = piece.start + piece.length
	if c.framing.isZipMember() {
		if err := x.cursor.endZipMember(c.framing, content, c.sourceEnd()); err != nil {
			return 0, x.cursor.classify(err)
		}
	}
	return crc, nil
}

// copyContent returns a failure to read content as readErr, and any other as err. No goroutine reads content
// after it has returned.
func (x *extraction) copyContent(ctx context.Context, n int, piece extent, content io.Reader) (crc uint32, readErr, err error) {
	next := func(limit int64) ([]byte, error) {
		p := x.cursor.scratch[:min(limit, copySize)]
		_, err := io.ReadFull(content, p)
		return p, err
	}
	if x.ix.chunks.at(n).framing == framedZipDeflated && piece.length >= minPipelined {
		ahead, stop := readAhead(ctx, io.LimitReader(content, piece.length), pipelinedSegments)
		defer stop()
		next = ahead.next
	}
	for done := int64(0); done < piece.length; {
		p, readErr := next(piece.length - done)
		if err := ctx.Err(); err != nil {
			return 0, nil, err
		}
		if readErr != nil {
			return 0, readErr, nil
		}
		crc = crc32.Update(crc, crc32.IEEETable, p)
		if err := x.out.Write(n, piece.file, piece.offset+done, p); err != nil {
			return 0, nil, fmt.Errorf("write: %w", err)
		}
		done += int64(len(p))
	}
	return crc, nil, nil
}

// seek returns a reader of the stream from a position within c, where a piece of the given length starts.
func (x *extraction) seek(c *chunk, position, length int64) (io.Reader, error) {
	if x.gzip != nil {
		for x.position < position {
			n, err := io.ReadFull(x.gzip, x.cursor.scratch[:min(position-x.position, copySize)])
			if err != nil {
				return nil, err
			}
			x.position += int64(n)
		}
		return x.gzip, nil
	}
	if c.framing == framedRaw {
		return x.cursor, x.cursor.skipTo(c.sourceOffset + position - c.start)
	}
	return x.cursor.openZipMember(c.framing, c.sourceOffset, length)
}
