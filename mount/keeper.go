// Package mount runs the cache as a FUSE mount, in two processes. The keeper mounts, and holds what
// must outlive a crash: the /dev/fuse descriptor, the control socket and the requests in flight.
// The server, which it starts and restarts, does everything else.
//
// It is a part of the yarnfs binary, and no public API: that is mount/control.
package mount

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/mount/launch"
)

const (
	// maxFailedStarts in a row abort the mount, so that readers fail and do not hang.
	maxFailedStarts = 5
	// maxKilledStarts in a row count as one failed start: someone's kill is chance, the OOM killer's is not.
	maxKilledStarts = 20
	// stopTimeout is how long a server may take to store its state before it is killed.
	stopTimeout = 10 * time.Second
)

// Options describes a mount.
type Options struct {
	// MountPoint, LocalDirs and Socket are absolute.
	MountPoint string
	LocalDirs  []string
	Socket     string
	// LoadConfig is called at the start, and again for each SIGHUP.
	LoadConfig func() (*hadoopconf.Config, error)
	Log        LogOptions
	// Private marks the mount that `yarnfs run` starts for itself, which ends when it is unused.
	Private bool
	// ReportReady is launch.ReadyFlag.
	ReportReady bool
}

type keeper struct {
	opts       Options
	log        *slog.Logger
	executable string
	device     *os.File
	socket     *controlSocket
	sharedFile *os.File
	shared     *shared

	current  *release
	previous *release // to go back to, until a server of current has started
	server   *serverProcess
	failures int      // starts in a row
	kills    int      // starts in a row that were killed from outside
	served   bool     // some server has been ready
	gate     *os.File // see watchPrivate
	// abort is set by the second SIGTERM.
	abort bool
	// kill is set while the server has been told to stop.
	kill <-chan time.Time
	// setback says why the last reload did not take effect.
	setback string
}

// Keep mounts, and serves until the mount has drained or been unmounted.
func Keep(opts Options) (err error) {
	unix.Umask(0o022)
	if opts.Private {
		inheritPrivate()
	}
	if opts.ReportReady {
		unix.CloseOnExec(launch.ReadyFD)
	}
	k := &keeper{opts: opts, log: opts.Log.Logger()}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // the log's reader may go away
	if k.executable, err = os.Executable(); err != nil {
		return err
	}
	if k.sharedFile, k.shared, err = createShared(); err != nil {
		return err
	}
	if k.socket, err = listen(opts.Socket); err != nil {
		return err
	}
	defer k.socket.remove()
	var cleared bool
	if k.opts.MountPoint, cleared, err = prepareMountPoint(opts.MountPoint); err != nil {
		return err
	} else if cleared {
		k.shared.failures.Add(1) // the last server died with its keeper
		k.log.Warn("a stale mount was cleared", "mount_point", k.opts.MountPoint)
	}
	if k.current, err = k.loadRelease("/proc/self/exe"); err != nil {
		return err
	}
	if k.device, err = attach(k.opts.MountPoint); err != nil {
		return err
	}
	defer func() { k.unmount(err != nil) }()
	n, err := unix.Read(int(k.device.Fd()), k.shared.slots[0].bytes())
	if err != nil {
		return fmt.Errorf("read the kernel's INIT request: %w", err)
	}
	k.shared.initLength, k.shared.initFlight = uint32(copy(k.shared.init[:], k.shared.slots[0].bytes()[:n])), 1
	k.shared.slots[0].length.Store(0)
	return k.supervise(signals)
}

// unmount leaves the disks' views after a failure, since the jobs that are linked to them can go on.
func (k *keeper) unmount(failed bool) {
	m, err := topMount(k.opts.MountPoint)
	// Closing the device first fails what is still waiting, the helper's own look at the path included.
	alive := !deviceEnded(k.device)
	_ = k.device.Close()
	if m != nil && m.FSType == fsType && (alive || unix.Statfs(m.Mountpoint, new(unix.Statfs_t)) != nil) {
		err = detach(k.opts.MountPoint)
	}
	if err != nil {
		k.log.Error("unmount failed", "error", err)
	}
	if k.served && !failed { // otherwise the disks may be another mount's
		for _, dir := range k.opts.LocalDirs {
			removeView(cache.DiskRoot(dir))
		}
		k.log.Info("unmounted", "mount_point", k.opts.MountPoint)
	}
}

// deviceEnded reports whether someone else has unmounted or aborted the mount. Its path may then be
// a newer mount's.
func deviceEnded(device *os.File) bool {
	fds := []unix.PollFd{{Fd: int32(device.Fd())}}
	_, err := unix.Poll(fds, 0)
	return err == nil && fds[0].Revents&unix.POLLERR != 0
}

