// Package volume has the local dirs: whether each works or hangs, how much of its room has been promised,
// and the deletion of what is discarded there.
//
// No lock that all volumes share is held across I/O, so neither a long eviction nor a hung disk delays a
// lease on another.
package volume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/semaphore"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
)

// Volume is one local dir, through failures and replacements of the disk behind it.
type Volume struct {
	Dir           string
	Reads, Writes *diskhealth.Gate // see gates.go
	set           *Set
	account       account

	checking sync.Mutex // held for a health check
	// returned is set when the disk has been opened anew or answers again, until Tend has told of it.
	returned atomic.Bool
	// freeing is held to evict for room and to empty the trash. So whoever needs room sees all that
	// an earlier eviction has freed.
	freeing  *semaphore.Weighted
	freeable chan struct{} // wakes GiveBack

	mu      sync.Mutex
	disk    *disk.Disk // nil if it could not be opened
	failure error
	full    bool
	closed  bool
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

func (v *Volume) setFailure(failure error) {
	v.mu.Lock()
	before := v.failure
	v.failure = failure
	v.mu.Unlock()
	if failure != nil && (before == nil || errors.Is(before, errUnopened)) {
		v.set.Log.Error("disk failed", "dir", v.Dir, "error", failure)
	} else if failure == nil && before != nil && !errors.Is(before, errUnopened) {
		v.set.Log.Info("disk is back", "dir", v.Dir)
		v.returned.Store(true)
	}
}

// errUnopened is a volume's failure until its first check.
var errUnopened = errors.New("it has not been opened")

// Check probes the disk, unless that hangs. One that has vanished fails this check, and is opened anew by the next.
func (v *Volume) Check() {
	v.checking.Lock()
	defer v.checking.Unlock()
	d, before := v.Opened()
	var failure error
	if d == nil || before != nil && Ask(v, d.Gone) {
		d, failure = v.reopen()
	}
	if failure == nil {
		failure = v.Writes.Do(d.Probe)
	}
	if d != nil && disk.IsHung(failure) { // what is there can still be read
		if !errors.Is(before, errUnopened) {
			return
		}
		failure = nil
	}
	v.setFailure(failure)
}

// Revive opens the disk anew if its folder has been deleted or was missing, and lays it out if it has been emptied.
func (v *Volume) Revive() {
	if d := v.Working(); d != nil && Ask(v, d.Gone) {
		v.Check()
	}
	d, _ := v.Opened()
	switch {
	case d == nil || Ask(v, d.Gone):
		v.Check()
	case Ask(v, d.Emptied) && v.layOut(d) == nil:
		v.set.Log.Warn("the cache's folder on a disk has been emptied, and is made anew", "dir", v.Dir)
		v.returned.Store(true)
	}
}

// Tend is called every second. It reports whether the disk has come back since the last call.
func (v *Volume) Tend() (returned bool) {
	v.Revive()
	if d := v.Working(); d != nil {
		v.restoreBallast(d)
		_ = v.Reads.Do(d.KeepLock) // it has been had, or is held by a server that has died
	}
	returned = v.returned.Swap(false)
	if returned {
		background.Wake(v.freeable)
	}
	return returned
}

// reopen needs checking.
func (v *Volume) reopen() (*disk.Disk, error) {
	open := func() error {
		v.setDisk(nil)
		d, err := disk.Open(v.Dir, v.set.Hook)
		if err == nil {
			v.account.ballast.Store(d.Ballast())
			v.setDisk(d)
		}
		return err
	}
	err := v.Reads.Do(open)
	if errors.Is(err, fs.ErrNotExist) {
		err = v.Writes.Do(func() error { return disk.MakeRoot(v.Dir, v.set.MakeDirs) })
		if err == nil {
			err = v.Reads.Do(open)
		}
	}
	d, _ := v.Opened()
	if err != nil || d == nil {
		return nil, cmp.Or(err, cacheapi.ErrClosed)
	}
	return d, v.layOut(d)
}

func (v *Volume) layOut(d *disk.Disk) error {
	return v.Writes.Do(func() error {
		err := d.LayOut()
		if last := v.set.LastID.Load(); last > d.LastID() { // it has been wiped, or away
			_ = d.RecordID(last) // otherwise the next copy there does it
		}
		return err
	})
}

// setDisk closes the one before.
func (v *Volume) setDisk(d *disk.Disk) {
	v.mu.Lock()
	unused := d
	if !v.closed {
		unused, v.disk = v.disk, d
	}
	v.mu.Unlock()
	if unused != nil {
		unused.Close()
	}
}

// Scan returns the folders on the disk by their ids, even if it has failed, and the last id that it has recorded.
// The folders are nil if they cannot be listed.
func (v *Volume) Scan() (folders map[uint64]string, lastID uint64) {
	d, _ := v.Opened()
	if d == nil {
		return nil, 0
	}
	folders, err := Read(context.Background(), v, func(context.Context) (map[uint64]string, error) { return d.Scan() })
	if err != nil && !disk.IsHung(err) && !disk.IsExhaustion(err) {
		v.setFailure(err)
	}
	return folders, Ask(v, d.LastID)
}

func (v *Volume) close() {
	v.mu.Lock()
	d, closed := v.disk, v.closed
	v.closed = true
	v.mu.Unlock()
	if d != nil && !closed {
		d.Close()
	}
}

// measure also says why the disk counts as full, if it does. It runs behind a gate.
func (v *Volume) measure(d *disk.Disk) (space disk.Space, full *diskhealth.Full, err error) {
	space, err = d.Space()
	if err != nil {
		return space, nil, err
	}
	v.mu.Lock()
	wasFull := v.full
	full = v.set.Rules.Check(space.Space, wasFull)
	v.full = full != nil
	v.mu.Unlock()
	switch {
	case full != nil && !wasFull:
		v.set.Log.Warn("disk is full, and is passed over", "dir", v.Dir, "cause", describeFull(full))
	case full == nil && wasFull:
		v.set.Log.Info("disk has room again", "dir", v.Dir, "free", humanize.IBytes(uint64(space.Free)))
	}
	return space, full, nil
}

// Describe measures the disk.
func (v *Volume) Describe() resource.Disk {
	hung := resource.Disk{Dir: v.Dir, State: "hung",
		Problem: fmt.Sprintf("it has not answered within %v (%s)", v.set.Rules.Timeout, diskhealth.TimeoutKey)}
	d, failure := v.Opened()
	if v.Hung() {
		return hung
	} else if failure != nil {
		return Describe(v.Dir, 0, nil, failure)
	}
	return cmp.Or(Ask(v, func() resource.Disk {
		space, full, err := v.measure(d)
		return Describe(v.Dir, space.Free, full, err)
	}), hung)
}

// Describe words the state of a local dir.
func Describe(dir string, free int64, full *diskhealth.Full, failure error) resource.Disk {
	switch {
	case failure != nil:
		return resource.Disk{Dir: dir, State: "failed", Problem: failure.Error()}
	case full != nil:
		return resource.Disk{Dir: dir, State: "full", FreeBytes: free, Problem: describeFull(full)}
	}
	return resource.Disk{Dir: dir, State: "good", FreeBytes: free}
}

func describeFull(full *diskhealth.Full) string {
	return fmt.Sprintf("%v, so it needs %s more free space to pass %s*", full, humanize.IBytes(uint64(full.Shortfall)), diskhealth.KeyPrefix)
}
