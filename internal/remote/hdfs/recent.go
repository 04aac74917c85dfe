package hdfs

import (
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// recent is an LRU table whose entries also expire. The library's own such table starts a goroutine
// that cannot be stopped.
type recent[K comparable, V any] struct {
	*lru.Cache[K, dated[V]]
	lifetime time.Duration
}

type dated[V any] struct {
	value V
	added time.Time
}

func newRecent[K comparable, V any](size int, lifetime time.Duration) recent[K, V] {
	table, _ := lru.New[K, dated[V]](size) // fails only for a size below 1
	return recent[K, V]{table, lifetime}
}

func (r recent[K, V]) put(key K, value V) { r.Add(key, dated[V]{value, time.Now()}) }

func (r recent[K, V]) get(key K) (V, bool) {
	entry, found := r.Get(key)
	return entry.value, found && time.Since(entry.added) < r.lifetime
}
