// Package queue is the one queue in which all fetches wait for memory. It decides which goes next.
//
// The budget is counted in buffers of 2 MiB, and these rules share it out:
//
//   - A user's fetches from one host may hold only as many buffers as are left free. So a lone user
//     gets about half, and several get equal shares.
//   - No host gets the last eighth. However many users wait for one that is stalled, the others are read.
//   - An item that holds PerItem gets no more, which bounds what a stalled one keeps from the others.
//   - Passes last minutes, so they have shares of their own, and leave reads a quarter of a host's buffers.
//   - Indexes borrow up to half of the budget. These rules apply to the rest.
package queue

import (
	"cmp"
	"container/list"
	"context"
	"runtime"
	"sync"

	"github.com/yarnfs/yarnfs/internal/background"
)

const (
	bufferBytes = 2 << 20
	// PassBuffers is what a pass over an archive needs. Other fetches need one for each goroutine.
	PassBuffers = 4
	// PerItem is the number of buffers at which an item's further fetches wait.
	PerItem = 8
	// AheadPerItem is the same for what a job is only expected to read. It leaves some buffers to its reads.
	AheadPerItem = PerItem - 2
	// maxSecuring is how many downloads one user's items have from one host: as many as YARN's for public ones.
	maxSecuring = 4

	// ThisNode is the Host of a fetch from a source copy, which must not wait behind a source that has stalled.
	ThisNode = "(this node)"
)

// Priority orders the fetches that wait.
type Priority int

// The priorities, highest first.
const (
	// Demand is for what a job is waiting for.
	Demand Priority = iota
	// Ahead is for what a job is expected to read soon.
	Ahead
	// Secure is for the unread rest, until the item no longer needs its source.
	Secure
	// Unpack is for the unpacking of what is secured.
	Unpack
)

// Kind is what fetches have in common if the queue treats them alike.
type Kind struct {
	Priority   Priority
	Pass       bool
	Buffers    int
	User, Host string
}

// share returns the account that a fetch of this kind is counted in.
func (k Kind) share() Kind {
	k.Buffers = 0
	if k.Priority == Ahead {
		k.Priority = Demand
	}
	return k
}

type fetch struct {
	kind    Kind
	item    uint64
	arrival int
	granted chan struct{}
	place   *list.Element // nil unless it is waiting
}

// Queue is safe for concurrent use.
type Queue struct {
	all int

	mu       sync.Mutex
	loan     loan
	perHost  int
	free     int
	byHost   map[string]int
	byPasses map[string]int // the part of byHost that passes hold
	byShare  map[Kind]int
	byItem   map[uint64]int
	// waiting has a line for each kind, so that choosing the next fetch takes no longer with many waiting.
	waiting  map[Kind]*list.List
	arrivals int
}

// New returns a queue with a budget of so many bytes.
func New(budget int64) *Queue {
	all := int(budget / bufferBytes)
	return &Queue{all: all, free: all, perHost: perHost(all), waiting: map[Kind]*list.List{},
		byHost: map[string]int{}, byPasses: map[string]int{}, byShare: map[Kind]int{}, byItem: map[uint64]int{}}
}

func perHost(buffers int) int {
	kept := buffers / 8 / PassBuffers * PassBuffers // less than a pass needs would be of no use
	return buffers - kept
}

// Enter waits until a fetch for this item may start. The fetch calls leave when it has ended.
func (q *Queue) Enter(ctx context.Context, kind Kind, item uint64) (leave func(), err error) {
	f := &fetch{kind: kind, item: item, granted: make(chan struct{})}
	q.add(f)
	if err := background.Wait(ctx, f.granted); err != nil {
		q.remove(f)
		return nil, err
	}
	return func() { q.remove(f) }, nil
}

// Idle reports whether no fetch runs or waits.
func (q *Queue) Idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.byItem)+len(q.waiting) == 0
}

func (q *Queue) add(f *fetch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.admits(f.kind) && q.itemAdmits(f) {
		q.grant(f)
		return
	}
	if q.waiting[f.kind] == nil {
		q.waiting[f.kind] = list.New()
	}
	q.arrivals++
	f.arrival, f.place = q.arrivals, q.waiting[f.kind].PushBack(f)
}

func (q *Queue) remove(f *fetch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if f.place != nil {
		q.leaveLine(f)
		return
	}
	q.charge(f, -f.kind.Buffers)
	q.grantWaiting()
}

func (q *Queue) grantWaiting() {
	q.settleLoan()
	for next := q.next(); next != nil; next = q.next() {
		q.leaveLine(next)
		q.grant(next)
	}
}

func (q *Queue) leaveLine(f *fetch) {
	line := q.waiting[f.kind]
	line.Remove(f.place)
	f.place = nil
	if line.Len() == 0 {
		delete(q.waiting, f.kind)
	}
}

// next chooses by priority, then the share that holds least, and then the fetch that came first.
func (q *Queue) next() (best *fetch) {
	for kind, line := range q.waiting {
		if !q.admits(kind) {
			continue
		}
		place := line.Front()
		for place != nil && !q.itemAdmits(place.Value.(*fetch)) {
			place = place.Next()
		}
		if place == nil {
			continue
		}
		if f := place.Value.(*fetch); best == nil || q.compare(f, best) < 0 {
			best = f
		}
	}
	return best
}

func (q *Queue) compare(a, b *fetch) int {
	return cmp.Or(
		cmp.Compare(a.kind.Priority, b.kind.Priority),
		cmp.Compare(q.byShare[a.kind.share()], q.byShare[b.kind.share()]),
		cmp.Compare(a.arrival, b.arrival),
	)
}

func (q *Queue) admits(k Kind) bool {
	held := q.byShare[k.share()]
	if k.Priority == Unpack && held >= max(2, runtime.NumCPU()/2) {
		return false
	}
	if k.Priority == Secure && held >= maxSecuring {
		return false
	}
	if k.Pass && q.byPasses[k.Host]+k.Buffers > q.perHost*3/4 {
		return false
	}
	free := min(q.free, q.perHost-q.byHost[k.Host])
	return k.Buffers <= free && held < free
}

func (q *Queue) itemAdmits(f *fetch) bool {
	if f.kind.Priority == Ahead {
		return q.byItem[f.item] < AheadPerItem
	}
	return q.byItem[f.item] < PerItem
}

func (q *Queue) grant(f *fetch) {
	q.charge(f, f.kind.Buffers)
	close(f.granted)
}

func (q *Queue) charge(f *fetch, buffers int) {
	q.free -= buffers
	tally(q.byHost, f.kind.Host, buffers)
	tally(q.byShare, f.kind.share(), buffers)
	tally(q.byItem, f.item, buffers)
	if f.kind.Pass {
		tally(q.byPasses, f.kind.Host, buffers)
	}
}

func tally[K comparable](held map[K]int, key K, change int) {
	held[key] += change
	if held[key] == 0 {
		delete(held, key)
	}
}
