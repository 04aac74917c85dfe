package cache

import (
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/volume"
)

const (
	// flushInterval batches the record of progress. A crash costs at most this much fetching again.
	flushInterval = 250 * time.Millisecond
	tendInterval  = 5 * time.Second
	// durableDelay lets the kernel write most of a copy by itself, and one sync serve many copies.
	durableDelay = 30 * time.Second
	// scrubPoll is how often the scrub looks for copies that are due.
	scrubPoll = time.Minute
)

// startChores gives each its own goroutine, so that none waits behind another's disk.
func (c *Cache) startChores() {
	c.work.Every(flushInterval, c.Flush)
	c.work.Every(time.Second, c.items.Files.Age)
	c.work.Every(time.Second, c.items.Indexes.Tick)
	c.work.Every(tendInterval, func() {
		for _, e := range c.catalog.Entries() {
			e.Item.Tend(e.Leases > 0)
		}
	})
	c.work.Every(tendInterval, func() { c.items.MakeDurable(c.work.Context(), durableDelay) })
	c.work.Go(func() { c.items.Watch(true) })
	c.work.Every(tendInterval, func() { c.items.Watch(false) })
	c.work.Every(time.Second, func() { c.items.EvictDuplicates(false) })
	c.work.Every(c.settings.cleanupInterval, func() { c.Clean() })
	if c.settings.disks.Enabled {
		c.work.Every(c.settings.disks.Interval, c.checkVolumes)
	}
	if c.scrub.Interval > 0 {
		c.work.Every(min(scrubPoll, c.scrub.Interval), func() { c.scrub.Run(c.items) })
	}
	for _, v := range c.volumes.All {
		c.work.Go(func() { v.GiveBack(c.work.Context()) })
		c.work.Every(time.Second, func() { c.tendVolume(v) })
	}
}

// tendVolume puts right what a disk has missed, or has lost by being wiped.
func (c *Cache) tendVolume(v *volume.Volume) {
	if returned := v.Tend(); !returned || !c.restoreLate(v) {
		return
	}
	c.journal.Tidy()
	c.items.Watch(true)
	c.evictStranded()
	c.discardStrays(v)
}
