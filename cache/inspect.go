package cache

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// Filter says what a caller may see: everything, or the public resources and those that UID reads.
type Filter struct {
	All bool
	UID uint32
}

func (f Filter) admits(it *item) bool {
	return f.All || it.Visibility == resource.Public || it.Reader == f.UID
}

// AdmitsLease reports whether the caller took the lease, or reads under it.
func (f Filter) AdmitsLease(h resource.Holding) bool {
	return f.All || h.Caller == f.UID || h.Reader == f.UID
}

// status needs Cache.mu.
func (c *Cache) status(it *item) resource.Status {
	s := resource.Status{
		ID: it.ID, URL: it.URL, Timestamp: it.Timestamp, Type: it.Type, Visibility: it.Visibility, User: it.User, App: it.App,
		State: resource.Partial, Path: c.mountPath(it), Size: it.Size, ResidentBytes: it.resident(),
		Leases: len(it.leases), LastUsed: it.lastUsed, BlockedReads: int(it.blocked.Load()), LastError: it.lastError,
		SourceSize: it.Source.Size, FetchedBytes: it.received.Load(),
		PackReadBytes: it.packedReads.Load(), PackProblem: it.packProblem,
	}
	rep := it.replica.Load()
	switch {
	case rep == nil:
		s.State = resource.Preparing
		return s
	case it.broken.Load() != nil:
		s.State = resource.Failed
	case it.complete():
		s.State = resource.Complete
	}
	if !rep.retired.Load() {
		s.DiskPath, s.PackBytes = rep.copy.Path(), rep.packBytes.Load()
	}
	return s
}

// List describes the resources that the caller may see, in the order of their ids.
func (c *Cache) List(may Filter) []resource.Status {
	all := []resource.Status{}
	c.mu.Lock()
	for _, it := range c.items {
		if may.admits(it) {
			all = append(all, c.status(it))
		}
	}
	c.mu.Unlock()
	slices.SortFunc(all, func(a, b resource.Status) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// Find describes one resource. One that the caller may not see is not found.
func (c *Cache) Find(id uint64, may Filter) (resource.Status, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if it := c.items[id]; it != nil && may.admits(it) {
		return c.status(it), nil
	}
	return resource.Status{}, fmt.Errorf("resource %d: %w in the cache", id, ErrNotFound)
}

// Idle reports whether there is no lease.
func (c *Cache) Idle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.leases) == 0
}

// ResidentBytes adds up what is on the disks, without touching them.
func (c *Cache) ResidentBytes() (bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, it := range c.items {
		bytes += it.resident()
	}
	return bytes
}

// Totals describes the whole cache.
func (c *Cache) Totals() resource.Totals {
	t := resource.Totals{
		SourceBytes: c.sourceBytes.Load(), TargetBytes: c.targetBytes, NameNodeCalls: c.pool.HDFS.NameNodeCalls(),
		Hits: c.hits.Load(), Misses: c.misses.Load(), Evictions: c.evictions.Load(), FailedReads: c.failedReads.Load(),
		ResidentBytes: c.ResidentBytes(),
		PacksUsed:     c.packsUsed.Load(), PacksIgnored: c.packsIgnored.Load(), PacksPublished: c.packsPublished.Load(), PackReadBytes: c.packedReads.Load(),
	}
	for _, v := range c.volumes {
		t.Disks = append(t.Disks, c.describeVolume(v))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	t.ChargedBytes, t.Resources, t.Leases = c.charged(), len(c.items), len(c.leases)
	for _, it := range c.items {
		t.BlockedReads += int64(it.blocked.Load())
	}
	return t
}

// Explain says how much of a member of a resource is here, and who holds the resource.
func (c *Cache) Explain(id uint64, member string, may Filter) (*resource.Explanation, error) {
	status, err := c.Find(id, may)
	if err != nil {
		return nil, err
	}
	view, err := c.View(id)
	if err != nil {
		return nil, err
	}
	it, rep := view.item, view.item.replica.Load()
	e := &resource.Explanation{Resource: status, Member: strings.TrimPrefix(path.Clean("/"+member), "/"),
		Size: status.Size, ResidentBytes: status.ResidentBytes, Holders: []resource.Holding{}}
	if e.Member != "" {
		lay, err := rep.load(&it.manifest)
		if err != nil {
			return nil, err
		}
		at, ok := lay.find(e.Member)
		if !ok {
			return nil, fmt.Errorf("%q: %w in %s", e.Member, ErrNotFound, it.URL)
		}
		e.Size, e.ResidentBytes = rep.measure(lay, at)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range it.leases {
		if h := l.holding(); may.AdmitsLease(h) {
			e.Holders = append(e.Holders, h)
		}
	}
	return e, nil
}

// measure adds up the content of the files at and below top.
func (r *replica) measure(lay *layout, top EntryID) (size, resident int64) {
	files := map[EntryID]bool{}
	for queue := []EntryID{top}; len(queue) > 0; queue = queue[1:] {
		e := lay.Entry(queue[0])
		if e.Kind == filetree.Regular {
			files[e.Inode] = true
		}
		for i := range EntryID(e.Children) {
			queue = append(queue, e.FirstChild+i)
		}
	}
	for n := range lay.Chunks() {
		here := int64(r.count(lay.Index, n, n+1))
		for p := range lay.Pieces(n) {
			if files[p.File] {
				size, resident = size+p.Length, resident+here*p.Length
			}
		}
	}
	return size, resident
}

// Map says which parts of a resource are here. It fetches nothing.
func (c *Cache) Map(id uint64) (resource.Map, error) {
	c.mu.Lock()
	it := c.items[id]
	c.mu.Unlock()
	if it == nil {
		return nil, fmt.Errorf("resource %d: %w in the cache", id, ErrNotFound)
	}
	switch {
	case it.complete():
		return slices.Repeat(resource.Map{100}, resource.MapCells), nil
	case it.resident() == 0:
		return make(resource.Map, resource.MapCells), nil
	}
	rep := it.replica.Load()
	lay, err := rep.load(&it.manifest)
	if err != nil {
		return nil, err
	}
	return mapChunks(lay.Chunks(), func(n int) (int64, bool) { return lay.Chunk(n).Size, rep.count(lay.Index, n, n+1) > 0 }), nil
}

// mapChunks counts in parts of a byte, MapCells to one, so that a cell is as long as the content has bytes.
func mapChunks(chunks int, chunk func(n int) (size int64, here bool)) resource.Map {
	var cell, at int64
	for n := range chunks {
		size, _ := chunk(n)
		cell += size
	}
	var filled [resource.MapCells]int64
	for n := range chunks {
		size, here := chunk(n)
		end := at + size*resource.MapCells
		for here && at < end {
			step := min(end-at, cell-at%cell)
			filled[at/cell] += step
			at += step
		}
		at = end
	}
	cells := make(resource.Map, resource.MapCells)
	for i, length := range filled {
		if length > 0 {
			cells[i] = max(int(100*length/cell), 1)
		}
	}
	return cells
}