func (k *keeper) supervise(signals <-chan os.Signal) error {
	feedWatchdog, pulse := startWatchdog(), time.Tick(pulseInterval)
	if err := k.startServer(); err != nil {
		return err
	}
	var unused <-chan *os.File
	for {
		select {
		case <-pulse:
			feedWatchdog()
			k.checkPulse()
		case <-k.server.ready:
			k.server.ready = nil
			if !k.served && k.opts.Private {
				unused = watchPrivate(k.opts)
			}
			if err := k.serverReady(); err != nil {
				k.server.signal(syscall.SIGKILL)
				<-k.server.exited
				return err
			}
		case <-k.server.exited:
			if done, err := k.serverExited(); done {
				return err
			}
		case <-k.kill:
			k.log.Warn("the server did not stop in time, and is killed")
			k.server.signal(syscall.SIGKILL)
		case k.gate = <-unused:
			k.drain()
		case sig := <-signals:
			k.handle(sig)
		}
	}
}

func (k *keeper) handle(sig os.Signal) {
	switch {
	case sig == syscall.SIGHUP:
		k.reload()
	case k.shared.draining.Load() == 0:
		k.drain()
	default:
		k.log.Warn("unmounting at once; jobs that still read the mount will fail")
		k.abort = true
		k.stopServer(syscall.SIGTERM)
	}
}

func (k *keeper) drain() {
	k.log.Info("draining: new leases are refused, and the mount ends with the last one")
	k.shared.draining.Store(1)
	k.server.signal(drainSignal)
	k.tellSystemd(daemon.SdNotifyStopping, "")
}

func (k *keeper) stopServer(sig os.Signal) {
	k.server.signal(sig)
	if k.kill == nil {
		k.kill = time.After(stopTimeout)
	}
}

// reload replaces the server with the binary and configuration that are now on disk, if those can work.
func (k *keeper) reload() {
	k.tellSystemd(daemon.SdNotifyReloading, "reloading")
	next, err := k.loadRelease(k.executable)
	if err == nil {
		if err = next.check(); err != nil {
			next.close()
		}
	}
	if err != nil {
		k.log.Error("reload refused; the running server stays", "error", err)
		k.setback = "the last reload was refused: " + err.Error()
		k.tellSystemd(daemon.SdNotifyReady, k.setback)
		return
	}
	k.log.Info("reloading")
	if k.previous == nil {
		k.previous = k.current
	} else {
		k.current.close()
	}
	k.current, k.setback = next, ""
	k.stopServer(syscall.SIGTERM)
}

func (k *keeper) startServer() (err error) {
	k.kill = nil
	k.shared.patience.Store(0)
	k.server, err = k.current.start(k.device, k.sharedFile, k.socket.file)
	return err
}

func (k *keeper) serverReady() error {
	k.failures, k.kills = 0, 0
	if k.previous != nil && k.server.release == k.current {
		k.previous.close()
		k.previous = nil
	}
	if !k.served {
		k.served = true
		if err := k.socket.publish(); err != nil {
			return err
		}
		k.log.Info("mounted", "mount_point", k.opts.MountPoint, "socket", k.opts.Socket, "local_dirs", k.opts.LocalDirs)
		if k.opts.ReportReady {
			announcePrivate()
		}
	}
	k.tellSystemd(daemon.SdNotifyReady, cmp.Or(k.setback, "serving"))
	return nil
}

// serverExited starts the next server, or reports that the mount is over.
func (k *keeper) serverExited() (done bool, err error) {
	old := k.server
	end := old.ending()
	if end == endFinished || k.abort {
		return true, nil
	}
	if k.kill == nil {
		k.shared.failures.Add(1)
	}
	cause := cmp.Or(old.failure, errors.New(old.state.String()))
	if end == endCrashed {
		k.shared.blameRequests()
		k.log.Error("the server failed", "pid", old.pid, "error", cause)
	} else {
		k.log.Info("the server ended, and is replaced", "pid", old.pid, "status", old.state.String())
	}
	failed := !old.wasReady && k.kill == nil && (end == endCrashed || k.killedTooOften())
	for {
		if failed {
			if !k.served {
				return true, cause
			}
			if err := k.afterFailedStart(cause); err != nil {
				return true, err
			}
		}
		k.shared.restarts.Add(1)
		if cause = k.startServer(); cause == nil {
			return false, nil
		}
		failed = true
	}
}

// killedTooOften gives a release that has never served no second try.
func (k *keeper) killedTooOften() bool {
	k.kills++
	return k.previous != nil || k.kills%maxKilledStarts == 0
}

func (k *keeper) afterFailedStart(cause error) error {
	if k.previous != nil {
		k.log.Error("the new server does not start; going back to the last one that did", "error", cause)
		k.setback = "the last reload was undone: " + cause.Error()
		k.current.close()
		k.current, k.previous = k.previous, nil
		return nil
	}
	if k.failures++; k.failures >= maxFailedStarts {
		return fmt.Errorf("no server will start, so the mount is aborted: %w", cause)
	}
	time.Sleep(100 * time.Millisecond << k.failures)
	return nil
}
