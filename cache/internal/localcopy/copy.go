// Package localcopy is one copy of an item on one disk. A copy fetches its chunks, serves reads, becomes
// the final tree, and checks and repairs its files. It knows nothing of leases, nor of other copies.
//
// The methods that write what vouches for a copy (Build, StartSourceCopy, CheckWhole, Seal, GiveTo,
// MarkDurable, Distrust, Repair and WriteManifest) must run one at a time for each item, since a new copy may
// take an old one's path.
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

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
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
	Volumes *volume.Set
	Files   *disk.OpenFiles
	BootID  string
	Limits  archive.Limits
}

// Owner is the item, as its copies see it.
type Owner interface {
	// Changed says that a copy's progress or size on disk has changed.
	Changed()
	// Fetched says that a copy has every chunk, and can be sealed.
	Fetched(*Copy)
	// Corrupted says that a copy's Corruption has changed. Parts of these files may have been served.
	Corrupted(c *Copy, served ...filetree.ID)
	// ReadPack fills p from the start pack, and reports whether that had all of it.
	ReadPack(c *Copy, lay *Layout, e filetree.Entry, p []byte, offset int64) bool
	// Unsecured says that a copy has lost its source copy.
	Unsecured()
	// Retire says that no further job may be given the item.
	Retire()
}

// Parent is what the copies of one item share.
type Parent struct {
	*Env
	Spec   *record.Spec
	Origin *origin.Origin
	Owner  Owner
	// Life ends when the item is evicted. Fetches run under it, so they outlast a reader who gives up.
	Life context.Context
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
	repairs  map[filetree.ID]int  // how often each file has left damaged

	layouts layouts
	ahead   backlog
	created createdFiles

	corruptChunk atomic.Pointer[error] // the last failure of a chunk's checksum, which a retry may cure
	splits       splitMembers
	givenTo      atomic.Pointer[uint32] // see BelongsTo

	source          atomic.Pointer[sourcecopy.File] // nil while there is none
	fetchingWindows sync.Mutex
	windowBytes     atomic.Int64                // the size of disk.Windows
	published       atomic.Pointer[remote.Info] // the index at the source, as last seen
}

func (p *Parent) newCopy(space *volume.Reservation) *Copy {
	return &Copy{parent: p, Folder: space.Disk.Folder(p.Spec.Dir(), p.Spec.Name), Space: space, epoch: time.Now().UnixNano()}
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
	c.resize()
	return before
}

// SetHeld says whether a lease holds the item. While one does, the space for what is missing is reserved.
func (c *Copy) SetHeld(held bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = held
	c.resize()
}

// resize needs mu.
func (c *Copy) resize() {
	if c.held && c.State() == Partial {
		c.Space.Resize(c.Totals.Size - c.Chunks.Resident())
	} else {
		c.Space.Resize(0)
	}
}

// Abandon gives the copy up, but leaves its folder: jobs may be linked to it, or its successor has it.
func (c *Copy) Abandon() (before State) {
	defer c.parent.Files.CloseFolder(c.Folder)
	return c.become(Discarded)
}

// Discard gives the copy up, and has its folder deleted.
func (c *Copy) Discard() {
	if c.Abandon() != Discarded {
		c.Space.Volume.Discard(c.Folder)
	}
}

// Intact reports whether the copy is still where it was put, on a disk that works.
func (c *Copy) Intact() bool {
	state := c.State()
	return state != Discarded && c.Space.Working() && c.Folder.Exists(state.IsSealed())
}

// Linkable reports whether a job could be linked straight to the copy.
func (c *Copy) Linkable() bool {
	return c.State().IsSealed() && !c.HasDamagedFiles() && c.Intact()
}

// HasDamagedFiles reports whether a file of a sealed copy waits for Repair.
func (c *Copy) HasDamagedFiles() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.damaged) > 0
}

// MarkDamaged keeps a file of a sealed copy from being read until Repair.
func (c *Copy) MarkDamaged(file filetree.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.markDamaged(file)
}

// markDamaged needs mu.
func (c *Copy) markDamaged(file filetree.ID) {
	if c.damaged == nil {
		c.damaged, c.repairs = map[filetree.ID]bool{}, map[filetree.ID]int{}
	}
	c.damaged[file] = true
}

// NoteDamage is MarkDamaged for what a read has found, unless that file has been repaired since.
func (c *Copy) NoteDamage(found DamagedFile) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.repairs[found.File] == found.repairs {
		c.markDamaged(found.File)
	}
}

func (c *Copy) damageOf(file filetree.ID) (damaged bool, repairs int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.damaged[file], c.repairs[file]
}

// Corruption says which bytes of the source have failed their checksum, or is nil.
func (c *Copy) Corruption() error {
	if err := cmp.Or(c.splits.failure.Load(), c.corruptChunk.Load()); err != nil && !c.State().IsSealed() {
		return *err
	}
	return nil
}

// Overhead returns the size of the source copy and the whole index, where those lie beside the copy.
func (c *Copy) Overhead() int64 { return c.source.Load().Bytes() + c.windowBytes.Load() }

// Epoch tells the copy from an earlier one at its path.
func (c *Copy) Epoch() int64 { return c.epoch }

func (c *Copy) faults() (f record.Faults) {
	if err := c.splits.failure.Load(); err != nil {
		f.BadSplit = (*err).Error()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	f.Damaged = slices.Sorted(maps.Keys(c.damaged))
	return f
}

// Progress returns what the store keeps of the copy.
func (c *Copy) Progress() record.Progress {
	p := record.Progress{LocalDir: c.Space.Volume.Dir, Epoch: c.epoch, Faults: c.faults()}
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
	indexed := record.Indexed{Spec: *c.parent.Spec, Totals: c.Totals}
	return c.writeJSON(disk.Manifest, record.Manifest{Indexed: indexed, BootID: c.parent.BootID, Epoch: c.epoch, Faults: c.faults()})
}

func (c *Copy) writeJSON(meta disk.Meta, value any) error {
	return c.Folder.WriteMeta(meta, func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}
