package localcopy

import (
	"context"
	"fmt"
	"hash/maphash"
	"path"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
)

// tallyStep is how far room is taken ahead of a pass, so that few of its headers ask the disk.
var tallyStep = disk.Room{Bytes: 8 << 20, Inodes: 1024}

// tally takes the room for a tree while a pass finds its members. So an archive that cannot fit is
// refused at the header that shows it.
type tally struct {
	ctx   context.Context
	space *volume.Reservation
	// unpacks says that the members are written as they come. Otherwise their room is only promised.
	unpacks bool

	needed, taken disk.Room
	dirs          map[uint64]struct{} // the hashes of those that have been counted
}

var dirSeed = maphash.MakeSeed()

// admit is archive.Options.Admit.
func (t *tally) admit(member string, contentBytes int64) error {
	dir, name := path.Split(member)
	t.countDirs(dir)
	if name != "" {
		t.needed = t.needed.Plus(disk.Room{Bytes: disk.RoundUp(contentBytes) + direntBytes(name), Inodes: 1})
	}
	if t.needed.Beyond(t.taken).IsZero() || t.take(t.needed.Plus(tallyStep), false) == nil {
		return nil
	}
	if err := t.take(t.needed, true); err != nil {
		return fmt.Errorf("unpacking the archive this far takes %v: %w", t.needed, err)
	}
	return nil
}

// countDirs counts a directory and those above it, since an archive need not list them.
func (t *tally) countDirs(dir string) {
	for ; dir != ""; dir, _ = path.Split(dir[:len(dir)-1]) {
		hash := maphash.String(dirSeed, dir)
		if _, counted := t.dirs[hash]; counted {
			return
		}
		t.dirs[hash] = struct{}{}
		t.needed = t.needed.Plus(disk.FileRoom(1))
	}
}

// take raises what has been taken to room.
func (t *tally) take(room disk.Room, evict bool) error {
	unwritten := room
	if t.unpacks {
		unwritten = room.Beyond(t.taken)
	}
	// A promise that is larger already, from the choice of the disk, stays as it is.
	if t.space.Lacks(unwritten) {
		if err := t.space.Promise(t.ctx, unwritten, evict); err != nil {
			return err
		}
	}
	if t.unpacks { // the files follow at once
		if err := t.space.Spend(t.ctx, unwritten, func(context.Context) error { return nil }); err != nil {
			return err
		}
	}
	t.taken = t.taken.Plus(room.Beyond(t.taken))
	return nil
}
