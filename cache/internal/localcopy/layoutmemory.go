package localcopy

import (
	"context"
	"sync"

	"github.com/yarnfs/yarnfs/cache/internal/indexes"
	"github.com/yarnfs/yarnfs/cache/internal/queue"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/remote"
)

// bytesPerEntry guesses the memory of a large layout that is not loaded.
const bytesPerEntry = 64

// layouts keeps a copy's layout in memory while it is in use, and the budget has room.
type layouts struct {
	loading sync.Mutex // so that many readers load it once
	kept    indexes.Kept[Layout]
}

// payer is the user whose share the item's layout counts in: its newest lessee, as for its fetches.
func (p *Parent) payer() string {
	if who, found := p.Leases.FindLessee(p.Spec.ID, func(remote.Identity) bool { return true }); found {
		return who.User
	}
	return p.Spec.Creator.User
}

// keepLayout puts the layout under the budget, which may drop it at any time. That of a discarded copy stays
// for a while, since the item's next copy is made from it.
func (c *Copy) keepLayout(lay *Layout) {
	c.layouts.kept.Put(c.parent.Indexes, lay, indexes.Charge{
		User:     c.parent.payer(),
		Bytes:    lay.Memory() + lay.parts.Memory(),
		Obsolete: func() bool { return c.State() == Discarded },
	})
}

// DropLayout frees the layout's memory, until it is next needed.
func (c *Copy) DropLayout() { c.layouts.kept.Drop(c.parent.Indexes) }

// metered returns limits that make the work on one index wait for its memory. That is held until end is
// called or ctx ends.
func (p *Parent) metered(ctx context.Context, limits archive.Limits, purpose indexes.Purpose) (_ archive.Limits, end func()) {
	work, end := p.Indexes.Begin(ctx, p.payer(), purpose)
	limits.Reserve = work.Reserve
	return limits, end
}

// BeginFill waits until a fill may hold a layout of so many entries. Dropping frees no layout that a fill
// holds, so the fills of large ones take turns.
func (p *Parent) BeginFill(ctx context.Context, priority queue.Priority, entries int) (end func(), err error) {
	purpose := indexes.FillingNow
	switch priority {
	case queue.Secure:
		purpose = indexes.Securing
	case queue.Unpack:
		purpose = indexes.Unpacking
	default:
	}
	work, end := p.Indexes.Begin(ctx, p.payer(), purpose)
	if err := work.Reserve(int64(entries) * bytesPerEntry); err != nil {
		end()
		return nil, err
	}
	return end, nil
}
