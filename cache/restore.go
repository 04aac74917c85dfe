package cache

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/store"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/archive"
)

// found is what the disks hold at the start: for each, the folders by resource id.
type found map[*volume]map[uint64]string

// restore sets the state up from the store and the disks. The disks decide what exists; the store
// adds leases, progress and times of use. Without a store the same steps are its rebuild.
func (c *Cache) restore() error {
	records, err := c.loadStore()
	if err != nil {
		return err
	}
	var node nodeRecord
	_ = json.Unmarshal(records[nodeKey], &node) // absent without a store
	sameBoot := node.BootID == c.opts.bootID
	folders := c.scanDisks()

	c.restoreItems(records, folders, sameBoot)

	c.mu.Lock()
	c.holdUntil = node.HoldUntil
	adopted := c.adoptFolders(folders)
	if records == nil && adopted > 0 {
		c.holdUntil = time.Now().Add(c.rebuildGrace)
		c.log.Warn("the store was rebuilt from the disks", "resources", adopted, "no_eviction_until", c.holdUntil)
	}
	if sameBoot {
		c.restoreLeases(records)
	}
	gone := c.removeUnleased(func(it *item) bool {
		return it.doomed || it.replica.Load().retired.Load() || records != nil && !sameBoot && !shared(it)
	})
	c.touchCatalog()
	c.mu.Unlock()

	c.discard(gone)
	c.discardUnclaimed(folders)
	c.storing.Lock()
	c.rewriteStore()
	c.storing.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, it := range c.leased {
		c.adjustFill(it)
	}
	for _, l := range c.leases {
		c.startExplaining(l) // the last server may not have got to it
	}
	return nil
}

// loadStore returns the newest store's records, or nil if there is none to trust.
func (c *Cache) loadStore() (newest store.Records, err error) {
	damaged := false
	for _, v := range c.volumes {
		if v.disk == nil {
			continue
		}
		records, generation, err := store.Load(v.disk.Path(), c.opts.bootID)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case errors.Is(err, store.ErrNewer):
			return nil, fmt.Errorf("the store in %s: %w", v.disk.Path(), err)
		case err != nil:
			// A disk that has failed cannot give its store up, which would then count at every start.
			damaged = damaged || v.failure == nil
			c.log.Warn("the store cannot be trusted, and is set aside", "dir", v.disk.Path(), "error", errors.Join(err, store.SetAside(v.disk.Path())))
		case generation > c.generation:
			newest, c.generation = records, generation
		}
	}
	if damaged { // it may have been the newest
		return nil, nil
	}
	return newest, nil
}

func (c *Cache) scanDisks() found {
	all := found{}
	last := max(c.opts.LastID.Load(), firstID-1)
	for _, v := range c.volumes {
		if v.disk == nil {
			continue
		}
		folders, err := v.disk.Scan()
		if err != nil {
			c.log.Error("disk failed", "dir", v.dir, "error", err)
			v.failure = err
		}
		all[v], last = folders, max(last, v.disk.LastID())
		for id := range folders {
			last = max(last, id)
		}
	}
	c.opts.LastID.Store(last)
	return all
}

func (m *manifest) valid() bool {
	return m.Format == manifestVersion && m.Name != "" &&
		resource.Resource{URL: m.URL, Type: m.Type, Visibility: m.Visibility, Pattern: m.Pattern}.Validate() == nil
}

// restoreItems uses every core, since the readers of the mount are waiting.
func (c *Cache) restoreItems(records store.Records, folders found, sameBoot bool) {
	keys, workers := slices.Collect(maps.Keys(records)), runtime.GOMAXPROCS(0)
	var group sync.WaitGroup
	for share := range slices.Chunk(keys, len(keys)/workers+1) {
		group.Go(func() {
			for _, key := range share {
				var r itemRecord
				if strings.HasPrefix(key, itemPrefix) && json.Unmarshal(records[key], &r) == nil && r.Manifest.valid() {
					c.restoreItem(&r, folders, sameBoot)
				}
			}
		})
	}
	group.Wait()
}

