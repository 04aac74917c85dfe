package cache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/internal/archive"
	source "github.com/yarnfs/yarnfs/internal/remote"
)

const (
	// A batch is one range of the source. A read that needs a chunk of it waits for up to all of it.
	batchBytes  = 16 * mib
	batchChunks = 2048
	// shortBatchBytes is the batch that nobody waits for yet. Chunks without checksums keep the long
	// one, since each of their batches costs a NameNode call.
	shortBatchBytes = 4 * mib
	// outageMemory fails reads at once after a timeout: the kernel repeats a failed read-ahead as a
	// plain read, which would otherwise wait as long again.
	outageMemory = time.Second
)

// arrival is a chunk that some flight has claimed. Every reader that needs it waits here.
type arrival struct {
	done chan struct{}
	err  error // nil with the chunk still missing means: claim it again
}

// flight is one fetch, of the chunks that it has claimed.
type flight struct {
	rep    *replica
	lay    *layout
	chunks map[int]*arrival // guarded by replica.mu
}

type outage struct {
	at  time.Time
	err error
}

// claim takes the first run of missing and unclaimed chunks in [first, end), up to a batch. It needs
// replica.mu, and returns nil if there is none.
func (r *replica) claim(lay *layout, first, end int) (f *flight, next int) {
	return r.claimUpTo(batchBytes, lay, first, end)
}

func (r *replica) claimUpTo(limit int64, lay *layout, first, end int) (f *flight, next int) {
	var bytes int64
	for next = first; next < end && bytes < limit; next++ {
		size := lay.Chunk(next).Size
		if r.has(lay.Index, next) || r.pending[next] != nil {
			if f != nil && size > 0 {
				break
			}
			continue
		}
		if f == nil {
			f = &flight{rep: r, lay: lay, chunks: map[int]*arrival{}}
		}
		f.add(next)
		if bytes += size; len(f.chunks) == batchChunks {
			return f, next + 1
		}
	}
	return f, next
}

// add needs replica.mu.
func (f *flight) add(n int) {
	if f.rep.pending == nil {
		f.rep.pending = map[int]*arrival{}
	}
	a := &arrival{done: make(chan struct{})}
	f.chunks[n], f.rep.pending[n] = a, a
}

// land needs replica.mu.
func (f *flight) land(n int, err error) {
	a := f.chunks[n]
	delete(f.chunks, n)
	delete(f.rep.pending, n)
	a.err = err
	close(a.done)
}

// finish gives up the chunks that did not arrive.
func (f *flight) finish(err error) {
	f.rep.mu.Lock()
	defer f.rep.mu.Unlock()
	for _, n := range slices.Sorted(maps.Keys(f.chunks)) {
		f.land(n, err)
		if errors.Is(err, archive.ErrCorrupt) {
			err = nil // the chunks behind the damaged one may be good
		}
	}
}

// ensure returns once the chunks [first, end) are on disk. Concurrent callers share their fetches,
// which go on when a caller gives up.
func (c *Cache) ensure(ctx context.Context, it *item, rep *replica, lay *layout, first, end int) error {
	for {
		var waits []*arrival
		var flights []*flight
		rep.mu.Lock()
		for n := first; n < end; n++ {
			if rep.has(lay.Index, n) {
				continue
			}
			if rep.pending[n] == nil {
				f, _ := rep.claim(lay, n, end)
				flights = append(flights, f)
			}
			waits = append(waits, rep.pending[n])
		}
		rep.mu.Unlock()
		if len(waits) == 0 {
			return nil
		}
		for _, f := range flights {
			if !c.spawn(func() { c.demand(it, f) }) {
				f.finish(ErrClosed)
			}
		}
		if err := c.await(ctx, it, waits); err != nil {
			return err
		}
	}
}

func (c *Cache) demand(it *item, f *flight) {
	release, err := c.acquire(it.ctx, it, 1, forJob)
	if err != nil {
		f.finish(err)
		return
	}
	defer release()
	_ = c.fly(it.ctx, it, f) // its waiters get the error
}

