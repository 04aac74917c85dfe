// Package chunks records which chunks of a copy are on disk, and which are being fetched. Readers that
// need the same chunk share one fetch: the first claims the chunk, and the others wait for that claim.
package chunks

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/yarnfs/yarnfs/internal/archive"
)

// Run is the chunks from First up to End, which is not among them.
type Run struct{ First, End int }

// One returns the run of a single chunk.
func One(chunk int) Run { return Run{chunk, chunk + 1} }

// Empty reports whether the run has no chunk, as is the case for a hole in a file.
func (r Run) Empty() bool { return r.First >= r.End }

// bitmap has a bit for each chunk, or is nil while none is set. That of the present chunks is stored.
type bitmap []byte

func (b bitmap) has(n int) bool { return n/8 < len(b) && b[n/8]&(1<<(n%8)) != 0 }

func (b *bitmap) set(ix *archive.Index, n int) {
	if *b == nil {
		*b = make(bitmap, (ix.Chunks()+7)/8)
	}
	(*b)[n/8] |= 1 << (n % 8)
}

func (b bitmap) unset(n int) {
	if b.has(n) {
		b[n/8] &^= 1 << (n % 8)
	}
}

// Table is safe for concurrent use, and empty at first. Its methods take the index, since that is not
// kept in memory while the copy is idle.
type Table struct {
	resident atomic.Int64

	mu      sync.Mutex
	whole   bool // every chunk is present, and the bitmaps are gone
	present bitmap
	corrupt bitmap // failed their checksum at the last fetch
	// served has the chunks that a job may have read though they are not present. See MarkServed.
	served bitmap
	// inflated has the chunks that were put into memory, where they may no longer be, and again those that
	// were put there twice.
	inflated, again bitmap
	claims          map[int]*Claim
}

// Resident returns the bytes of the chunks that are present. It takes no lock.
func (t *Table) Resident() int64 { return t.resident.Load() }

// Save returns what Load takes.
func (t *Table) Save() (present []byte, resident int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.present), t.resident.Load()
}

// Load is for a new table.
func (t *Table) Load(present []byte, resident int64) {
	t.present = present
	t.resident.Store(resident)
}

// Fits reports whether what was loaded can be for this index.
func (t *Table) Fits(ix *archive.Index) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.present == nil || len(t.present) == (ix.Chunks()+7)/8
}

// SetWhole makes every chunk present for good. size is the bytes of all.
func (t *Table) SetWhole(size int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.whole = true
	t.present, t.corrupt, t.served = nil, nil, nil
	t.inflated, t.again = nil, nil
	t.resident.Store(size)
}

// has counts a chunk without content as present.
func (t *Table) has(ix *archive.Index, n int) bool {
	return t.whole || t.present.has(n) || ix.Chunk(n).Size == 0
}

// Counts sorts the chunks that have content.
type Counts struct{ Present, Corrupt, Missing int }

// Count looks at a run.
func (t *Table) Count(ix *archive.Index, run Run) (counts Counts) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for n := run.First; n < run.End; n++ {
		switch {
		case ix.Chunk(n).Size == 0:
		case t.has(ix, n):
			counts.Present++
		case t.corrupt.has(n):
			counts.Corrupt++
		default:
			counts.Missing++
		}
	}
	return counts
}

// Present reports whether a chunk has content, and that is on disk.
func (t *Table) Present(ix *archive.Index, n int) bool {
	return t.Count(ix, One(n)).Present == 1
}

// Lacks reports whether a chunk is neither present nor claimed, and has never been in memory.
func (t *Table) Lacks(ix *archive.Index, n int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.has(ix, n) && t.claims[n] == nil && !t.inflated.has(n)
}

// LacksAny reports whether Next would find something in a run.
func (t *Table) LacksAny(ix *archive.Index, run Run, purpose Purpose) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for n := run.First; n < run.End; n++ {
		if t.claimable(ix, n, purpose) {
			return true
		}
	}
	return false
}

// Forget makes a present chunk missing again, because its bytes on disk are damaged.
func (t *Table) Forget(ix *archive.Index, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.present.has(n) {
		t.present.unset(n)
		t.served.set(ix, n)
		t.resident.Add(-ix.Chunk(n).Size)
	}
}

// MarkServed notes that a job may have read a chunk from elsewhere: from the start pack, from an earlier
// copy, or from an earlier server that did not get to store its progress.
func (t *Table) MarkServed(ix *archive.Index, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.served.set(ix, n)
}

// AllServed reports whether a job may have read every chunk of a run.
func (t *Table) AllServed(ix *archive.Index, run Run) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for n := run.End - 1; n >= run.First; n-- { // from the end, which most readers come to last
		if !t.has(ix, n) && !t.served.has(n) {
			return false
		}
	}
	return true
}
