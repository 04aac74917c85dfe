package archive

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/yarnfs/yarnfs/internal/archive/inflate"
)

const (
	windowSize = inflate.HistorySize
	// maxPackedWindow leaves room for zstd's framing of a window that does not compress.
	maxPackedWindow = windowSize + 1024
)

// window locates, in the encoded index, the output that precedes a gzip span.
// Its length is 0 where the span needs none.
type window struct {
	offset int64
	length uint32
	crc    uint32 // of the window once decompressed
}

// windowWriter streams windows to the start of an encoded index.
type windowWriter struct {
	w       io.Writer
	encoder *zstd.Encoder
	packed  []byte
	written int64
}

func newWindowWriter(w io.Writer) (*windowWriter, error) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(windowSize), zstd.WithEncoderCRC(false))
	return &windowWriter{w: w, encoder: encoder}, err
}

func (ww *windowWriter) write(history []byte) (window, error) {
	placed := window{offset: ww.written}
	if len(history) == 0 {
		return placed, nil
	}
	ww.packed = ww.encoder.EncodeAll(history, ww.packed[:0])
	if _, err := ww.w.Write(ww.packed); err != nil {
		return window{}, fmt.Errorf("write the index: %w", err)
	}
	placed.length, placed.crc = uint32(len(ww.packed)), crc32.ChecksumIEEE(history)
	ww.written += int64(placed.length)
	return placed, nil
}

var windowDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(4*windowSize))
})

// startWindow starts to load the window of chunk n, which is nil if it needs none.
func (ix *Index) startWindow(ctx context.Context, in IndexedInput, n int) (await func() ([]byte, error)) {
	var history []byte
	var loader errgroup.Group
	if ix.chunks.at(n).framing == framedGzipBlock && ix.windows[n].length > 0 {
		loader.Go(func() (err error) {
			history, err = ix.windows[n].load(ctx, in)
			return err
		})
	}
	return func() ([]byte, error) {
		err := loader.Wait()
		return history, err
	}
}

func (w window) load(ctx context.Context, in IndexedInput) ([]byte, error) {
	packed, err := in.ReadIndex(ctx, w.offset, int64(w.length))
	if err != nil {
		return nil, err
	}
	decoder, err := windowDecoder()
	if err != nil {
		return nil, err
	}
	history, err := decoder.DecodeAll(packed, make([]byte, 0, windowSize))
	if err != nil {
		return nil, err
	}
	if crc32.ChecksumIEEE(history) != w.crc {
		return nil, errors.New("it does not match its checksum")
	}
	return history, nil
}
