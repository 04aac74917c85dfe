package localcopy

import (
	"errors"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/internal/archive"
)

// A donor that no job uses, and whose source has gone, is of no further use under its own name. So a new item
// with the same tree takes its files over, by renaming them. It is then at once as far as the donor had come.

// errNotMoved means that a donor has been lost in the attempt, and that the build must begin anew.
var errNotMoved = errors.New("a donor's files could not be moved")

// takeOver reports whether it has used a donor up. It is only for an item's first copy.
func (b *builder) takeOver() (taken bool, err error) {
	if b.old != nil || b.lay == nil {
		return false, nil
	}
	for _, d := range b.bestDonors() {
		if !b.hasSameTree(d) || !b.Item.IsOrphan(d) {
			continue
		}
		space := d.Space.ReserveHere(b.Life, d.Missing())
		if space == nil {
			continue
		}
		if b.Item.TakeOver(d, d.isSound) {
			b.Copy = b.newCopy(space, false)
			b.held = true // as in place
			return true, b.moveIn(d)
		}
		space.Keep(false)
	}
	return false, nil
}

// hasSameTree reports whether a donor's files are what this item's would be, apart from their times.
func (b *builder) hasSameTree(d Donor) bool {
	switch {
	case d.parent.Spec.Owner() != b.Spec.Owner():
		return false
	case d.Twin: // its chunks count only in its own layout
		return d.Copy == b.twin || b.source.Format == archive.Plain
	case !d.State().IsSealed(): // the members that it has not read may be corrupt
		return false
	case d.Totals.Size != b.known.Size || d.Totals.Entries != b.known.Entries:
		return false
	}
	theirs, err := d.Layout()
	return err == nil && b.lay.SameMembers(theirs.Index)
}

// isSound surveys a complete tree, since the next stamp must hide no damage.
func (c *Copy) isSound() bool {
	if c.Folder.IsAside() || c.Corruption() != nil || c.State() == Unsynced || !c.Intact() {
		return false
	}
	if !c.State().IsSealed() {
		return true
	}
	// A public tree may have been given to a user since.
	isOwners := volume.Ask(c.Space.Volume, func() bool { return c.Folder.Owner().UID == c.parent.Spec.Owner().UID })
	return isOwners && c.Linkable() && c.Unchanged()
}

// moveIn follows the abandoning of the donor's copy, and deletes what is left of that.
func (b *builder) moveIn(d Donor) error {
	err := b.attempt(func(b *builder) error { return b.inherit(d) })
	d.Space.Volume.Discard(d.Folder)
	if err == nil {
		b.countReused()
		return nil
	}
	b.Space.Volume.Discard(b.Folder)
	b.Log.Warn("an earlier copy could not be taken over", "url", b.Spec.URL, "donor", d.ItemID(), "error", err)
	return errNotMoved
}

// inherit runs behind the gate for writes.
func (b *builder) inherit(d Donor) error {
	metas := []disk.Meta{disk.Sums}
	if d.Twin {
		metas = append(metas, disk.Windows, disk.Source)
	}
	if err := b.Folder.TakeOver(d.Folder, metas...); err != nil {
		return err
	}
	if err := b.describe(b.lay); err != nil {
		return err
	}
	b.footprint.set(d.footprint.room())
	b.splits.recalled.Store(true)
	b.tree.scrubbed.Store(d.tree.scrubbed.Load())
	if d.Twin && d.source.Load() != nil {
		b.reopenSourceCopy()
	}
	if !d.Folder.Linked() { // it was never sealed
		b.Chunks.Load(d.Chunks.Save())
		return nil
	}
	if !d.Twin || b.source.Format == archive.Plain {
		if err := b.Folder.Seal(b.lay.Index, cacheapi.MountOwner()); err != nil { // sets the times, and leaves the owner
			return err
		}
	}
	b.tree.stamp.Store(disk.NextStamp().UnixNano())
	b.markSealed(Sealed)
	return b.writeMark(b.BootID)
}
