package hdfs

import (
	"slices"
	"sync"
	"time"
)

// idlePool keeps a limited number of open connections or readers for a limited time, until someone
// takes one for use. When it is full, the oldest is closed.
type idlePool[T any] struct {
	limit   int
	keep    time.Duration
	discard func(T) // called without the lock

	mu      sync.Mutex
	entries []*idleEntry[T] // oldest first
	closed  bool
}

type idleEntry[T any] struct {
	value  T
	expiry *time.Timer
}

func (p *idlePool[T]) init(limit int, keep time.Duration, discard func(T)) {
	p.limit, p.keep, p.discard = limit, keep, discard
}

func (p *idlePool[T]) put(value T) {
	entry := &idleEntry[T]{value: value}
	p.mu.Lock()
	entry.expiry = time.AfterFunc(p.keep, func() { p.remove(func(other *idleEntry[T]) bool { return other == entry }) })
	p.entries = append(p.entries, entry)
	var surplus *idleEntry[T]
	if p.closed || p.keep <= 0 {
		surplus = entry
	} else if len(p.entries) > p.limit {
		surplus = p.entries[len(p.entries)-p.limit-1]
	}
	p.mu.Unlock()
	if surplus != nil {
		p.remove(func(other *idleEntry[T]) bool { return other == surplus })
	}
}

// take removes and returns the newest match.
func (p *idlePool[T]) take(match func(T) bool) (value T, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, entry := range slices.Backward(p.entries) {
		if match(entry.value) {
			entry.expiry.Stop()
			p.entries = slices.Delete(p.entries, i, i+1)
			return entry.value, true
		}
	}
	return value, false
}

// drop discards every match.
func (p *idlePool[T]) drop(match func(T) bool) {
	p.remove(func(entry *idleEntry[T]) bool { return match(entry.value) })
}

func (p *idlePool[T]) remove(match func(*idleEntry[T]) bool) {
	var removed []T
	p.mu.Lock()
	p.entries = slices.DeleteFunc(p.entries, func(entry *idleEntry[T]) bool {
		if !match(entry) {
			return false
		}
		entry.expiry.Stop()
		removed = append(removed, entry.value)
		return true
	})
	p.mu.Unlock()
	for _, value := range removed {
		p.discard(value)
	}
}

// close discards everything, and whatever is put later.
func (p *idlePool[T]) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.drop(func(T) bool { return true })
}
