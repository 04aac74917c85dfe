package handoff

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/pidlock"
)

// StuckCheckInterval bounds how long it goes unnoticed that a process has ended but for a thread on a hung disk.
const StuckCheckInterval = 250 * time.Millisecond

// Role is a part that one process at a time plays for a mount. It is a POSIX lock on one byte of the
// memory's file. So the kernel frees it when the process ends, and names the process to anyone who has
// the file, whoever is whose parent. Closing any descriptor of the file gives up a process's roles.
//
// A process that ends while a disk hangs keeps its locks. So each holder also enters the role's register,
// and the next takes the role with that alone.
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

func (r Role) unlock(memory *os.File) { _, _ = r.lock(memory, unix.F_SETLK, unix.F_UNLCK) }

func (r Role) register(memory *os.File) pidlock.Register {
	return pidlock.Register{FD: memory.Fd(), Start: int64(r+1) * pidlock.Span, SetLock: unix.F_SETLK}
}

// Take fails if another process has the role.
func (r Role) Take(memory *os.File) error {
	stuck := r.Stuck(memory)
	if _, err := r.lock(memory, unix.F_SETLK, unix.F_WRLCK); err != nil && stuck == 0 {
		return fmt.Errorf("process %d has taken the mount over: %w", r.Holder(memory), err)
	}
	if err := r.register(memory).Enter(); err != nil {
		return err
	}
	if pid, held := r.holder(memory); held {
		r.register(memory).Leave()
		r.unlock(memory)
		return fmt.Errorf("process %d has taken the mount over", pid)
	}
	return nil
}

// Holder returns the other process that has the role. It is 0 if there is none, or if that has no pid in
// this namespace.
func (r Role) Holder(memory *os.File) int {
	pid, _ := r.holder(memory)
	return pid
}

func (r Role) isHeld(memory *os.File) bool {
	_, held := r.holder(memory)
	return held
}

func (r Role) holder(memory *os.File) (pid int, held bool) {
	if living, _ := r.register(memory).Others(); len(living) > 0 {
		return living[0], true
	}
	lock, err := r.lock(memory, unix.F_GETLK, unix.F_WRLCK) // its holder may be about to enter the register
	if err != nil || lock.Type == unix.F_UNLCK || pidlock.Ended(int(lock.Pid)) {
		return 0, false
	}
	return max(0, int(lock.Pid)), true
}

// Stuck counts the earlier holders that have ended, and still have their descriptors.
func (r Role) Stuck(memory *os.File) int {
	_, ended := r.register(memory).Others()
	return len(ended)
}

// AwaitFree returns when no other process has the role.
func (r Role) AwaitFree(memory *os.File) {
	unlocked := make(chan struct{}, 1)
	go func() {
		_, _ = r.lock(memory, unix.F_SETLKW, unix.F_WRLCK)
		r.unlock(memory)
		unlocked <- struct{}{}
	}()
	for r.isHeld(memory) {
		select {
		case <-unlocked:
		case <-time.After(StuckCheckInterval):
		}
	}
}
