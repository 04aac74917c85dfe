package cache

import (
	"encoding/json"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/catalog"
	"github.com/yarnfs/yarnfs/cache/internal/item"
	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/cache/internal/record"
	"github.com/yarnfs/yarnfs/cache/internal/store"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/cache/resource"
)

// The keys of the store's records.
const (
	itemPrefix  = "resource/"
	leasePrefix = "lease/"
	appPrefix   = "app/"
	nodeKey     = "node"
)

const firstID = 10 // as under YARN

// changes is store.Journal.Changes.
func (c *Cache) changes(all bool) store.Records {
	changed, records := c.catalog.TakeChanges(all), store.Records{}
	// Marshal fails only for a time past the year 9999. Such a record is then not kept.
	if all {
		records[nodeKey], _ = json.Marshal(record.Node{BootID: c.journal.BootID, GraceUntil: changed.GraceUntil})
	}
	for id, e := range changed.Items {
		key := itemPrefix + strconv.FormatUint(id, 10)
		records[key] = nil
		if e != nil {
			records[key], _ = json.Marshal(e.Item.Record(e.Use))
		}
	}
	for id, l := range changed.Leases {
		records[leasePrefix+id] = nil
		if l != nil {
			records[leasePrefix+id], _ = json.Marshal(l)
		}
	}
	for job, app := range changed.Apps {
		key := fmt.Sprintf("%s%s/%d/%s", appPrefix, job.User, job.Reader, job.App)
		records[key] = nil
		if app != nil {
			records[key], _ = json.Marshal(app)
		}
	}
	return records
}

// folder is what an item has left on a disk.
type folder struct {
	volume.Place
	dir string
}

// restore fills the catalog. The disks decide what exists, and the store adds leases, progress and times
// of use. So without a store, the same steps rebuild it.
func (c *Cache) restore() error {
	records, err := c.journal.Load()
	if err != nil {
		return err
	}
	var node record.Node
	_ = json.Unmarshal(records[nodeKey], &node) // absent without a store
	sameBoot := node.BootID == c.journal.BootID
	folders := c.scanDisks()
	found := catalog.Snapshot[*item.Item]{GraceUntil: node.GraceUntil, Items: c.reopenStored(records, folders, sameBoot)}
	if sameBoot {
		found.Leases = storedUnder[record.Lease](records, leasePrefix)
		found.Apps = map[cacheapi.Job]*record.StoredApplication{}
		for _, app := range storedUnder[record.StoredApplication](records, appPrefix) {
			found.Apps[app.Job] = app
		}
	}
	for id, left := range folders {
		if found.Items[id] != nil {
			continue
		}
		if e := c.reopenUnknown(id, left); e != nil {
			found.Items[id] = e
			continue
		}
		for _, f := range left { // what is left of a failed build, or a copy that a reboot has made doubtful
			f.Volume.Discard(f.Disk.Folder(f.dir, ""))
		}
	}
	if records == nil && len(found.Items) > 0 {
		found.GraceUntil = time.Now().Add(c.settings.rebuildGrace)
		c.opts.Log.Warn("the store was rebuilt from the disks", "resources", len(found.Items), "no_eviction_until", found.GraceUntil)
	}
	c.catalog.Restore(found)
	rebooted := records != nil && !sameBoot // which has ended every application
	c.catalog.EvictIdle(func(e catalog.Entry[*item.Item]) bool {
		return e.Retired || e.Item.State() == item.Lost || rebooted && e.Item.Spec().Visibility == resource.Application
	})
	c.Flush()
	return nil
}

// scanDisks returns the folders by item id, and makes sure that none of those ids is given out again.
func (c *Cache) scanDisks() map[uint64][]folder {
	all := map[uint64][]folder{}
	earlier := c.opts.LastID.Load()
	c.skipID(firstID - 1)
	for _, v := range c.volumes.All {
		d, _ := v.Opened()
		found, lastID := v.Scan()
		if found == nil {
			c.unscanned.Store(v, earlier)
		}
		c.skipID(lastID)
		for id, dir := range found {
			all[id] = append(all[id], folder{volume.Place{Volume: v, Disk: d}, dir})
			c.skipID(id)
		}
	}
	return all
}

