package cache

import (
	"context"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/catalog"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/item"
	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/cache/resource"
)

// Evict removes one resource, unless it is leased.
func (c *Cache) Evict(id uint64) error {
	err := c.catalog.Evict(id)
	c.Flush()
	return err
}

// EndApplication removes an application's resources, each as soon as it is not leased. The filter
// says which of them the caller may end.
func (c *Cache) EndApplication(app string, may cacheapi.Filter) {
	c.catalog.EndApplication(app, may)
	c.Flush()
}

// Clean does now what the timer does: it evicts down to the target, and removes what nothing needs.
// It returns how many resources and bytes left.
func (c *Cache) Clean() (resources int, bytes int64) {
	c.catalog.ForgetIdleApplications(c.settings.appIdleTimeout)
	for it := range c.catalog.Listed {
		if onDisk := it.Copy(); onDisk != nil {
			it.TryMend(onDisk.Remeasure)
		}
	}
	unneeded := c.catalog.EvictIdle(func(e catalog.Entry[*item.Item]) bool {
		// Two kinds of item hardly count against the target, and so must go by age: those of an application
		// whose end nobody has reported, and those without resident bytes.
		uncharged := e.Item.Spec().Visibility == resource.Application || e.Item.Usage().Resident == 0 && !e.Item.Secured()
		// A copy that was built aside can never leave the mount, and keeps the tree that it has replaced.
		onDisk := e.Item.Copy()
		return e.Retired || onDisk == nil || onDisk.Folder.IsAside() || uncharged && time.Since(e.LastUsed) > c.settings.appIdleTimeout
	})
	duplicates := c.items.EvictDuplicates(true)
	excess := c.catalog.EvictToTarget(c.settings.targetBytes)
	c.volumes.Each(c.discardStrays)
	c.Flush()
	freed := unneeded.Plus(duplicates).Plus(excess)
	return freed.Items, freed.Bytes
}

// EmptyTrash finishes the deletions that are due, and returns how many copies are still waiting.
func (c *Cache) EmptyTrash(ctx context.Context) int { return c.volumes.EmptyTrash(ctx) }

func (c *Cache) trim() { c.catalog.EvictToTarget(c.settings.targetBytes) }

func (c *Cache) evictFrom(v *volume.Volume, room disk.Room) bool {
	freed := c.catalog.EvictRoom(room.Bytes, room.Inodes, func(it *item.Item) bool {
		onDisk := it.Copy()
		return onDisk != nil && onDisk.Space.Volume == v
	})
	return freed.Items > 0
}

func (c *Cache) checkVolumes() {
	c.volumes.Each(func(v *volume.Volume) {
		v.Check()
		v.Describe() // logs a disk that has become full
	})
	c.evictStranded()
}

// evictStranded evicts the idle items whose disks have failed, or whose folders have been deleted.
func (c *Cache) evictStranded() {
	stranded := map[*localcopy.Copy]bool{nil: true}
	for it := range c.catalog.Listed {
		if onDisk := it.Copy(); onDisk != nil && (!onDisk.Space.Working() || onDisk.Lost()) {
			stranded[onDisk] = true
		}
	}
	c.catalog.EvictIdle(func(e catalog.Entry[*item.Item]) bool { return stranded[e.Item.Copy()] })
}

// discardStrays removes the folders that are no item's copy. One that a job may have been linked to, before
// its item moved, stays. It loses its manifest, or a later server might take it for the copy.
func (c *Cache) discardStrays(v *volume.Volume) {
	d := v.Working()
	if _, missed := c.unscanned.Load(v); missed || d == nil {
		return
	}
	found, _ := v.Scan()
	for id, dir := range found {
		e, known := c.catalog.Entry(id)
		if !known {
			v.Discard(d.Folder(dir, ""))
			continue
		}
		e.Item.TryMend(func() {
			switch own := e.Item.Copy(); {
			case own == nil || own.Space.Volume == v:
			case c.catalog.MayUseTree(id):
				v.Disown(d.Folder(dir, ""))
			default:
				v.Discard(d.Folder(dir, ""))
			}
		})
	}
}
