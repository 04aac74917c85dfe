package cache

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yarnfs/yarnfs/cache/resource"
	source "github.com/yarnfs/yarnfs/internal/remote"
)

const (
	// maxFillDelays bounds the wait for a job's first burst to end, in units of yarnfs.fill.delay.
	maxFillDelays = 30
	// fillYield is how long after a demand read the fill stays out of the way, up to maxFillYield.
	fillYield     = 100 * time.Millisecond
	maxFillYield  = 2 * time.Second
	fillRetryWait = 10 * time.Second
)

// adjustFill starts or stops the background fill, as the item's leases ask. It needs Cache.mu.
func (c *Cache) adjustFill(it *item) {
	wanted := it.replica.Load() != nil && !it.complete() &&
		slices.ContainsFunc(it.leases, func(l *lease) bool { return l.Fill != resource.FillNone })
	switch {
	case wanted && it.stopFill == nil:
		ctx, stop := context.WithCancel(it.ctx)
		it.stopFill = stop
		c.spawn(func() { c.fillInBackground(ctx, stop, it) })
	case !wanted && it.stopFill != nil:
		it.stopFill()
		it.stopFill = nil
	}
}

func (c *Cache) fillInBackground(ctx context.Context, stop func(), it *item) {
	err := it.awaitQuiet(ctx, c.fillDelay, maxFillDelays*c.fillDelay)
	for err == nil {
		if err = c.fill(ctx, it, forFill); err == nil || ctx.Err() != nil {
			break
		}
		c.log.Log(ctx, levelOf(err), "background fill failed", "id", it.ID, "url", it.URL, "error", err)
		c.mu.Lock()
		it.lastError = "background fill: " + err.Error()
		c.mu.Unlock()
		if errors.Is(err, source.ErrUnavailable) || errors.Is(err, ErrNoRoom) {
			err = sleep(ctx, fillRetryWait)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if ctx.Err() == nil { // otherwise stopFill may be a later fill's
		it.stopFill = nil // the next lease or renewal tries again
		if err == nil {
			c.adjustFill(it) // the replica may have been replaced since it was sealed
		}
	}
	stop()
}

// awaitQuiet returns when no read has had to wait for quiet, or after limit.
func (it *item) awaitQuiet(ctx context.Context, quiet, limit time.Duration) error {
	for deadline := time.Now().Add(limit); ; {
		left := quiet - time.Since(time.Unix(0, it.lastDemand.Load()))
		if it.blocked.Load() > 0 {
			left = quiet
		}
		if left = min(left, time.Until(deadline)); left <= 0 {
			return context.Cause(ctx)
		}
		if err := sleep(ctx, left); err != nil {
			return err
		}
	}
}

// fill fetches all that is missing, and seals the copy.
func (c *Cache) fill(ctx context.Context, it *item, why purpose) error {
	if it.complete() {
		return nil
	}
	workers := aheadWorkers
	if why == forFill {
		workers = 1
	}
	return c.withReplica(it, func(rep *replica, lay *layout) error {
		at := &cursor{end: lay.Chunks()}
		group, groupCtx := errgroup.WithContext(ctx)
		for range workers {
			group.Go(func() error { return c.fetchInOrder(groupCtx, it, rep, lay, at, why) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		// What others had claimed may still be on its way.
		if err := c.ensure(ctx, it, rep, lay, 0, lay.Chunks()); err != nil {
			return err
		}
		return c.seal(it, rep, lay)
	})
}

// cursor is the chunks that are left to look at. It is guarded by replica.mu.
type cursor struct{ next, end int }

// claim takes the next batch, or gives nil at the end. It needs replica.mu.
func (at *cursor) claim(rep *replica, lay *layout) (f *flight) {
	limit := int64(batchBytes)
	if at.next < at.end && lay.Chunk(at.next).HasSum {
		limit = shortBatchBytes
	}
	f, at.next = rep.claimUpTo(limit, lay, at.next, at.end)
	return f
}

// fetchInOrder fetches the unclaimed chunks under a cursor, batch by batch. It claims a batch only
// once it holds a slot, so that no read ever queues behind a fetch of lower priority.
func (c *Cache) fetchInOrder(ctx context.Context, it *item, rep *replica, lay *layout, at *cursor, why purpose) error {
	for {
		if why == forFill {
			if err := it.awaitQuiet(ctx, fillYield, maxFillYield); err != nil {
				return err
			}
		}
		release, err := c.acquire(ctx, it, 1, why)
		if err != nil {
			return err
		}
		began := time.Now()
		rep.mu.Lock()
		f := at.claim(rep, lay)
		rep.mu.Unlock()
		if f != nil {
			err = c.fly(ctx, it, f)
		}
		release()
		if f != nil && err == nil && why == forFill && rep.resident.Load() < it.Size {
			err = rest(ctx, time.Since(began), coreIsFree)
		}
		if f == nil || err != nil {
			return err
		}
	}
}
