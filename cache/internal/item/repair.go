package item

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

const (
	// maxRecoveries bounds how often one operation mends or replaces a copy before it fails.
	maxRecoveries = 4
	// exhaustionWait gives other requests the time to free descriptors or memory.
	exhaustionWait = 250 * time.Millisecond
)

// withCause wraps only err, so that errors.Is does not match the cause.
func withCause(cause, err error) error {
	return fmt.Errorf("%s, and then: %w", cause.Error(), err)
}

// recoverFrom answers a fault of the disk with the least that cures it: fetching the damaged bytes again,
// or a new copy.
func (it *Item) recoverFrom(c *localcopy.Copy, fault error, attempt int) error {
	mayMend := attempt < maxRecoveries-1
	switch {
	case c == nil || c != it.Copy():
		return it.replace(c, fault)
	case disk.IsExhaustion(fault): // the server's trouble, and no reason to give up a copy
		it.env.Files.CloseAll()
		return background.Sleep(it.parent.Life, exhaustionWait)
	case disk.IsFullOrHung(fault):
		return it.move(c, fault)
	case errors.Is(fault, localcopy.ErrRefetch) && mayMend:
		return nil
	}
	c.Space.Volume.Check()
	if !c.Intact() && !it.remakeFolder(c) {
		return it.replace(c, fault)
	}
	if damaged, ok := errors.AsType[localcopy.DamagedFile](fault); ok && mayMend {
		if err := it.mendFile(c, damaged); !disk.IsFault(err) || disk.IsFullOrHung(err) {
			return err
		}
	}
	if attempt == 0 && !c.State().IsSealed() { // it may have been the folder that was missing
		return nil
	}
	return it.replace(c, fault)
}

func (it *Item) remakeFolder(c *localcopy.Copy) (remade bool) {
	_ = it.mend(func() error { // it fails only if the item has been evicted
		remade = c.RemakeFolder()
		return nil
	})
	return remade
}

// move is for a disk that is full or hangs. A secured copy stays if it can be read, since a new one
// would need the source again.
func (it *Item) move(c *localcopy.Copy, fault error) error {
	if c.Secured() && !c.Space.Volume.Reads.Hung() {
		return fault
	}
	return it.replace(c, fault)
}

// replace gives the item a new copy in place of old, on another disk if one will take it. If that fails it
// gives a fault, since the item may still be served without a copy.
func (it *Item) replace(old *localcopy.Copy, cause error) error {
	return it.mend(func() error {
		if it.current.Load() != old { // another reader has done it
			return nil
		}
		return it.rebuild(old, cause)
	})
}

// rebuild is replace under the mending lock.
func (it *Item) rebuild(old *localcopy.Copy, cause error) error {
	it.replacing.Store(true)
	defer it.replacing.Store(false)
	id := it.Spec().ID
	if old == nil {
		if found := it.parent.FindAgain(*it.totals.Load()); found != nil {
			return it.install(localcopy.Built{Copy: found})
		}
	}
	previous := &localcopy.Predecessor{Copy: old, Totals: *it.totals.Load(), TreeInUse: it.isTreeInUse(old)}
	it.giveUpLost(previous)
	built, err := it.parent.Build(nil, previous, true)
	if err == nil {
		err = it.install(built)
	}
	if err != nil {
		it.env.Catalog.Changed(id) // the old copy may have made way
		return disk.Fault(fmt.Errorf("%s, and no new copy could be made: %w", cause.Error(), err))
	}
	it.parent.NoteRepair("a resource is fetched again", 1, "cause", cause)
	if old != nil {
		old.GiveWayTo(built.Copy)
	}
	if built.Folder.IsAside() {
		it.env.Forward(it.Spec(), true)
	}
	it.detour.Store(nil)
	it.Pack.Drop()
	it.env.Unlinked(id)
	it.env.Flush()
	return nil
}

// isTreeInUse is for Predecessor. A layer may lie on a copy only if that has been complete.
func (it *Item) isTreeInUse(c *localcopy.Copy) bool {
	wasComplete := c == nil || c.Folder.Linked() || c.Folder.IsAside()
	return it.env.Catalog.MayUseTree(it.Spec().ID) && (wasComplete || it.env.Catalog.MayBeLinked(it.Spec().ID))
}

// giveUpLost frees the room that is promised to a copy that is gone, and sends the jobs that used its tree
// to the mount.
func (it *Item) giveUpLost(previous *localcopy.Predecessor) {
	old := previous.Copy
	if old != nil && !old.Lost() {
		return
	}
	if old != nil {
		old.Abandon()
	}
	if previous.TreeInUse {
		it.env.Forward(it.Spec(), false)
		it.env.Unlinked(it.Spec().ID)
	}
}

// mendFile follows a read that has found damage.
func (it *Item) mendFile(c *localcopy.Copy, damaged localcopy.DamagedFile) error {
	return it.mend(func() error {
		lay, err := c.Layout()
		if err != nil {
			return err
		}
		wrong := []filetree.ID{damaged.File}
		// Another reader may have mended it by now. While there is no room for that, it is not read back each time.
		if !c.IsDamaged(damaged.File) || it.detour.Load() == nil {
			if wrong, err = c.Recheck(lay, damaged.File); err != nil || len(wrong) == 0 || !c.HasDamagedFiles() {
				return err
			}
		}
		if err := it.repair(it.parent.Life, c, lay, wrong); err != nil {
			return err
		}
		it.env.Work.Go(func() { it.mendAndLog() }) // damage seldom comes alone
		return nil
	})
}

// repair fetches files of a sealed copy again. It needs the mending lock.
func (it *Item) repair(ctx context.Context, c *localcopy.Copy, lay *localcopy.Layout, files []filetree.ID) error {
	defer it.env.Unlinked(it.Spec().ID)
	defer it.recordFaults(c)
	return c.Repair(ctx, lay, files)
}

// recordFaults needs the mending lock.
func (it *Item) recordFaults(c *localcopy.Copy) {
	if err := c.WriteManifest(); err != nil {
		it.env.Log.Warn("the damage to a resource could not be noted on its disk", "id", it.Spec().ID, "url", it.Spec().URL, "error", err)
	}
	it.env.Catalog.Changed(it.Spec().ID)
	it.env.Flush()
}
