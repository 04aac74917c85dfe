package archive

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/yarnfs/yarnfs/internal/archive/inflate"
)

const (
	readSize = 128 << 10
	copySize = 256 << 10
	// maxGap is how much is read and dropped rather than opening a new range,
	// which takes about as long.
	maxGap = 256 << 10
)

// rangeReader reads one range of an Input. It remembers a failure, so that the
// parsers above it need not tell a broken source from bad bytes.
type rangeReader struct {
	ctx           context.Context
	body          io.ReadCloser
	position, end int64
	failure       error
}

func openRange(ctx context.Context, in Input, part int, offset, end int64) (*rangeReader, error) {
	body, err := in.ReadRange(ctx, part, offset, end-offset)
	if err != nil {
		return nil, readFailure(offset, err)
	}
	return &rangeReader{ctx: ctx, body: body, position: offset, end: end}, nil
}

func readFailure(offset int64, err error) error {
	return fmt.Errorf("read the source at byte %d: %w", offset, err)
}

func (r *rangeReader) Read(p []byte) (int, error) {
	if r.failure != nil {
		return 0, r.failure
	}
	if r.position == r.end {
		return 0, io.EOF
	}
	n, err := 0, r.ctx.Err()
	if err == nil {
		n, err = r.body.Read(p[:min(int64(len(p)), r.end-r.position)])
		r.position += int64(n)
	}
	if err == nil || r.position == r.end {
		return n, nil
	}
	if err == io.EOF { //nolint:errorlint // a wrapped EOF is the source's own error, to pass on
		err = io.ErrUnexpectedEOF
	}
	r.failure = readFailure(r.position, err)
	return n, r.failure
}

func (r *rangeReader) close() {
	_ = r.body.Close() // the bytes that were read stand, whatever Close says
}

// cursor is a buffered position in a range, with the memory to unpack what is there.
type cursor struct {
	*bufio.Reader
	source   *rangeReader
	inflater *inflate.Reader
	scratch  []byte
	// A zip's neighbours mostly have one time, which is slow to convert.
	lastDOSTime uint32
	lastSeconds int64
}

var cursors = sync.Pool{New: func() any {
	return &cursor{Reader: bufio.NewReaderSize(nil, readSize), inflater: new(inflate.Reader), scratch: make([]byte, copySize)}
}}

func openCursor(ctx context.Context, in Input, part int, offset, end int64) (*cursor, error) {
	source, err := openRange(ctx, in, part, offset, end)
	if err != nil {
		return nil, err
	}
	c := cursors.Get().(*cursor)
	c.source = source
	c.Reset(source)
	return c, nil
}

func (c *cursor) close() {
	c.source.close()
	c.source = nil
	c.Reset(nil)
	cursors.Put(c)
}

func (c *cursor) position() int64 { return c.source.position - int64(c.Buffered()) }

func (c *cursor) skipTo(offset int64) error {
	if offset < c.position() {
		return corruptf("members overlap")
	}
	_, err := c.Discard(int(offset - c.position()))
	return err
}

// inflate starts to decode a deflate stream at the cursor.
func (c *cursor) inflate(window []byte, bit uint8) io.Reader {
	c.inflater.Reset(c.Reader, window, bit)
	return c.inflater
}

// classify turns an error from parsing at the cursor into the failure of the
// source, if there was one, and otherwise into ErrCorrupt.
func (c *cursor) classify(err error) error {
	if c.source.failure != nil {
		return c.source.failure
	}
	return asCorrupt(err)
}

func asCorrupt(err error) error {
	switch {
	case errors.Is(err, ErrCorrupt), errors.Is(err, ErrLimit):
		return err
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return corruptf("the data is truncated")
	}
	return corruptf("%v", err)
}
