package localcopy

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/cpu"
	"github.com/yarnfs/yarnfs/internal/background"
)

// writeBehindPoll is how often the making of files looks whether it would still be in a job's way.
const writeBehindPoll = 2 * time.Millisecond

// unwritten is the inflated chunks that the node has nowhere but in memory. A job may end before its resource
// is being secured, and the next one should not have to fetch them again.
type unwritten struct {
	mu       sync.Mutex // guards only memory
	chunks   []int
	writing  bool
	securing bool // the source copy is being fetched, and will have them
}

// writeBehind has the files of an inflated chunk made when there is time.
func (c *Copy) writeBehind(lay *Layout, chunk int) {
	u := &c.unwritten
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.securing || c.Secured() {
		return
	}
	u.chunks = append(u.chunks, chunk)
	if !u.writing {
		u.writing = c.parent.Work.Go(func() { c.writeWhenIdle(c.parent.Life, lay) })
	}
}

func (c *Copy) writeWhenIdle(ctx context.Context, lay *Layout) {
	for more := true; more; {
		for c.parent.Origin.Hurried() && ctx.Err() == nil {
			_ = background.Sleep(ctx, writeBehindPoll)
		}
		began := time.Now()
		more = c.writeNext(ctx, lay)
		_ = cpu.Rest(ctx, time.Since(began)) // once ctx has ended, each write fails at once
	}
}

// WriteInflated makes the files that are still to be made, on all cores.
func (c *Copy) WriteInflated(ctx context.Context) {
	lay := c.layouts.kept.Last(c.parent.Indexes)
	if lay == nil || c.State() != Partial {
		return
	}
	_ = background.ForEach(ctx, runtime.NumCPU(), fetchers, func(ctx context.Context, _ int) error {
		for more := true; more; {
			more = c.writeNext(ctx, lay)
		}
		return nil
	})
}

// writeNext passes over a chunk that has left the memory, or that somebody else is storing. It reports false
// once none is left. A failure is not reported, since it only leaves the chunk missing.
func (c *Copy) writeNext(ctx context.Context, lay *Layout) bool {
	chunk, found := c.unwritten.take()
	if !found {
		return false
	}
	if _, kept := c.parent.segments.Peek(segmentKey{c.keyOf(chunk), 0}); kept && ctx.Err() == nil {
		if batch := c.Chunks.Next(lay.Index, new(chunks.One(chunk)), chunks.Store); batch != nil {
			_ = c.fetchBatch(ctx, lay, batch)
		}
	}
	return true
}

func (u *unwritten) take() (chunk int, found bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.chunks) == 0 {
		u.chunks, u.writing = nil, false
		return 0, false
	}
	chunk, u.chunks = u.chunks[0], u.chunks[1:]
	return chunk, true
}

func (u *unwritten) setSecuring(securing bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.securing, u.chunks = securing, nil
}
