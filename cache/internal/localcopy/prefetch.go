package localcopy

import (
	"context"
	"errors"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/queue"
	"github.com/yarnfs/yarnfs/internal/background"
)

var errNotFetched = errors.New("a chunk could not be fetched ahead")

// Prefetch gets chunks that a starting job is expected to read soon, on the caller's goroutine. It fails unless
// each is then on disk or in memory, and no job learns of that. It returns the size of those that it fetched.
func (c *Copy) Prefetch(ctx context.Context, lay *Layout, run chunks.Run) (bytes int64, err error) {
	first := c.purposeOf(Starting)
	if bytes, err = c.prefetch(ctx, lay, run, first); err != nil {
		return bytes, err
	}
	for n := run.First; n < run.End; n++ {
		for _, purpose := range []chunks.Purpose{chunks.InflateAgain, chunks.Store} {
			if c.isAtHand(lay, n) || first == chunks.Store && purpose != first {
				continue
			}
			more, err := c.prefetch(ctx, lay, chunks.One(n), purpose)
			bytes += more
			if err != nil {
				return bytes, err
			}
		}
		if !c.isAtHand(lay, n) {
			return bytes, errNotFetched
		}
	}
	return bytes, nil
}

func (c *Copy) isAtHand(lay *Layout, chunk int) bool {
	_, found := c.inMemory(lay, chunk)
	return found || lay.Chunk(chunk).Size == 0 || c.Chunks.Present(lay.Index, chunk)
}

func (c *Copy) prefetch(ctx context.Context, lay *Layout, run chunks.Run, purpose chunks.Purpose) (bytes int64, err error) {
	for rest := run; !rest.Empty() && c.Chunks.LacksAny(lay.Index, rest, purpose); {
		fetched, err := c.fetch(ctx, lay, queue.Ahead, func() *chunks.Batch { return c.Chunks.Next(lay.Index, &rest, purpose) })
		for n := fetched.First; n < fetched.End; n++ {
			bytes += lay.Chunk(n).Size
		}
		if err != nil {
			return bytes, err
		}
	}
	for _, claim := range c.Chunks.Claims(run, purpose) { // what others had claimed may still be on its way
		if err := background.Wait(ctx, claim.Done); err != nil {
			return bytes, err
		}
	}
	return bytes, nil
}
