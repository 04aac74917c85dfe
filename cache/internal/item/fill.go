package item

import (
	"context"
	"errors"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/cache/internal/origin"
	"github.com/yarnfs/yarnfs/cache/internal/queue"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote"
)

// The pauses before a fill tries a source or a disk again.
const firstRetryWait, longestRetryWait = 500 * time.Millisecond, 10 * time.Second

// unpackPoll is how often the waiting stage looks at how much has been read.
const unpackPoll = 500 * time.Millisecond

// A stage is a part of the background fill.
type stage int

const (
	resting stage = iota
	// securing gets the source's bytes onto the node, soon and at the normal priority.
	securing
	// waiting lasts until a job has held the item for so long, or read so much of it, that unpacking pays.
	waiting
	// unpacking makes the tree from the source copy, on idle cores.
	unpacking
)

// filler is the background fill. Item.mu guards it.
type filler struct {
	stage stage
	stop  context.CancelFunc
	// heldLong is set once a waiting stage has run its course.
	heldLong bool
}

// FollowDemand reserves space, and starts or stops the background fill, as the item's jobs now ask.
func (it *Item) FollowDemand() {
	it.mu.Lock()
	defer it.mu.Unlock()
	demand := it.env.Catalog.Demand(it.Spec().ID)
	c := it.Copy()
	if c != nil && c.SetHeld(demand.Held) && c.LacksPromise() {
		it.env.Work.Go(c.Promise)
	}
	next := resting
	switch {
	case !demand.Fill, c != nil && c.State() != localcopy.Partial:
	case c == nil || !c.Secured():
		next = securing
	case demand.Shared || it.filler.heldLong:
		next = unpacking
	case demand.Held:
		next = waiting
	}
	if next == it.filler.stage {
		return
	}
	it.filler.rest()
	if next != resting {
		ctx, stop := context.WithCancel(it.parent.Life)
		it.filler.stage, it.filler.stop = next, stop
		it.env.Work.Go(func() { it.runStage(ctx, next) })
	}
}

func (f *filler) rest() {
	if f.stage != resting {
		f.stop()
	}
	f.stage, f.stop = resting, nil
}

func (it *Item) runStage(ctx context.Context, s stage) {
	var err error
	switch s {
	case securing:
		err = it.keepTrying(ctx, it.awaitFirstBurst, it.secure)
	case waiting:
		err = it.awaitUnpackingPays(ctx)
	case unpacking:
		err = it.keepTrying(ctx, it.awaitPause, func(ctx context.Context) error { return it.Fill(ctx, queue.Unpack) })
	}
	it.mu.Lock()
	if ctx.Err() == nil { // otherwise it has been stopped, and the filler may be at a later stage
		it.filler.rest()
		it.filler.heldLong = it.filler.heldLong || s == waiting
	}
	it.mu.Unlock()
	// After a failure, the next lease or renewal tries again.
	if err == nil {
		it.FollowDemand()
	}
}

// awaitUnpackingPays ends early once three quarters of the tree are there. The rest then costs little, and
// replaces the source copy. A zip must also be complete for the next upload of its members to take it over.
func (it *Item) awaitUnpackingPays(ctx context.Context) error {
	for left := it.env.UnpackDelay; left > 0; left -= unpackPoll {
		if err := background.Sleep(ctx, min(left, unpackPoll)); err != nil {
			return err
		}
		if usage := it.Usage(); usage.Resident >= usage.Size/4*3 {
			break
		}
	}
	return nil
}

// keepTrying runs work after wait, and again while the source is out of reach or the disks are full.
func (it *Item) keepTrying(ctx context.Context, wait, work func(context.Context) error) error {
	pauses := background.Backoff(firstRetryWait, longestRetryWait)
	err := wait(ctx)
	for err == nil {
		err = work(ctx)
		if err == nil || ctx.Err() != nil || errors.Is(err, archive.ErrCorrupt) && it.State() == Failed { // that has been logged
			break
		}
		it.env.Log.Log(ctx, origin.LevelOf(err), "background fill failed", "id", it.Spec().ID, "url", it.Spec().URL, "error", err)
		it.NoteError("background fill: " + err.Error())
		if errors.Is(err, remote.ErrUnavailable) || disk.IsFullOrHung(err) {
			err = background.Sleep(ctx, pauses.NextBackOff())
		}
	}
	return err
}

// secure makes the source copy. A plain file is its own. So is a tree that the job has nearly finished by
// reading it, or that other items have most of, or where the disk will not take both.
func (it *Item) secure(ctx context.Context) error {
	it.AwaitChecksum(ctx) // so that a secured item has no more calls to make
	if c := it.Copy(); c != nil && it.Spec().Format() != archive.Plain && !c.NearlyWhole() && !c.MostlyLent() {
		err := it.mend(c.StartSourceCopy)
		if err == nil {
			it.env.Trim()
			err = c.FetchSourceCopy(ctx)
		}
		if !disk.IsFault(err) {
			return err
		}
	}
	return it.Fill(ctx, queue.Secure)
}

// Secured reports whether the item needs nothing outside the node.
func (it *Item) Secured() bool {
	c := it.Copy()
	return c != nil && c.Secured()
}

// AwaitComplete is Fill for a lease that waits, also for a disk that hangs.
func (it *Item) AwaitComplete(ctx context.Context) (err error) {
	it.env.Volumes.RetryWhileHung(ctx, func() bool {
		err = it.Fill(ctx, queue.Demand)
		return disk.IsFullOrHung(err)
	})
	return err
}

// Fill fetches all that is missing, and seals the copy.
func (it *Item) Fill(ctx context.Context, priority queue.Priority) error {
	if c := it.Copy(); c != nil && c.State().IsSealed() && !c.HasDamagedFiles() {
		return nil
	}
	end, err := it.parent.BeginFill(ctx, priority, it.totals.Load().Entries)
	if err != nil {
		return err
	}
	defer end()
	fill := func(c *localcopy.Copy, lay *localcopy.Layout) error {
		if c.HasDamagedFiles() {
			if err := it.mend(func() error { return it.mendTree(it.parent.Life, c, nil) }); err != nil {
				return err
			}
		}
		if err := c.Fill(ctx, lay, priority); err != nil {
			return err
		}
		return it.seal(c)
	}
	err = it.withCopy(fill)
	// A lease that waits for the tree is worth moving a secured copy for.
	if c := it.Copy(); priority == queue.Demand && c != nil && c.Secured() && disk.IsFullOrHung(err) {
		if err = it.replace(c, err); err == nil {
			err = it.withCopy(fill)
		}
	}
	return err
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
		it.Pack.Drop()
		defer it.env.Catalog.Changed(it.Spec().ID)
		return c.Seal(lay)
	})
}
