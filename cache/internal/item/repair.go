package item

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

const (
	// maxRecoveries bounds how often one operation mends or replaces a copy before it fails.
	maxRecoveries = 4
	// exhaustionWait gives other requests the time to free descriptors or memory.
	exhaustionWait = 250 * time.Millisecond
)

// EnsureIntact builds a new copy if the item's is gone.
func (it *Item) EnsureIntact() error {
	if c := it.current.Load(); c == nil || !c.Intact() {
		return it.replace(c, errors.New("its copy is gone, or on a failed disk"))
	}
	return nil
}

// recoverFrom answers a fault of the disk with the least that cures it: making room, fetching one file
// again, or a new copy.
func (it *Item) recoverFrom(c *localcopy.Copy, fault error, attempt int) error {
	if c == nil || c != it.Copy() {
		return it.replace(c, fault)
	}
	if disk.IsExhaustion(fault) { // the server's trouble, and no reason to give up a copy
		it.env.Files.CloseAll()
		return background.Sleep(it.parent.Life, exhaustionWait)
	}
	c.Space.Volume.Check()
	sealed := c.State().IsSealed()
	if !c.Space.Working() || !sealed && !c.Intact() {
		return it.replace(c, fault)
	}
	if disk.IsFull(fault) {
		return it.recoverFromFull(c, fault, attempt)
	}
	if damaged, ok := errors.AsType[localcopy.DamagedFile](fault); ok && sealed {
		c.NoteDamage(damaged)
		if err := it.repair(it.parent.Life, c, []filetree.ID{damaged.File}); !disk.IsFault(err) {
			return err
		}
	}
	return it.replace(c, fault)
}

// recoverFromFull evicts if that leaves room for all that the copy lacks, and otherwise moves the item.
// With nowhere to go it evicts what there is, since the job may need only a part.
func (it *Item) recoverFromFull(c *localcopy.Copy, fault error, attempt int) error {
	lacks := c.Totals.Size + int64(c.Totals.Entries)*localcopy.EntryOverhead
	if !c.State().IsSealed() { // a repair writes beside what is there
		lacks -= c.Chunks.Resident()
	}
	// If writes still fail though there is room, the cause is a quota or a lack of inodes.
	if attempt < maxRecoveries/2 && c.Space.Volume.MakeRoom(it.parent.Life, lacks, false) >= lacks {
		return nil
	}
	err := it.replace(c, fault)
	if !errors.Is(err, cacheapi.ErrNoRoom) || attempt == maxRecoveries-1 {
		return err
	}
	// The first attempt is repeated even without room: another reader may have fetched the same chunks.
	if free := c.Space.Volume.MakeRoom(it.parent.Life, lacks, true); free > 0 || attempt == 0 {
		return nil
	}
	return err
}

// replace gives the item a new copy in place of old, on another disk if one will take it.
func (it *Item) replace(old *localcopy.Copy, cause error) error {
	return it.mend(func() error {
		if it.current.Load() != old { // another reader has done it
			return nil
		}
		it.replacing.Store(true)
		defer it.replacing.Store(false)
		inUse := func() bool { return it.env.Catalog.Demand(it.Spec().ID).InUse() }
		built, err := it.parent.Build(nil, &localcopy.Predecessor{Copy: old, Totals: *it.totals.Load(), InUse: inUse}, true)
		if err == nil {
			err = it.install(built)
		}
		if err != nil {
			it.env.Catalog.Changed(it.Spec().ID)                                   // the old copy may have made way
			return fmt.Errorf("%v, and no new copy could be made: %w", cause, err) //nolint:errorlint // the cause must not pass for the error's kind
		}
		it.env.Log.Warn("a resource is fetched again", "id", it.Spec().ID, "url", it.Spec().URL, "cause", cause)
		switch {
		case old == nil:
		case old.State().IsSealed():
			old.Abandon() // jobs may be linked to it, so its folder is deleted only after their leases
		default:
			old.Discard()
		}
		it.Start.Drop()
		it.env.Flush()
		return nil
	})
}

// repair fetches files of a sealed copy again.
func (it *Item) repair(ctx context.Context, c *localcopy.Copy, files []filetree.ID) error {
	return it.mend(func() error {
		lay, err := c.Layout()
		if err != nil {
			return err
		}
		defer it.env.Unlinked(it.Spec().ID)
		defer it.recordFaults(c)
		return c.Repair(ctx, lay, files)
	})
}

// recordFaults needs the mending lock.
func (it *Item) recordFaults(c *localcopy.Copy) {
	if err := c.WriteManifest(); err != nil {
		it.env.Log.Warn("damage is recorded in the store only", "id", it.Spec().ID, "error", err)
	}
	it.env.Catalog.Changed(it.Spec().ID)
	it.env.Flush()
}

// Verify reads the resident bytes back from the disk, and fetches the damaged ones again.
func (it *Item) Verify(ctx context.Context) resource.Verification {
	spec := it.Spec()
	result := resource.Verification{ID: spec.ID, URL: spec.URL}
	suspect := map[filetree.ID]string{}
	err := it.withCopy(func(c *localcopy.Copy, lay *localcopy.Layout) error {
		c.CheckSourceCopy()
		damage, err := c.FindDamage(ctx, lay, lay.All())
		if err != nil {
			return err
		}
		result.CheckedBytes = max(result.CheckedBytes, damage.CheckedBytes)
		for _, file := range slices.AppendSeq(it.Start.Check(c, lay), maps.Keys(damage.Files)) {
			suspect[file] = path.Join(spec.Name, lay.Path(file))
		}
		return it.undo(ctx, c, lay, damage)
	})
	result.Damaged = slices.Sorted(maps.Values(suspect))
	if err != nil {
		result.Error = err.Error()
	}
	if len(suspect) > 0 {
		if err != nil {
			it.env.Catalog.Retire(spec.ID) // no later job may get the damaged copy
		}
		it.env.DropPages(spec.ID, slices.Sorted(maps.Keys(suspect)))
	}
	return result
}

// undo fetches again what is damaged.
func (it *Item) undo(ctx context.Context, c *localcopy.Copy, lay *localcopy.Layout, damage *localcopy.Damage) error {
	if len(damage.Files) == 0 {
		return nil
	}
	var sealed bool
	err := it.mend(func() error { // so that the copy is not sealed while it forgets chunks
		sealed = c.State().IsSealed()
		c.Distrust(lay, damage)
		it.recordFaults(c)
		return nil
	})
	switch {
	case err != nil:
		return err
	case sealed:
		return it.repair(ctx, c, slices.Sorted(maps.Keys(damage.Files)))
	case damage.Unreadable != nil:
		return damage.Unreadable
	}
	for _, n := range damage.Chunks {
		if err := c.Ensure(ctx, lay, chunks.Run{First: n, End: n + 1}); err != nil {
			return err
		}
	}
	return nil
}
