// Package catalog knows which items the cache has, which leases hold them, and which are to be evicted.
//
// It does no I/O. Where a change calls for some, the catalog hands out Effects, after it has let go of
// its one lock. Under that lock it calls only functions that neither block nor lock: the methods of
// Item, and the callbacks that its own methods take.
package catalog

import (
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/record"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/remote"
)

// Item is what the catalog needs of an item.
type Item interface {
	Spec() *record.Spec
	Usage() Usage
}

// Usage is the disk space of an item, in bytes.
type Usage struct {
	// Size is all of its content, and Resident the part that is on disk.
	Size, Resident int64
	// OnDisk is the blocks of all its files, as `du` shows them, and Inodes their number. Missing is the
	// blocks that it has yet to take.
	OnDisk, Inodes, Missing int64
}

// Effects is the work that a change of the catalog leaves to do. Two changes may deliver theirs in
// either order, so an item asks for its Demand anew.
type Effects[T Item] struct {
	// Released lists the items that a lease has let go of.
	Released []Released[T]
	// Changed lists the items whose Demand may differ.
	Changed []T
	// Evicted lists the items that have left the catalog.
	Evicted []T
}

// Released is an item, and the lease that held it.
type Released[T Item] struct {
	Item  T
	Lease string
	Who   remote.Identity
}

// Entry describes an item.
type Entry[T Item] struct {
	Item T
	record.Use
	Leases int
}

type entry[T Item] struct {
	item T
	spec *record.Spec
	record.Use
	listed     bool              // it has been prepared, so the mount shows it
	wasGranted bool              // some request for it has succeeded
	holds      []*hold[T]        // oldest first
	apps       []*application[T] // those that have leased it, oldest first
	charge     int64             // its part of Catalog.charged
}

func (e *entry[T]) describe() Entry[T] { return Entry[T]{e.item, e.Use, len(e.holds)} }

// Catalog is safe for concurrent use.
type Catalog[T Item] struct {
	apply func(Effects[T])
	// listed maps the id of each listed item to the item, so that the kernel's requests take no lock.
	listed   sync.Map
	listedAt atomic.Int64

	mu         sync.Mutex
	effects    Effects[T]
	entries    map[uint64]*entry[T]
	current    map[record.Key]*entry[T]          // the version that new leases get
	idle       *simplelru.LRU[uint64, *entry[T]] // the listed items that no lease holds
	charged    int64
	layerBytes int64 // a part of charged
	// Until graceUntil nothing is evicted. The store was lost, so an item without leases may be in use.
	graceUntil time.Time

	leases         map[string]*lease[T]
	leasesByCaller map[uint32]int
	apps           map[cacheapi.Job]*application[T]
	appsByCaller   map[uint32]int

	dirtyItems  map[uint64]bool
	dirtyLeases map[string]bool
	dirtyApps   map[cacheapi.Job]bool
}

// New returns an empty catalog. Each call that has effects gives them to apply before it returns.
func New[T Item](apply func(Effects[T])) *Catalog[T] {
	idle, _ := simplelru.NewLRU[uint64, *entry[T]](math.MaxInt, nil) // fails only for a size below 1
	return &Catalog[T]{
		apply: apply, idle: idle,
		entries: map[uint64]*entry[T]{}, current: map[record.Key]*entry[T]{},
		leases: map[string]*lease[T]{}, leasesByCaller: map[uint32]int{},
		apps: map[cacheapi.Job]*application[T]{}, appsByCaller: map[uint32]int{},
		dirtyItems: map[uint64]bool{}, dirtyLeases: map[string]bool{}, dirtyApps: map[cacheapi.Job]bool{},
	}
}

// unlock takes the place of mu.Unlock wherever there may be effects.
func (c *Catalog[T]) unlock() {
	effects := c.effects
	c.effects = Effects[T]{}
	c.mu.Unlock()
	c.apply(effects)
}

func (c *Catalog[T]) add(item T, use record.Use) *entry[T] {
	e := &entry[T]{item: item, spec: item.Spec(), Use: use}
	c.entries[e.spec.ID] = e
	if other := c.current[e.spec.Key]; !e.Retired && (other == nil || other.spec.ID < e.spec.ID) {
		c.current[e.spec.Key] = e
	}
	return e
}

// List shows an item in the mount, now that it has a copy.
func (c *Catalog[T]) List(id uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[id]; e != nil {
		c.list(e)
	}
}

func (c *Catalog[T]) list(e *entry[T]) {
	if !e.listed {
		e.listed = true
		c.listed.Store(e.spec.ID, e.item)
		c.touchListing()
	}
	c.update(e)
}

func (c *Catalog[T]) touchListing() {
	c.listedAt.Store(max(c.listedAt.Load()+1, time.Now().UnixNano()))
}

// Changed notes that an item's Usage, or anything else that is stored of it, has changed.
func (c *Catalog[T]) Changed(id uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[id]; e != nil {
		c.update(e)
	}
}

// update marks an entry for the store, and charges it anew.
func (c *Catalog[T]) update(e *entry[T]) {
	c.dirtyItems[e.spec.ID] = true
	c.recharge(e)
}

// recharge counts a held item in full, since its job may read all of it. As under YARN, an application's
// items do not count.
func (c *Catalog[T]) recharge(e *entry[T]) {
	c.charged -= e.charge
	switch usage := e.item.Usage(); {
	case e.spec.Visibility == resource.Application:
	case len(e.holds) > 0:
		e.charge = usage.OnDisk + usage.Missing
	default:
		e.charge = usage.OnDisk
	}
	c.charged += e.charge
}

// NotFound returns the error for an id that no item has.
func NotFound(id uint64) error {
	return fmt.Errorf("resource %d: %w in the cache", id, cacheapi.ErrNotFound)
}

// Find returns a listed item. It takes no lock.
func (c *Catalog[T]) Find(id uint64) (item T, err error) {
	found, ok := c.listed.Load(id)
	if !ok {
		return item, NotFound(id)
	}
	return found.(T), nil
}

// Listed yields the listed items, in no order. It takes no lock.
func (c *Catalog[T]) Listed(yield func(T) bool) {
	c.listed.Range(func(_, item any) bool { return yield(item.(T)) })
}

// ListedAt changes whenever the result of Listed has.
func (c *Catalog[T]) ListedAt() time.Time { return time.Unix(0, c.listedAt.Load()) }

// Entry describes an item, listed or not.
func (c *Catalog[T]) Entry(id uint64) (found Entry[T], ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[id]; e != nil {
		return e.describe(), true
	}
	return found, false
}

// Entries describes every item, in no order.
func (c *Catalog[T]) Entries() []Entry[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := make([]Entry[T], 0, len(c.entries))
	for _, e := range c.entries {
		all = append(all, e.describe())
	}
	return all
}

// ChargeLayers counts the bytes that jobs have written against the cache's target, in place of the last such figure.
func (c *Catalog[T]) ChargeLayers(bytes int64) (grown bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	grown = bytes > c.layerBytes
	c.charged += bytes - c.layerBytes
	c.layerBytes = bytes
	return grown
}

// Counts returns the number of leases, and the bytes that count against the cache's target.
func (c *Catalog[T]) Counts() (leases int, charged int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.leases), c.charged
}
