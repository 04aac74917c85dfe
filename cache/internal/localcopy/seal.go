package localcopy

import (
	"cmp"
	"errors"
	"io"
	"time"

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
		return disk.Fault(errors.New("damage was found while it was being completed"))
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

// Seal makes the final tree of a copy that has passed CheckWhole.
func (c *Copy) Seal(lay *Layout) error {
	if c.needsClosing() { // one that the first release began is open
		if err := c.Folder.Close(); err != nil {
			return err
		}
	}
	if err := c.Folder.Seal(lay.Index, c.parent.Spec.Owner()); err != nil {
		return err
	}
	if err := c.writeMark(c.parent.BootID); err != nil {
		return err
	}
	c.markSealed(Sealed)
	return nil
}

func (c *Copy) markSealed(state State) {
	c.Chunks.SetWhole(c.Totals.Size)
	c.Folder.AllowLinks()
	c.become(state)
	c.ahead.mu.Lock()
	defer c.ahead.mu.Unlock()
	c.ahead.planner = readahead.Planner{}
}

func (c *Copy) writeMark(mark string) error {
	return c.Folder.WriteMeta(disk.Complete, func(w io.Writer) error {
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
	if c.writeMark(durableMark) == nil {
		c.become(Durable)
	}
}

// MarkUnsynced follows a sync of a sealed copy's disk that failed. It may be called at any time.
func (c *Copy) MarkUnsynced() { c.become(Unsynced) }