// restoreLate takes up what is on a disk that could not be read at the start, since jobs may be using it.
// It reports false while the disk still cannot be.
func (c *Cache) restoreLate(v *volume.Volume) bool {
	earlier, missed := c.unscanned.Load(v)
	if !missed {
		return true
	}
	d, _ := v.Opened()
	folders, _ := v.Scan()
	found := catalog.Snapshot[*item.Item]{GraceUntil: time.Now().Add(c.settings.rebuildGrace), Items: map[uint64]*catalog.Entry[*item.Item]{}}
	for id, dir := range folders {
		if _, known := c.catalog.Entry(id); known || id > earlier.(uint64) { // this server may have given that id to another
			continue
		}
		if e := c.reopenUnknown(id, []folder{{volume.Place{Volume: v, Disk: d}, dir}}); e != nil {
			found.Items[id] = e
		}
	}
	if len(found.Items) > 0 {
		c.catalog.Restore(found)
		c.opts.Log.Warn("resources were found on a disk that is back", "dir", v.Dir, "resources", len(found.Items), "no_eviction_until", found.GraceUntil)
	}
	if folders == nil || v.Reads.Hung() {
		return false
	}
	c.unscanned.Delete(v)
	return true
}

func (c *Cache) skipID(id uint64) { c.opts.LastID.Store(max(c.opts.LastID.Load(), id)) }

// reopenStored uses every core, since the readers of the mount are waiting.
func (c *Cache) reopenStored(records store.Records, folders map[uint64][]folder, sameBoot bool) map[uint64]*catalog.Entry[*item.Item] {
	keys := slices.Collect(maps.Keys(records))
	entries := make([]*catalog.Entry[*item.Item], len(keys))
	var workers sync.WaitGroup
	stride := runtime.GOMAXPROCS(0)
	for first := range stride {
		workers.Go(func() {
			for i := first; i < len(keys); i += stride {
				var r record.Item
				if strings.HasPrefix(keys[i], itemPrefix) && json.Unmarshal(records[keys[i]], &r) == nil && r.Indexed.Valid() {
					entries[i] = c.reopen(&r, folders[r.Indexed.ID], sameBoot)
				}
			}
		})
	}
	workers.Wait()
	byID := map[uint64]*catalog.Entry[*item.Item]{}
	for _, e := range entries {
		if e != nil {
			byID[e.Item.Spec().ID] = e
			c.skipID(e.Item.Spec().ID)
		}
	}
	return byID
}

// reopenUnknown takes up an item that the store does not know, or gives nil if it has no copy to believe.
func (c *Cache) reopenUnknown(id uint64, folders []folder) *catalog.Entry[*item.Item] {
	for _, f := range folders {
		if m := localcopy.ReadManifest(f.Place, f.dir); m != nil && m.ID == id {
			e := c.reopen(&record.Item{Indexed: m.Indexed, Use: record.Use{LastUsed: time.Now()}}, folders, false)
			if e.Item.State() != item.Lost {
				return e
			}
			e.Item.Evict()
		}
	}
	return nil
}

func (c *Cache) reopen(r *record.Item, folders []folder, sameBoot bool) *catalog.Entry[*item.Item] {
	var places []volume.Place
	for _, f := range folders {
		if f.dir == r.Indexed.Dir() {
			places = append(places, f.Place)
		}
	}
	return c.items.Reopen(r, sameBoot, places)
}

// storedUnder decodes the records whose keys have a prefix, by the rest of their keys.
func storedUnder[T any](records store.Records, prefix string) map[string]*T {
	found := map[string]*T{}
	for key, text := range records {
		var value T
		if name, ok := strings.CutPrefix(key, prefix); ok && json.Unmarshal(text, &value) == nil {
			found[name] = &value
		}
	}
	return found
}
