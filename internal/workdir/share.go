package workdir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	lockName = "lock"
	// maxJoinTries bounds the races that a run may lose to others that are just removing the folder.
	maxJoinTries = 1000
)

// errRemoved means that the folder's last user has removed it meanwhile.
var errRemoved = errors.New("it is removed again and again")

// share is a run's hold on a folder that runs use together. Each holds a read lock on a file in it, which the
// kernel releases if the run is killed. So one that gets the write lock is alone, and clears the folder: at its
// end, and at its start for the killed ones. The locks are those of fcntl, which network file systems pass
// between nodes more often than those of flock.
type share struct {
	dir string
	// check refuses a folder that cannot be trusted.
	check func() error
	clear func() error
	// unlocked says that no run can know that it is alone. The folder is then never cleared.
	unlocked bool

	lock *os.File
}

func (s *share) join() (err error) {
	for range maxJoinTries {
		err = s.tryToJoin()
		if err == nil {
			return nil
		}
		_ = s.lock.Close() // it may be nil
		if !errors.Is(err, errRemoved) && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ESTALE) {
			break
		}
	}
	return fmt.Errorf("use the folder %s: %w", s.dir, err)
}

func (s *share) tryToJoin() (err error) {
	if err := os.Mkdir(s.dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := s.check(); err != nil {
		return err
	}
	s.lock, err = os.OpenFile(filepath.Join(s.dir, lockName), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil || s.unlocked {
		return err
	}
	if s.isAlone() {
		if err := s.clear(); err != nil {
			return err
		}
	}
	err = s.setLock(unix.F_OFD_SETLKW, unix.F_RDLCK)
	if errors.Is(err, syscall.ENOLCK) || errors.Is(err, errors.ErrUnsupported) {
		s.unlocked = true
	} else if err != nil {
		return err
	}
	return s.checkInPlace()
}

// leave removes the folder, unless another run uses it.
func (s *share) leave() error {
	// Unlocking comes first, or two that leave at once could each see the other's lock.
	if s.unlocked || s.setLock(unix.F_OFD_SETLK, unix.F_UNLCK) != nil || !s.isAlone() {
		return s.lock.Close()
	}
	err := s.clear()
	if err == nil {
		err = os.Remove(s.lock.Name())
	}
	_ = s.lock.Close()   // NFS keeps an open file under another name
	_ = os.Remove(s.dir) // the next run may be in it already
	return err
}

func (s *share) isAlone() bool {
	return s.setLock(unix.F_OFD_SETLK, unix.F_WRLCK) == nil && s.checkInPlace() == nil
}

func (s *share) setLock(command int, kind int16) error {
	for {
		if err := unix.FcntlFlock(s.lock.Fd(), command, &unix.Flock_t{Type: kind}); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// checkInPlace fails if the locked file is no longer the folder's. It opens the name, since NFS answers a stat from its cache.
func (s *share) checkInPlace() error {
	named, err := os.Open(s.lock.Name())
	if err != nil {
		return err
	}
	defer named.Close()
	theirs, theirErr := named.Stat()
	ours, ourErr := s.lock.Stat()
	if err := errors.Join(theirErr, ourErr); err != nil {
		return err
	}
	if !os.SameFile(theirs, ours) {
		return errRemoved
	}
	return s.check()
}

// takeSymlinks calls f with the name and target of each symlink in dir, and then removes it.
func takeSymlinks(dir string, f func(name, target string) error) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		target, notLink := os.Readlink(path)
		if notLink != nil {
			continue
		}
		if err := f(entry.Name(), target); err != nil {
			return err
		}
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return err
}

// CheckOwn fails unless dir is a directory of this user's, which is not a given under /tmp.
func CheckOwn(dir string) error {
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || info.Mode()&0o022 != 0 {
		return fmt.Errorf("it must be a directory that belongs to uid %d, and that no other can write", os.Geteuid())
	}
	return nil
}
