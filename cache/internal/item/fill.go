package item

import (
	"context"
	"errors"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/cache/internal/origin"
	"github.com/yarnfs/yarnfs/cache/internal/queue"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote"
)

const (
	// maxFillDelays bounds the wait for a job's first burst of reads to end, in units of Env.FillDelay.
	maxFillDelays = 30
	fillRetryWait = 10 * time.Second
)

// FollowDemand reserves space, and starts or stops the background fill, as the item's leases now ask.
func (it *Item) FollowDemand() {
	it.mu.Lock()
	defer it.mu.Unlock()
	demand := it.env.Catalog.Demand(it.Spec().ID)
	c := it.Copy()
	if c != nil {
		c.SetHeld(demand.Held)
	}
	wanted := demand.Fill && (c == nil || c.State() == localcopy.Partial)
	switch {
	case wanted && it.stopFill == nil:
		ctx, stop := context.WithCancel(it.parent.Life)
		it.stopFill = stop
		it.Origin.NoteDemand() // the job is about to start
		it.env.Work.Go(func() { it.fillInBackground(ctx) })
	case !wanted && it.stopFill != nil:
		it.stopFill()
		it.stopFill = nil
	}
}

func (it *Item) fillInBackground(ctx context.Context) {
	err := it.Origin.AwaitQuiet(ctx, it.env.FillDelay, maxFillDelays*it.env.FillDelay)
	for err == nil {
		err = it.Fill(ctx, queue.Fill)
		if err == nil || ctx.Err() != nil || errors.Is(err, archive.ErrCorrupt) && it.State() == Failed { // that has been logged
			break
		}
		it.env.Log.Log(ctx, origin.LevelOf(err), "background fill failed", "id", it.Spec().ID, "url", it.Spec().URL, "error", err)
		it.NoteError("background fill: " + err.Error())
		if errors.Is(err, remote.ErrUnavailable) || errors.Is(err, cacheapi.ErrNoRoom) {
			err = background.Sleep(ctx, fillRetryWait)
		}
	}
	it.mu.Lock()
	if ctx.Err() == nil { // otherwise it has been stopped, and stopFill may be a later fill's
		it.stopFill()
		it.stopFill = nil
	}
	it.mu.Unlock()
	// After a failure, the next lease or renewal tries again. After a success, the copy may have been
	// replaced since it was sealed.
	if err == nil {
		it.FollowDemand()
	}
}

// Fill fetches all that is missing, and seals the copy.
func (it *Item) Fill(ctx context.Context, priority queue.Priority) error {
	if it.State() == Complete {
		return nil
	}
	return it.withCopy(func(c *localcopy.Copy, lay *localcopy.Layout) error {
		if err := c.Fill(ctx, lay, priority); err != nil {
			return err
		}
		return it.seal(c)
	})
}

// seal completes a copy that has all that can be fetched.
func (it *Item) seal(c *localcopy.Copy) error {
	return it.mend(func() error {
		if c.State().IsSealed() {
			return nil
		}
		lay, err := c.Layout()
		if err != nil {
			return err
		}
		if err := c.CheckWhole(lay); err != nil {
			return err
		}
		it.Start.Drop()
		defer it.env.Catalog.Changed(it.Spec().ID)
		return c.Seal(lay)
	})
}
