package localcopy

import (
	"context"
	"fmt"
	"hash/crc32"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/queue"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// When a disk is full or hangs, chunks are inflated into memory and served from there. A chunk's pieces,
// end to end, are cut into segments. A short chunk is inflated whole. A long one is first read through
// once, which checks it and gives each segment a checksum. From then on it is inflated as it is read.

const (
	segmentSize = chunks.MaxInflatedBytes
	// shortSegments is the most that a short chunk has.
	shortSegments = 4
)

type segmentKey struct {
	chunkKey
	number int
}

// unstored is what a copy keeps of the reads that it could not store.
type unstored struct {
	loading singleflight.Group
	long    sync.Map // a chunk's number to its *longChunk
}

// ReadUnstored is ReadAt that writes nothing, and reads the disk only for the source copy. It also works for
// a copy that has been discarded.
func (c *Copy) ReadUnstored(lay *Layout, e filetree.Entry, p []byte, offset int64) error {
	if err := c.checkSplitUnstored(lay, e.Inode); err != nil {
		return err
	}
	clear(p) // for the holes
	err := lay.eachPart(e.Inode, region{offset, p}, func(chunk int, part region, position int64) error {
		return c.readSegments(lay, chunk, part.bytes, position)
	})
	if err == nil {
		c.parent.Counters.UnstoredBytes.Add(int64(len(p)))
	}
	return err
}

// eachPart cuts a read into its parts in each piece. position is that of a part among its chunk's pieces.
func (lay *Layout) eachPart(file filetree.ID, wanted region, read func(chunk int, part region, position int64) error) error {
	run := lay.Run(file, wanted.offset, int64(len(wanted.bytes)))
	for n := run.First; n < run.End; n++ {
		var position int64
		for piece := range lay.Pieces(n) {
			part := region{max(wanted.offset, piece.Offset), wanted.part(piece.Offset, piece.Offset+piece.Length)}
			if piece.File == file && len(part.bytes) > 0 {
				if err := read(n, part, position+part.offset-piece.Offset); err != nil {
					return err
				}
			}
			position += piece.Length
		}
	}
	return nil
}

func (c *Copy) readSegments(lay *Layout, chunk int, p []byte, position int64) error {
	for len(p) > 0 {
		key := segmentKey{c.keyOf(chunk), int(position / segmentSize)}
		segment, found := c.parent.segments.Get(key)
		if !found {
			var err error
			segment, err = c.awaitUnstored(fmt.Sprint(chunk, key.number), func() ([]byte, error) { return c.loadSegment(lay, key) })
			if err != nil {
				return err
			}
		}
		n := copy(p, segment[position%segmentSize:])
		p = p[n:]
		position += int64(n)
	}
	return nil
}

// awaitUnstored runs load once for all who ask for it by this name, and waits as for any fetch.
func (c *Copy) awaitUnstored(name string, load func() ([]byte, error)) ([]byte, error) {
	p, done := c.parent, make(chan struct{})
	var loaded any
	var failure error
	p.Work.Go(func() { // if the cache is closing, Life has ended
		defer close(done)
		loaded, failure, _ = c.unstored.loading.Do(name, func() (any, error) { return load() })
	})
	if err := p.Origin.AwaitFetch(p.Life, done, func() error { return failure }); err != nil {
		return nil, err
	}
	return loaded.([]byte), nil
}

func (c *Copy) extractInQueue(ctx context.Context, lay *Layout, to target) error {
	leave, err := c.enterQueue(ctx, queue.Demand)
	if err != nil {
		return err
	}
	defer leave()
	return c.extractOwn(ctx, lay, to) // a donor's bytes are known to be wrong only after they have been passed on
}

func (c *Copy) loadSegment(lay *Layout, key segmentKey) ([]byte, error) {
	if lay.Chunk(key.chunk).Size <= shortSegments*segmentSize {
		segment, _, err := c.readThrough(lay, key, 0)
		return segment, err
	}
	found, _ := c.unstored.long.LoadOrStore(key.chunk, new(longChunk))
	return found.(*longChunk).load(c, lay, key)
}

// readThrough inflates a whole chunk. It returns one segment and the checksums of all, and keeps a few
// segments from first on.
func (c *Copy) readThrough(lay *Layout, key segmentKey, first int) (wanted []byte, sums []uint32, err error) {
	kept := map[int][]byte{}
	err = c.extractInQueue(c.parent.Life, lay, newSegmenter(lay, key.chunk, func(s segment) error {
		sums = append(sums[:s.number], crc32.ChecksumIEEE(s.bytes))
		if s.number >= first && s.number < first+shortSegments {
			kept[s.number] = s.bytes
		}
		return nil
	}))
	if err != nil {
		return nil, nil, err
	}
	for number, bytes := range kept {
		c.keepSegment(segmentKey{key.chunkKey, number}, bytes)
	}
	return kept[key.number], sums, nil
}

type segment struct {
	number int
	bytes  []byte
}

// segmenter is the target that cuts one chunk into segments. They are not yet checked.
type segmenter struct {
	runTarget
	first          archive.Piece
	size, position int64
	filling        []byte
	emit           func(segment) error
}

func newSegmenter(lay *Layout, chunk int, emit func(segment) error) *segmenter {
	return &segmenter{runTarget: runTarget(chunks.One(chunk)), first: lay.FirstPiece(chunk), size: lay.Chunk(chunk).Size, emit: emit}
}

func (s *segmenter) Write(_ int, file filetree.ID, offset int64, p []byte) error {
	if file == s.first.File && offset == s.first.Offset { // it begins, perhaps anew from another input
		s.position, s.filling = 0, nil
	}
	for len(p) > 0 {
		if s.filling == nil {
			s.filling = make([]byte, 0, min(segmentSize, s.size-s.position))
		}
		n := min(len(p), cap(s.filling)-len(s.filling))
		s.filling = append(s.filling, p[:n]...)
		s.position += int64(n)
		p = p[n:]
		if len(s.filling) < cap(s.filling) {
			continue
		}
		if err := s.emit(segment{int((s.position - 1) / segmentSize), s.filling}); err != nil {
			return err
		}
		s.filling = nil
	}
	return nil
}

func (*segmenter) Arrived(int, uint32) error { return nil }

// checkSplitUnstored reads a split member through before any of it is served, since no checksum of its
// chunks can be stored.
func (c *Copy) checkSplitUnstored(lay *Layout, file filetree.ID) error {
	if !lay.IsSplit(file) || c.State().IsSealed() {
		return nil
	}
	if checked, mismatch := c.splits.result(file); checked {
		return mismatch
	}
	_, err := c.awaitUnstored(fmt.Sprint("split ", file), func() ([]byte, error) {
		sums := sumSink{}
		if err := c.extractInQueue(c.parent.Life, lay, sumCollector{runTarget(lay.fileRun(file)), sums}); err != nil {
			return nil, err
		}
		return nil, c.settleSplit(file, lay.CheckSplit(file, func(n int) uint32 { return sums[n] }))
	})
	return err
}

// sumCollector is a sumSink as a target.
type sumCollector struct {
	runTarget
	sumSink
}

func (s sumCollector) Arrived(chunk int, sum uint32) error { return s.Done(chunk, sum) }
