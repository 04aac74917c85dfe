package handoff

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Role is a part that one process at a time plays for a mount. It is a POSIX lock on one byte of the
// memory's file. So the kernel frees it when the process ends, and names the process to anyone who has
// the file, whoever is whose parent. Closing any descriptor of the file gives up a process's roles.
type Role int64

// A stand-in has both of the keeper's roles, and takes StandIn first.
const (
	Server Role = iota
	Keeper
	StandIn
)

func (r Role) lock(memory *os.File, command int, kind int16) (unix.Flock_t, error) {
	for {
		lock := unix.Flock_t{Type: kind, Start: int64(r), Len: 1}
		if err := unix.FcntlFlock(memory.Fd(), command, &lock); !errors.Is(err, unix.EINTR) {
			return lock, err
		}
	}
}

// Take fails if another process has the role.
func (r Role) Take(memory *os.File) error {
	if _, err := r.lock(memory, unix.F_SETLK, unix.F_WRLCK); err != nil {
		return fmt.Errorf("process %d has taken the mount over: %w", r.Holder(memory), err)
	}
	return nil
}

// Holder returns the other process that has the role, or 0.
func (r Role) Holder(memory *os.File) (pid int) {
	lock, err := r.lock(memory, unix.F_GETLK, unix.F_WRLCK)
	if err != nil || lock.Type == unix.F_UNLCK {
		return 0
	}
	return max(0, int(lock.Pid))
}

// AwaitFree returns when no other process has the role.
func (r Role) AwaitFree(memory *os.File) {
	_, _ = r.lock(memory, unix.F_SETLKW, unix.F_WRLCK)
	_, _ = r.lock(memory, unix.F_SETLK, unix.F_UNLCK)
}
