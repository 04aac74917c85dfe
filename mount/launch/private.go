package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/workdir"
	"github.com/yarnfs/yarnfs/mount/control"
)

// A private mount is shared by the `yarnfs run` processes that name the same local dirs. Three lock
// files in its folder order them, and the kernel releases each when its holder dies.
const (
	gateLock   = "gate.lock"   // exclusive, while the mount is started or stopped
	usersLock  = "users.lock"  // shared, by each run
	keeperLock = "keeper.lock" // exclusive, for the life of the keeper

	privateLockFD = ReadyFD + 1 // keeperLock, as the keeper inherits it

	privateSocket   = "control.sock"
	privateLog      = "mount.log"
	unusedInterval  = time.Second
	retryPause      = 10 * time.Millisecond
	takeOverTimeout = 2 * time.Second
)

// Private is one user's hold on a private mount.
type Private struct {
	dir   string
	users *os.File
	// Keeper is the keeper's pid if this process started it, and so is its parent. It is also the session
	// of all the mount's processes.
	Keeper int
}

func privateDir(localDirs []string) string {
	return filepath.Join(cacheapi.DiskRoot(localDirs[0]), "run")
}

// Socket returns the mount's control socket.
func (p *Private) Socket() string { return filepath.Join(p.dir, privateSocket) }

// Lock makes a file if need be, and takes flock's lock on it until it is closed.
func Lock(dir, name string, how int) (*os.File, error) {
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		if err = unix.Flock(int(f.Fd()), how); err == nil {
			return f, nil
		} else if !errors.Is(err, unix.EINTR) {
			return nil, errors.Join(err, f.Close())
		}
	}
}

// awaitLock is Lock for as long as ctx lasts. The holder may be a run that was stopped with Ctrl-Z.
func awaitLock(ctx context.Context, dir, name string) (*os.File, error) {
	var f *os.File
	locked := make(chan error)
	go func() {
		var err error
		f, err = Lock(dir, name, unix.LOCK_EX)
		select {
		case locked <- err:
		case <-ctx.Done():
			_ = f.Close() // it may be nil
		}
	}()
	select {
	case err := <-locked:
		return f, err
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for %s: %w", filepath.Join(dir, name), context.Cause(ctx))
	}
}

// JoinPrivate uses the private mount over localDirs, and starts it if there is none. command gives the
// arguments that make this binary run a private mount.
func JoinPrivate(ctx context.Context, localDirs []string, command func(mountPoint, socket string) []string) (_ *Private, err error) {
	p := &Private{dir: privateDir(localDirs)}
	old := unix.Umask(0o022)
	err = os.MkdirAll(p.dir, 0o755)
	unix.Umask(old)
	var gate *os.File
	if err == nil {
		gate, err = awaitLock(ctx, p.dir, gateLock)
	}
	if err != nil {
		return nil, fmt.Errorf("keep a cache in %s: %w; give other --local-dirs", localDirs[0], err)
	}
	defer gate.Close()
	if p.users, err = Lock(p.dir, usersLock, unix.LOCK_SH); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = p.users.Close()
		}
	}()
	for ctx.Err() == nil {
		// Asking comes first, since the lock is also free between a keeper's death and its stand-in's start.
		if stats, err := privateStats(ctx, p.dir); err == nil && !stats.Draining {
			return p, nil
		} else if err == nil && stats.Leases > 0 {
			return nil, fmt.Errorf("the mount over %s (pid %d) is draining; wait for its jobs, or give other --local-dirs", localDirs[0], stats.KeeperPID)
		} else if err != nil && ctx.Err() == nil {
			if held, err := Lock(p.dir, keeperLock, unix.LOCK_EX|unix.LOCK_NB); err == nil {
				defer held.Close()
				return p, p.start(held, command(filepath.Join(p.dir, "mnt"), p.Socket()))
			}
		}
		time.Sleep(retryPause) // its keeper is on the way in or out
	}
	return nil, context.Cause(ctx)
}

func privateStats(ctx context.Context, dir string) (control.Stats, error) {
	client := control.NewClient(filepath.Join(dir, privateSocket))
	defer client.Close()
	return client.Stats(ctx)
}

