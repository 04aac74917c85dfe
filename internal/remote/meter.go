package remote

import (
	"context"
	"io"
)

// Progress starts a stage of total bytes, and returns the function to tell of each step in it.
type Progress func(stage string, total int64) (advance func(n int))

// Meter reads from body into p, and may count, shorten or delay that read.
type Meter func(ctx context.Context, body io.Reader, p []byte) (int, error)

// Metered returns f with all content read through meter.
func (f FS) Metered(meter Meter) FS {
	f.Reader = metered{f.Reader, meter}
	return f
}

// Counted returns f with the length of each read of content told to count.
func (f FS) Counted(count func(n int)) FS {
	return f.Metered(func(_ context.Context, body io.Reader, p []byte) (int, error) {
		n, err := body.Read(p)
		count(n)
		return n, err
	})
}

type metered struct {
	Reader
	meter Meter
}

func (m metered) ReadRange(ctx context.Context, file Info, offset, length int64) (io.ReadCloser, error) {
	body, err := m.Reader.ReadRange(ctx, file, offset, length)
	if err != nil {
		return nil, err
	}
	return meteredBody{body, ctx, m.meter}, nil
}

type meteredBody struct {
	io.ReadCloser
	ctx   context.Context
	meter Meter
}

func (b meteredBody) Read(p []byte) (int, error) { return b.meter(b.ctx, b.ReadCloser, p) }
