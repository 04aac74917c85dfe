package cache

import (
	"iter"
	"slices"

	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// Read-ahead from one file to others.

const (
	// A sweep is believed once this many files have each followed the one before.
	minStreak = 8
	maxStreak = 8 * minStreak
	// sweepGain is how many bytes may be fetched ahead for each that a sweep has read.
	sweepGain = 2
	// sweepReach and maxLookAhead bound how far a sweep is looked ahead of, in bytes and in entries.
	sweepReach   = 64 * mib
	maxLookAhead = 4096

	// neighbourBytes is what a miss may bring with it from its directory: about a gzip span.
	neighbourBytes = 256 * kib
	maxNeighbours  = 64
)

// sweep detects readers that take file after file, as a copy, a checksum or a data loader does.
type sweep struct {
	recent [16]EntryID // the files that were last begun; several readers may share the work
	begun  int
	// Each streak counts the files that followed in its order, and is halved by one that did not.
	byName, bySource int
	credit           int64 // bytes that may be fetched ahead
	due              int64 // bytes to be read before the next plan
}

// follow notes a read. If that is part of a sweep, it plans what comes next and reports true.
func (s *sweep) follow(p *plan, e Entry, offset, length int64) bool {
	if offset == 0 && !slices.Contains(s.recent[:], e.Inode) {
		s.byName = s.extend(s.byName, previousByName(p.lay.Index, e))
		s.bySource = s.extend(s.bySource, previousInSource(p.lay.Index, e.Inode, p.first))
		s.recent[s.begun%len(s.recent)] = e.Inode
		s.begun++
	}
	if max(s.byName, s.bySource) < minStreak {
		s.credit /= 2
		return false
	}
	s.credit = min(s.credit+sweepGain*length, sweepReach)
	if s.due -= length; s.due > 0 && !p.lacks(p.first) {
		return true
	}
	files := followingByName(p.lay.Index, e.Inode)
	if s.bySource > s.byName {
		files = followingInSource(p.lay.Index, p.end-1)
	}
	reach := int64(sweepReach)
	take := func(file EntryID, from int64) bool {
		size := min(p.lay.Entry(file).Size-from, reach)
		spent, all := p.add(file, from, size, s.credit)
		s.credit, reach = s.credit-spent, reach-size
		return all && reach > 0
	}
	if take(e.Inode, offset+length) {
		for file := range files {
			if !take(file, 0) {
				break
			}
		}
	}
	s.due = max((sweepReach-reach)/8, streamSlack)
	return true
}

func (s *sweep) extend(streak int, previous EntryID) int {
	switch {
	case previous == 0:
		return streak
	case slices.Contains(s.recent[:], previous):
		return min(streak+1, maxStreak)
	}
	return streak / 2
}

// hasContent is false for a further name of a file, since the kernel reads that under the first.
func hasContent(ix *archive.Index, id EntryID) bool {
	e := ix.Entry(id)
	return e.Kind == filetree.Regular && e.Size > 0 && e.Inode == id
}

// previousByName returns the file just before e in its directory. It gives 0 at the start and after
// a subdirectory, where walks differ.
func previousByName(ix *archive.Index, e Entry) EntryID {
	first := ix.Entry(e.Parent).FirstChild
	for id := e.Inode; id > first && e.Inode-id < maxNeighbours && ix.Entry(id-1).Kind != Directory; id-- {
		if hasContent(ix, id-1) {
			return id - 1
		}
	}
	return 0
}

// previousInSource returns the file whose bytes lie before those of one that begins in chunk, or 0.
func previousInSource(ix *archive.Index, file EntryID, chunk int) (previous EntryID) {
	for n := chunk; n >= max(0, chunk-maxNeighbours) && previous == 0; n-- {
		for piece := range ix.Pieces(n) {
			if piece.File == file {
				break
			}
			previous = piece.File
		}
	}
	return previous
}

// followingByName yields the files after one, depth first and in the order of the mount's listings.
func followingByName(ix *archive.Index, id EntryID) iter.Seq[EntryID] {
	return func(yield func(EntryID) bool) {
		for range maxLookAhead {
			if id = nextByName(ix, id); id == 0 || hasContent(ix, id) && !yield(id) {
				return
			}
		}
	}
}

func nextByName(ix *archive.Index, id EntryID) EntryID {
	if e := ix.Entry(id); e.Children > 0 {
		return e.FirstChild
	}
	for id != 0 {
		parent := ix.Entry(id).Parent
		if dir := ix.Entry(parent); id+1 < dir.FirstChild+EntryID(dir.Children) {
			return id + 1
		}
		id = parent
	}
	return 0
}

// followingInSource yields the files that begin in a chunk or after it.
func followingInSource(ix *archive.Index, chunk int) iter.Seq[EntryID] {
	return func(yield func(EntryID) bool) {
		left := maxLookAhead
		for n := chunk; n < min(ix.Chunks(), chunk+maxLookAhead); n++ {
			for piece := range ix.Pieces(n) {
				if left--; left < 0 || piece.Offset == 0 && !yield(piece.File) {
					return
				}
			}
		}
	}
}

// addNeighbours plans the small files around e, from the second miss in a directory on. A program
// that loads two modules of a package mostly loads more, and each would cost a round trip.
func (a *ahead) addNeighbours(p *plan, e Entry) {
	// In a source directory each file is a request of its own, so nothing would be saved.
	if e.Size > neighbourBytes || len(p.lay.parts) > 1 || !p.lacks(p.first) {
		return
	}
	if !a.missed[e.Parent] {
		a.missed[e.Parent] = true
		return
	}
	dir, budget := p.lay.Entry(e.Parent), int64(neighbourBytes)
	for i := EntryID(1); i < EntryID(min(dir.Children, maxNeighbours)); i++ {
		id := dir.FirstChild + (e.Inode-dir.FirstChild+i)%EntryID(dir.Children)
		if size := p.lay.Entry(id).Size; hasContent(p.lay.Index, id) && size <= budget {
			spent, _ := p.add(id, 0, size, budget)
			budget -= spent
		}
	}
}
