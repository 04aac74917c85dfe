package localcopy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/remote"
)

const (
	// maxStreams lets so many readers go through a long chunk in order, each at its own place.
	maxStreams = 3
	// streamPause is how long the inflating of a long chunk waits for its reader to go on.
	streamPause = 2 * time.Second
)

var errStreamPaused = errors.New("nobody has read on")

// longChunk serves a long chunk unstored, without inflating it anew for each segment.
type longChunk struct {
	mu      sync.Mutex // held for a whole load
	sums    []uint32
	streams []*stream // the least recently used first
}

// stream is an extraction that waits for its reader.
type stream struct {
	segments chan segment // closed at its end, after err is set
	err      error
	stop     context.CancelFunc
	next     int
}

func (l *longChunk) load(c *Copy, lay *Layout, key segmentKey) (wanted []byte, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if wanted, found := c.parent.segments.Get(key); found {
		return wanted, nil
	}
	if l.sums == nil {
		wanted, l.sums, err = c.readThrough(lay, key, key.number)
		return wanted, err
	}
	if s := l.takeNearest(key.number); s != nil {
		if wanted, err := l.advance(c, s, key); err == nil {
			return wanted, nil
		} // otherwise it may have ended long ago
	}
	return l.advance(c, c.startStream(lay, key.chunk), key)
}

// takeNearest gives nil if every stream has passed the segment.
func (l *longChunk) takeNearest(number int) (nearest *stream) {
	for _, s := range l.streams {
		if s.next <= number && (nearest == nil || s.next > nearest.next) {
			nearest = s
		}
	}
	l.streams = slices.DeleteFunc(l.streams, func(s *stream) bool { return s == nearest })
	if len(l.streams) == maxStreams {
		l.streams[0].stop()
		l.streams = l.streams[1:]
	}
	return nearest
}

// advance reads a stream up to a segment, and then keeps the stream.
func (l *longChunk) advance(c *Copy, s *stream, key segmentKey) ([]byte, error) {
	for got := range s.segments {
		if crc32.ChecksumIEEE(got.bytes) != l.sums[got.number] {
			s.stop()
			return nil, fmt.Errorf("%s: %w", c.parent.Spec.URL, remote.ErrChanged)
		}
		s.next = got.number + 1
		if got.number > key.number-shortSegments { // the kernel's requests come a little out of order
			c.keepSegment(segmentKey{key.chunkKey, got.number}, got.bytes)
		}
		if got.number == key.number {
			l.streams = append(l.streams, s)
			return got.bytes, nil
		}
	}
	return nil, cmp.Or(s.err, io.ErrUnexpectedEOF)
}

func (c *Copy) startStream(lay *Layout, chunk int) *stream {
	ctx, stop := context.WithCancel(c.parent.Life)
	s := &stream{segments: make(chan segment), stop: stop, err: cacheapi.ErrClosed}
	send := func(next segment) error {
		select {
		case s.segments <- next:
			return nil
		case <-time.After(streamPause):
			return errStreamPaused
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	started := c.parent.Work.Go(func() {
		defer stop()
		defer close(s.segments)
		s.err = c.extractInQueue(ctx, lay, newSegmenter(lay, chunk, send))
	})
	if !started {
		stop()
		close(s.segments)
	}
	return s
}
