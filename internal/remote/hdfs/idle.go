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
	entries []*idleItem[T] // oldest first
	closed  bool
}

type idleItem[T any] struct {
	value  T
	expiry *time.Timer
}

func (s *idlePool[T]) init(limit int, keep time.Duration, discard func(T)) {
	s.limit, s.keep, s.discard = limit, keep, discard
}

func (s *idlePool[T]) put(value T) {
	entry := &idleItem[T]{value: value}
	s.mu.Lock()
	entry.expiry = time.AfterFunc(s.keep, func() { s.remove(func(other *idleItem[T]) bool { return other == entry }) })
	s.entries = append(s.entries, entry)
	var surplus *idleItem[T]
	if s.closed || s.keep <= 0 {
		surplus = entry
	} else if len(s.entries) > s.limit {
		surplus = s.entries[len(s.entries)-s.limit-1]
	}
	s.mu.Unlock()
	if surplus != nil {
		s.remove(func(other *idleItem[T]) bool { return other == surplus })
	}
}

// take removes and returns the newest match.
func (s *idlePool[T]) take(match func(T) bool) (value T, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, entry := range slices.Backward(s.entries) {
		if match(entry.value) {
			entry.expiry.Stop()
			s.entries = slices.Delete(s.entries, i, i+1)
			return entry.value, true
		}
	}
	return value, false
}

// drop discards every match.
func (s *idlePool[T]) drop(match func(T) bool) {
	s.remove(func(entry *idleItem[T]) bool { return match(entry.value) })
}

func (s *idlePool[T]) remove(match func(*idleItem[T]) bool) {
	var removed []T
	s.mu.Lock()
	s.entries = slices.DeleteFunc(s.entries, func(entry *idleItem[T]) bool {
		if !match(entry) {
			return false
		}
		entry.expiry.Stop()
		removed = append(removed, entry.value)
		return true
	})
	s.mu.Unlock()
	for _, value := range removed {
		s.discard(value)
	}
}

// close discards everything, and whatever is put later.
func (s *idlePool[T]) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.drop(func(T) bool { return true })
}
