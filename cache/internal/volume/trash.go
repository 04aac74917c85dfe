package volume

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/background"
)

// freeingLag is given to a file system that frees a deleted file's blocks in the background, as XFS does.
const freeingLag = 200 * time.Millisecond

// Discard moves a folder to the trash, and has that emptied. On a hung disk it stays, as a stray.
func (v *Volume) Discard(folder *disk.Folder) { v.discard(folder, folder.Discard) }

// Clear is Discard with disk.Folder.Clear.
func (v *Volume) Clear(folder *disk.Folder) { v.discard(folder, folder.Clear) }

// Disown is Discard with disk.Folder.Disown.
func (v *Volume) Disown(folder *disk.Folder) { v.discard(folder, folder.Disown) }

func (v *Volume) discard(folder *disk.Folder, move func() error) {
	if err := v.Writes.Do(move); err != nil && !disk.IsHung(err) && v.Working() == folder.Disk() {
		v.set.Log.Warn("a copy could not be discarded", "path", folder.Path(), "error", err)
	}
	background.Wake(v.freeable)
}

// EmptyTrash finishes the deletions that are due, and returns how many copies are still waiting.
func (v *Volume) EmptyTrash(ctx context.Context) int {
	var left atomic.Int64
	_ = v.Writes.DoLong(func() error { // the disk's return brings it round again
		if err := v.freeing.Acquire(ctx, 1); err != nil {
			return err
		}
		defer v.freeing.Release(1)
		left.Store(int64(v.emptyTrash(ctx)))
		return nil
	})
	return int(left.Load())
}

// emptyTrash needs freeing.
func (v *Volume) emptyTrash(ctx context.Context) int {
	d := v.Working()
	if d == nil {
		return 0
	}
	v.lowerBallast(d, 0)
	left, err := d.EmptyTrash(ctx, v.set.DeleteDelay)
	if err != nil {
		v.set.Log.Warn("the trash could not be emptied, so its room stays taken", "dir", v.Dir, "error", err)
	}
	return left
}

// GiveBack is the deletion service: it frees what has been discarded, and what is no longer promised. It
// runs until ctx ends.
func (v *Volume) GiveBack(ctx context.Context) {
	for {
		var again <-chan time.Time
		if v.EmptyTrash(ctx) > 0 {
			again = time.After(min(max(v.set.DeleteDelay/10, time.Second), time.Minute))
		}
		select {
		case <-v.freeable:
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}

// free deletes trash, and then evicts, until try is no longer short. It evicts nothing unless that would be
// enough. It runs behind the volume's gate.
func (v *Volume) free(ctx context.Context, short disk.Room, try func() (disk.Room, error)) (disk.Room, error) {
	if v.freeing.Acquire(ctx, 1) != nil {
		return short, nil //nolint:nilerr // the caller has gone, and the room is still short
	}
	defer v.freeing.Release(1)
	v.emptyTrash(ctx)
	short, err := try()
	// Others may take what is being freed, hence the loop. Under a delay, evicting would free nothing.
	for err == nil && !short.IsZero() && v.set.DeleteDelay == 0 && v.set.Evict(v, short) {
		v.emptyTrash(ctx)
		short, err = try()
		if err == nil && !short.IsZero() && background.Sleep(ctx, freeingLag) == nil {
			short, err = try()
		}
	}
	return short, err
}
