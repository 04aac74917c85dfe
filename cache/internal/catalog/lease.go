package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/record"
	"github.com/yarnfs/yarnfs/cache/resource"
)

type lease[T Item] struct {
	record.Terms
	id       string
	app      *application[T] // nil if it names none
	holds    map[uint64]*hold[T]
	failures []string
	// granted is set by the first request that succeeds. Until then the lease is not stored.
	granted bool
	// asked is the terms of the request that is being served. That request holds the token in turn.
	asked *record.Terms
	turn  chan struct{}
	ctx   context.Context // ends with the lease
	end   context.CancelCauseFunc
}

// hold keeps an item from eviction, for one lease.
type hold[T Item] struct {
	lease *lease[T]
	entry *entry[T]
	// granted is unset while the request that took the hold may still fail.
	granted bool
	// inMount says that the lease was given the item's path in the mount.
	inMount bool
	// linking is set once the lease is about to be given a path, which may lead to a complete tree.
	linking bool
}

func (c *Catalog[T]) addLease(id string, terms record.Terms) *lease[T] {
	l := &lease[T]{Terms: terms, id: id, holds: map[uint64]*hold[T]{}, turn: make(chan struct{}, 1)}
	l.ctx, l.end = context.WithCancelCause(context.Background())
	c.leases[id] = l
	c.leasesByCaller[l.Caller]++
	c.joinApplication(l)
	return l
}

func (c *Catalog[T]) hold(l *lease[T], e *entry[T]) *hold[T] {
	id := e.spec.ID
	if l.holds[id] == nil {
		l.holds[id] = &hold[T]{lease: l, entry: e}
		e.holds = append(e.holds, l.holds[id])
		e.LastUsed = time.Now()
		c.idle.Remove(id)
		c.recharge(e)
		c.effects.Changed = append(c.effects.Changed, e.item)
	}
	return l.holds[id]
}

func (c *Catalog[T]) letGo(h *hold[T]) {
	l, e := h.lease, h.entry
	delete(l.holds, e.spec.ID)
	e.holds = slices.DeleteFunc(e.holds, func(other *hold[T]) bool { return other == h })
	e.LastUsed = time.Now()
	c.update(e)
	c.effects.Released = append(c.effects.Released, Released[T]{e.item, l.id, l.Who})
	c.effects.Changed = append(c.effects.Changed, e.item)
	switch {
	case len(e.holds) > 0:
	case !e.listed, e.Retired && !c.inGrace():
		c.evict(e)
	default:
		c.idle.Add(e.spec.ID, e)
	}
}

// Release ends a lease, and describes it as it was. It leaves a later lease that has taken the id.
func (c *Catalog[T]) Release(which cacheapi.Lease) (ended cacheapi.Lease, found bool) {
	c.mu.Lock()
	defer c.unlock()
	l := c.leases[which.ID]
	if l == nil || !l.Created.Equal(which.Created) {
		return ended, false
	}
	ended = l.describe()
	c.endLease(l)
	return ended, true
}

func (c *Catalog[T]) endLease(l *lease[T]) {
	l.end(fmt.Errorf("%w: the lease %q was released", cacheapi.ErrConflict, l.id))
	delete(c.leases, l.id)
	uncount(c.leasesByCaller, l.Caller)
	c.dirtyLeases[l.id] = true
	for _, h := range l.holds {
		c.letGo(h)
	}
	c.leaveApplication(l)
}

func uncount(counts map[uint32]int, caller uint32) {
	counts[caller]--
	if counts[caller] == 0 {
		delete(counts, caller)
	}
}

func (l *lease[T]) job() cacheapi.Job { return l.Job(l.id) }

func (l *lease[T]) describe() cacheapi.Lease {
	return cacheapi.Lease{Job: l.job(), Who: l.Who, Binding: l.Binding, LogDirs: l.LogDirs, Busy: l.asked != nil, Holding: resource.Holding{
		ID: l.id, User: l.Who.User, Reader: l.Who.UID, Caller: l.Caller, App: l.App, PID: l.Binding.PID, Created: l.Created,
		Resources: append([]uint64{}, slices.Sorted(maps.Keys(l.holds))...), Failures: slices.Clone(l.failures),
	}}
}

// Lease describes one lease.
func (c *Catalog[T]) Lease(id string) (found cacheapi.Lease, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.leases[id]; l != nil {
		return l.describe(), true
	}
	return found, false
}

// Leases describes every lease, in the order of their ids.
func (c *Catalog[T]) Leases() []cacheapi.Lease {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := make([]cacheapi.Lease, 0, len(c.leases))
	for _, id := range slices.Sorted(maps.Keys(c.leases)) {
		all = append(all, c.leases[id].describe())
	}
	return all
}

// Holders describes the leases that hold an item, oldest first.
func (c *Catalog[T]) Holders(id uint64) (all []resource.Holding) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[id]; e != nil {
		for _, h := range e.holds {
			all = append(all, h.lease.describe().Holding)
		}
	}
	return all
}

// NoteFailure adds the message of a failed read to an item's leases, except those that have one with
// the same subject, or have too many. It returns the ids of all its leases, and of those that took it.
func (c *Catalog[T]) NoteFailure(id uint64, subject, cause string) (holders, told []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[id]
	if e == nil {
		return nil, nil
	}
	sameSubject := func(earlier string) bool { return strings.HasPrefix(earlier, subject) }
	for _, h := range e.holds {
		l := h.lease
		holders = append(holders, l.id)
		if h.granted && len(l.failures) < cacheapi.MaxFailures && !slices.ContainsFunc(l.failures, sameSubject) {
			l.failures = append(l.failures, subject+cause)
			c.dirtyLeases[l.id] = true
			told = append(told, l.id)
		}
	}
	return holders, told
}