// restoreItem takes up a stored item. If its copy is lost it gets a retired replica, so that a job
// that holds it has it fetched again.
func (c *Cache) restoreItem(r *itemRecord, folders found, sameBoot bool) {
	it := c.newItem(r.Manifest)
	it.lastUsed, it.proven, it.doomed = r.LastUsed, r.Proven, r.Doomed
	rep := &replica{volume: &volume{}}
	rep.retired.Store(true)
	i := slices.IndexFunc(c.volumes, func(v *volume) bool { return v.dir == r.LocalDir })
	if i >= 0 && folders[c.volumes[i]][it.ID] == it.dir() {
		v := c.volumes[i]
		kept := newReplica(v, v.disk.Copy(it.dir(), it.Name))
		kept.epoch = r.Epoch
		switch {
		case c.readMark(it, kept):
		case sameBoot && !r.Sealed && hasEpoch(kept.copy, r.Epoch):
			kept.have = r.Have
			kept.resident.Store(r.Resident)
			kept.restorePack()
		default:
			kept = rep
		}
		rep = kept
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.opts.LastID.Store(max(c.opts.LastID.Load(), it.ID))
	r.restore(it, rep)
	if rep.copy == nil && c.adopt(it, folders) {
		return // it had moved after the last commit
	}
	c.addRestored(it, rep)
}

// readMark seals a replica whose completion mark can be believed.
func (c *Cache) readMark(it *item, rep *replica) bool {
	mark, _ := rep.copy.ReadMeta(disk.Complete)
	if !c.believes(mark) {
		return false
	}
	rep.markSealed(it.Size, string(mark) == durableMark)
	if it.format() == archive.TarGzip {
		rep.windowBytes.Store(rep.copy.MetaSize(disk.Windows))
	}
	return true
}

func (c *Cache) believes(mark []byte) bool {
	return string(mark) == durableMark || string(mark) == c.opts.bootID
}

func (c *Cache) addRestored(it *item, rep *replica) {
	it.replica.Store(rep)
	close(it.ready)
	c.items[it.ID] = it
	if other := c.current[it.key]; !it.doomed && (other == nil || other.ID < it.ID) {
		c.current[it.key] = it
	}
}

// adoptFolders takes up the copies that the store does not know, and returns their number.
func (c *Cache) adoptFolders(folders found) (adopted int) {
	for v, dirs := range folders {
		for id, dir := range dirs {
			if c.items[id] != nil {
				continue
			}
			if m, ok := readCopyManifest(v.disk.Copy(dir, "")); ok && m.ID == id && c.adopt(c.newItem(m.manifest), folders) {
				adopted++
			}
		}
	}
	return adopted
}

// adopt gives an item the newest of its copies that can be used: a complete one, or one made since
// the last reboot, of which nothing then counts as fetched.
func (c *Cache) adopt(it *item, folders found) bool {
	var best *replica
	var known faults
	for v, dirs := range folders {
		if dirs[it.ID] != it.dir() {
			continue
		}
		rep := newReplica(v, v.disk.Copy(it.dir(), it.Name))
		m, ok := readCopyManifest(rep.copy)
		if rep.epoch = m.Epoch; ok && (c.readMark(it, rep) || m.BootID == c.opts.bootID) && (best == nil || rep.epoch > best.epoch) {
			best, known = rep, m.faults
		}
	}
	if best != nil {
		known.restore(it, best)
		best.restorePack()
		c.addRestored(it, best)
	}
	return best != nil
}

// copyManifest is the file beside a copy: the item's manifest, and when this copy of it was made.
type copyManifest struct {
	manifest
	BootID string `json:"boot_id"`
	// Epoch tells this copy from an earlier one at its path, whose progress the store may still hold.
	Epoch int64 `json:"epoch"`
	faults
}

func readCopyManifest(copied *disk.Copy) (m copyManifest, ok bool) {
	text, err := copied.ReadMeta(disk.Manifest)
	return m, err == nil && json.Unmarshal(text, &m) == nil && m.valid()
}

func hasEpoch(copied *disk.Copy, epoch int64) bool {
	m, ok := readCopyManifest(copied)
	return ok && m.Epoch == epoch
}

func (c *Cache) restoreLeases(records store.Records) {
	for key, text := range records {
		var r leaseRecord
		id, isLease := strings.CutPrefix(key, leasePrefix)
		if !isLease || json.Unmarshal(text, &r) != nil {
			continue
		}
		l := c.addLease(id, r.terms)
		for _, id := range r.Items {
			if it := c.items[id]; it != nil {
				_ = c.pin(l, it) // the lease is live
			}
		}
		for _, id := range r.InMount {
			l.inMount[id] = true
		}
	}
	for _, it := range c.leased {
		slices.SortFunc(it.leases, func(a, b *lease) int { return a.Created.Compare(b.Created) })
	}
}

// discardUnclaimed removes what is left of failed builds, and copies that a reboot has made doubtful.
func (c *Cache) discardUnclaimed(folders found) {
	for v, dirs := range folders {
		for id, dir := range dirs {
			if c.items[id] == nil {
				c.discardReplica(newReplica(v, v.disk.Copy(dir, "")))
			}
		}
	}
}
