package localcopy

import (
	"context"
	"fmt"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/internal/archive"
)

// tallyStep is how far room is taken ahead of a pass, so that few of its headers ask the disk.
var tallyStep = disk.Room{Bytes: 8 << 20, Inodes: 1024}

// maxUnsettled bounds the room that an unpacking has taken, and that may be on the disk already. That counts
// twice, until the pass has waited for its files.
const maxUnsettled = 64 << 20

// tally takes the room for a tree while a pass finds its members. So an archive that cannot fit is
// refused at the header that shows it.
type tally struct {
	ctx   context.Context
	space *volume.Reservation
	// unpacker writes the members as they come. Without one, their room is only promised.
	unpacker *disk.Unpacker

	needed, taken disk.Room
	unsettled     disk.Room // the part of taken that the unpacker may not have written yet
}

// admit is archive.Options.Admit.
func (t *tally) admit(added archive.Addition) error {
	before := t.needed
	t.needed = t.needed.Plus(disk.Room{Bytes: int64(added.Dirs) * disk.BlockBytes, Inodes: int64(added.Dirs)})
	if added.Name != "" {
		t.needed = t.needed.Plus(disk.Room{Bytes: disk.RoundUp(added.ContentBytes) + direntBytes(added.Name), Inodes: 1})
	}
	if t.needed.Beyond(t.taken).IsZero() {
		return nil
	}
	if t.unsettled.Bytes < maxUnsettled && t.take(t.needed.Plus(tallyStep), false) == nil {
		return nil
	}
	if err := t.settle(before); err != nil {
		return err
	}
	err := t.take(t.needed, true)
	if disk.IsFull(err) {
		return disk.Fault(fmt.Errorf("%w for the %v that unpacking takes this far", cacheapi.ErrNoRoom, t.needed))
	}
	return err
}

// take raises what has been taken to room.
func (t *tally) take(room disk.Room, evict bool) (err error) {
	more := room.Beyond(t.taken)
	switch {
	case t.unpacker != nil:
		if err = t.space.BeginSpending(t.ctx, more, evict); err == nil {
			t.unsettled = t.unsettled.Plus(more)
		}
	case t.space.Lacks(room): // a promise that is larger already, from the choice of the disk, stays as it is
		err = t.space.Promise(t.ctx, room, evict)
	}
	if err == nil {
		t.taken = t.taken.Plus(more)
	}
	return err
}

// settle waits until the members so far, which take written, are on the disk.
func (t *tally) settle(written disk.Room) error {
	if t.unpacker == nil {
		return nil
	}
	err := t.unpacker.Settle()
	t.space.EndSpending(t.unsettled)
	t.taken, t.unsettled = written, disk.Room{}
	return err
}