// await waits for arrivals. The source gives up by itself after the timeout; this bounds the wait of
// reads that queue behind such fetches, and of those on a file system that hangs.
func (c *Cache) await(ctx context.Context, it *item, waits []*arrival) error {
	it.blocked.Add(1)
	defer func() {
		it.blocked.Add(-1)
		it.lastDemand.Store(time.Now().UnixNano())
	}()
	if o := it.outage.Load(); o != nil && time.Since(o.at) < outageMemory {
		return o.err
	}
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	received, since := it.received.Load(), time.Now()
	for len(waits) > 0 {
		select {
		case <-waits[0].done:
			if err := waits[0].err; err != nil {
				return it.noteOutage(err)
			}
			waits = waits[1:]
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticker.C:
			if now := it.received.Load(); now != received || it.fetching.Load() == 0 {
				received, since = now, time.Now()
			} else if time.Since(since) > c.sourceTimeout+c.sourceTimeout/10+2*time.Second {
				return it.noteOutage(fmt.Errorf("%w: no progress for %v", source.ErrUnavailable, c.sourceTimeout))
			}
		}
	}
	return nil
}

func (it *item) noteOutage(err error) error {
	if errors.Is(err, source.ErrUnavailable) {
		it.outage.Store(&outage{time.Now(), err})
	}
	return err
}

// fly fetches a flight's chunks. The caller holds a slot.
func (c *Cache) fly(ctx context.Context, it *item, f *flight) error {
	it.fetching.Add(1)
	err := c.withSource(ctx, it, func(src *meteredFS) error { return c.extract(ctx, src, f) })
	it.fetching.Add(-1)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
		f.finish(context.Cause(it.ctx)) // nil if only a fill was stopped
	} else {
		f.finish(err)
	}
	c.markDirty(it)
	if err == nil && f.rep.resident.Load() == it.Size {
		c.spawn(func() { c.sealInBackground(it, f.rep, f.lay) })
	}
	return err
}

// span returns the range of chunks that covers what is still claimed.
func (f *flight) span() (first, end int) {
	f.rep.mu.Lock()
	defer f.rep.mu.Unlock()
	first = f.lay.Chunks()
	for n := range f.chunks {
		first, end = min(first, n), max(end, n+1)
	}
	return first, end
}

func (c *Cache) extract(ctx context.Context, src *meteredFS, f *flight) error {
	first, end := f.span()
	if first >= end {
		return nil
	}
	out, err := newSink(f)
	if err != nil {
		return err
	}
	defer out.close()
	in := f.rep.input(src, f.lay)
	err = f.lay.Extract(ctx, in, first, end, out)
	if errors.Is(err, archive.ErrWindow) && ctx.Err() == nil && !errors.Is(err, source.ErrUnavailable) && !errors.Is(err, source.ErrCredentials) {
		if err := src.Verify(ctx, f.lay.parts[0].Info); errors.Is(err, fs.ErrNotExist) {
			return err // the index went with its archive
		}
		// Without windows the only way in is the start, so that one pass takes all that is missing.
		c.log.Warn("the published index is gone; reading the archive from its start", "url", src.url.String(), "error", err)
		f.claimRest()
		_, end = f.span()
		err = f.lay.Extract(ctx, in, 0, end, out)
	}
	if errors.Is(err, archive.ErrCorrupt) {
		err = explainWithVersion(ctx, src, f.lay.parts[0].Info, err)
		// The damaged chunk must be the first that is left, for finish to blame the right one.
		return errors.Join(err, out.commitUnsummed(ctx, src))
	}
	if err != nil {
		return err
	}
	return out.commitUnsummed(ctx, src)
}

func (f *flight) claimRest() {
	f.rep.mu.Lock()
	defer f.rep.mu.Unlock()
	for n := range f.lay.Chunks() {
		if !f.rep.has(f.lay.Index, n) && f.rep.pending[n] == nil {
			f.add(n)
		}
	}
}

func (r *replica) input(src *meteredFS, lay *layout) *input {
	return &input{src: src, parts: lay.parts, copy: r.copy, published: &r.published}
}
