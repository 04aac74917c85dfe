package startpack

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"
)

// Pack compresses the content of h's ranges into frames, and completes h. The pack is then h.Encoded
// followed by those frames. A pack that a person records is made only once, so it is compressed harder.
func (h *Header) Pack(frames io.Writer, read func(file uint32, p []byte, offset int64) error) error {
	level := zstd.SpeedBestCompression
	if h.Automatic {
		level = zstd.SpeedDefault
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(FrameSize), zstd.WithEncoderCRC(false))
	if err != nil {
		return err
	}
	content := make([]byte, 0, FrameSize)
	var packed []byte
	left := h.Size()
	for _, r := range h.Ranges {
		for r.Length > 0 {
			n := min(r.Length, int64(FrameSize-len(content)))
			if err := read(r.File, content[len(content):][:n], r.Offset); err != nil {
				return err
			}
			content = content[:len(content)+int(n)]
			r.Offset, r.Length = r.Offset+n, r.Length-n
			left -= n
			if len(content) < FrameSize && left > 0 {
				continue
			}
			packed = encoder.EncodeAll(content, packed[:0])
			h.frames = append(h.frames, frame{len(packed), crc32.ChecksumIEEE(content)})
			content = content[:0]
			if _, err := frames.Write(packed); err != nil {
				return err
			}
		}
	}
	table := h.table()
	if len(table) > maxTableBytes {
		return fmt.Errorf("the names of its %d files take more than %d bytes", len(h.Files), maxTableBytes)
	}
	h.encoded = withPrefix(encoder.EncodeAll(table, nil))
	return nil
}

var frameDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(2*FrameSize))
})

// Unpack reads the frames that follow the header, and gives store the checked content of each, from
// several goroutines. Each worker holds two frames' worth of memory.
func (h *Header) Unpack(ctx context.Context, r io.Reader, workers int, store func(frame int, content []byte) error) error {
	decoder, err := frameDecoder()
	if err != nil {
		return err
	}
	var reading sync.Mutex
	next, size := 0, h.Size()
	take := func(buffer []byte) (n int, packed []byte, err error) {
		reading.Lock()
		defer reading.Unlock()
		n = next
		if n == len(h.frames) {
			return n, nil, nil
		}
		next++
		packed = slices.Grow(buffer[:0], h.frames[n].packed)[:h.frames[n].packed]
		if err = readFull(r, packed); err != nil {
			next = len(h.frames)
		}
		return n, packed, err
	}
	group, ctx := errgroup.WithContext(ctx)
	for range min(workers, len(h.frames)) {
		group.Go(func() (err error) {
			var n int
			var packed []byte
			buffer := make([]byte, 0, FrameSize+64) // with some slack, zstd copies in whole words
			for ctx.Err() == nil {
				if n, packed, err = take(packed); packed == nil || err != nil {
					return err
				}
				content, err := decoder.DecodeAll(packed, buffer)
				if err != nil || int64(len(content)) != frameLength(size, n) || crc32.ChecksumIEEE(content) != h.frames[n].sum {
					return fmt.Errorf("%w: frame %d fails its checksum", ErrCorrupt, n)
				}
				if err := store(n, content); err != nil {
					return err
				}
			}
			return context.Cause(ctx)
		})
	}
	return group.Wait()
}

// Intact reports whether frame n of the unpacked content is as it was packed.
func (h *Header) Intact(n int, content []byte) bool {
	return crc32.ChecksumIEEE(content) == h.frames[n].sum
}

func frameLength(size int64, n int) int64 { return min(FrameSize, size-int64(n)*FrameSize) }
