package layer

import (
	"maps"
	"os"
	"sync"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
)

// bytecode is the new files in one resource's __pycache__ folders, as one user's job left them. It lies
// under that user's next layers on the resource, so it never changes: a job that adds to it makes another.
type bytecode struct {
	folder
	For   bytecodeKey `json:"for"`
	Bytes int64       `json:"bytes"`
}

type bytecodeKey struct {
	User   string `json:"user"`
	Reader uint32 `json:"reader"`
	ID     uint64 `json:"id"`
}

// bytecodeShelf has all the bytecode that is kept. It is safe for concurrent use.
type bytecodeShelf struct {
	place *place

	mu     sync.Mutex // guards only memory
	all    map[folder]*bytecode
	newest map[bytecodeKey]*bytecode
	users  map[folder]int // the layers that lie on each
}

func newBytecodeShelf(p *place) *bytecodeShelf {
	return &bytecodeShelf{place: p, all: map[folder]*bytecode{}, newest: map[bytecodeKey]*bytecode{}, users: map[folder]int{}}
}

func (b *bytecodeShelf) put(kept *bytecode) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.all[kept.folder], b.newest[kept.For] = kept, kept
}

// borrow returns the newest bytecode of a resource for a job's user, or nil. It stays until giveBack.
func (b *bytecodeShelf) borrow(job cacheapi.Job, id uint64) *folder {
	b.mu.Lock()
	kept := b.newest[bytecodeKey{job.User, job.Reader, id}]
	if kept != nil {
		b.users[kept.folder]++
	}
	b.mu.Unlock()
	if kept == nil {
		return nil
	}
	if _, err := os.Lstat(kept.upper()); err != nil { // it has gone with its disk
		b.giveBack(&kept.folder)
		return nil
	}
	return &kept.folder
}

// lend is borrow for a layer that an earlier server made.
func (b *bytecodeShelf) lend(f *folder) { b.count(f, 1) }

func (b *bytecodeShelf) giveBack(f *folder) { b.count(f, -1) }

func (b *bytecodeShelf) count(f *folder, change int) {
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

// sweep discards what no layer uses or will use, and returns the size of the rest.
func (b *bytecodeShelf) sweep() (bytes int64) {
	b.mu.Lock()
	maps.DeleteFunc(b.newest, func(key bytecodeKey, _ *bytecode) bool { return !b.place.isCached(key.ID) })
	var unused []folder
	for f, kept := range b.all {
		if b.users[f] == 0 && b.newest[kept.For] != kept {
			unused = append(unused, f)
			delete(b.all, f)
		} else {
			bytes += kept.Bytes
		}
	}
	b.mu.Unlock()
	for _, f := range unused {
		b.place.cache.DiscardLayer(f.LocalDir, f.Name)
	}
	return bytes
}
