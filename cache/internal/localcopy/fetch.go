package localcopy

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/cpu"
	"github.com/yarnfs/yarnfs/cache/internal/queue"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/background"
)

// After a job has needed the source, the fill stays out of its way for fillYield. It waits for such a
// pause no longer than maxFillYield.
const (
	fillYield    = 100 * time.Millisecond
	maxFillYield = 2 * time.Second
)

// fetchers is how many batches of a backlog are fetched at once. It is one more than the cores, since
// each waits for the network in turn, and leaves some of the item's buffers to the reads.
var fetchers = min(runtime.NumCPU()+1, queue.AheadPerItem)

// Ensure returns once the chunks of a run are on disk.
func (c *Copy) Ensure(ctx context.Context, lay *Layout, run chunks.Run) error {
	return c.ensure(ctx, lay, run, chunks.Retry)
}

// ensure passes over corrupt chunks, unless it is to retry them.
func (c *Copy) ensure(ctx context.Context, lay *Layout, run chunks.Run, purpose chunks.Purpose) error {
	for {
		waits, batches := c.Chunks.Need(lay.Index, run, purpose)
		if len(waits) == 0 {
			return nil
		}
		if err := c.await(ctx, lay, waits, batches, purpose); err != nil {
			return err
		}
	}
}

// await takes what chunks.Table.Need has given.
func (c *Copy) await(ctx context.Context, lay *Layout, waits []*chunks.Claim, batches []*chunks.Batch, purpose chunks.Purpose) error {
	p := c.parent
	for _, batch := range batches {
		started := p.Work.Go(func() {
			_, err := c.fetch(p.Life, lay, queue.Demand, func() *chunks.Batch { return batch })
			batch.Finish(err) // in case it never left the queue
		})
		if !started {
			batch.Finish(cacheapi.ErrClosed)
		}
	}
	for _, claim := range waits {
		err := p.Origin.AwaitFetch(ctx, claim.Done, claim.Err)
		if err != nil && (purpose == chunks.Retry || !errors.Is(err, archive.ErrCorrupt)) {
			return err
		}
	}
	return nil
}

// fetch waits in the queue, and then fetches the batch that claim gives. It returns that batch's run,
// which is empty if there was none. A fetch below Demand claims only when its turn has come, so that no
// read waits for a batch that is still queueing behind others.
func (c *Copy) fetch(ctx context.Context, lay *Layout, priority queue.Priority, claim func() *chunks.Batch) (run chunks.Run, err error) {
	leave, err := c.enterQueue(ctx, priority)
	if err != nil {
		return run, err
	}
	began, yield := time.Now(), c.parent.Origin.BeginSecuring()
	if batch := claim(); batch != nil {
		run = batch.Run()
		err = c.fetchBatch(ctx, lay, batch)
	}
	leave()
	switch {
	case err != nil || run.Empty() || c.Chunks.Resident() == c.Totals.Size:
	case priority == queue.Secure:
		worked := time.Since(began)
		if err = yield(ctx); err == nil {
			err = c.parent.Origin.GiveWay(ctx, worked)
		}
	case priority == queue.Unpack:
		err = cpu.Rest(ctx, time.Since(began))
	}
	return run, err
}

func (c *Copy) enterQueue(ctx context.Context, priority queue.Priority) (leave func(), err error) {
	kind := queue.Kind{Priority: priority, Buffers: 1}
	if c.source.Load().Whole() {
		kind.Host = queue.ThisNode
	}
	return c.parent.Origin.Enter(ctx, kind)
}

func (c *Copy) fetchBatch(ctx context.Context, lay *Layout, batch *chunks.Batch) error {
	get := c.writeBatch
	if batch.InMemory {
		get = c.inflateBatch
	}
	err := get(ctx, lay, batch)
	if ctx.Err() != nil {
		// If only a fill was stopped, the item lives on. Its readers then get nil, and fetch for themselves.
		batch.Finish(context.Cause(c.parent.Life))
		err = context.Cause(ctx)
	}
	if errors.Is(err, archive.ErrCorrupt) && c.corruptChunk.Swap(new(err)) == nil {
		c.parent.Item.Corrupted(c)
	}
	batch.Finish(err)
	if batch.InMemory {
		return err
	}
	c.parent.Item.Changed()
	if err == nil && c.Chunks.Resident() == c.Totals.Size {
		c.parent.Item.Fetched(c)
	}
	return err
}

// drain fetches a backlog batch by batch, until it is empty. A corrupt chunk ends it only under Demand.
func (c *Copy) drain(ctx context.Context, lay *Layout, b *chunks.Backlog, priority queue.Priority) error {
	for {
		if priority == queue.Unpack {
			if err := c.parent.Origin.AwaitQuiet(ctx, fillYield, maxFillYield); err != nil {
				return err
			}
		}
		run, err := c.fetch(ctx, lay, priority, func() *chunks.Batch { return b.Claim(&c.Chunks, lay.Index) })
		b.Done(lay.Index, run)
		if errors.Is(err, archive.ErrCorrupt) && priority != queue.Demand {
			b.Add(lay.Index, run) // for the chunks behind the corrupt one
		} else if err != nil || run.Empty() {
			return err
		}
	}
}

// Fill fetches all that is missing. Under Demand it fails at a corrupt chunk, and otherwise passes over it.
func (c *Copy) Fill(ctx context.Context, lay *Layout, priority queue.Priority) error {
	workers := fetchers
	if priority != queue.Demand {
		workers = 1
	}
	all := new(chunks.Backlog)
	all.Add(lay.Index, lay.All())
	all.Spread(lay.Chunks()) // their order matters to nobody
	err := background.ForEach(ctx, workers, workers, func(ctx context.Context, _ int) error {
		return c.drain(ctx, lay, all, priority)
	})
	if err != nil {
		return err
	}
	purpose := chunks.Store
	if priority == queue.Demand {
		purpose = chunks.Retry
	}
	return c.ensure(ctx, lay, lay.All(), purpose) // what others had claimed may still be on its way
}
