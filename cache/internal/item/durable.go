package item

import (
	"context"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
)

// MakeDurable syncs the disks that hold copies sealed at least age ago, and then marks those copies.
func (env *Env) MakeDurable(ctx context.Context, age time.Duration) {
	sealedBy := time.Now().Add(-age)
	due := map[volume.Place]map[*Item]*localcopy.Copy{}
	for _, e := range env.Catalog.Entries() {
		if c := e.Item.Copy(); c != nil && !e.Retired && c.SealedBefore(sealedBy) && c.Space.Working() {
			if due[c.Space.Place] == nil {
				due[c.Space.Place] = map[*Item]*localcopy.Copy{}
			}
			due[c.Space.Place][e.Item] = c
		}
	}
	var syncs sync.WaitGroup
	for place, copies := range due {
		syncs.Go(func() { env.sync(ctx, place, copies, sealedBy) })
	}
	syncs.Wait()
}

func (env *Env) sync(ctx context.Context, place volume.Place, copies map[*Item]*localcopy.Copy, sealedBy time.Time) {
	// The copies are marked behind the gate, since a sync may fail long after its caller has left.
	err := place.Volume.Writes.DoLong(func() error {
		err := place.Disk.Sync()
		if err != nil {
			env.Log.Warn("a disk could not be synced, so its new resources will be fetched again after a reboot",
				"dir", place.Volume.Dir, "resources", len(copies), "error", err)
			for _, c := range copies {
				c.MarkUnsynced()
			}
		}
		return err
	})
	if err != nil {
		return
	}
	for it, c := range copies {
		if !env.SyncHidesErrors || it.isOnDisk(ctx, c) {
			it.TryMend(func() { c.MarkDurable(sealedBy) })
		}
	}
}

// isOnDisk reads a synced copy back from the disk itself, past the kernel's cache, which shows a write that was lost.
func (it *Item) isOnDisk(ctx context.Context, c *localcopy.Copy) bool {
	lay, err := c.Layout()
	if err != nil {
		return false
	}
	atFullSpeed := func(ctx context.Context, _ int64, _ int) error { return ctx.Err() }
	damage, err := c.FindDamage(ctx, lay, atFullSpeed, lay.All())
	if err != nil {
		return false
	}
	if len(damage.Files) > 0 {
		it.env.Log.Warn("a disk has lost writes, so a resource is repaired, and will be fetched again after a reboot",
			"dir", c.Space.Volume.Dir, "id", it.Spec().ID, "url", it.Spec().URL, "files", len(damage.Files))
		c.MarkUnsynced()
		c.Distrust(lay, damage)
		it.TryMend(func() { it.recordFaults(c) }) // now, since no repair starts if the cache is closing
		// The repair may wait for the source, which must not hold up the other copies.
		it.env.Work.Go(func() { it.Verify(it.parent.Life) })
	}
	return len(damage.Files) == 0
}
