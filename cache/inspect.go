package cache

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/catalog"
	"github.com/yarnfs/yarnfs/cache/internal/item"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/internal/remote"
)

func (c *Cache) status(e catalog.Entry[*item.Item]) resource.Status {
	s := e.Item.Status()
	s.Path, s.Leases, s.LastUsed = c.mountPath(e.Item.Spec()), e.Leases, e.LastUsed
	return s
}

func admits(may cacheapi.Filter, it *item.Item) bool {
	return may.AdmitsResource(it.Spec().Visibility, it.Spec().Reader)
}

// List describes the resources that the caller may see, in the order of their ids.
func (c *Cache) List(may cacheapi.Filter) []resource.Status {
	all := []resource.Status{}
	for _, e := range c.catalog.Entries() {
		if admits(may, e.Item) {
			all = append(all, c.status(e))
		}
	}
	slices.SortFunc(all, func(a, b resource.Status) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// Find describes one resource. One that the caller may not see is not found.
func (c *Cache) Find(id uint64, may cacheapi.Filter) (resource.Status, error) {
	if e, found := c.catalog.Entry(id); found && admits(may, e.Item) {
		return c.status(e), nil
	}
	return resource.Status{}, catalog.NotFound(id)
}

// Totals describes the whole cache, apart from the calls to NameNodes.
func (c *Cache) Totals() resource.Totals {
	t := resource.Totals{
		SourceBytes:      c.items.Received.Load(),
		ReusedBytes:      c.items.Counters.ReusedBytes.Load(),
		TargetBytes:      c.settings.targetBytes,
		Hits:             c.hits.Load(),
		Misses:           c.misses.Load(),
		Evictions:        c.evictions.Load(),
		FailedReads:      c.failedReads.Load(),
		Repairs:          c.items.Counters.Repairs.Load(),
		UnstoredBytes:    c.items.Counters.UnstoredBytes.Load(),
		ScrubbedBytes:    c.scrub.Bytes.Load(),
		IndexMemoryBytes: c.items.Indexes.Bytes(),
	}
	c.items.Packs.Count(&t)
	t.Leases, t.ChargedBytes = c.catalog.Counts()
	for _, e := range c.catalog.Entries() {
		t.Resources++
		t.ResidentBytes += e.Item.Usage().Resident
		if e.Item.Secured() {
			t.SecuredResources++
		} else if e.Leases > 0 {
			t.UnsecuredLeased++
		}
		t.BlockedReads += int64(e.Item.Origin.Waiting())
	}
	for _, v := range c.volumes.All {
		t.Disks = append(t.Disks, v.Describe())
	}
	return t
}

// Explain says how much of a member of a resource is here, and which leases hold the resource.
func (c *Cache) Explain(id uint64, member string, may cacheapi.Filter) (*resource.Explanation, error) {
	status, err := c.Find(id, may)
	if err != nil {
		return nil, err
	}
	it, err := c.catalog.Find(id)
	if err != nil {
		return nil, err
	}
	e := &resource.Explanation{Resource: status, Member: strings.TrimPrefix(path.Clean("/"+member), "/"),
		Size: status.Size, ResidentBytes: status.ResidentBytes, Holders: []resource.Holding{}}
	if e.Member != "" {
		onDisk, lay, err := it.Layout()
		if err != nil {
			return nil, err
		}
		at, found := filetree.Find(lay, e.Member)
		if !found {
			return nil, fmt.Errorf("%q: %w in %s", e.Member, cacheapi.ErrNotFound, status.URL)
		}
		e.Size, e.ResidentBytes = onDisk.Measure(lay, at)
	}
	for _, l := range c.catalog.Holders(id) {
		if may.AdmitsLease(l) {
			e.Holders = append(e.Holders, l)
		}
	}
	return e, nil
}

// Map says which parts of a resource are here. It fetches nothing.
func (c *Cache) Map(id uint64) (resource.Map, error) {
	e, found := c.catalog.Entry(id)
	switch {
	case !found:
		return nil, catalog.NotFound(id)
	case e.Item.State() == item.Complete:
		return slices.Repeat(resource.Map{100}, resource.MapCells), nil
	case e.Item.Usage().Resident == 0:
		return make(resource.Map, resource.MapCells), nil
	}
	onDisk, lay, err := e.Item.Layout()
	if err != nil {
		return nil, err
	}
	return onDisk.Map(lay), nil
}

// Verify reads a resource's resident bytes back from the disk, and fetches the damaged ones again. If
// who has tokens, those may be used for that.
func (c *Cache) Verify(ctx context.Context, id uint64, who remote.Identity) (resource.Verification, error) {
	it, err := c.catalog.Find(id)
	if err != nil {
		return resource.Verification{}, err
	}
	if len(who.Tokens) > 0 {
		defer it.Origin.AddRights(who)()
	}
	return it.Verify(ctx), nil
}
