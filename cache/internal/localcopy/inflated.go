package localcopy

import (
	"context"
	"errors"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// Making a chunk's files costs as much as inflating it, and the kernel asks for each byte only once. So for
// a job that is starting, or that reads file after file, a short chunk is inflated into memory and served from
// there. Its files are made later, or when it is needed again after it has left the memory.

// errNeedsFiles ends an inflation that would have to read the archive from its start.
var errNeedsFiles = errors.New("the chunk's window is missing")

// inflater is the target that puts a batch's chunks into memory, each as one segment.
type inflater struct {
	*chunks.Batch
	copy    *Copy
	lay     *Layout
	abort   context.CancelCauseFunc
	filling map[int][]byte // the chunks that have yet to arrive
}

func (c *Copy) inflateBatch(ctx context.Context, lay *Layout, batch *chunks.Batch) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	err := c.extract(ctx, lay, &inflater{Batch: batch, copy: c, lay: lay, abort: abort, filling: map[int][]byte{}})
	if errors.Is(context.Cause(ctx), errNeedsFiles) {
		batch.LeaveToFiles() // so that all that is passed on the way is stored
		return nil
	}
	return err
}

func (in *inflater) ClaimRest() { in.abort(errNeedsFiles) }

func (in *inflater) Write(chunk int, file filetree.ID, offset int64, p []byte) error {
	content := in.filling[chunk]
	if content == nil {
		content = make([]byte, 0, in.lay.Chunk(chunk).Size)
	} else if first := in.lay.FirstPiece(chunk); file == first.File && offset == first.Offset {
		content = content[:0] // it begins anew, from another input
	}
	in.filling[chunk] = append(content, p...)
	return nil
}

func (in *inflater) Arrived(chunk int, _ uint32) error {
	in.copy.keepSegment(segmentKey{in.copy.keyOf(chunk), 0}, in.filling[chunk])
	delete(in.filling, chunk)
	in.Inflated(chunk)
	in.copy.writeBehind(in.lay, chunk)
	return nil
}

func (c *Copy) inMemory(lay *Layout, chunk int) ([]byte, bool) {
	if !chunks.FitsMemory(lay.Chunk(chunk)) {
		return nil, false
	}
	return c.parent.segments.Get(segmentKey{c.keyOf(chunk), 0})
}

func (c *Copy) keepSegment(key segmentKey, content []byte) {
	c.parent.segments.Put(key, content)
	c.hasSegments.Store(true)
}

// DropSegments frees the memory of a copy that is idle, or whose item has left the cache.
func (c *Copy) DropSegments() {
	if c.hasSegments.Swap(false) {
		c.parent.segments.RemoveIf(func(key segmentKey) bool { return key.item == c.parent.Spec.ID })
	}
}

// readInflated is ReadExactly that takes from memory what is there.
func (c *Copy) readInflated(ctx context.Context, lay *Layout, e filetree.Entry, p []byte, offset int64) error {
	if lay.IsSparse(e.Inode) {
		clear(p)
	}
	return lay.eachPart(e.Inode, region{offset, p}, func(chunk int, part region, position int64) error {
		content, found := c.inMemory(lay, chunk)
		if !found {
			waits, batches := c.Chunks.Need(lay.Index, chunks.One(chunk), chunks.InflateAgain)
			if err := c.await(ctx, lay, waits, batches, chunks.InflateAgain); err != nil {
				return err
			}
			content, found = c.inMemory(lay, chunk)
		}
		if found {
			copy(part.bytes, content[position:])
			return nil
		}
		return c.ReadExactly(ctx, lay, e, part.bytes, part.offset)
	})
}

// writeFromMemory gives a target the first of its chunks, as far as those are in memory.
func (c *Copy) writeFromMemory(lay *Layout, to target) error {
	run := to.Run()
	for n := run.First; n < run.End && chunks.FitsMemory(lay.Chunk(n)) && to.Wants(n); n++ {
		content, found := c.parent.segments.Peek(segmentKey{c.keyOf(n), 0})
		if !found {
			break
		}
		for piece := range lay.Pieces(n) {
			if err := to.Write(n, piece.File, piece.Offset, content[:piece.Length]); err != nil {
				return err
			}
			content = content[piece.Length:]
		}
		if err := to.Arrived(n, lay.Chunk(n).Sum); err != nil {
			return err
		}
	}
	return nil
}
