// Package item is one version of a resource in the cache, through all of its copies. An item builds
// its first copy, fills it, serves reads from it or from the start pack, and mends or replaces it when
// the disk lets it down. Its id never changes, so a job that reads through the mount only waits.
package item

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/catalog"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/cache/internal/origin"
	"github.com/yarnfs/yarnfs/cache/internal/pack"
	"github.com/yarnfs/yarnfs/cache/internal/record"
	"github.com/yarnfs/yarnfs/cache/internal/runahead"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// Env is what all items share.
type Env struct {
	*localcopy.Env
	Catalog *catalog.Catalog[*Item]
	Packs   *pack.Env
	Ahead   *runahead.Env // nil if nothing runs ahead of jobs
	// FillDelay is how long a job's start has the source to itself. UnpackDelay is how long a job must hold
	// a secured item for unpacking to pay.
	FillDelay, UnpackDelay time.Duration
	PublishIndexes         bool
	// SyncHidesErrors is disk.SyncHidesErrors.
	SyncHidesErrors bool
	// Reuse is nil where each item is fetched by itself.
	Reuse *Reuse
	// Flush stores what has changed, and Trim evicts down to the cache's target.
	Flush, Trim func()
	// Forward leads the jobs that are linked to a lost tree to the mount. Unless the tree has been replaced,
	// whatever is left of it stays where it is.
	Forward func(spec *record.Spec, replaced bool)
	// These are those of cacheapi.Options.
	DropPages func(id uint64, files []filetree.ID)
	Unlinked  func(id uint64)
}

// State says what an item can do.
type State int

// An item starts as Preparing. Any of the other states can become Lost, and Lost becomes Partial or
// Complete again with a new copy.
const (
	// Preparing lasts until the first copy has its layout. The mount does not show the item yet.
	Preparing State = iota
	// Partial needs the source for some reads.
	Partial
	// Failed is Partial, with bytes that fail their checksum at the source. Reads of the files that have
	// those fail. The other files are served and filled as before.
	Failed
	// Complete is the final tree, which jobs can be linked to.
	Complete
	// Lost has no copy. The next read or lease builds another.
	Lost
)

// Item is safe for concurrent use.
type Item struct {
	Listing cacheapi.Listing
	env     *Env
	parent  *localcopy.Parent
	Origin  *origin.Origin
	Pack    *pack.Start
	end     context.CancelCauseFunc // ends parent.Life

	totals  atomic.Pointer[record.Totals]  // nil while it is Preparing
	current atomic.Pointer[localcopy.Copy] // nil while it is Preparing, and if it was Lost from the start
	// mending is held for the calls that package localcopy wants one at a time, across their I/O.
	mending            *semaphore.Weighted
	replacing, closing atomic.Bool // see link.go
	prepared           preparation
	detour             atomic.Pointer[detour] // nil while the disks do their part
	watch              watch
	reuse              reuseState
	ahead              atomic.Pointer[runahead.Runner] // nil while the item is idle

	mu     sync.Mutex // held to change current and filler, and to pass the item's Demand on
	filler filler

	lastRead      atomic.Int64 // in Unix nanoseconds
	lastError     atomic.Pointer[string]
	lacksSpecials atomic.Pointer[bool] // remembered, so that a warm lease need not load the layout
}

// New returns an item that is Preparing. It starts nothing, and takes no lock.
func (env *Env) New(spec *record.Spec) *Item {
	it := &Item{env: env, Origin: env.NewOrigin(spec), mending: semaphore.NewWeighted(1)}
	it.Listing = cacheapi.Listing{
		ID: spec.ID, Scope: spec.Scope(), Name: spec.Name, Private: spec.Visibility != resource.Public, Owner: spec.Owner(), ModTime: spec.Source.ModTime,
	}
	it.parent = &localcopy.Parent{Env: env.Env, Spec: spec, Origin: it.Origin, Item: forCopies{it}}
	it.parent.Life, it.end = context.WithCancelCause(env.Work.Context())
	it.Pack = env.Packs.New(it.parent, it.current.Load)
	it.prepared.done = make(chan struct{})
	return it
}

// Reopen returns an item that an earlier server has left. places are those that have its folder.
func (env *Env) Reopen(stored *record.Item, sameBoot bool, places []volume.Place) *catalog.Entry[*Item] {
	it := env.New(new(stored.Indexed.Spec))
	it.totals.Store(new(stored.Indexed.Totals))
	close(it.prepared.done)
	if sum := stored.Indexed.Checksum; sum != "" {
		it.parent.Checksum.Store(&sum)
	}
	entry := &catalog.Entry[*Item]{Item: it, Use: stored.Use}
	if c := it.parent.Reopen(stored, sameBoot, places); c != nil {
		it.current.Store(c)
		it.Pack.Reopen(c)
	}
	return entry
}

// Spec never changes.
func (it *Item) Spec() *record.Spec { return it.parent.Spec }

// State takes no lock.
func (it *Item) State() State {
	switch c := it.Copy(); {
	case it.totals.Load() == nil:
		return Preparing
	case c == nil:
		return Lost
	case c.State().IsSealed():
		return Complete
	case c.Corruption() != nil:
		return Failed
	}
	return Partial
}

