package catalog

import (
	"fmt"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
)

// Freed counts evicted items, and their resident bytes.
type Freed struct {
	Items int
	Bytes int64
}

// Plus adds other.
func (f Freed) Plus(other Freed) Freed { return Freed{f.Items + other.Items, f.Bytes + other.Bytes} }

func (c *Catalog[T]) inGrace() bool { return time.Now().Before(c.graceUntil) }

func (c *Catalog[T]) evict(e *entry[T]) {
	c.remove(e)
	c.effects.Evicted = append(c.effects.Evicted, e.item)
}

func (c *Catalog[T]) remove(e *entry[T]) {
	id := e.spec.ID
	c.closeToLeases(e)
	delete(c.entries, id)
	c.idle.Remove(id)
	c.charged -= e.charge
	for _, app := range e.apps {
		delete(app.items, e)
	}
	if e.listed {
		c.listed.Delete(id)
		c.touchListing()
	}
}

func (c *Catalog[T]) closeToLeases(e *entry[T]) {
	if c.current[e.spec.Key] == e {
		delete(c.current, e.spec.Key)
	}
	e.Retired = true
	c.dirtyItems[e.spec.ID] = true
}

func (c *Catalog[T]) retire(e *entry[T]) {
	c.closeToLeases(e)
	if len(e.holds) == 0 && !c.inGrace() {
		c.evict(e)
	}
}

// Retire closes an item to new leases, and evicts it as soon as none holds it.
func (c *Catalog[T]) Retire(id uint64) {
	c.mu.Lock()
	defer c.unlock()
	if e := c.entries[id]; e != nil {
		c.retire(e)
	}
}

// Evict evicts one item, unless it is in use.
func (c *Catalog[T]) Evict(id uint64) error {
	c.mu.Lock()
	defer c.unlock()
	switch e := c.entries[id]; {
	case e == nil:
		return NotFound(id)
	case len(e.holds) > 0:
		return fmt.Errorf("%w: resource %d (%s) is in use (leases: %d); it can go when its jobs have ended",
			cacheapi.ErrConflict, id, e.spec.URL, len(e.holds))
	case c.inGrace():
		return fmt.Errorf("%w: resource %d may be in use, since the store was rebuilt and jobs have until %s to renew their leases; try again then",
			cacheapi.ErrConflict, id, c.graceUntil.Format(time.TimeOnly))
	default:
		c.evict(e)
		return nil
	}
}

// EvictIdle evicts the idle items that match.
func (c *Catalog[T]) EvictIdle(match func(Entry[T]) bool) Freed {
	c.mu.Lock()
	defer c.unlock()
	return c.evictAll(slices.DeleteFunc(c.evictable(), func(e *entry[T]) bool { return !match(e.describe()) }))
}

// EvictToTarget evicts the least recently used items, until no more than target bytes are charged or
// none is idle. What jobs write in layers never costs an application that goes on one of its items.
func (c *Catalog[T]) EvictToTarget(target int64) Freed {
	c.mu.Lock()
	defer c.unlock()
	if c.charged <= target {
		return Freed{}
	}
	charged := func(e *entry[T]) bool { return e.spec.Visibility != resource.Application }
	unwanted, _ := c.oldest(c.charged-target, 0, func(e *entry[T]) bool { return charged(e) && len(e.apps) == 0 })
	freed := c.evictAll(unwanted)
	wanted, _ := c.oldest(c.charged-c.layerBytes-target, 0, charged)
	return freed.Plus(c.evictAll(wanted))
}

// EvictRoom evicts the least recently used items that match, until they have freed so many bytes and
// inodes. If they cannot free as much, it evicts none.
func (c *Catalog[T]) EvictRoom(bytes, inodes int64, match func(T) bool) (freed Freed) {
	c.mu.Lock()
	defer c.unlock()
	if chosen, enough := c.oldest(bytes, inodes, func(e *entry[T]) bool { return match(e.item) }); enough {
		freed = c.evictAll(chosen)
	}
	return freed
}

// evictable returns the idle items, least recently used first.
func (c *Catalog[T]) evictable() []*entry[T] {
	if c.inGrace() {
		return nil
	}
	return c.idle.Values()
}

// oldest chooses idle items that take up so many bytes and inodes.
func (c *Catalog[T]) oldest(bytes, inodes int64, match func(*entry[T]) bool) (chosen []*entry[T], enough bool) {
	for _, e := range c.evictable() {
		if bytes <= 0 && inodes <= 0 {
			break
		}
		if match(e) {
			usage := e.item.Usage()
			bytes -= usage.OnDisk
			inodes -= usage.Inodes
			chosen = append(chosen, e)
		}
	}
	return chosen, bytes <= 0 && inodes <= 0
}

func (c *Catalog[T]) evictAll(chosen []*entry[T]) Freed {
	freed := Freed{Items: len(chosen)}
	for _, e := range chosen {
		freed.Bytes += e.item.Usage().Resident
		c.evict(e)
	}
	return freed
}
