package item

import (
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
)

const (
	// A tree that jobs use is surveyed this often, unless that would take more than one part in
	// surveyShare of the time.
	surveyInterval = 15 * time.Second
	surveyShare    = 500
	// After a failure to mend an item, Watch leaves it alone for this long.
	watchRetryWait = 30 * time.Second
)

// watch is when Watch next has work on an item, in Unix nanoseconds.
type watch struct {
	survey, retry atomic.Int64
	busy          atomic.Bool
}

// Watch looks after the items that no read through the mount would mend. For those that jobs hold, it finds
// a lost or damaged copy, and renews a promise of room. With urgent, it does so also where that is not due.
// Of those at rest, it measures the room.
func (env *Env) Watch(urgent bool) {
	for _, e := range env.Catalog.Entries() {
		it := e.Item
		if it.State() == Preparing || env.Work.Context().Err() != nil {
			continue
		}
		if e.Leases > 0 && it.needsMending(urgent) && it.watch.busy.CompareAndSwap(false, true) {
			env.Work.Go(it.mendWatched)
		}
		if c := it.Copy(); c != nil && it.isIdle() && time.Since(c.GrownAt()) > idleTime {
			it.TryMend(c.Remeasure)
		}
	}
}

func (it *Item) needsMending(urgent bool) bool {
	c, now := it.Copy(), time.Now()
	switch {
	case !urgent && now.UnixNano() < it.watch.retry.Load():
		return false
	case c == nil || c.LacksPromise() || !c.Intact(), it.isForwarded(c):
		return true
	case !urgent && now.UnixNano() < it.watch.survey.Load():
		return false
	}
	doubtful := it.env.Catalog.MayUseTree(it.Spec().ID) && isDoubtful(c, true)
	it.watch.survey.Store(now.Add(max(surveyInterval, surveyShare*time.Since(now))).UnixNano())
	return doubtful
}

// isForwarded reports whether jobs need the symlinks of Env.Forward, which may be deleted as the tree was.
func (it *Item) isForwarded(c *localcopy.Copy) bool {
	return c.Folder.IsAside() && it.env.Catalog.MayUseTree(it.Spec().ID)
}

func (it *Item) mendWatched() {
	defer it.watch.busy.Store(false)
	c := it.Copy()
	if c != nil && it.isForwarded(c) {
		it.TryMend(func() { it.env.Forward(it.Spec(), true) })
	}
	if c != nil && c.LacksPromise() {
		c.Promise()
	}
	if c != nil && c.Space.Volume.Reads.Hung() { // a read moves it if need be
		return
	}
	if !it.mendAndLog() {
		it.watch.retry.Store(time.Now().Add(watchRetryWait).UnixNano())
	}
}
