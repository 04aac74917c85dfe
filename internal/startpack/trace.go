package startpack

import (
	"cmp"
	"slices"
	"sort"
)

// pageSize is the unit that a trace records. The kernel reads whole pages.
const pageSize = 4096

// Trace collects ranges in the order of their first use, each byte once, up to a limit.
type Trace struct {
	Limit  int64
	Ranges []Range
	// Bytes adds up Ranges, and Dropped the reads that came after the limit.
	Bytes, Dropped int64

	seen map[pageGroup]uint64
}

type pageGroup struct {
	file  uint32
	group int64 // of 64 pages
}

// Add notes a read within a file of this size.
func (t *Trace) Add(r Range, size int64) {
	if t.seen == nil {
		t.seen = map[pageGroup]uint64{}
	}
	for page := r.Offset / pageSize; page*pageSize < r.Offset+r.Length; page++ {
		key, bit := pageGroup{r.File, page / 64}, uint64(1)<<(page%64)
		if t.seen[key]&bit != 0 {
			continue
		}
		offset := page * pageSize
		length := min(pageSize, size-offset)
		if t.Dropped > 0 || t.Bytes+length > t.Limit || len(t.Ranges) == maxRanges {
			t.Dropped += length
			continue
		}
		t.seen[key] |= bit
		t.Bytes += length
		if n := len(t.Ranges) - 1; n >= 0 && t.Ranges[n].File == r.File && t.Ranges[n].Offset+t.Ranges[n].Length == offset {
			t.Ranges[n].Length += length
		} else {
			t.Ranges = append(t.Ranges, Range{r.File, offset, length})
		}
	}
}

// Section is a run of a pack's content.
type Section struct{ At, Length int64 }

// Map finds the bytes of files in a pack's content.
type Map map[uint32][]placed

type placed struct {
	offset int64
	Section
}

// NewMap takes ranges in the order of the content.
func NewMap(ranges []Range) Map {
	m := Map{}
	var at int64
	for _, r := range ranges {
		m[r.File] = append(m[r.File], placed{r.Offset, Section{at, r.Length}})
		at += r.Length
	}
	for _, all := range m {
		slices.SortFunc(all, func(a, b placed) int { return cmp.Compare(a.offset, b.offset) })
	}
	return m
}

// Find returns the sections that make up r, or nil unless the pack has all of it.
func (m Map) Find(r Range) (sections []Section) {
	all := m[r.File]
	i := sort.Search(len(all), func(i int) bool { return all[i].offset > r.Offset }) - 1
	for ; r.Length > 0; i++ {
		if i < 0 || i == len(all) || all[i].offset > r.Offset || r.Offset-all[i].offset >= all[i].Length {
			return nil
		}
		skip := r.Offset - all[i].offset
		n := min(r.Length, all[i].Length-skip)
		sections = append(sections, Section{all[i].At + skip, n})
		r.Offset, r.Length = r.Offset+n, r.Length-n
	}
	return sections
}
