package item

import (
	"cmp"
	"errors"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/background"
)

const (
	// detourTime is how long reads leave the disks alone, once none has taken what they fetch.
	detourTime = 2 * time.Second
	// hungPoll is how often a read that only a hung disk can answer looks at that.
	hungPoll = 100 * time.Millisecond
)

// detour is the way of an item's reads past disks that are full, hung or failed.
type detour struct {
	copy  *localcopy.Copy
	lay   *localcopy.Layout
	until time.Time
}

// serve does a job's request with the copy if it can, and otherwise unstored. isStored says whether the
// request would write nothing.
func (it *Item) serve(isStored func(*localcopy.Copy, *localcopy.Layout) bool, stored, unstored operation) error {
	for retried := false; ; retried = true {
		d, err := it.tryDisks(isStored, stored)
		if d != nil {
			err = unstored(d.copy, d.lay)
		}
		if err == nil || errors.Is(err, archive.ErrCorrupt) || errors.Is(err, cacheapi.ErrNotFound) {
			return err
		}
		// With its source gone, the job waits for a disk that has the bytes, as it would under YARN.
		c := it.Copy()
		if c == nil || d != nil && !c.Secured() && !isStored(c, d.lay) {
			return err
		}
		// The disk may have come back while the detour waited for the source.
		if !c.Space.Volume.Reads.Hung() && (d == nil || retried) {
			return err
		}
		for c.Space.Volume.Reads.Hung() && c == it.Copy() {
			if err := background.Sleep(it.parent.Life, hungPoll); err != nil {
				return err
			}
		}
		it.detour.Store(nil)
	}
}

// tryDisks returns the detour to take, or else the result of op.
func (it *Item) tryDisks(isStored func(*localcopy.Copy, *localcopy.Layout) bool, op operation) (*detour, error) {
	if d := it.detour.Load(); d != nil && time.Now().Before(d.until) {
		it.lastRead.Store(time.Now().UnixNano())
		if c := it.Copy(); c == d.copy && isStored(c, d.lay) && op(c, d.lay) == nil {
			return nil, nil
		}
		return d, nil
	}
	fault := it.withCopy(op)
	if !disk.IsFault(fault) {
		return nil, fault
	}
	d, err := it.findDetour()
	if err != nil {
		return nil, withCause(fault, err)
	}
	if it.detour.Swap(d) == nil {
		it.env.Log.Warn("a resource is served without being stored", "id", it.Spec().ID, "url", it.Spec().URL, "cause", fault)
	}
	return d, nil
}

func (it *Item) findDetour() (*detour, error) {
	c, lay, err := it.Layout()
	if err != nil {
		err = it.mend(func() (err error) { // so that many readers get the layout once
			if last := it.detour.Load(); last != nil {
				c, lay = cmp.Or(c, last.copy), last.lay
				return nil
			}
			c, lay, err = it.parent.WithoutDisk(&localcopy.Predecessor{Copy: c, Totals: *it.totals.Load()})
			if err == nil {
				it.detour.Store(&detour{copy: c, lay: lay})
			}
			return err
		})
	}
	return &detour{c, lay, time.Now().Add(detourTime)}, err
}
