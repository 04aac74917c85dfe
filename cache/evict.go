package cache

import (
	"context"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/catalog"
	"github.com/yarnfs/yarnfs/cache/internal/item"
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
	unneeded := c.catalog.EvictIdle(func(e catalog.Entry[*item.Item]) bool {
		// Two kinds of item never count against the target, and so must go by age: those of an application
		// whose end nobody has reported, and those without resident bytes.
		usage := e.Item.Usage()
		uncharged := e.Item.Spec().Visibility == resource.Application || usage.Resident+usage.Overhead == 0
		return e.Retired || e.Item.State() == item.Lost || uncharged && time.Since(e.LastUsed) > c.settings.appIdleTimeout
	})
	excess := c.catalog.EvictToTarget(c.settings.targetBytes)
	for _, v := range c.volumes.All {
		c.discardStrays(v)
	}
	c.Flush()
	return unneeded.Items + excess.Items, unneeded.Bytes + excess.Bytes
}

// EmptyTrash finishes the deletions that are due, and returns how many copies are still waiting.
func (c *Cache) EmptyTrash(ctx context.Context) int { return c.volumes.EmptyTrash(ctx) }

func (c *Cache) evictFrom(v *volume.Volume, bytes int64, partly bool) bool {
	freed := c.catalog.EvictBytes(bytes, partly, func(it *item.Item) bool {
		onDisk := it.Copy()
		return onDisk != nil && onDisk.Space.Volume == v
	})
	return freed.Items > 0
}

// checkVolumes also evicts the idle items whose disks have failed.
func (c *Cache) checkVolumes() {
	working := map[volume.Place]bool{}
	for _, v := range c.volumes.All {
		v.Check()
		v.Describe() // logs a disk that has become full
		working[volume.Place{Volume: v, Disk: v.Working()}] = true
	}
	c.catalog.EvictIdle(func(e catalog.Entry[*item.Item]) bool {
		onDisk := e.Item.Copy()
		return onDisk == nil || !working[onDisk.Space.Place]
	})
}

// discardStrays removes the folders that are no item's copy. That of an item in use stays, since a job may
// have been linked to it before the item moved.
func (c *Cache) discardStrays(v *volume.Volume) {
	d := v.Working()
	if d == nil {
		return
	}
	found, err := d.Scan()
	if err != nil {
		c.opts.Log.Warn("a disk could not be listed", "dir", v.Dir, "error", err)
	}
	for id, dir := range found {
		e, known := c.catalog.Entry(id)
		if !known {
			v.Discard(d.Folder(dir, ""))
			continue
		}
		e.Item.TryMend(func() {
			if own := e.Item.Copy(); own != nil && own.Space.Volume != v && !c.catalog.Demand(id).InUse() {
				v.Discard(d.Folder(dir, ""))
			}
		})
	}
}
