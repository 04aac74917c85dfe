package layer

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
)

// bytecode is the new files in one resource's __pycache__ folders, as one user's job left them. It lies
// under that user's next layers on the resource, so it never changes: a job that adds to it makes another.
type bytecode struct {
	folder
	For bytecodeKey `json:"for"`

	bytes  atomic.Int64 // 0 until it has been measured
	usedAt time.Time    // guarded by bytecodeSet.mu
}

type bytecodeKey struct {
	User   string `json:"user"`
	Reader uint32 `json:"reader"`
	ID     uint64 `json:"id"`
}

// bytecodeSet has all the bytecode that is kept. It is safe for concurrent use.
type bytecodeSet struct {
	place *place

	mu     sync.Mutex // guards only memory
	all    map[folder]*bytecode
	newest map[bytecodeKey]*bytecode
	users  map[folder]int // the layers that lie on each
}

func newBytecodeSet(p *place) *bytecodeSet {
	return &bytecodeSet{place: p, all: map[folder]*bytecode{}, newest: map[bytecodeKey]*bytecode{}, users: map[folder]int{}}
}

func (b *bytecodeSet) put(kept *bytecode) {
	b.mu.Lock()
	defer b.mu.Unlock()
	kept.usedAt = time.Now()
	b.all[kept.folder], b.newest[kept.For] = kept, kept
}

// takeUp is put for bytecode that was found on a disk. Any that is known already counts as newer.
func (b *bytecodeSet) takeUp(kept *bytecode, created time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.all[kept.folder] != nil {
		return
	}
	kept.usedAt = created
	b.all[kept.folder], b.newest[kept.For] = kept, cmp.Or(b.newest[kept.For], kept)
}

// borrow returns the newest bytecode of a resource for a job's user, or nil. It stays until giveBack.
func (b *bytecodeSet) borrow(job cacheapi.Job, id uint64) *folder {
	b.mu.Lock()
	kept := b.newest[bytecodeKey{job.User, job.Reader, id}]
	if kept != nil {
		b.users[kept.folder]++
		kept.usedAt = time.Now()
	}
	b.mu.Unlock()
	if kept == nil {
		return nil
	}
	if b.place.check(kept.folder) != nil {
		b.giveBack(&kept.folder)
		return nil
	}
	return &kept.folder
}

// lend is borrow for a layer that an earlier server made.
func (b *bytecodeSet) lend(f *folder) { b.count(f, 1) }

func (b *bytecodeSet) giveBack(f *folder) { b.count(f, -1) }

func (b *bytecodeSet) count(f *folder, change int) {
	if f == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.users[*f] += change
	if b.users[*f] == 0 {
		delete(b.users, *f)
	}
}

// sweep discards what no layer uses or will use.
func (b *bytecodeSet) sweep() {
	b.mu.Lock()
	maps.DeleteFunc(b.newest, func(key bytecodeKey, _ *bytecode) bool { return !b.place.isCached(key.ID) })
	var unused []folder
	for f, kept := range b.all {
		if b.users[f] == 0 && b.newest[kept.For] != kept {
			unused = append(unused, f)
			delete(b.all, f)
		}
	}
	b.mu.Unlock()
	for _, f := range unused {
		b.place.discard(f)
	}
}

// shed gives up the least recently used bytecode that no layer lies on, until that frees so many bytes.
func (b *bytecodeSet) shed(bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, kept := range slices.SortedFunc(maps.Values(b.newest), func(x, y *bytecode) int { return x.usedAt.Compare(y.usedAt) }) {
		if bytes > 0 && b.users[kept.folder] == 0 {
			bytes -= kept.bytes.Load()
			delete(b.newest, kept.For)
		}
	}
}

// measure returns the room that all bytecode takes. What has gone from its disk is given up.
func (b *bytecodeSet) measure() (bytes int64) {
	for _, linked := range b.linkGroups() {
		if len(linked) == 1 {
			bytes += b.measureOnce(linked[0])
			continue
		}
		var folders []folder
		for _, kept := range linked {
			folders = append(folders, kept.folder)
		}
		bytes += b.place.measure(folders...)
	}
	return bytes
}

// linkGroups groups the bytecode that may share files, by hard links.
func (b *bytecodeSet) linkGroups() [][]*bytecode {
	type groupKey struct {
		bytecodeKey
		localDir string
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	all := map[groupKey][]*bytecode{}
	for _, kept := range b.all {
		key := groupKey{kept.For, kept.LocalDir}
		all[key] = append(all[key], kept)
	}
	return slices.Collect(maps.Values(all))
}

func (b *bytecodeSet) measureOnce(kept *bytecode) int64 {
	switch err := b.place.check(kept.folder); {
	case errors.Is(err, fs.ErrNotExist):
		b.giveUp(kept)
		return 0
	case kept.bytes.Load() == 0:
		kept.bytes.Store(b.place.measure(kept.folder))
	}
	return kept.bytes.Load()
}

func (b *bytecodeSet) giveUp(kept *bytecode) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.newest[kept.For] == kept {
		delete(b.newest, kept.For)
	}
}
