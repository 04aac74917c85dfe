package indexes

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"
)

// Charge says whose an index is, and what it takes.
type Charge struct {
	User  string
	Bytes int64
	// Obsolete reports that the index is unlikely to be needed again. It must take no lock.
	Obsolete func() bool
}

// account is a kept index, as the budget sees it.
type account struct {
	Charge
	usedAt  *atomic.Int64 // in ticks
	release func()
}

func bySize(x, y *account) int { return cmp.Compare(x.Bytes, y.Bytes) }

// accounts are those of one user.
type accounts map[*account]struct{}

// weight is what they count for. The largest counts for half a share at most. Otherwise a job with one huge
// archive and a few jars would load each in turn, at every request.
func (own accounts) weight(share int64) (bytes int64) {
	var largest int64
	for a := range own {
		bytes += a.Bytes
		largest = max(largest, a.Bytes)
	}
	return bytes - max(largest-share/2, 0)
}

// spare returns all but the largest, from the one that has been idle longest. Among those that were used in
// the same second the map's order decides, by chance. The oldest would be the very next of a job that goes round.
func (own accounts) spare() []*account {
	all := slices.Collect(maps.Keys(own))
	slices.SortFunc(all, func(x, y *account) int { return cmp.Compare(x.usedAt.Load(), y.usedAt.Load()) })
	largest := len(all) - 1
	for i := largest; i >= 0; i-- {
		if all[i].Bytes > all[largest].Bytes {
			largest = i
		}
	}
	return slices.Delete(all, largest, largest+1)
}
