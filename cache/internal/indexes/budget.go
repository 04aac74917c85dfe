// Package indexes shares memory among the indexes of a node: those that are kept, and those that are being
// built or loaded.
//
// A kept index can be dropped, since its copy has it on disk. When they pass the limit, the users who have more
// than an equal share lose those that have been idle longest. Work cannot be dropped, so what does not fit
// takes turns.
//
// Two things may pass the limit, because a job must run however large its archive is: each user's largest
// index while it is in use, and work that has its turn.
package indexes

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// idleTicks is how many calls of Tick make an index idle.
const idleTicks = 10

// Budget is safe for concurrent use.
type Budget struct {
	limit  int64
	lend   func(bytes int64)
	now    atomic.Int64            // the calls of Tick
	places [purposes]chan struct{} // for work that alone is past the limit

	mu            sync.Mutex // guards only memory
	kept, working int64
	byUser        map[string]accounts
	lanes         map[laneKey]*lane
}

// New returns a budget of so many bytes. It tells lend, which must not block, how much of them is in use.
func New(limit int64, lend func(bytes int64)) *Budget {
	b := &Budget{limit: limit, lend: lend, byUser: map[string]accounts{}, lanes: map[laneKey]*lane{}}
	for i := range b.places {
		b.places[i] = make(chan struct{}, maxOversized)
	}
	return b
}

// Bytes returns what the kept indexes take, and what work has reserved.
func (b *Budget) Bytes() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.kept + b.working
}

// Tick is to be called each second. Of the idle indexes it drops those that are obsolete, and others while
// the limit is passed.
func (b *Budget) Tick() {
	now := b.now.Add(1)
	b.mu.Lock()
	defer b.mu.Unlock()
	var idle []*account
	for _, own := range b.byUser {
		for a := range own {
			switch {
			case now-a.usedAt.Load() <= idleTicks:
			case a.Obsolete():
				b.drop(a)
			case b.kept > b.limit:
				idle = append(idle, a)
			}
		}
	}
	// The largest go first, since one of them is the likely cause.
	slices.SortFunc(idle, func(x, y *account) int { return bySize(y, x) })
	for _, a := range idle {
		if b.kept > b.limit {
			b.drop(a)
		}
	}
	b.report()
}

// The methods below need mu.

func (b *Budget) report() { b.lend(min(b.kept+b.working, b.limit)) }

func (b *Budget) keep(a *account) {
	if b.byUser[a.User] == nil {
		b.byUser[a.User] = accounts{}
	}
	b.byUser[a.User][a] = struct{}{}
	b.kept += a.Bytes
	if b.kept > b.limit {
		b.makeRoom(a)
	}
}

func (b *Budget) drop(a *account) {
	delete(b.byUser[a.User], a)
	if len(b.byUser[a.User]) == 0 {
		delete(b.byUser, a.User)
	}
	b.kept -= a.Bytes
	a.release()
}

// makeRoom takes from the user who has most first, and leaves each an equal share.
func (b *Budget) makeRoom(newest *account) {
	share := b.limit / int64(len(b.byUser))
	weights := map[string]int64{}
	excess := -b.limit
	for user, own := range b.byUser {
		weights[user] = own.weight(share)
		excess += weights[user]
	}
	heaviestFirst := func(x, y string) int { return cmp.Compare(weights[y], weights[x]) }
	for _, user := range slices.SortedFunc(maps.Keys(weights), heaviestFirst) {
		goal := max(share, weights[user]-excess)
		if weights[user] <= goal {
			return
		}
		for _, a := range b.byUser[user].spare() {
			if a != newest && weights[user] > goal {
				b.drop(a)
				weights[user] -= a.Bytes
				excess -= a.Bytes
			}
		}
	}
}
