package disk

import (
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/pidlock"
)

// A server holds a flock on the disk's folder, which all releases respect. One that dies while any disk hangs
// keeps it until that disk answers. So servers also enter a register, which tells the next whom it can ignore.

func servers(fd int) pidlock.Register {
	return pidlock.Register{FD: uintptr(fd), SetLock: unix.F_OFD_SETLK}
}

// lock keeps other servers from the disk.
func (d *Disk) lock() error {
	return withFD(d.top, func(fd int) error {
		_ = servers(fd).Enter() // on a file system without such locks, the flock alone decides
		living, ended := servers(fd).Others()
		locked := unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) == nil
		if len(living) == 0 && (locked || len(ended) > 0) {
			return nil
		}
		return fmt.Errorf("%w: another yarnfs mount is using %s; reach that one with --socket", ErrUnusable, filepath.Dir(d.path))
	})
}

// KeepLock is called every few seconds while the disk is open. It takes the flock that a dead server has let go.
func (d *Disk) KeepLock() error {
	return withFD(d.top, func(fd int) error { return unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) })
}

func (d *Disk) unlock() {
	// A child that is being started shares the descriptor for a moment, and would keep the locks.
	_ = withFD(d.top, func(fd int) error {
		servers(fd).Leave()
		return unix.Flock(fd, unix.LOCK_UN)
	})
}