func (p *Private) start(held *os.File, args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	keeper, err := Start(self, args, filepath.Join(p.dir, privateLog), held)
	if err == nil {
		p.Keeper = keeper.Pid
	}
	return err
}

// Leave gives up the hold. The last to leave ends the mount, and returns when it is gone.
func (p *Private) Leave(ctx context.Context) error {
	gate, err := awaitLock(ctx, p.dir, gateLock)
	_ = p.users.Close()
	if err != nil {
		return err
	}
	defer gate.Close()
	stats, unused := privateUnused(ctx, p.dir)
	if !unused {
		return nil
	}
	for {
		if err := p.endKeeper(ctx, stats); err != nil {
			return err
		}
		// If that keeper was killed first, the mount has another.
		if stats, err = privateStats(ctx, p.dir); err != nil {
			return context.Cause(ctx)
		}
		time.Sleep(retryPause)
	}
}

func (p *Private) endKeeper(ctx context.Context, stats control.Stats) error {
	keeper, err := os.FindProcess(stats.KeeperPID)
	if err != nil {
		return err
	}
	if !stats.Draining {
		if err := keeper.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
			return err
		}
	}
	gone, err := awaitLock(ctx, p.dir, keeperLock)
	if err != nil {
		return err
	}
	if stats.KeeperPID == p.Keeper {
		_, _ = keeper.Wait()
	}
	return gone.Close()
}

// privateUnused reports whether a mount has neither users nor leases. It needs the gate.
func privateUnused(ctx context.Context, dir string) (stats control.Stats, unused bool) {
	alone, err := Lock(dir, usersLock, unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		return stats, false
	}
	defer alone.Close()
	stats, err = privateStats(ctx, dir)
	return stats, err == nil && stats.Leases == 0 && !stats.Draining
}

// EmptyIfUnused deletes the cache in a local dir, and fails if a private mount uses it. The mount's own folder
// stays, since others may wait for its locks.
func EmptyIfUnused(localDir string) error {
	dir := privateDir([]string{localDir})
	for _, name := range []string{gateLock, usersLock, keeperLock} {
		held, err := Lock(dir, name, unix.LOCK_EX|unix.LOCK_NB)
		if err != nil {
			return err
		}
		defer held.Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), takeOverTimeout)
	defer cancel()
	if _, err := privateStats(ctx, dir); err == nil || ctx.Err() != nil {
		return errors.New("its mount is between two keepers")
	}
	return workdir.Prune(localDir, filepath.Base(cacheapi.DiskRoot(localDir)), []string{filepath.Base(dir)})
}

// InheritPrivate keeps what the keeper was given from its own children. It closes the other descriptors
// that came through exec: a pipe or lock of the first run's caller must not last as long as the mount.
func InheritPrivate() {
	unix.CloseOnExec(privateLockFD)
	open, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && fd > privateLockFD && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}

// TakeOverPrivate gives a stand-in the lock of the keeper that died, which it must keep open. It is nil if
// the folder was deleted or another holds it: the mount needs its keeper all the same.
func TakeOverPrivate(localDirs []string) *os.File {
	ctx, cancel := context.WithTimeout(context.Background(), takeOverTimeout)
	defer cancel()
	held, _ := awaitLock(ctx, privateDir(localDirs), keeperLock)
	return held
}

// WatchPrivate tells the keeper when its last user has gone without ending it, as a killed one does.
// The gate then stays shut until the keeper has exited.
func WatchPrivate(localDirs []string) <-chan *os.File {
	unused, dir := make(chan *os.File), privateDir(localDirs)
	go func() {
		for range time.Tick(unusedInterval) {
			gate, err := Lock(dir, gateLock, unix.LOCK_EX|unix.LOCK_NB)
			if errors.Is(err, os.ErrNotExist) { // the folder was deleted, so nobody can reach us
				unused <- nil
				return
			} else if err != nil {
				continue
			}
			if _, idle := privateUnused(context.Background(), dir); idle {
				unused <- gate
				return
			}
			_ = gate.Close()
		}
	}()
	return unused
}
