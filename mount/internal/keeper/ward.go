package keeper

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/mount/internal/handoff"
)

// This file runs in the server.

const (
	// keeperCheckInterval bounds the time for which a server alone holds the mount. It is not instant, so
	// that whoever kills the keeper and then the server leaves no third process.
	keeperCheckInterval = 250 * time.Millisecond
	standInTimeout      = 5 * time.Second
	standInRetryPause   = time.Second

	// siocUnixFile opens the file of a Unix socket. It is of linux/un.h, and needs CAP_NET_ADMIN.
	siocUnixFile = 0x89e0
)

var firstParent = os.Getppid()

// The keeper of an older release has its server killed when it dies. That is set on the main thread,
// and only a package's initialization is sure to run there.
func init() {
	if slices.Equal(os.Args[1:], []string{handoff.ServerCommand}) {
		_ = unix.Prctl(unix.PR_SET_PDEATHSIG, 0, 0, 0, 0)
	}
}

// Ward is a server's hold on its mount. It sees to it that the mount has a keeper.
type Ward struct {
	Memory *handoff.Memory

	held holdings
	spec handoff.Spec
	log  *slog.Logger
	// parentKeeps is set if the keeper takes no role, and so is known only as our parent.
	parentKeeps bool

	mu        sync.Mutex // held while a stand-in starts
	nextStart time.Time
}

// NewWard makes this process the server of the mount that it has inherited.
func NewWard(spec handoff.Spec, log *slog.Logger) (w *Ward, err error) {
	w = &Ward{held: inherited(), spec: spec, log: log, parentKeeps: !spec.Roles}
	if w.parentKeeps {
		w.spec.Socket = socketPath()
	}
	if err := handoff.Server.Take(w.held.memory); err != nil {
		return nil, err
	}
	if w.Memory, err = handoff.TakeOver(w.held.memory); err != nil {
		return nil, err
	}
	if !w.Memory.HasSpec() {
		if err := w.Serving(); err != nil {
			return nil, err
		}
	}
	go func() {
		for range time.Tick(keeperCheckInterval) {
			w.KeeperPID()
		}
	}()
	return w, nil
}

// socketPath asks the kernel for what the keeper has not told. It is empty for an ordinary user.
func socketPath() string {
	fd, err := unix.IoctlRetInt(handoff.SocketFD, siocUnixFile)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	path, _ := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", fd))
	return path
}

// Device returns /dev/fuse.
func (w *Ward) Device() *os.File { return w.held.device }

// Socket returns the control socket, which must stay open.
func (w *Ward) Socket() *os.File { return w.held.socket }

// StuckServers counts the earlier servers that still wait for a disk.
func (w *Ward) StuckServers() int { return handoff.Server.Stuck(w.held.memory) }

// Serving notes that this server's spec works, so that the next keeper starts from it.
func (w *Ward) Serving() error { return w.Memory.StoreSpec(w.held.memory, w.spec) }

// KeeperPID starts a stand-in if the keeper is gone. If that fails it returns the server's own pid, never
// 0: callers send signals there.
func (w *Ward) KeeperPID() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.keeper() == 0 && time.Now().After(w.nextStart) {
		if err := w.startStandIn(); err != nil {
			w.log.Error("the keeper is gone, and no stand-in starts", "error", err)
			w.nextStart = time.Now().Add(standInRetryPause)
		}
	}
	if pid := w.keeper(); pid != 0 {
		return pid
	}
	return os.Getpid()
}

// Alone reports whether the server has no keeper, and can get none.
func (w *Ward) Alone() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.keeper() == 0 && time.Now().Before(w.nextStart)
}

func (w *Ward) keeper() int {
	if w.parentKeeps && os.Getppid() == firstParent {
		return firstParent
	}
	return handoff.Keeper.Holder(w.held.memory)
}

// startStandIn returns when the mount has a keeper, which may also be a spare, or one that has adopted it.
func (w *Ward) startStandIn() error {
	cmd := standInCommand(os.Args[0], w.held)
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	timeout, failure := time.After(standInTimeout), fmt.Errorf("it was not ready within %v", standInTimeout)
	for w.keeper() == 0 {
		select {
		case <-time.After(time.Millisecond):
		case err := <-exited: // perhaps for another, who is about to take the role
			timeout, failure = time.After(keeperCheckInterval), errors.Join(errors.New("it has ended"), err)
		case <-timeout:
			return failure
		}
	}
	return nil
}

// Leave is the server's last step. If the mount has no keeper it does not return: the process becomes the
// stand-in, which starts the next server or cleans up. That works also where no process can be started.
func (w *Ward) Leave() {
	w.mu.Lock() // for good
	if w.keeper() != 0 {
		return
	}
	for fd := handoff.DeviceFD; fd <= handoff.SocketFD; fd++ {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFD, 0)
	}
	// The exec closes the crash report's descriptor of the memory, and so gives up the server's role.
	cmd := standInCommand(os.Args[0], w.held)
	err := syscall.Exec(cmd.Path, cmd.Args, cmd.Environ())
	w.log.Error("the keeper is gone, and no stand-in starts", "error", err)
}
