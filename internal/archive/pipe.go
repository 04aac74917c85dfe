package archive

import (
	"context"
	"io"
	"sync"
)

const segmentSize = 256 << 10

// segment is a stretch of a stream on its way between two goroutines.
type segment struct {
	data []byte
	// spanStarts were passed while data was made. They may lie beyond its end.
	spanStarts []spanStart
	// windows belong to the spanStarts in turn, and may come in a later segment than those.
	windows [][]byte
	// memberEnds are for the consumer to check, which spares the inflater that work.
	memberEnds []memberEnd
	// err follows data, and is io.EOF at the end of the stream.
	err error
}

// pipe lets a producer run a fixed number of segments ahead of a consumer, which io.Pipe does not.
type pipe struct {
	ctx  context.Context
	full chan segment
	free chan []byte

	// These belong to the consumer.
	// inspect, if set, sees each segment before its data is given out.
	inspect func(segment) error
	current segment
	unread  []byte
}

func newPipe(ctx context.Context, segments int) *pipe {
	p := &pipe{ctx: ctx, full: make(chan segment, segments), free: make(chan []byte, segments)}
	for range segments {
		p.free <- nil // allocated when first needed, as most archives are small
	}
	return p
}

// readAhead reads r on another goroutine, which stop ends and waits for.
func readAhead(ctx context.Context, r io.Reader, segments int) (p *pipe, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	p = newPipe(ctx, segments)
	var producer sync.WaitGroup
	producer.Go(func() { p.produce(func(buffer []byte) segment { return readSegment(r, buffer) }) })
	return p, func() {
		cancel()
		producer.Wait()
	}
}

// produce sends segments until one has an error or the context ends.
func (p *pipe) produce(next func(buffer []byte) segment) {
	for {
		select {
		case buffer := <-p.free:
			if buffer == nil {
				buffer = make([]byte, segmentSize)
			}
			s := next(buffer[:segmentSize])
			p.full <- s // there is room for every buffer
			if s.err != nil {
				return
			}
		case <-p.ctx.Done():
			return
		}
	}
}

// readSegment reads a whole buffer. Unlike io.ReadFull it leaves the reader's error as it is.
func readSegment(r io.Reader, buffer []byte) segment {
	var n int
	var err error
	for n < len(buffer) && err == nil {
		var more int
		more, err = r.Read(buffer[n:])
		n += more
	}
	return segment{data: buffer[:n], err: err}
}

// next returns up to limit bytes, which are valid until the next call.
func (p *pipe) next(limit int64) ([]byte, error) {
	for len(p.unread) == 0 {
		if p.current.err != nil {
			return nil, p.current.err
		}
		if p.current.data != nil {
			p.free <- p.current.data
		}
		select {
		case p.current = <-p.full:
			p.inspectCurrent()
		case <-p.ctx.Done():
			p.current = segment{err: p.ctx.Err()}
		}
		p.unread = p.current.data
	}
	data := p.unread[:min(limit, int64(len(p.unread)))]
	p.unread = p.unread[len(data):]
	return data, nil
}

func (p *pipe) inspectCurrent() {
	if p.inspect == nil {
		return
	}
	if err := p.inspect(p.current); err != nil {
		p.current.err = err
	}
}

func (p *pipe) Read(buffer []byte) (int, error) {
	data, err := p.next(int64(len(buffer)))
	return copy(buffer, data), err
}
