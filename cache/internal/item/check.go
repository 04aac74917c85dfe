package item

import (
	"context"
	"errors"
	"fmt"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
)

// A tree with no more entries than this is surveyed for every lease.
const fewEntries = 100

// Usable reports whether a job could have all of the item without its source, as far as is known.
func (it *Item) Usable() bool {
	c := it.Copy()
	if c == nil || !c.Secured() || c.HasDamagedFiles() || c.Doubted() || !c.Intact() {
		return false
	}
	return c.State().IsSealed() || c.HasSourceCopy()
}

// Sound is Usable after a check of a complete tree, which asks nothing of the source. first says that the
// job has not had the item before.
func (it *Item) Sound(first bool) bool {
	c := it.Copy()
	if c == nil || !isDoubtful(c, first) || !c.Intact() {
		return it.Usable()
	}
	inspect := func() error {
		_, err := it.inspect(c)
		return err
	}
	// What stays wrong shows in Usable. A repair that is under way is not waited for here.
	if c.HasDamagedFiles() {
		it.TryMend(func() { _ = inspect() })
	} else {
		_ = it.mend(inspect)
	}
	return it.Usable()
}

func isDoubtful(c *localcopy.Copy, survey bool) bool {
	if !c.State().IsSealed() {
		return false
	}
	return c.HasDamagedFiles() || c.Doubted() || (survey || c.Totals.Entries <= fewEntries) && !c.Unchanged()
}

// AwaitSound has the item's copy mended, or another built. That goes on if the caller gives up. Where no disk
// has room for it, the mount serves the item all the same. first is as for Sound.
func (it *Item) AwaitSound(ctx context.Context, first bool) error {
	done := make(chan error, 1)
	if started := it.env.Work.Go(func() { done <- it.makeSound(first) }); !started {
		return cacheapi.ErrClosed
	}
	select {
	case err := <-done:
		if disk.IsFullOrHung(err) {
			return nil
		}
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (it *Item) makeSound(first bool) error {
	c := it.current.Load()
	var err error
	switch {
	case c == nil || !c.Intact() && !it.remakeFolder(c):
		return it.replace(c, errors.New("its copy is gone, or on a disk that has failed or hangs"))
	case isDoubtful(c, first):
		err = it.mend(func() error { return it.mendTree(it.parent.Life, c, nil) })
	}
	if disk.IsFault(err) && !disk.IsFullOrHung(err) {
		return it.replace(c, err)
	}
	return err
}

// mendAndLog is makeSound for which nobody waits. It reports whether that has succeeded.
func (it *Item) mendAndLog() bool {
	err := it.makeSound(false)
	if err != nil && it.parent.Life.Err() == nil && it.NoteError("repair: "+err.Error()) {
		it.env.Log.Error("a damaged resource could not be repaired", "id", it.Spec().ID, "url", it.Spec().URL, "error", err)
	}
	return err == nil
}

// inspect needs the mending lock. It returns the paths of the entries that it has put right.
func (it *Item) inspect(c *localcopy.Copy) (mended []string, err error) {
	if !c.Doubted() && !c.HasDamagedFiles() {
		return nil, nil
	}
	lay, err := c.Layout()
	if err != nil {
		return nil, err
	}
	if c.HasDamagedFiles() {
		if _, err := c.Recheck(lay, c.DamagedFiles()...); err != nil || c.HasDamagedFiles() {
			return nil, err
		}
		defer it.recordFaults(c)
	}
	mended, err = c.Inspect(lay)
	if len(mended) > 0 {
		it.env.Unlinked(it.Spec().ID)
	}
	if c.HasDamagedFiles() {
		it.env.Log.Warn("a complete resource is damaged", "id", it.Spec().ID, "url", it.Spec().URL, "files", len(c.DamagedFiles()))
		it.recordFaults(c)
	}
	return mended, err
}

// mendTree inspects and repairs a sealed copy until it is right. It needs the mending lock. found, which
// may be nil, gets the paths of all that was wrong.
func (it *Item) mendTree(ctx context.Context, c *localcopy.Copy, found map[string]bool) error {
	if found == nil {
		found = map[string]bool{}
	}
	for range maxRecoveries {
		mended, err := it.inspect(c)
		for _, name := range mended {
			found[name] = true
		}
		if err != nil || !c.HasDamagedFiles() {
			return err
		}
		lay, err := c.Layout()
		if err != nil {
			return err
		}
		for _, file := range c.DamagedFiles() {
			found[lay.Path(file)] = true
		}
		if c.BadlyDamaged(it.env.Catalog.MayUseTree(it.Spec().ID)) {
			return it.rebuild(c, errors.New("much of its tree is damaged"))
		}
		if err := it.repair(ctx, c, lay, c.DamagedFiles()); err != nil {
			return err
		}
	}
	return disk.Fault(fmt.Errorf("%s is damaged again after each repair; check its disk, and that no program writes there", c.Folder.Path()))
}
