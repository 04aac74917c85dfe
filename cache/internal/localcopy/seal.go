package localcopy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/readahead"
	"github.com/yarnfs/yarnfs/internal/archive"
)

// durableMark replaces the boot id in a copy's disk.Complete once its disk has been synced.
const durableMark = "durable"

// CheckWhole says why a copy cannot be sealed, once all that can be fetched has been. If the source is
// to blame, the copy becomes Corrupt, and its sound files are served on.
func (c *Copy) CheckWhole(lay *Layout) error {
	counts := c.Chunks.Count(lay.Index, lay.All())
	if counts.Missing > 0 {
		return ErrRefetch
	}
	var corruption error
	for file := range lay.SplitMembers() {
		err := c.CheckSplit(c.parent.Life, lay, file)
		if err != nil && !errors.Is(err, archive.ErrCorrupt) {
			return err
		}
		corruption = cmp.Or(corruption, err)
	}
	if counts.Corrupt > 0 {
		corruption = cmp.Or(corruption, c.Corruption())
	}
	if corruption != nil {
		c.become(Corrupt)
	}
	return corruption
}

// Seal makes the final tree of a copy that has passed CheckWhole. It reads all of it back, and gives
// ErrRefetch if some has been damaged.
func (c *Copy) Seal(lay *Layout) error {
	return c.Space.Spend(c.parent.Life, c.Missing(), func(ctx context.Context) error {
		found, err := c.makeTree(ctx, lay)
		if err != nil {
			return err
		}
		if len(found.Files) > 0 {
			c.Distrust(lay, found.Damage)
			return ErrRefetch
		}
		c.tree.stamp.Store(found.stamp.UnixNano())
		if err := c.writeMark(c.parent.BootID); err != nil {
			return err
		}
		c.measure()
		c.markSealed(Sealed)
		return nil
	})
}

func (c *Copy) makeTree(ctx context.Context, lay *Layout) (found inspection, err error) {
	owner := cacheapi.MountOwner()
	if c.needsClosing() {
		owner = c.parent.Spec.Owner()
		if err := c.Folder.CloseToOthers(); err != nil { // one that the first release began is open
			return found, err
		}
	}
	failure := c.Folder.Seal(lay.Index, owner)
	if failure == nil {
		return c.inspect(ctx, lay, owner)
	}
	if found.Damage, err = c.FindDamage(ctx, lay, nil, lay.All()); err != nil || len(found.Files) == 0 {
		return found, failure
	}
	return found, nil
}

func (c *Copy) markSealed(state State) {
	c.Chunks.SetWhole(c.Totals.Size)
	c.Folder.AllowLinks()
	c.become(state)
	c.forgetDonors()
	c.footprint.mu.Lock()
	c.footprint.dirs = nil
	c.footprint.mu.Unlock()
	c.ahead.mu.Lock()
	defer c.ahead.mu.Unlock()
	c.ahead.planner = readahead.Planner{}
}

// writeMark keeps the tree's stamp. It runs behind the gate for writes.
func (c *Copy) writeMark(mark string) error {
	return c.Folder.WriteMetaAt(disk.Complete, c.stamp(), func(w io.Writer) error {
		_, err := io.WriteString(w, mark)
		return err
	})
}

// readMark returns the state that the file beside the copy vouches for.
func (c *Copy) readMark() State {
	switch mark, _ := c.Folder.ReadMeta(disk.Complete); string(mark) {
	case durableMark:
		return Durable
	case c.parent.BootID:
		return Sealed
	}
	return Partial
}

// SealedBefore reports whether the copy is Sealed, and has not been written since a time.
func (c *Copy) SealedBefore(t time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.State() == Sealed && !c.sealedAt.After(t)
}

// MarkDurable follows a sync of the copy's disk. That covers the copy if it was sealed before a time.
// Its source copy is then of no more use.
func (c *Copy) MarkDurable(sealedBy time.Time) {
	if !c.SealedBefore(sealedBy) {
		return
	}
	c.dropSourceCopy(c.source.Load())
	err := c.change(func(context.Context) error {
		_ = c.Folder.RemoveMeta(disk.Source) // it is still there if the disk hung when it was dropped
		return c.writeMark(durableMark)
	})
	if err == nil {
		c.become(Durable)
	}
}

// MarkUnsynced follows a sync of a sealed copy's disk that failed. It may be called at any time.
func (c *Copy) MarkUnsynced() { c.become(Unsynced) }
