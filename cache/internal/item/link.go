package item

import (
	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
)

// A complete copy leaves the mount. Call LinkTarget and LayerTarget after catalog.Change.BeginLinking. A
// replacement, or the closing of a folder, sets its flag before it asks who uses the tree. So either it
// sees the lease and spares the tree, or the lease sees the flag and stays in the mount.

func (it *Item) completeCopy() *localcopy.Copy {
	if it.replacing.Load() || it.Pack.RecordsFor() != "" { // a recording must see every read
		return nil
	}
	if c := it.Copy(); c != nil && c.Linkable() {
		return c
	}
	return nil
}

// LinkTarget returns the copy that reader's job can be linked straight to, or nil if it needs the mount.
func (it *Item) LinkTarget(reader uint32) *localcopy.Copy {
	c := it.completeCopy()
	if c == nil || it.closing.Load() || !volume.Ask(c.Space.Volume, func() bool { return c.Folder.Readable(reader) }) {
		return nil
	}
	return c
}

// LayerTarget returns the copy that owner's layer can lie on, or nil if that must lie on the mount. A
// tree that is still root's is given to owner, if no job is linked straight to it.
func (it *Item) LayerTarget(owner cacheapi.Owner) *localcopy.Copy {
	c := it.completeCopy()
	if c == nil || cacheapi.MountOwner().UID != 0 { // an ordinary user's trees have no write permission
		return nil
	}
	if owner.UID == 0 || c.BelongsTo(owner.UID) {
		return c
	}
	err := it.mend(func() error {
		it.closing.Store(true)
		defer it.closing.Store(false)
		if c.BelongsTo(owner.UID) || it.env.Catalog.MayBeLinked(it.Spec().ID) {
			return nil
		}
		return c.GiveTo(owner)
	})
	if err != nil {
		it.env.Log.Warn("a complete resource is read through the mount, since its files could not be given to the job's user",
			"id", it.Spec().ID, "url", it.Spec().URL, "error", err)
	}
	if err != nil || !c.BelongsTo(owner.UID) {
		return nil
	}
	return c
}
