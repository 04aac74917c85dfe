package disk

import (
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// lock keeps other servers from the disk.
func (d *Disk) lock() error {
	err := withFD(d.top, func(fd int) error { return unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) })
	if err != nil {
		return fmt.Errorf("%w: another yarnfs mount is using %s; reach that one with --socket", ErrUnusable, filepath.Dir(d.path))
	}
	return nil
}

// KeepLock is called every few seconds while the disk is open.
func (d *Disk) KeepLock() error { return d.lock() }

func (d *Disk) unlock() {
	// A child that is being started shares the descriptor for a moment, and would keep the lock.
	_ = withFD(d.top, func(fd int) error { return unix.Flock(fd, unix.LOCK_UN) })
}
