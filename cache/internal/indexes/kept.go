package indexes

import (
	"sync/atomic"
	"weak"
)

// Kept holds one index until the budget drops it. The zero value is empty. Each call takes the same Budget.
type Kept[T any] struct {
	current atomic.Pointer[T]
	usedAt  atomic.Int64

	// Budget.mu guards these.
	account *account
	last    weak.Pointer[T]
}

// Get gives nil if the index has been dropped. It takes no lock.
func (k *Kept[T]) Get(b *Budget) *T {
	if now := b.now.Load(); k.usedAt.Load() != now {
		k.usedAt.Store(now)
	}
	return k.current.Load()
}

// Last also finds an index that was dropped, but is still in memory, as when a fetch is using it. Loading
// that again would take the memory twice.
func (k *Kept[T]) Last(b *Budget) *T {
	b.mu.Lock()
	defer b.mu.Unlock()
	return k.last.Value()
}

// Put keeps an index, and drops others to make room for it.
func (k *Kept[T]) Put(b *Budget, index *T, charge Charge) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if k.account != nil {
		b.drop(k.account)
	}
	k.current.Store(index)
	k.usedAt.Store(b.now.Load())
	k.last = weak.Make(index)
	k.account = &account{Charge: charge, usedAt: &k.usedAt, release: func() {
		k.current.Store(nil)
		k.account = nil
	}}
	b.keep(k.account)
	b.report()
}

// Drop gives the index up, so that not even Last finds it.
func (k *Kept[T]) Drop(b *Budget) {
	b.mu.Lock()
	defer b.mu.Unlock()
	k.last = weak.Pointer[T]{}
	if k.account != nil {
		b.drop(k.account)
		b.report()
	}
}
