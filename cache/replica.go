package cache

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
	source "github.com/yarnfs/yarnfs/internal/remote"
)

// replica is one copy of an item on one disk, with the record of which chunks it has.
type replica struct {
	volume *volume
	copy   *disk.Copy // nil only if it was retired from the start
	epoch  int64      // see copyManifest

	resident atomic.Int64
	sealed   atomic.Bool
	sealedAt atomic.Int64 // Unix nanoseconds; 0 once it is durable
	unsynced atomic.Bool  // a sync failed, so it can never be called durable
	// retired is set before the folder is discarded, since a new copy may take its path. A read
	// counts only if this is still false afterwards.
	retired atomic.Bool

	damaged     sync.Map     // the EntryIDs of a sealed copy's files that must be repaired before a read
	repairs     atomic.Int64 // tells a repaired file from the one that it replaced
	windowBytes atomic.Int64 // the size of disk.Windows

	loading sync.Mutex
	layout  atomic.Pointer[layout] // nil while the item is idle

	packState

	published atomic.Pointer[source.Info] // the index at the source, as last seen

	creating sync.Mutex
	created  map[filetree.ID]bool // files of several chunks that this server has seen on disk

	mu      sync.Mutex
	have    []byte // a bit for each chunk; unused once sealed
	pending map[int]*arrival
	ahead   *ahead // nil before the first read
}

func newReplica(v *volume, copied *disk.Copy) *replica {
	return &replica{volume: v, copy: copied, epoch: time.Now().UnixNano()}
}

// intact reports whether the copy is still where it was put, on a disk that works.
func (r *replica) intact() bool {
	return !r.retired.Load() && r.volume.serves(r.copy.Disk()) && r.copy.Exists(r.sealed.Load())
}

// whole reports whether a job could be linked straight to the copy.
func (r *replica) whole() bool {
	for range r.damaged.Range {
		return false
	}
	return r.sealed.Load() && r.intact()
}

func (r *replica) isDamaged(file EntryID) bool {
	_, damaged := r.damaged.Load(file)
	return damaged
}

// has needs mu. A chunk without content is always had.
func (r *replica) has(ix *archive.Index, n int) bool {
	return r.sealed.Load() || n/8 < len(r.have) && r.have[n/8]&(1<<(n%8)) != 0 || ix.Chunk(n).Size == 0
}

// set needs mu.
func (r *replica) set(ix *archive.Index, n int, present bool) {
	if r.sealed.Load() || ix.Chunk(n).Size == 0 || r.has(ix, n) == present {
		return
	}
	if r.have == nil {
		r.have = make([]byte, (ix.Chunks()+7)/8)
	}
	r.have[n/8] ^= 1 << (n % 8)
	if present {
		r.resident.Add(ix.Chunk(n).Size)
	} else {
		r.resident.Add(-ix.Chunk(n).Size)
	}
}

// count returns how many of the chunks [first, end) with content are here.
func (r *replica) count(ix *archive.Index, first, end int) (here int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for n := first; n < end; n++ {
		if r.has(ix, n) && ix.Chunk(n).Size > 0 {
			here++
		}
	}
	return here
}

// load returns the layout, reading it from beside the copy if it is not in memory.
func (r *replica) load(m *manifest) (*layout, error) {
	if r.retired.Load() {
		return nil, errRetired
	}
	if lay := r.layout.Load(); lay != nil {
		return lay, nil
	}
	r.loading.Lock()
	defer r.loading.Unlock()
	if lay := r.layout.Load(); lay != nil {
		return lay, nil
	}
	lay, err := readLayout(r.copy, m)
	if err != nil {
		return nil, diskError{fmt.Errorf("read the index of %s: %w", r.copy.Path(), err)}
	}
	r.mu.Lock()
	fits := r.have == nil || len(r.have) == (lay.Chunks()+7)/8
	r.mu.Unlock()
	if !fits || lay.Len() != m.Entries || r.retired.Load() {
		return nil, diskError{fmt.Errorf("the index of %s does not fit its record", r.copy.Path())}
	}
	r.layout.Store(lay)
	return lay, nil
}
