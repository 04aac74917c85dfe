package item

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/catalog"
	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/internal/remote"
)

// What is here twice is kept twice only while a job uses both items, or both sources are there.

const (
	// goneTimeout is how long a source may take to say whether it is there.
	goneTimeout = 2 * time.Second
	// donorWait is how long a new item waits for a chore on the copy that it could take over.
	donorWait = time.Second
)

// hasLostSource asks with the rights of this item's lessees, since the other has none. It goes by the path, as a
// lease would: a file in the trash is gone.
func (it *Item) hasLostSource(other *Item) (gone bool, err error) {
	ctx, cancel := context.WithTimeout(it.parent.Life, goneTimeout)
	defer cancel()
	spec := other.Spec()
	other.reuse.sourceSeen.Store(time.Now().UnixNano())
	err = it.Origin.Do(ctx, func(src remote.FS) error {
		now, err := src.Stat(ctx, spec.Source.Path)
		gone = errors.Is(err, fs.ErrNotExist) || err == nil && now.Version() != spec.Version
		if gone {
			return nil
		}
		return err
	})
	return gone, err
}

func (o forCopies) IsOrphan(d localcopy.Donor) bool {
	donor, err := o.env.Catalog.Find(d.ItemID())
	if err != nil || !o.env.Catalog.Unused(d.ItemID()) {
		return false
	}
	gone, _ := o.hasLostSource(donor) // in doubt, it is there
	return gone
}

func (o forCopies) TakeOver(d localcopy.Donor, isSound func() bool) bool {
	donor, err := o.env.Catalog.Find(d.ItemID())
	ctx, cancel := context.WithTimeout(o.parent.Life, donorWait)
	defer cancel()
	if err != nil || donor.mending.Acquire(ctx, 1) != nil {
		return false
	}
	defer donor.mending.Release(1)
	if donor.Copy() != d.Copy || !isSound() || !o.env.Catalog.HandOver(d.ItemID(), o.Spec().ID) {
		return false
	}
	donor.leave(func(c *localcopy.Copy) { c.Abandon() })
	o.env.Log.Info("a new resource takes over the files of one whose source has gone",
		"id", o.Spec().ID, "url", o.Spec().URL, "earlier_id", d.ItemID(), "earlier_url", donor.Spec().URL)
	return true
}

// EvictDuplicates evicts the unused items whose sources have gone, if another of their family is secured. Unless
// afresh is set, it asks for a source only once after each use of its item, or each new member of its family.
func (env *Env) EvictDuplicates(afresh bool) (freed catalog.Freed) {
	if env.Reuse == nil {
		return freed
	}
	env.Reuse.evicting.Lock()
	defer env.Reuse.evicting.Unlock()
	for _, family := range env.Catalog.Families() {
		// The one that has come farthest is the last to be looked at, and so stays.
		slices.SortFunc(family, func(a, b catalog.Entry[*Item]) int {
			return cmp.Or(cmp.Compare(a.Item.Usage().Resident, b.Item.Usage().Resident), cmp.Compare(a.Item.Spec().ID, b.Item.Spec().ID))
		})
		for _, e := range family {
			id := e.Item.Spec().ID
			if !afresh && e.Item.reuse.sourceSeen.Load() > e.LastUsed.UnixNano() || !env.Catalog.Unused(id) {
				continue
			}
			secured := securedMember(family, e.Item)
			if secured == nil {
				continue
			}
			gone, err := secured.hasLostSource(e.Item)
			if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, remote.ErrUnavailable) {
				return freed
			}
			if gone {
				freed = freed.Plus(env.Catalog.EvictUnused(id))
			}
		}
	}
	return freed
}

// securedMember returns another item of the family that needs no source, or nil. It prefers the one that was used
// last, which may still have a lessee's tokens.
func securedMember(family []catalog.Entry[*Item], of *Item) *Item {
	var best catalog.Entry[*Item]
	for _, e := range family {
		if e.Item != of && !e.Retired && e.Item.Secured() && (best.Item == nil || e.LastUsed.After(best.LastUsed)) {
			best = e
		}
	}
	return best.Item
}
