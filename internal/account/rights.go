package account

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Do runs work with the user's rights to files, if this process is root. The rights belong to a
// thread, so the goroutines that work starts do not have them.
func (a Account) Do(work func() error) error {
	if os.Geteuid() != 0 || a.UID == 0 {
		return work()
	}
	result := make(chan error)
	go func() { result <- a.onThread(work) }()
	return <-result
}

func (a Account) onThread(work func() error) error {
	runtime.LockOSThread()
	if unix.Gettid() == os.Getpid() {
		// Never change the main thread's ids: /proc shows them as the process's, and a change clears the
		// parent-death signal. Keep it locked meanwhile, so that Do's new goroutine gets another thread.
		defer runtime.UnlockOSThread()
		return a.Do(work)
	}
	ownGroups, err := unix.Getgroups()
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer func() {
		// A thread that cannot be restored stays locked, and so ends with the goroutine.
		if setThreadIDs(0, os.Getegid(), ownGroups) == nil {
			runtime.UnlockOSThread()
		}
	}()
	groups := make([]int, len(a.Groups))
	for i, group := range a.Groups {
		groups[i] = int(group)
	}
	if err := setThreadIDs(int(a.UID), int(a.GID), groups); err != nil {
		return fmt.Errorf("cannot take the rights of uid %d: %w", a.UID, err)
	}
	return work()
}

// setThreadIDs uses x/sys, whose calls change one thread. Package syscall's change them all.
func setThreadIDs(uid, gid int, groups []int) error {
	if err := unix.Setgroups(groups); err != nil {
		return err
	}
	_ = unix.Setfsgid(gid)
	_ = unix.Setfsuid(uid)
	// Those two never report a failure, but asking for an invalid id returns the one in force.
	gidNow, _ := unix.SetfsgidRetGid(-1)
	uidNow, _ := unix.SetfsuidRetUid(-1)
	if uidNow != uid || gidNow != gid {
		return errors.New("the kernel refused the ids")
	}
	return nil
}
