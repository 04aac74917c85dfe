// Package readahead guesses from a copy's reads what its readers will want next. It only plans: it has
// no lock, starts no goroutine and fetches nothing.
package readahead

import (
	"slices"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

const (
	// Read-ahead starts once a file has been read this far in order, and then stays ahead by as much
	// as has been read, up to maxReadAhead. So it never fetches much more than the reader uses.
	minStreamBytes = 512 << 10
	maxReadAhead   = 4 * chunks.BatchBytes
	// maxInMemory bounds what is inflated ahead, which must be read before it leaves the memory.
	maxInMemory = 16 << 20
	// maxFurther is added to that for a reader whom the source holds up: three of HDFS's usual blocks.
	maxFurther = 384 << 20
	// streamSlack allows for the kernel's concurrent requests, which arrive out of order.
	streamSlack = 256 << 10
	maxStreams  = 16
	// maxBridge is how much of the source is fetched unasked, to join two ranges into one.
	maxBridge = 16 << 10
)

// Planner is what is known of one copy's readers. The zero value is ready for use, and small, since most
// copies in a cache are not being read.
type Planner struct {
	// InMemory says that what is planned must be read before it leaves the memory.
	InMemory bool

	streams []stream
	sweep   *sweep
	missed  map[filetree.ID]bool // the directories in which a read has had to fetch
	planned []bool               // by chunk, so that none is planned twice
}

// stream is a run of reads that move through one file.
type stream struct {
	file       filetree.ID
	start      int64
	next       int64 // where the reader is
	bytes      int64 // how much it has read
	prefetched int64 // up to where fetches have been planned
	further    int64 // see Starved
}

// plan collects the chunks to fetch after one read.
type plan struct {
	ix      *archive.Index
	lacks   func(chunk int) bool
	planned []bool
	reach   int64 // how far a sweep is looked ahead of
	// The read fetches [first, end) by itself, so that it need not wait for a whole batch.
	first, end int
	chunks     []int
}

// Observe notes a read, and returns the chunks to fetch ahead of its reader. lacks tells the chunks
// that are neither present nor on their way.
func (a *Planner) Observe(ix *archive.Index, e filetree.Entry, offset, length int64, lacks func(chunk int) bool) []chunks.Run {
	if a.planned == nil {
		a.sweep, a.missed, a.planned = &sweep{}, map[filetree.ID]bool{}, make([]bool, ix.Chunks())
	}
	p := plan{ix: ix, lacks: lacks, planned: a.planned, reach: a.reach(sweepReach)}
	p.first, p.end = ix.Covering(e.Inode, offset, length)
	if from, to := a.advance(e, offset, length); from < to {
		p.add(e.Inode, from, to-from, maxReadAhead+maxFurther+chunks.BatchBytes)
	}
	// What a starting job reads next is known better to package predict.
	if !a.sweep.follow(&p, e, offset, length) && !a.InMemory {
		a.addNeighbours(&p, e)
	}
	return p.runs()
}

func (a *Planner) reach(bytes int64) int64 {
	if a.InMemory {
		return min(bytes, maxInMemory)
	}
	return bytes
}

// Swept reports whether the latest reads were part of a sweep.
func (a *Planner) Swept() bool { return a.sweep != nil && a.sweep.believed() }

// LongSweep returns the order of a sweep that has gone on for long, or nil.
func (a *Planner) LongSweep() Order {
	if a.sweep == nil || max(a.sweep.byName, a.sweep.bySource) < maxStreak/2 {
		return nil
	}
	return a.sweep.order()
}

// Starved says that a reader of a file has had to wait long for the source. Its read-ahead then reaches
// further, into the next blocks, which are on other DataNodes.
func (a *Planner) Starved(file filetree.ID) {
	for i := range a.streams {
		if s := &a.streams[i]; s.file == file {
			s.further = min(s.further+maxReadAhead, maxFurther)
		}
	}
}

// Forget lets chunks be planned again, after their fetches have been given up.
func (a *Planner) Forget() { clear(a.planned) }

// advance moves the stream that a read belongs to, and returns the bytes to fetch ahead of it.
func (a *Planner) advance(e filetree.Entry, offset, length int64) (from, to int64) {
	if e.Size <= minStreamBytes {
		return 0, 0
	}
	i := slices.IndexFunc(a.streams, func(s stream) bool {
		return s.file == e.Inode && offset >= s.next-streamSlack && offset <= s.next+streamSlack
	})
	s := stream{file: e.Inode, start: offset}
	if i >= 0 {
		s = a.streams[i]
		a.streams = slices.Delete(a.streams, i, i+1)
	} else if len(a.streams) == maxStreams {
		a.streams = slices.Delete(a.streams, 0, 1)
	}
	s.next, s.bytes = max(s.next, offset+length), s.bytes+length
	window := min(s.bytes, s.next-s.start, a.reach(maxReadAhead+s.further))
	if window >= minStreamBytes && s.prefetched-s.next <= window-min(window/2, chunks.BatchBytes) {
		from, to = max(s.prefetched, s.next), min(s.next+window, e.Size)
		s.prefetched = to
	}
	a.streams = append(a.streams, s)
	return from, to
}

// add plans the chunks of a file's range while they fit the budget. It returns their size, and
// whether that was all of them.
func (p *plan) add(file filetree.ID, offset, length, budget int64) (spent int64, all bool) {
	for n, end := p.ix.Covering(file, offset, length); n < end; n++ {
		if p.planned[n] || n >= p.first && n < p.end || !p.lacks(n) {
			continue
		}
		size := p.ix.Chunk(n).Size
		if spent+size > budget {
			return spent, false
		}
		spent += size
		p.planned[n] = true
		p.chunks = append(p.chunks, n)
	}
	return spent, true
}

// runs merges the planned chunks into ranges of the source.
func (p *plan) runs() (runs []chunks.Run) {
	slices.Sort(p.chunks)
	for _, n := range p.chunks {
		if last := len(runs) - 1; last >= 0 && p.near(runs[last].End-1, n) {
			runs[last].End = n + 1
		} else {
			runs = append(runs, chunks.One(n))
		}
	}
	return runs
}

func (p *plan) near(before, n int) bool {
	a, b := p.ix.Chunk(before), p.ix.Chunk(n)
	if a.Part != b.Part || b.SourceOffset-a.SourceOffset-a.SourceLength > maxBridge {
		return false
	}
	var between int64 // a few bytes of the source may unpack to very many
	for i := before + 1; i < n; i++ {
		between += p.ix.Chunk(i).Size
	}
	return between <= 4*maxBridge
}
