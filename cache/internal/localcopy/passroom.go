package localcopy

import (
	"context"
	"fmt"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/internal/archive"
)

// passRoomStep is how far room is taken ahead of a pass, so that few of its headers ask the disk.
var passRoomStep = disk.Room{Bytes: 8 << 20, Inodes: 1024}

// maxUnsettled bounds the room that an unpacking has taken, and that may be on the disk already. That counts
// twice, until the pass has waited for its files.
const maxUnsettled = 64 << 20

// passRoom takes the room for a tree while a pass finds its members. So an archive that cannot fit is
// refused at the header that shows it.
type passRoom struct {
	ctx   context.Context
	space *volume.Reservation
	// unpacker writes the members as they come. Without one, their room is only promised.
	unpacker *disk.Unpacker

	needed, taken disk.Room
	unsettled     disk.Room // the part of taken that the unpacker may not have written yet
}

// admit is archive.Options.Admit.
func (r *passRoom) admit(added archive.Addition) error {
	before := r.needed
	r.needed = r.needed.Plus(disk.Room{Bytes: int64(added.Dirs) * disk.BlockBytes, Inodes: int64(added.Dirs)})
	if added.Name != "" {
		r.needed = r.needed.Plus(disk.Room{Bytes: disk.RoundUp(added.ContentBytes) + direntBytes(added.Name), Inodes: 1})
	}
	if r.needed.Beyond(r.taken).IsZero() {
		return nil
	}
	if r.unsettled.Bytes < maxUnsettled && r.take(r.needed.Plus(passRoomStep), false) == nil {
		return nil
	}
	if err := r.settle(before); err != nil {
		return err
	}
	err := r.take(r.needed, true)
	if disk.IsFull(err) {
		return disk.Fault(fmt.Errorf("%w for the unpacked archive, which needs at least %v", cacheapi.ErrNoRoom, r.needed))
	}
	return err
}

// take raises what has been taken to room.
func (r *passRoom) take(room disk.Room, evict bool) (err error) {
	more := room.Beyond(r.taken)
	switch {
	case r.unpacker != nil:
		if err = r.space.BeginSpending(r.ctx, more, evict); err == nil {
			r.unsettled = r.unsettled.Plus(more)
		}
	case r.space.Lacks(room): // a promise that is larger already, from the choice of the disk, stays as it is
		err = r.space.Promise(r.ctx, room, evict)
	}
	if err == nil {
		r.taken = r.taken.Plus(more)
	}
	return err
}

// settle waits until the members so far, which take written, are on the disk.
func (r *passRoom) settle(written disk.Room) error {
	if r.unpacker == nil {
		return nil
	}
	err := r.unpacker.Settle()
	r.space.EndSpending(r.unsettled)
	r.taken, r.unsettled = written, disk.Room{}
	return err
}
