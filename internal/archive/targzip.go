package archive

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"sync"
)

const (
	fetchAhead = 4
	// inflateAhead lets the inflater work on through a run of small files, which are slow to parse.
	inflateAhead = 8
	// spanOverlap covers the bits that the inflater reads ahead of the end of a block.
	spanOverlap = 8
	// maxPadding is allowed after the end of a tar even when Limits.Bytes is used up.
	maxPadding = 16 << 20
)

// scanTarGzip fetches, inflates and parses on three goroutines.
func scanTarGzip(ctx context.Context, in Input, size int64, opt Options) (*builder, error) {
	windows, err := newWindowWriter(opt.Encoded)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var stages sync.WaitGroup
	defer stages.Wait()
	defer cancel()

	source, err := openRange(ctx, in, 0, 0, size)
	if err != nil {
		return nil, err
	}
	fetched, inflated := newPipe(ctx, fetchAhead), newPipe(ctx, inflateAhead)
	inflater := newSpanFinder(fetched)
	stages.Go(func() {
		defer source.close()
		fetched.produce(func(buffer []byte) segment { return readSegment(source, buffer) })
	})
	stages.Go(func() { inflated.produce(inflater.nextSegment) })

	b := newBuilder(TarGzip, size, opt.Limits, opt.ModTime)
	stream := &spanStream{ix: b.ix, inflated: inflated, windows: windows}
	if err := walkTar(stream, b, opt.Unpack); err != nil {
		return nil, err
	}
	if err := stream.drain(b.limits, b.limits.Bytes-b.bytes+maxPadding); err != nil {
		return nil, err
	}
	if inflater.trailingGarbage {
		b.warnf("ignored trailing garbage after the gzip data")
	}
	stream.finishChunks(b)
	return b, nil
}

// spanStream is an inflated tar. It makes a chunk of each spanStart that it passes.
type spanStream struct {
	ix       *Index
	inflated *pipe
	windows  *windowWriter
	offset   int64
	// pieces are summed only at the end, because a later member may replace their file.
	pieces []pieceSum
}

type pieceSum struct {
	chunk uint32
	file  inodeID
	crc   uint32
}

func (s *spanStream) position() int64 { return s.offset }

func (s *spanStream) next(limit int64) ([]byte, error) {
	data, err := s.inflated.next(limit)
	s.offset += int64(len(data))
	current := &s.inflated.current
	for _, at := range current.spanStarts {
		s.ix.chunks = append(s.ix.chunks, chunk{start: at.start, sourceOffset: at.sourceOffset, bit: at.bit, framing: at.framing})
	}
	for _, history := range current.windows {
		placed, err := s.windows.write(history)
		if err != nil {
			return nil, err
		}
		s.ix.windows = append(s.ix.windows, placed)
	}
	current.spanStarts, current.windows = nil, nil
	return data, err
}

// need is next for bytes that the tar has promised.
func (s *spanStream) need(limit int64) ([]byte, error) {
	data, err := s.next(limit)
	if err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure of the source
		return nil, truncatedTar()
	}
	return data, err
}

func (s *spanStream) Read(p []byte) (int, error) {
	data, err := s.next(int64(len(p)))
	return copy(p, data), err
}

func (s *spanStream) skip(length int64) error {
	for end := s.offset + length; s.offset < end; {
		if _, err := s.need(end - s.offset); err != nil {
			return err
		}
	}
	return nil
}

func (s *spanStream) content(file inodeID, offset, length int64, w io.WriterAt) error {
	first := len(s.pieces)
	for end := offset + length; offset < end; {
		data, err := s.need(end - offset)
		if err != nil {
			return err
		}
		s.sum(file, data, first)
		if w != nil {
			if _, err := w.WriteAt(data, offset); err != nil {
				return fmt.Errorf("write: %w", err)
			}
		}
		offset += int64(len(data))
	}
	return nil
}

// sum adds the bytes just read to the pieces of an extent, which start at s.pieces[first].
func (s *spanStream) sum(file inodeID, data []byte, first int) {
	for len(data) > 0 {
		start := s.offset - int64(len(data))
		n := s.ix.chunkAt(start)
		within := data
		if n+1 < len(s.ix.chunks) {
			within = data[:min(int64(len(data)), s.ix.chunks[n+1].start-start)]
		}
		if len(s.pieces) == first || s.pieces[len(s.pieces)-1].chunk != uint32(n) {
			s.pieces = append(s.pieces, pieceSum{chunk: uint32(n), file: file})
		}
		piece := &s.pieces[len(s.pieces)-1]
		piece.crc = crc32.Update(piece.crc, crc32.IEEETable, within)
		data = data[len(within):]
	}
}

// drain reads on past the end of the tar, to reach the gzip CRC.
func (s *spanStream) drain(limits Limits, allowance int64) error {
	for end := s.offset + allowance; s.offset <= end; {
		_, err := s.next(segmentSize)
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure of the source
			return nil
		}
		if err != nil {
			return err
		}
	}
	return limits.tooManyBytes()
}

func (s *spanStream) finishChunks(b *builder) {
	ix := s.ix
	ix.streamSize, ix.windowBytes = s.offset, s.windows.written
	for n := range ix.chunks {
		end := ix.sourceSize
		if n+1 < len(ix.chunks) {
			end = min(end, ix.chunks[n+1].sourceOffset+spanOverlap)
		}
		ix.chunks[n].sourceLength = end - ix.chunks[n].sourceOffset
	}
	if last := len(ix.chunks) - 1; ix.chunks[last].start == ix.streamSize {
		ix.chunks, ix.windows = ix.chunks[:last], ix.windows[:last]
	}
	for _, piece := range s.pieces {
		if b.isLive(piece.file) {
			ix.chunks[piece.chunk].sum += piece.crc
		}
	}
}
