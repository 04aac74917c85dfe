package catalog

import (
	"maps"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/record"
)

// Snapshot is what is stored of the catalog, or of a part of it. A nil value stands for an item, a
// lease or an application that is gone.
type Snapshot[T Item] struct {
	GraceUntil time.Time
	Items      map[uint64]*Entry[T]
	Leases     map[string]*record.Lease
	Apps       map[cacheapi.Job]*record.StoredApplication
}

// Restore adds what the catalog does not know.
func (c *Catalog[T]) Restore(s Snapshot[T]) {
	c.mu.Lock()
	defer c.unlock()
	c.graceUntil = s.GraceUntil
	c.touchListing()
	byUse := func(a, b *Entry[T]) int { return a.LastUsed.Compare(b.LastUsed) }
	for _, stored := range slices.SortedFunc(maps.Values(s.Items), byUse) {
		e := c.add(stored.Item, stored.Use)
		e.wasGranted = true
		c.list(e)
		c.idle.Add(e.spec.ID, e)
	}
	for _, stored := range s.Apps {
		c.restoreApplication(stored)
	}
	byAge := func(a, b string) int { return s.Leases[a].Created.Compare(s.Leases[b].Created) }
	for _, id := range slices.SortedFunc(maps.Keys(s.Leases), byAge) {
		stored := s.Leases[id]
		l := c.addLease(id, stored.Terms)
		l.failures, l.granted = stored.Failures, true
		if l.app != nil {
			l.app.granted = true
		}
		for _, item := range stored.Items {
			if e := c.entries[item]; e != nil {
				h := c.hold(l, e)
				h.granted, h.linking = true, true
			}
		}
		for _, item := range stored.InMount {
			if h := l.holds[item]; h != nil {
				h.inMount = true
			}
		}
	}
}

func (c *Catalog[T]) restoreApplication(stored *record.StoredApplication) {
	app := c.addApplication(stored.Application)
	app.granted = true
	for id, fill := range stored.Items {
		if e := c.entries[id]; e != nil {
			app.take(e, fill)
			c.effects.Changed = append(c.effects.Changed, e.item)
		}
	}
}

// TakeChanges returns what has changed since the last call, or with all, everything.
func (c *Catalog[T]) TakeChanges(all bool) Snapshot[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	itemIDs, leaseIDs, jobs := maps.Keys(c.dirtyItems), maps.Keys(c.dirtyLeases), maps.Keys(c.dirtyApps)
	if all {
		itemIDs, leaseIDs, jobs = maps.Keys(c.entries), maps.Keys(c.leases), maps.Keys(c.apps)
	}
	// New maps, since a walk over a cleared one takes as long as when it was fullest.
	c.dirtyItems, c.dirtyLeases, c.dirtyApps = map[uint64]bool{}, map[string]bool{}, map[cacheapi.Job]bool{}
	s := Snapshot[T]{c.graceUntil, map[uint64]*Entry[T]{}, map[string]*record.Lease{}, map[cacheapi.Job]*record.StoredApplication{}}
	for id := range itemIDs {
		s.Items[id] = nil
		if e := c.entries[id]; e != nil && e.listed {
			s.Items[id] = new(e.describe())
		}
	}
	for id := range leaseIDs {
		s.Leases[id] = nil
		if l := c.leases[id]; l != nil && l.granted {
			s.Leases[id] = l.record()
		}
	}
	for job := range jobs {
		s.Apps[job] = nil
		if app := c.apps[job]; app != nil && app.granted {
			s.Apps[job] = app.record()
		}
	}
	return s
}

func (l *lease[T]) record() *record.Lease {
	r := &record.Lease{Terms: l.Terms, Failures: l.failures}
	for id, h := range l.holds {
		if h.granted {
			r.Items = append(r.Items, id)
		}
		if h.granted && h.inMount {
			r.InMount = append(r.InMount, id)
		}
	}
	return r
}
