// Package idle keeps connections between their uses.
package idle

import (
	"slices"
	"sync"
	"time"
)

// Pool keeps a limited number of open connections for a limited time, until someone
// takes one for use. When it is full, the oldest is closed.
type Pool[T any] struct {
	limit   int
	keep    time.Duration
	discard func(T) // called without the lock

	mu      sync.Mutex
	entries []*entry[T] // oldest first
	closed  bool
}

type entry[T any] struct {
	value  T
	expiry *time.Timer
}

// New returns a pool that closes its connections with discard.
func New[T any](limit int, keep time.Duration, discard func(T)) *Pool[T] {
	return &Pool[T]{limit: limit, keep: keep, discard: discard}
}

// Put hands a connection over to the pool.
func (p *Pool[T]) Put(value T) {
	added := &entry[T]{value: value}
	p.mu.Lock()
	added.expiry = time.AfterFunc(p.keep, func() { p.remove(func(other *entry[T]) bool { return other == added }) })
	p.entries = append(p.entries, added)
	var surplus *entry[T]
	if p.closed || p.keep <= 0 {
		surplus = added
	} else if len(p.entries) > p.limit {
		surplus = p.entries[len(p.entries)-p.limit-1]
	}
	p.mu.Unlock()
	if surplus != nil {
		p.remove(func(other *entry[T]) bool { return other == surplus })
	}
}

// Take removes and returns the newest match.
func (p *Pool[T]) Take(match func(T) bool) (value T, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, e := range slices.Backward(p.entries) {
		if match(e.value) {
			e.expiry.Stop()
			p.entries = slices.Delete(p.entries, i, i+1)
			return e.value, true
		}
	}
	return value, false
}

// Drop discards every match.
func (p *Pool[T]) Drop(match func(T) bool) {
	p.remove(func(e *entry[T]) bool { return match(e.value) })
}

func (p *Pool[T]) remove(match func(*entry[T]) bool) {
	var removed []T
	p.mu.Lock()
	p.entries = slices.DeleteFunc(p.entries, func(e *entry[T]) bool {
		if !match(e) {
			return false
		}
		e.expiry.Stop()
		removed = append(removed, e.value)
		return true
	})
	p.mu.Unlock()
	for _, value := range removed {
		p.discard(value)
	}
}

// Close discards everything, and whatever is put later.
func (p *Pool[T]) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.Drop(func(T) bool { return true })
}