// Copy returns nil while the item is Preparing or Lost. It takes no lock.
func (it *Item) Copy() *localcopy.Copy {
	if c := it.current.Load(); c != nil && c.State() != localcopy.Discarded {
		return c
	}
	return nil
}

// Usage takes no lock.
func (it *Item) Usage() (u catalog.Usage) {
	if totals := it.totals.Load(); totals != nil {
		u.Size = totals.Size
	}
	if c := it.Copy(); c != nil {
		room := c.OnDisk()
		u.Resident, u.Missing = c.Chunks.Resident(), c.Missing().Bytes
		u.OnDisk, u.Inodes = room.Bytes+disk.RoundUp(it.Pack.Bytes()), room.Inodes
	}
	return u
}

// Record returns what is stored of an item that has been prepared.
func (it *Item) Record(use record.Use) *record.Item {
	r := &record.Item{Indexed: it.parent.Indexed(*it.totals.Load()), Use: use}
	if c := it.current.Load(); c != nil {
		r.Progress = c.Progress()
	}
	return r
}

// Status describes the item, apart from its leases and its path in the mount.
func (it *Item) Status() resource.Status {
	spec, usage := it.Spec(), it.Usage()
	names := [...]resource.State{
		Preparing: resource.Preparing, Partial: resource.Partial, Failed: resource.Failed, Complete: resource.Complete, Lost: resource.Partial,
	}
	s := resource.Status{
		ID: spec.ID, URL: spec.URL, Timestamp: spec.Timestamp, Type: spec.Type, Visibility: spec.Visibility, User: spec.User, App: spec.App,
		State: names[it.State()], Secured: it.Secured(), Size: usage.Size, ResidentBytes: usage.Resident,
		SourceSize: spec.Source.Size, FetchedBytes: it.Origin.Received(), BlockedReads: it.Origin.Waiting(),
	}
	it.Pack.Describe(&s)
	if c := it.Copy(); c != nil {
		s.DiskPath = c.Folder.Path()
		if corruption := c.Corruption(); corruption != nil {
			s.LastError = corruption.Error()
		}
		if c.HasDamagedFiles() {
			s.State, s.Secured = resource.Partial, false
			s.ResidentBytes = max(s.ResidentBytes-c.DamagedBytes(), 0)
		}
	}
	if message := it.lastError.Load(); message != nil {
		s.LastError = *message
	}
	return s
}

// NoteError sets what the status shows as the last error, and reports whether it has changed.
func (it *Item) NoteError(message string) bool {
	before := it.lastError.Swap(&message)
	return before == nil || *before != message
}

// Evict ends all work on an item that has left the catalog, and discards its copy.
func (it *Item) Evict() {
	it.leave((*localcopy.Copy).Discard)
}

// leave is Evict, with another end for the copy.
func (it *Item) leave(dispose func(*localcopy.Copy)) {
	it.mu.Lock()
	it.end(fmt.Errorf("resource %d has left the cache: %w", it.Spec().ID, cacheapi.ErrNotFound))
	it.mu.Unlock()
	if c := it.current.Load(); c != nil {
		dispose(c)
		c.DropSegments()
	}
	it.env.Unlinked(it.Spec().ID)
	it.Pack.Drop()
}

// mend runs work under the mending lock.
func (it *Item) mend(work func() error) error {
	if it.mending.Acquire(it.parent.Life, 1) != nil {
		return context.Cause(it.parent.Life)
	}
	defer it.mending.Release(1)
	return work()
}

// TryMend is mend for a chore that need not wait, since it will come round again.
func (it *Item) TryMend(work func()) {
	if it.mending.TryAcquire(1) {
		defer it.mending.Release(1)
		work()
	}
}

// forCopies is the item as a localcopy.Item.
type forCopies struct{ *Item }

func (o forCopies) Changed() { o.env.Catalog.Changed(o.Spec().ID) }

func (o forCopies) Unsecured() { o.env.Work.Go(o.FollowDemand) }

func (o forCopies) Fetched(c *localcopy.Copy) {
	o.env.Work.Go(func() {
		err := o.seal(c)
		if err != nil && !errors.Is(err, localcopy.ErrRefetch) && c.State() == localcopy.Partial && o.parent.Life.Err() == nil {
			o.env.Log.Warn("a fetched resource could not be completed", "id", o.Spec().ID, "url", o.Spec().URL, "error", err)
		}
	})
}

func (o forCopies) ReadPack(c *localcopy.Copy, lay *localcopy.Layout, e filetree.Entry, p []byte, offset int64) bool {
	return o.Pack.ReadUnrecorded(c, lay, e, p, offset)
}

func (o forCopies) Corrupted(c *localcopy.Copy, served ...filetree.ID) {
	o.env.Log.Warn("the archive is corrupt, and the files that it affects give EIO", "id", o.Spec().ID, "url", o.Spec().URL, "error", c.Corruption())
	if len(served) == 0 {
		return
	}
	// Not in Work, which Close waits for: this waits for reads, and a closed cache answers none.
	go o.env.DropPages(o.Spec().ID, served)
	o.env.Work.Go(func() {
		_ = o.mend(func() error { // it fails only if the item has been evicted
			o.recordFaults(c)
			return nil
		})
	})
}
