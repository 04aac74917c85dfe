// Package localcopy is one copy of an item on one disk. A copy fetches its chunks, serves reads, becomes
// the final tree, and checks and repairs its files. It knows nothing of leases, nor of other copies.
//
// The methods that write what vouches for a copy (Build, StartSourceCopy, CheckWhole, Seal, GiveTo,
// MarkDurable, Inspect, Distrust, Repair and WriteManifest) must run one at a time for each item, since a new
// copy may take an old one's path.
//
// A method gives a fault rather than wait for a disk that hangs, unless it is said to run behind the gate.
package localcopy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/bounded"
	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/indexes"
	"github.com/yarnfs/yarnfs/cache/internal/origin"
	"github.com/yarnfs/yarnfs/cache/internal/record"
	"github.com/yarnfs/yarnfs/cache/internal/sourcecopy"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/internal/remote"
)

// ErrDiscarded is the fault of a copy that has been given up. The item may have another by now.
var ErrDiscarded = disk.Fault(errors.New("the copy on disk was given up"))

// Env is what all copies share.
type Env struct {
	*origin.Env
	Volumes  *volume.Set
	Files    *disk.OpenFiles
	BootID   string
	Limits   archive.Limits
	Indexes  *indexes.Budget
	Counters struct{ Repairs, UnstoredBytes, ReusedBytes atomic.Int64 }

	blockSums *bounded.Table[chunkKey, []uint32]
	treeNames *bounded.Table[treeKey, *disk.Names]
	segments  *bounded.Table[segmentKey, []byte]
}

// NewEnv takes the memory for what is served without being stored.
func NewEnv(origins *origin.Env, volumes *volume.Set, bootID string, limits archive.Limits, unstoredBytes int64) *Env {
	return &Env{
		Env: origins, Volumes: volumes, Files: disk.NewOpenFiles(), BootID: bootID, Limits: limits,
		Indexes:   indexes.New(origins.Queue.Lendable(), origins.Queue.Lend),
		blockSums: bounded.New[chunkKey](blockSumBytes, func(sums []uint32) int { return cap(sums) * sumBytes }),
		treeNames: bounded.New[treeKey](treeNameBytes, func(names *disk.Names) int { return names.Memory }),
		segments:  bounded.New[segmentKey](int(unstoredBytes), func(segment []byte) int { return len(segment) }),
	}
}

// Item is what a copy needs of the item that it is a copy of.
type Item interface {
	// Changed says that a copy's progress or size on disk has changed.
	Changed()
	// Fetched says that a copy has every chunk, and can be sealed.
	Fetched(*Copy)
	// Corrupted says that a copy's Corruption has changed. Parts of these files may have been served.
	Corrupted(c *Copy, served ...filetree.ID)
	// ReadPack fills p from the start pack, and reports whether that had all of it.
	ReadPack(c *Copy, lay *Layout, e filetree.Entry, p []byte, offset int64) bool
	// Unsecured says that a copy has lost its source copy, or chunks.
	Unsecured()
	// Donors returns the copies of other items that this one may take bytes from. It does no I/O.
	Donors() []Donor
	// IsOrphan reports whether no job uses a donor's item, and its source has gone.
	IsOrphan(Donor) bool
	// TakeOver ends an orphan's item and abandons its copy, unless a job has come since. It asks isSound when
	// nothing else can change the copy, and reports whether the files are now the caller's.
	TakeOver(orphan Donor, isSound func() bool) bool
}

// Parent is what the copies of one item share.
type Parent struct {
	*Env
	Spec   *record.Spec
	Origin *origin.Origin
	Item   Item
	// Life ends when the item is evicted. Fetches run under it, so they outlast a reader who gives up.
	Life context.Context
	// Checksum is the source's. It is nil while that is unknown, and empty if there is none to be had.
	Checksum atomic.Pointer[string]
}

// Indexed returns what is stored of the item, beside a copy and in the store.
func (p *Parent) Indexed(totals record.Totals) record.Indexed {
	indexed := record.Indexed{Spec: *p.Spec, Totals: totals}
	if sum := p.Checksum.Load(); sum != nil {
		indexed.Checksum = *sum
	}
	return indexed
}

