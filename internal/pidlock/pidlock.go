// Package pidlock tells the holders of a lock that are alive from those that only wait for a disk.
//
// No signal ends a system call on a disk that hangs. A process that exits or is killed meanwhile keeps
// that thread, and with it all its descriptors and locks, until the disk answers. It runs no more code
// of its own, so its successor need not wait for those locks.
package pidlock

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// Span is the number of bytes that a Register takes. It is above any pid.
const Span = 1 << 23

// Register is a range of a file's bytes, in which each process locks the byte at its own pid. That needs
// no write, and works on a directory too.
type Register struct {
	FD    uintptr
	Start int64
	// SetLock is unix.F_SETLK where processes share the open file, and otherwise unix.F_OFD_SETLK.
	SetLock int
}

// Enter lasts until Leave, or until the file is closed.
func (r Register) Enter() error { return r.set(unix.F_RDLCK) }

// Leave undoes Enter.
func (r Register) Leave() { _ = r.set(unix.F_UNLCK) } // it fails only where Enter has

func (r Register) set(kind int16) error {
	return unix.FcntlFlock(r.FD, r.SetLock, &unix.Flock_t{Type: kind, Start: r.Start + int64(os.Getpid()), Len: 1})
}

// Others returns the other processes that have entered, by whether they have Ended.
func (r Register) Others() (living, ended []int) {
	for _, pid := range r.between(0, Span) {
		switch {
		case pid == os.Getpid():
		case Ended(pid):
			ended = append(ended, pid)
		case len(r.between(pid, pid+1)) > 0: // or it has just gone
			living = append(living, pid)
		}
	}
	return living, ended
}

// between asks again on both sides of each lock, since the kernel names only one at a time.
func (r Register) between(first, end int) []int {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: r.Start + int64(first), Len: int64(end - first)}
	if first >= end || unix.FcntlFlock(r.FD, unix.F_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK || lock.Len != 1 {
		return nil
	}
	pid := int(lock.Start - r.Start)
	return slices.Concat(r.between(first, pid), []int{pid}, r.between(pid+1, end))
}
