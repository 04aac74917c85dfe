// Package volume has the local dirs: whether each works, how much of its space has been promised, and
// the deletion of what is discarded there.
//
// No lock that all volumes share is held across I/O, so a long eviction on one disk delays no lease on another.
package volume

import (
	"context"
	"fmt"
	"sync"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/semaphore"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
)

// Volume is one local dir, through failures and replacements of the disk behind it.
type Volume struct {
	Dir string
	set *Set
	// Writes is shut while the disk takes no change.
	Writes *diskhealth.Gate

	checking sync.Mutex // held for a health check; guards closed
	closed   bool
	// freeing is held to evict for room and to empty the trash. So whoever needs room sees all that
	// an earlier eviction has freed.
	freeing *semaphore.Weighted

	mu      sync.Mutex
	disk    *disk.Disk // nil if it could not be opened
	failure error
	full    bool
	// The space that is promised is the difference of two sums that only grow. See tryReserve.
	promised, settled int64
}

// Opened returns the disk, even if it has failed, and why it has. It is nil if it could not be opened.
func (v *Volume) Opened() (*disk.Disk, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.disk, v.failure
}

// Working returns the disk, or nil if it has failed.
func (v *Volume) Working() *disk.Disk {
	if d, failure := v.Opened(); failure == nil {
		return d
	}
	return nil
}

func (v *Volume) setState(d *disk.Disk, failure error) {
	v.mu.Lock()
	before := v.failure
	v.disk, v.failure = d, failure
	v.mu.Unlock()
	if failure != nil && before == nil {
		v.set.Log.Error("disk failed", "dir", v.Dir, "error", failure)
	} else if failure == nil && before != nil {
		v.set.Log.Info("disk is back", "dir", v.Dir)
		v.set.Back(d)
	}
}

// Check probes the disk. One that has vanished fails this check, and is opened anew by the next.
func (v *Volume) Check() {
	v.checking.Lock()
	defer v.checking.Unlock()
	if v.closed {
		return
	}
	d, before := v.Opened()
	var failure error
	if d == nil || before != nil && d.Gone() {
		if d != nil {
			d.Close()
		}
		d, failure = disk.Open(v.Dir, v.set.Hook)
	}
	if failure == nil {
		failure = d.Probe()
	}
	v.setState(d, failure)
}

// Scan returns the folders on the disk by their ids, even if it has failed. It is for the cache's start.
func (v *Volume) Scan() map[uint64]string {
	d, _ := v.Opened()
	if d == nil {
		return nil
	}
	folders, err := d.Scan()
	if err != nil {
		v.setState(d, err)
	}
	return folders
}

func (v *Volume) close() {
	v.checking.Lock()
	defer v.checking.Unlock()
	if d, _ := v.Opened(); d != nil && !v.closed {
		d.Close()
	}
	v.closed = true
}

// measure returns the free bytes, and why the disk counts as full, if it does.
func (v *Volume) measure(d *disk.Disk) (free int64, full *diskhealth.Full, err error) {
	space, err := d.Space()
	if err != nil {
		return 0, nil, err
	}
	v.mu.Lock()
	wasFull := v.full
	full = v.set.Rules.Check(space, wasFull)
	v.full = full != nil
	v.mu.Unlock()
	if wasFull != (full != nil) {
		v.set.Log.Warn("disk crossed its threshold", "dir", v.Dir, "full", !wasFull, "free_bytes", space.Free)
	}
	return space.Free, full, nil
}

// Describe measures the disk.
func (v *Volume) Describe() resource.Disk {
	d, err := v.Opened()
	if err != nil {
		return Describe(v.Dir, 0, nil, err)
	}
	free, full, err := v.measure(d)
	return Describe(v.Dir, free, full, err)
}

// Describe words the state of a local dir.
func Describe(dir string, free int64, full *diskhealth.Full, failure error) resource.Disk {
	switch {
	case failure != nil:
		return resource.Disk{Dir: dir, State: "failed", Problem: failure.Error()}
	case full != nil:
		return resource.Disk{Dir: dir, State: "full", FreeBytes: free,
			Problem: fmt.Sprintf("it needs %s more free space to pass %s*", humanize.IBytes(uint64(full.Shortfall)), diskhealth.KeyPrefix)}
	}
	return resource.Disk{Dir: dir, State: "good", FreeBytes: free}
}

// Discard moves a folder to the trash, and has that emptied.
func (v *Volume) Discard(folder *disk.Folder) {
	if err := folder.Discard(); err != nil {
		v.set.Log.Warn("a copy could not be discarded", "path", folder.Path(), "error", err)
	}
	background.Wake(v.set.discarded)
}

// emptyTrash needs freeing. It returns how many copies are not yet due for deletion.
func (v *Volume) emptyTrash(ctx context.Context) int {
	d := v.Working()
	if d == nil {
		return 0
	}
	left, err := d.EmptyTrash(ctx, v.set.DeleteDelay)
	if err != nil {
		v.set.Log.Warn("deletion failed", "dir", v.Dir, "error", err)
	}
	return left
}

// free deletes trash, and then evicts, until shortfall gives 0 or less.
// Without partly it evicts nothing unless that would be enough.
func (v *Volume) free(ctx context.Context, partly bool, shortfall func() (int64, error)) {
	if v.freeing.Acquire(ctx, 1) != nil {
		return
	}
	defer v.freeing.Release(1)
	v.emptyTrash(ctx)
	short, err := shortfall()
	// Others may reserve what is being freed, hence the loop. Under a delay, evicting would free nothing.
	for err == nil && short > 0 && v.set.DeleteDelay == 0 && v.set.Evict(v, short, partly) {
		v.emptyTrash(ctx)
		short, err = shortfall()
	}
}

// MakeRoom tries to have bytes free, whatever is promised, and returns how many are. It is for a write
// that has met a full disk. Without partly it evicts nothing unless that would be enough.
func (v *Volume) MakeRoom(ctx context.Context, bytes int64, partly bool) (free int64) {
	v.free(ctx, partly, func() (int64, error) {
		d, err := v.Opened()
		if err != nil {
			return 0, err
		}
		space, err := d.Space()
		free = space.Free
		return bytes - free, err
	})
	return free
}
