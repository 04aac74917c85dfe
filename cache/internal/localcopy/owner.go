package localcopy

import (
	"context"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
)

// needsClosing reports whether the copy's folder is closed from the start. One with a tree aside is as
// the jobs that are linked into it have found it, and that tree stays the mount's.
func (c *Copy) needsClosing() bool {
	return c.parent.Spec.Owner().UID != cacheapi.MountOwner().UID && !c.Folder.IsAside()
}

// treeOwner is whose a sealed tree is to stay. One in an open folder must stay root's, until GiveTo.
func (c *Copy) treeOwner() cacheapi.Owner {
	if now := c.Folder.Owner(); now.UID != cacheapi.MountOwner().UID || !c.Folder.IsClosedToOthers() || c.Folder.IsAside() {
		return now
	}
	return c.parent.Spec.Owner()
}

// BelongsTo reports whether a sealed copy's tree is uid's, and out of that user's reach except through a layer.
func (c *Copy) BelongsTo(uid uint32) bool {
	if known := c.givenTo.Load(); known != nil {
		return *known == uid
	}
	return volume.Ask(c.Space.Volume, func() bool {
		owner := c.Folder.Owner().UID
		if owner == cacheapi.MountOwner().UID || !c.Folder.IsClosedToOthers() {
			return false
		}
		c.givenTo.Store(&owner)
		return owner == uid
	})
}

// GiveTo hands a sealed copy's tree over, unless it is another user's. No job may be linked straight to it.
func (c *Copy) GiveTo(owner cacheapi.Owner) error {
	lay, err := c.Layout()
	if err != nil || !c.Unchanged() { // the new stamp must hide no damage
		return err
	}
	return c.change(func(context.Context) error {
		if now := c.Folder.Owner().UID; now != owner.UID && now != cacheapi.MountOwner().UID {
			return nil
		}
		if err := c.Folder.CloseToOthers(); err != nil {
			return err
		}
		if err := c.Folder.Seal(lay.Index, owner); err != nil {
			return err
		}
		c.restamp(disk.NextStamp())
		return nil
	})
}