// State is how far a copy has come.
type State int32

// A copy starts as Partial, and ends as Discarded.
const (
	// Partial lacks chunks, or has yet to be sealed.
	Partial State = iota
	// Corrupt has all that can be had. The rest fails its checksum at the source, so it cannot be sealed.
	Corrupt
	// Sealed is the final tree. It is believed until the machine restarts.
	Sealed
	// Durable is sealed and synced, and so is believed after a restart too.
	Durable
	// Unsynced is sealed, but a sync has failed. It never becomes Durable: the kernel reports a lost
	// write only once, so a later sync that succeeded would prove nothing.
	Unsynced
	// Discarded has been given up. Its path may be a later copy's, so a read of its files counts only
	// if the state is not yet Discarded afterwards.
	Discarded
)

// IsSealed reports whether a copy in this state is the final tree.
func (s State) IsSealed() bool { return s == Sealed || s == Durable || s == Unsynced }

// Copy is safe for concurrent use.
type Copy struct {
	parent *Parent
	Folder *disk.Folder
	Space  *volume.Reservation
	Totals record.Totals
	Chunks chunks.Table
	epoch  int64 // see record.Manifest

	mu       sync.Mutex   // orders the changes of state and Space, and guards the fields of this group
	state    atomic.Int32 // a State
	sealedAt time.Time
	held     bool                 // a lease holds the item, so what is missing is promised
	damaged  map[filetree.ID]bool // see record.Faults.Damaged

	layouts   layouts
	ahead     lookAhead
	unwritten unwritten
	footprint footprint
	tree      treeCheck
	unstored  unstored
	donors    donors
	summing   [16]sync.Mutex // one is held to read a chunk back for its blocks' checksums

	hasSegments atomic.Bool // Env.segments may hold some of this copy's

	corruptChunk atomic.Pointer[error] // the last failure of a chunk's checksum, which a retry may cure
	splits       splitMembers
	givenTo      atomic.Pointer[uint32] // see BelongsTo

	source          atomic.Pointer[sourcecopy.File] // nil while there is none
	fetchingWindows sync.Mutex
	windowBytes     atomic.Int64                // the size of disk.Windows
	published       atomic.Pointer[remote.Info] // the index at the source, as last seen
}

func (p *Parent) newCopy(space *volume.Reservation, aside bool) *Copy {
	c := &Copy{parent: p, Folder: space.Disk.Folder(p.Spec.Dir(), p.Spec.Name), Space: space, epoch: time.Now().UnixNano()}
	if aside {
		c.Folder = c.Folder.Aside()
	}
	return c
}

// State takes no lock.
func (c *Copy) State() State { return State(c.state.Load()) }

// become changes the state, and returns the one before. Discarded is final, and Unsynced can only become Discarded.
func (c *Copy) become(next State) State {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.State()
	if before != Discarded && (before != Unsynced || next == Discarded) {
		c.state.Store(int32(next))
	}
	if next == Sealed {
		c.sealedAt = time.Now()
	}
	c.Space.Keep(c.held && c.State() == Partial)
	return before
}

// change runs work that writes to the copy's disk.
func (c *Copy) change(work func(context.Context) error) error {
	return c.Space.Volume.Change(c.parent.Life, work)
}

// closeFiles goes through the gate, since closing a deleted file writes to its disk.
func (c *Copy) closeFiles() {
	_ = c.Space.Volume.Writes.Do(func() error { // otherwise they are closed by their age
		c.parent.Files.CloseFolder(c.Folder)
		return nil
	})
}

// Abandon gives the copy up, but leaves its folder: jobs may be linked to it, or its successor has it.
func (c *Copy) Abandon() (before State) {
	defer c.closeFiles()
	return c.become(Discarded)
}

// Discard gives the copy up, and has its folder deleted.
func (c *Copy) Discard() {
	if c.Abandon() != Discarded {
		c.Space.Volume.Discard(c.Folder)
	}
}

// GiveWayTo gives the copy up, and deletes what neither its successor nor a job needs of it.
func (c *Copy) GiveWayTo(next *Copy) {
	c.Abandon()
	switch v := c.Space.Volume; {
	case v == next.Space.Volume:
	case next.Folder.IsAside() && !c.Folder.IsAside(): // a tree that jobs use is deleted only after their leases
		v.Disown(c.Folder)
	default:
		v.Clear(c.Folder)
	}
}

