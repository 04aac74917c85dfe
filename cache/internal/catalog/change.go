package catalog

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/record"
	"github.com/yarnfs/yarnfs/cache/resource"
)

const (
	maxLeasesPerCaller = 20_000
	// maxProven bounds the lessees that an item remembers. One who is forgotten is checked again.
	maxProven = 256
	// maxCountedJobs is all that Demand asks about.
	maxCountedJobs = 2
)

// Change is one request about a lease. It holds items as it goes, and ends with Commit or Abort. The
// lease's terms change only at Commit, and Abort leaves the lease as it was.
type Change[T Item] struct {
	// Terms is the lease's, as they will be.
	Terms record.Terms
	// Earlier is what the lease held before, with the newest version for each key.
	Earlier map[record.Key]T

	catalog *Catalog[T]
	lease   *lease[T]
}

// Begin makes the lease if there is none. Otherwise it waits until no other Change is at work on it.
func (c *Catalog[T]) Begin(ctx context.Context, req *cacheapi.Request) (*Change[T], error) {
	for {
		l, added, err := c.findOrAddLease(req)
		if err != nil {
			return nil, err
		}
		if !added {
			select {
			case l.turn <- struct{}{}:
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		}
		if change := c.begin(l, req); change != nil {
			return change, nil
		}
		<-l.turn // the lease ended meanwhile, so this request makes a new one
	}
}

// findOrAddLease takes the turn of a lease that it adds.
func (c *Catalog[T]) findOrAddLease(req *cacheapi.Request) (l *lease[T], added bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l = c.leases[req.ID]
	switch {
	case l == nil && c.leasesByCaller[req.Caller] >= maxLeasesPerCaller:
		return nil, false, fmt.Errorf("%w leases: uid %d holds %d; release some", cacheapi.ErrTooMany, req.Caller, maxLeasesPerCaller)
	case l == nil:
		l = c.addLease(req.ID, record.Terms{
			Caller: req.Caller, Who: req.Who, App: req.App, Fill: resource.FillBackground, Writes: req.Writes, Created: time.Now(),
		})
		l.turn <- struct{}{}
		return l, true, nil
	case l.Caller != req.Caller || l.Who.User != req.Who.User || l.Who.UID != req.Who.UID || l.App != req.App:
		return nil, false, fmt.Errorf("%w: the lease id %q belongs to another caller, user or application", cacheapi.ErrConflict, req.ID)
	}
	return l, false, nil
}

// begin returns nil if the lease has ended.
func (c *Catalog[T]) begin(l *lease[T], req *cacheapi.Request) *Change[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l.ctx.Err() != nil {
		return nil
	}
	change := &Change[T]{Terms: amended(l.Terms, req), Earlier: map[record.Key]T{}, catalog: c, lease: l}
	l.asked = &change.Terms
	for id, h := range l.holds {
		if other, found := change.Earlier[h.entry.spec.Key]; !found || other.Spec().ID < id {
			change.Earlier[h.entry.spec.Key] = h.entry.item
		}
	}
	return change
}

// amended replaces only the terms that a request gives.
func amended(t record.Terms, req *cacheapi.Request) record.Terms {
	t.Fill = cmp.Or(req.Fill, t.Fill)
	t.EndsApp = t.EndsApp || req.EndsApp
	if b := req.Binding; b.PID != 0 {
		t.Binding = cacheapi.Binding{PID: b.PID, StartTime: b.StartTime, WorkDir: cmp.Or(b.WorkDir, t.Binding.WorkDir)}
	}
	if len(req.Who.Tokens) > 0 {
		t.Who.Tokens = req.Who.Tokens
	}
	if len(req.LogDirs) > 0 {
		t.LogDirs = req.LogDirs
	}
	return t
}

// Context ends when the lease is released.
func (ch *Change[T]) Context() context.Context { return ch.lease.ctx }

// Renew holds the items with these ids, as far as the lease's reader can already read them through the
// mount. It returns how many items the lease then holds.
func (ch *Change[T]) Renew(ids []uint64) int {
	c, l := ch.catalog, ch.lease
	c.mu.Lock()
	defer c.unlock()
	for _, id := range ids {
		e := c.entries[id]
		if e == nil || !e.listed || l.ctx.Err() != nil {
			continue
		}
		if e.spec.Visibility == resource.Public || e.spec.User == l.Who.User && e.spec.Reader == l.Who.UID {
			c.hold(l, e).linking = true
		}
	}
	return len(l.holds)
}

// Current returns the item that new leases get for a key, and whether this lessee has shown the right to
// read it before.
func (ch *Change[T]) Current(key record.Key) (item T, found, proven bool) {
	ch.catalog.mu.Lock()
	defer ch.catalog.mu.Unlock()
	if e := ch.catalog.current[key]; e != nil {
		return e.item, true, slices.Contains(e.Proven, ch.Terms.Lessee())
	}
	return item, false, false
}

// Hold holds an item, unless it has been closed to leases meanwhile, or the lease has ended.
func (ch *Change[T]) Hold(item T) bool {
	c := ch.catalog
	c.mu.Lock()
	defer c.unlock()
	e := c.entries[item.Spec().ID]
	if e == nil || e.Retired || ch.lease.ctx.Err() != nil {
		return false
	}
	c.hold(ch.lease, e)
	return true
}

// HoldVersion holds the item for this version of a source, which the lessee has just shown the right to
// read. If there is none it adds the one that create gives, and retires any other version.
func (ch *Change[T]) HoldVersion(key record.Key, version string, create func() T) (item T, created bool, err error) {
	c := ch.catalog
	c.mu.Lock()
	defer c.unlock()
	if ch.lease.ctx.Err() != nil {
		return item, false, context.Cause(ch.lease.ctx)
	}
	e := c.current[key]
	if e != nil && e.spec.Version != version {
		c.retire(e)
		e = nil
	}
	if e == nil {
		e, created = c.add(create(), record.Use{}), true
	}
	if lessee := ch.Terms.Lessee(); !slices.Contains(e.Proven, lessee) {
		e.Proven = append(e.Proven[max(0, len(e.Proven)+1-maxProven):], lessee)
	}
	c.hold(ch.lease, e)
	c.update(e)
	return e.item, created, nil
}

// IsFirst reports whether the lease's job has not had an item before.
func (ch *Change[T]) IsFirst(id uint64) bool {
	ch.catalog.mu.Lock()
	defer ch.catalog.mu.Unlock()
	if app := ch.lease.app; app != nil {
		_, had := app.items[ch.catalog.entries[id]]
		return !had
	}
	return true
}

// BeginLinking says that the lease may be given the path of an item's complete tree.
func (ch *Change[T]) BeginLinking(id uint64) {
	ch.catalog.mu.Lock()
	defer ch.catalog.mu.Unlock()
	if h := ch.lease.holds[id]; h != nil {
		h.linking = true
	}
}

// KeepInMount reports whether the lease must get an item's path in the mount: if it needs that now, or
// has got it before. A recovering NodeManager must find its containers' links as they are.
func (ch *Change[T]) KeepInMount(id uint64, needed bool) bool {
	ch.catalog.mu.Lock()
	defer ch.catalog.mu.Unlock()
	h := ch.lease.holds[id]
	if h == nil { // the lease has ended, so Commit will fail
		return needed
	}
	h.inMount = h.inMount || needed
	return h.inMount
}

// Commit gives the lease its new terms. Of the items that this change has held, it keeps those in ids.
// It fails if the lease has been released meanwhile.
func (ch *Change[T]) Commit(ids []uint64) error {
	c, l := ch.catalog, ch.lease
	c.mu.Lock()
	defer c.unlock()
	defer ch.finish()
	if l.ctx.Err() != nil {
		return context.Cause(l.ctx)
	}
	if l.Fill != ch.Terms.Fill {
		for _, h := range l.holds {
			c.effects.Changed = append(c.effects.Changed, h.entry.item)
		}
	}
	l.Terms = ch.Terms
	c.noteGrant(l)
	l.granted = true
	c.dirtyLeases[l.id] = true
	for _, id := range ids {
		if h := l.holds[id]; h != nil {
			c.grant(h)
		}
	}
	return nil
}

func (c *Catalog[T]) grant(h *hold[T]) {
	l, e := h.lease, h.entry
	newJob := !h.granted
	if l.app != nil {
		newJob = l.app.take(e, l.Fill != resource.FillNone)
	}
	if newJob && e.Jobs < maxCountedJobs {
		e.Jobs++
		c.dirtyItems[e.spec.ID] = true
	}
	h.granted, e.wasGranted = true, true
	c.effects.Changed = append(c.effects.Changed, e.item)
}

// Abort lets go of the items that this change has held.
func (ch *Change[T]) Abort() {
	ch.catalog.mu.Lock()
	defer ch.catalog.unlock()
	ch.finish()
}

func (ch *Change[T]) finish() {
	c, l := ch.catalog, ch.lease
	for _, h := range l.holds {
		if h.granted {
			continue
		}
		// An application's item goes only when the application ends, which a refused one may never do.
		if !h.entry.wasGranted && len(h.entry.holds) == 1 && h.entry.spec.Visibility == resource.Application {
			c.closeToLeases(h.entry)
		}
		c.letGo(h)
	}
	if !l.granted && l.ctx.Err() == nil {
		c.endLease(l)
	}
	l.asked = nil
	<-l.turn
}
