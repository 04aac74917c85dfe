package volume

import (
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/background"
)

// The ballast is a file that takes up what has been promised and is not being written. On a disk with room
// to spare it changes in steps, so that small promises and small writes need not each change it. On a nearly
// full one, each write gets its own room back first.

const (
	ballastStep = 1 << 20
	// The slack covers what estimates leave out, such as a block of checksums.
	ballastSlack, writeSlack = 64 << 10, 8 << 10
	// roomy is the least free space of a disk with room to spare.
	roomy = 64 << 20
)

// ballastFor returns the size of the ballast, on a disk with so many bytes free.
func ballastFor(unwritten, free int64) int64 {
	switch {
	case unwritten == 0:
		return 0
	case free < roomy:
		return unwritten + ballastSlack
	}
	return (unwritten+ballastSlack)/ballastStep*ballastStep + ballastStep
}

func freeBytes(d *disk.Disk) int64 {
	space, _ := d.Space() // a disk that cannot say counts as full
	return space.Free
}

// noteSpareBallast has GiveBack free what nobody is promised. It needs account.mu.
func (v *Volume) noteSpareBallast() {
	if a := &v.account; a.ballast.Load() > ballastFor(a.promised.Bytes-a.writing, roomy) {
		background.Wake(v.freeable)
	}
}

// raiseBallast needs granting.
func (v *Volume) raiseBallast(d *disk.Disk, unwritten int64) error {
	held := v.account.ballast.Load()
	if unwritten <= held {
		return nil
	}
	err := d.SetBallast(ballastFor(unwritten, freeBytes(d)-(unwritten-held)))
	v.account.ballast.Store(d.Ballast())
	return err
}

// restoreBallast makes the file anew if it has been deleted, or cut.
func (v *Volume) restoreBallast(d *disk.Disk) {
	a := &v.account
	if held := a.ballast.Load(); held == 0 || Ask(v, d.Ballast) == held {
		return
	}
	_ = v.Writes.Do(func() error { // without room, the promises are only counted
		a.granting.Lock()
		defer a.granting.Unlock()
		a.ballast.Store(d.Ballast())
		return v.raiseBallast(d, a.unwritten())
	})
}

// lowerBallast frees what is no longer promised, and on a nearly full disk at least what is about to be
// written. It runs behind the volume's gate.
func (v *Volume) lowerBallast(d *disk.Disk, writing int64) {
	a := &v.account
	if a.ballast.Load() == 0 {
		return
	}
	free := freeBytes(d)
	a.granting.Lock()
	defer a.granting.Unlock()
	held, bytes := a.ballast.Load(), ballastFor(a.unwritten(), free)
	if free < roomy {
		bytes = min(bytes, max(held-writing, 0))
	}
	if bytes < held && d.SetBallast(bytes) == nil { // if that fails, so does the write
		a.ballast.Store(bytes)
	}
}
