// Package pidlock tells the holders of a lock that are alive from those that only wait for a disk.
//
// No signal ends a system call on a disk that hangs. A process that exits or is killed meanwhile keeps
// that thread, and with it all its descriptors and locks, until the disk answers. It runs no more code
// of its own, so its successor need not wait for those locks.
package pidlock

import (
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// Span is the number of bytes that a Register of POSIX locks takes. It is above any pid.
	Span = 1 << 23
	// namespaces is above the inode number of any pid namespace.
	namespaces = 1 << 32
)

// ownNamespace is 0 on a kernel without pid namespaces.
var ownNamespace = sync.OnceValue(func() int64 {
	var stat unix.Stat_t
	_ = unix.Stat("/proc/self/ns/pid", &stat)
	return int64(stat.Ino % namespaces)
})

// Register is a range of a file's bytes, in which each process locks the byte at its own pid. That needs
// no write, and works on a directory too.
//
// A pid means nothing in another pid namespace. The kernel translates that of a POSIX lock, but names none
// for an OFD lock. So a register of those has a Span for each namespace.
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
	return unix.FcntlFlock(r.FD, r.SetLock, &unix.Flock_t{Type: kind, Start: r.Start + r.ownSpan() + int64(os.Getpid()), Len: 1})
}

func (r Register) isOFD() bool { return r.SetLock == unix.F_OFD_SETLK }

// ownSpan is where the entries of this pid namespace begin.
func (r Register) ownSpan() int64 {
	if r.isOFD() {
		return ownNamespace() * Span
	}
	return 0
}

// Others returns the other processes that have entered, by whether they have Ended. One that has no pid in
// this namespace counts as living, and is given as 0.
func (r Register) Others() (living, ended []int) {
	size := int64(Span)
	if r.isOFD() {
		size *= namespaces
	}
	for _, lock := range r.between(r.Start, r.Start+size) {
		switch pid := r.pidOf(lock); {
		case pid == os.Getpid():
		case pid != 0 && Ended(pid):
			ended = append(ended, pid)
		case len(r.between(lock.Start, lock.Start+1)) > 0: // or it has just gone
			living = append(living, pid)
		}
	}
	return living, ended
}

func (r Register) pidOf(lock unix.Flock_t) int {
	if !r.isOFD() {
		return max(0, int(lock.Pid))
	}
	if pid := lock.Start - r.Start - r.ownSpan(); pid >= 0 && pid < Span {
		return int(pid)
	}
	return 0
}

// between asks again on both sides of each lock, since the kernel names only one at a time.
func (r Register) between(first, end int64) []unix.Flock_t {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: first, Len: end - first}
	if first >= end || unix.FcntlFlock(r.FD, unix.F_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK || lock.Len != 1 {
		return nil
	}
	return slices.Concat(r.between(first, lock.Start), []unix.Flock_t{lock}, r.between(lock.Start+1, end))
}
