package cache

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/catalog"
	"github.com/yarnfs/yarnfs/cache/internal/cpu"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/item"
	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/cache/internal/origin"
	"github.com/yarnfs/yarnfs/cache/internal/pack"
	"github.com/yarnfs/yarnfs/cache/internal/queue"
	"github.com/yarnfs/yarnfs/cache/internal/runahead"
	"github.com/yarnfs/yarnfs/cache/internal/store"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/bootid"
	"github.com/yarnfs/yarnfs/internal/heap"
	"github.com/yarnfs/yarnfs/internal/sidecar"
)

// Cache wires the packages below it together. It has no lock, and is safe for concurrent use.
type Cache struct {
	opts     cacheapi.Options
	settings settings
	work     *background.Group
	catalog  *catalog.Catalog[*item.Item]
	volumes  *volume.Set
	journal  *store.Journal
	items    *item.Env
	scrub    *item.Scrub
	// unscanned has the volumes that could not be read at the start, and the last id of the servers before.
	unscanned sync.Map

	hits, misses, evictions, failedReads atomic.Int64
}

// Open locks the local dirs, and takes up what an earlier server left in them.
func Open(opts cacheapi.Options) (*Cache, error) {
	bootID, err := bootid.Read()
	if err != nil {
		return nil, err
	}
	heap.Pace()
	return open(opts, bootID, nil)
}

// open lets a test restart the machine, and fail steps on its disks.
func open(opts cacheapi.Options, bootID string, hook disk.Hook) (*Cache, error) {
	s, err := readSettings(opts.Conf)
	if err != nil {
		return nil, err
	}
	c := &Cache{opts: opts, settings: s, work: background.NewGroup(), scrub: &item.Scrub{Interval: s.scrubInterval, BytesPerSecond: s.scrubRate}}
	c.catalog = catalog.New(c.apply)
	c.journal = &store.Journal{BootID: bootID, Log: opts.Log, Changes: c.changes}
	c.volumes, err = volume.Open(opts.LocalDirs, volume.Options{
		Rules: s.disks, DeleteDelay: s.deleteDelay, Log: opts.Log, Hook: hook, LastID: opts.LastID,
		Evict: c.evictFrom, MakeDirs: opts.MakeLocalDirs,
	})
	if err != nil {
		return nil, err
	}
	c.journal.Volumes = c.volumes
	origins := &origin.Env{
		Sources: opts.Sources, Leases: c.catalog, Queue: queue.New(s.memoryBudget), Bandwidth: origin.NewBandwidth(s.bandwidth),
		Trust: s.trust, Timeout: s.sourceTimeout, Work: c.work, Log: opts.Log,
	}
	c.items = &item.Env{
		Env:     localcopy.NewEnv(origins, c.volumes, bootID, s.limits, s.memoryBudget/2),
		Catalog: c.catalog, Packs: pack.NewEnv(s.packLimit, s.publishPacks), PublishIndexes: s.publishIndexes,
		FillDelay: s.fillDelay, UnpackDelay: s.unpackDelay, SyncHidesErrors: disk.SyncHidesErrors(),
		Flush: c.Flush, Trim: c.trim, Forward: c.forward, DropPages: opts.DropPages, Unlinked: opts.Unlinked,
	}
	if opts.Preload != nil {
		c.items.Ahead = &runahead.Env{Work: c.work, Workers: queue.AheadPerItem, SpareCores: cpu.SpareCores, Preload: opts.Preload}
	}
	if s.reuse {
		c.items.Reuse = item.NewReuse()
	}
	if err := c.restore(); err != nil {
		c.volumes.Close()
		return nil, err
	}
	c.startChores()
	return c, nil
}

// apply does what a change of the catalog calls for.
func (c *Cache) apply(effects catalog.Effects[*item.Item]) {
	for _, r := range effects.Released {
		r.Item.Pack.Released(r.Lease, r.Who)
	}
	for _, it := range effects.Changed {
		it.FollowDemand()
	}
	for _, it := range effects.Evicted {
		if it.State() != item.Preparing {
			c.evictions.Add(1)
			c.opts.Log.Info("evicted", "id", it.Spec().ID, "url", it.Spec().URL, "resident_bytes", it.Usage().Resident)
		}
		if onDisk := it.Copy(); onDisk != nil && onDisk.Folder.IsAside() { // it may have left a tree on another disk
			c.work.Go(func() { c.volumes.Each(c.discardStrays) })
		}
		it.Evict()
	}
}

// Flush stores all that has changed.
func (c *Cache) Flush() { c.journal.Flush() }

// Close ends all fetching, stores the state and finishes the deletions that are due. With durable,
// it also waits until complete resources would survive a reboot. Leases stay for the next Open.
func (c *Cache) Close(durable bool) error {
	awaitUploads(context.Background(), slices.Collect(c.catalog.Listed), sidecar.Pack, "", packWait)
	c.writeInflated()
	c.work.Stop(cacheapi.ErrClosed)
	if durable {
		c.items.MakeDurable(context.Background(), 0)
	}
	c.EmptyTrash(context.Background())
	c.journal.Tidy() // unlike Flush, it tries the disks again even if they have just refused the store
	err := c.journal.Close(durable)
	c.closeFiles()
	return err
}

// writeInflated only saves the next job some fetches, so it is not waited for long.
func (c *Cache) writeInflated() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for it := range c.catalog.Listed {
		if onDisk := it.Copy(); onDisk != nil {
			onDisk.WriteInflated(ctx)
		}
	}
}

func (c *Cache) closeFiles() {
	for it := range c.catalog.Listed {
		it.Pack.Close()
	}
	c.items.Files.CloseAll()
	c.volumes.Close()
}
