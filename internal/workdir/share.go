package workdir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/background"
)

const (
	lockName = "lock"
	// maxJoinTries bounds the races that a run may lose to others that are just removing the folder.
	maxJoinTries = 1000
	lockPause    = 20 * time.Millisecond
	// firstInheritedFD lies above the descriptors that scripts name, as in `exec 3<file`.
	firstInheritedFD = 100
)

// errRemoved means that the folder's last user has removed it meanwhile.
var errRemoved = errors.New("it is removed again and again")

// share is a run's hold on a folder that runs use together. Each holds a read lock on a file in it, which its job
// inherits, and which the kernel releases if both are killed. So one that gets the write lock is alone, and clears
// the folder: at its end, and at its start for the killed ones. The locks are those of fcntl, which network file
// systems pass between nodes more often than those of flock.
type share struct {
	dir string
	// check refuses a folder that cannot be trusted.
	check func() error
	clear func() error
	// inUse finds the users that hold no lock.
	inUse func() bool
	// unlocked says that no run can know that it is alone. The folder is then never cleared.
	unlocked bool

	lock *os.File
	// inherited is a copy of lock that stays open across exec.
	inherited *os.File
}

func (s *share) join(ctx context.Context) (err error) {
	for range maxJoinTries {
		err = s.tryToJoin(ctx)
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

func (s *share) tryToJoin(ctx context.Context) (err error) {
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
	err = s.awaitReadLock(ctx)
	if errors.Is(err, syscall.ENOLCK) || errors.Is(err, errors.ErrUnsupported) {
		s.unlocked = true
	} else if err != nil {
		return err
	}
	return s.checkInPlace()
}

// awaitReadLock polls, since nothing could end a wait in the kernel. The holder may be a run that was stopped with Ctrl-Z.
func (s *share) awaitReadLock(ctx context.Context) error {
	for {
		err := s.setLock(unix.F_RDLCK)
		if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES) {
			return err
		}
		if err := background.Sleep(ctx, lockPause); err != nil {
			return err
		}
	}
}

// passOn has the programs that this process starts hold the lock too.
func (s *share) passOn() error {
	fd, err := unix.FcntlInt(s.lock.Fd(), unix.F_DUPFD, firstInheritedFD)
	if err != nil {
		return fmt.Errorf("pass %s on to the job: %w", s.lock.Name(), err)
	}
	s.inherited = os.NewFile(uintptr(fd), s.lock.Name())
	return nil
}

// leave removes the folder, unless another run uses it.
func (s *share) leave() error {
	_ = s.inherited.Close() // it may be nil
	// Unlocking comes first, or two that leave at once could each see the other's lock.
	if s.unlocked || s.setLock(unix.F_UNLCK) != nil || !s.isAlone() {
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
	return s.setLock(unix.F_WRLCK) == nil && s.checkInPlace() == nil && !s.inUse()
}

func (s *share) setLock(kind int16) error {
	for {
		if err := unix.FcntlFlock(s.lock.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind}); !errors.Is(err, unix.EINTR) {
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
