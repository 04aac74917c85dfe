package indexes

import (
	"context"
	"sync"
)

const (
	// smallWork is enough for the index of a usual environment. A little such work never waits.
	smallWork = 16 << 20
	// maxOversized is how many users at once may have work of one purpose that alone is past the limit.
	// It is more than one, so that a source that has stalled does not hold up all the others.
	maxOversized = 2
)

// Purpose is what work takes memory for. Each has turns of its own, so that a read does not wait for a pass
// over another archive. Work may wait for other work only if that has a purpose before its own.
type Purpose int

// The purposes.
const (
	// Loading reads an index from a local disk.
	Loading Purpose = iota
	// Building gets an index from the source.
	Building
	// FillingNow, Securing and Unpacking hold an index for as long as they fetch, even if it is dropped.
	FillingNow
	Securing
	Unpacking

	purposes
)

type laneKey struct {
	user    string
	purpose Purpose
}

// lane is one user's work of one purpose. Budget.mu guards its numbers.
type lane struct {
	turn        chan struct{}
	works       int
	withoutTurn int64 // what the others have reserved
}

// Work is memory that cannot be dropped.
type Work struct {
	ctx    context.Context
	budget *Budget
	key    laneKey
	lane   *lane

	mu                sync.Mutex // taken before Budget.mu, and held while Reserve waits
	reserved          int64
	hasTurn, hasPlace bool
}

// Begin reserves nothing yet. The work lasts until end is called or ctx ends, so that work which is stuck
// on a disk gives up its turn.
func (b *Budget) Begin(ctx context.Context, user string, purpose Purpose) (w *Work, end func()) {
	key := laneKey{user, purpose}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.lanes[key] == nil {
		b.lanes[key] = &lane{turn: make(chan struct{}, 1)}
	}
	b.lanes[key].works++
	w = &Work{ctx: ctx, budget: b, key: key, lane: b.lanes[key]}
	stop := context.AfterFunc(ctx, w.release)
	return w, func() {
		if stop() {
			w.release()
		}
	}
}

// Reserve waits until the work may take so many bytes in all. Work that has its turn waits only for a place,
// and work that has a place waits for nothing, so one of them always goes on.
func (w *Work) Reserve(total int64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ctx.Err() != nil {
		return context.Cause(w.ctx)
	}
	if total <= w.reserved || !w.hasTurn && w.reserveIfItFits(total) {
		return nil
	}
	if err := w.awaitTurn(); err != nil {
		return err
	}
	b := w.budget
	if total > max(b.limit, smallWork) && !w.hasPlace {
		if err := w.enter(b.places[w.key.purpose]); err != nil {
			return err
		}
		w.hasPlace = true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	w.resize(total)
	return nil
}

func (w *Work) reserveIfItFits(total int64) bool {
	b := w.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	more := total - w.reserved
	isSmall := total <= smallWork && w.lane.withoutTurn+more <= 2*smallWork
	if !isSmall && b.kept+b.working+more > b.limit {
		return false
	}
	w.resize(total)
	return true
}

func (w *Work) awaitTurn() error {
	if w.hasTurn {
		return nil
	}
	if err := w.enter(w.lane.turn); err != nil {
		return err
	}
	w.budget.mu.Lock()
	defer w.budget.mu.Unlock()
	w.hasTurn = true
	w.lane.withoutTurn -= w.reserved
	return nil
}

func (w *Work) enter(places chan<- struct{}) error {
	select {
	case places <- struct{}{}:
		return nil
	case <-w.ctx.Done():
		return context.Cause(w.ctx)
	}
}

// resize needs both locks.
func (w *Work) resize(total int64) {
	if !w.hasTurn {
		w.lane.withoutTurn += total - w.reserved
	}
	w.budget.working += total - w.reserved
	w.reserved = total
	w.budget.report()
}

func (w *Work) release() {
	b := w.budget
	w.mu.Lock()
	defer w.mu.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	w.resize(0)
	if w.hasPlace {
		<-b.places[w.key.purpose]
	}
	if w.hasTurn {
		<-w.lane.turn
	}
	w.lane.works--
	if w.lane.works == 0 {
		delete(b.lanes, w.key)
	}
}