// Intact reports whether the copy is still where it was put, on a disk that works and can be read.
func (c *Copy) Intact() bool { return c.Space.Working() && c.exists() }

// Lost reports whether nothing can be had from the copy any more. One on a disk that has failed or hangs may
// still be read, now or later.
func (c *Copy) Lost() bool {
	opened, _ := c.Space.Volume.Opened()
	return c.State() == Discarded || opened != c.Space.Disk || !c.exists() && !c.Space.Volume.Reads.Hung()
}

func (c *Copy) exists() bool {
	state := c.State()
	return state != Discarded && volume.Ask(c.Space.Volume, func() bool { return c.Folder.Exists(state.IsSealed()) })
}

// Linkable reports whether a job could be linked straight to the copy, as far as is known. It does no I/O.
func (c *Copy) Linkable() bool {
	return c.State().IsSealed() && !c.Folder.IsAside() && !c.Doubted() && !c.HasDamagedFiles() &&
		c.Space.Working() && !c.Space.Volume.Reads.Hung()
}

// DamagedFiles returns those that wait for Repair.
func (c *Copy) DamagedFiles() []filetree.ID {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.damaged))
}

// HasDamagedFiles reports whether a file of a sealed copy waits for Repair.
func (c *Copy) HasDamagedFiles() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.damaged) > 0
}

// markDamaged keeps a file of a sealed copy from being read until Repair.
func (c *Copy) markDamaged(file filetree.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.damaged == nil {
		c.damaged = map[filetree.ID]bool{}
	}
	c.damaged[file] = true
}

// IsDamaged reports whether a file waits for Repair.
func (c *Copy) IsDamaged(file filetree.ID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.damaged[file]
}

// Corruption says which bytes of the source have failed their checksum, or is nil.
func (c *Copy) Corruption() error {
	if err := cmp.Or(c.splits.failure.Load(), c.corruptChunk.Load()); err != nil && !c.State().IsSealed() {
		return *err
	}
	return nil
}

// Epoch tells the copy from an earlier one at its path.
func (c *Copy) Epoch() int64 { return c.epoch }

func (c *Copy) faults() (f record.Faults) {
	if err := c.splits.failure.Load(); err != nil {
		f.BadSplit = (*err).Error()
	}
	f.Damaged = c.DamagedFiles()
	return f
}

// Progress returns what the store keeps of the copy.
func (c *Copy) Progress() record.Progress {
	p := record.Progress{LocalDir: c.Space.Volume.Dir, Epoch: c.epoch, Aside: c.Folder.IsAside(), Faults: c.faults()}
	p.DiskBytes, p.Inodes, p.Measured = c.footprint.bytes.Load(), c.footprint.inodes.Load(), c.footprint.measured.Load()
	p.Scrubbed = c.tree.scrubbed.Load()
	p.Present, p.Resident = c.Chunks.Save()
	state := c.State()
	if state == Discarded {
		return record.Progress{Faults: p.Faults}
	}
	// Sealing drops the bitmap just before the state changes.
	p.Sealed = state.IsSealed() || p.Present == nil && p.Resident > 0
	return p
}

// WriteManifest brings the file beside the copy up to date.
func (c *Copy) WriteManifest() error {
	if c.State() == Discarded {
		return nil
	}
	indexed := c.parent.Indexed(c.Totals)
	m := record.Manifest{Indexed: indexed, BootID: c.parent.BootID, Epoch: c.epoch, Aside: c.Folder.IsAside(), Faults: c.faults()}
	return c.change(func(context.Context) error { return c.writeJSON(disk.Manifest, m) })
}

func (c *Copy) writeJSON(meta disk.Meta, value any) error {
	return c.Folder.WriteMeta(meta, func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}

// RemoveMeta deletes a file beside the copy.
func (c *Copy) RemoveMeta(meta disk.Meta) error {
	return c.Space.Volume.Writes.Do(func() error { return c.Folder.RemoveMeta(meta) })
}
