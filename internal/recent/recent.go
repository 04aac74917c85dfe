// Package recent remembers answers that are costly to get, for a while.
package recent

import (
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// Table is an LRU table whose entries also expire, and is safe for concurrent use. The library's own such
// table starts a goroutine that cannot be stopped.
type Table[K comparable, V any] struct {
	*lru.Cache[K, dated[V]]
	lifetime time.Duration
}

type dated[V any] struct {
	value V
	added time.Time
}

// New returns a table of up to size entries.
func New[K comparable, V any](size int, lifetime time.Duration) Table[K, V] {
	table, _ := lru.New[K, dated[V]](size) // fails only for a size below 1
	return Table[K, V]{table, lifetime}
}

// Put starts the entry's lifetime anew.
func (t Table[K, V]) Put(key K, value V) { t.Add(key, dated[V]{value, time.Now()}) }

// Get reports false for an entry that has expired.
func (t Table[K, V]) Get(key K) (V, bool) {
	entry, found := t.Cache.Get(key)
	return entry.value, found && time.Since(entry.added) < t.lifetime
}

// GetOrAsk calls ask for an entry that is missing, and remembers its answer unless it fails.
// Callers that miss at the same time each ask.
func (t Table[K, V]) GetOrAsk(key K, ask func() (V, error)) (V, error) {
	if value, known := t.Get(key); known {
		return value, nil
	}
	value, err := ask()
	if err == nil {
		t.Put(key, value)
	}
	return value, err
}
