// Package keeper is the process that mounts, holds what must outlive a crash, and starts the servers.
package keeper

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/mount/internal/handoff"
	"github.com/yarnfs/yarnfs/mount/internal/kernel"
	"github.com/yarnfs/yarnfs/mount/launch"
)

const (
	// maxFailedStarts in a row abort the mount, so that readers fail and do not hang.
	maxFailedStarts = 5
	// maxKilledStarts in a row count as one failed start. A few such kills may be chance, but if
	// they go on, the OOM killer will end every server.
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
	Log        handoff.LogOptions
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
	memoryFile *os.File
	memory     *handoff.Memory

	current  *generation
	previous *generation // to go back to, until a server of current has started
	server   *serverProcess
	failures int                         // starts in a row
	kills    int                         // starts in a row that were killed from outside
	pauses   *backoff.ExponentialBackOff // between failed starts
	served   bool                        // some server has been ready
	gate     *os.File                    // see launch.WatchPrivate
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
		launch.InheritPrivate()
	}
	if opts.ReportReady {
		unix.CloseOnExec(launch.ReadyFD)
	}
	k := &keeper{opts: opts, log: opts.Log.Logger(), pauses: background.Backoff(200*time.Millisecond, 2*time.Second)}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // the log's reader may go away
	if k.executable, err = os.Executable(); err != nil {
		return err
	}
	if k.memoryFile, k.memory, err = handoff.CreateMemory(); err != nil {
		return err
	}
	if k.socket, err = listen(opts.Socket); err != nil {
		return err
	}
	defer k.socket.remove()
	var cleared bool
	if k.opts.MountPoint, cleared, err = kernel.PrepareMountPoint(opts.MountPoint); err != nil {
		return err
	} else if cleared {
		k.memory.Failures.Add(1) // the last server died with its keeper
		k.log.Warn("a stale mount was cleared", "mount_point", k.opts.MountPoint)
	}
	if k.current, err = k.loadGeneration("/proc/self/exe"); err != nil {
		return err
	}
	if k.device, err = kernel.Attach(k.opts.MountPoint); err != nil {
		return err
	}
	defer func() { k.unmount(err != nil) }()
	n, err := unix.Read(int(k.device.Fd()), k.memory.Slots[0].Bytes())
	if err != nil {
		return fmt.Errorf("read the kernel's INIT request: %w", err)
	}
	k.memory.InitLength = uint32(copy(k.memory.Init[:], k.memory.Slots[0].Bytes()[:n]))
	k.memory.InitPending = 1
	k.memory.Slots[0].Length.Store(0)
	return k.supervise(signals)
}

// unmount leaves the disks' views after a failure, since the jobs that are linked to them can go on.
func (k *keeper) unmount(failed bool) {
	if err := kernel.Unmount(k.opts.MountPoint, k.device); err != nil {
		k.log.Error("unmount failed", "error", err)
	}
	if k.served && !failed { // otherwise the disks may be another mount's
		kernel.RemoveLayers(k.opts.MountPoint)
		for _, dir := range k.opts.LocalDirs {
			kernel.RemoveView(cacheapi.DiskRoot(dir))
		}
		k.log.Info("unmounted", "mount_point", k.opts.MountPoint)
	}
}

func (k *keeper) supervise(signals <-chan os.Signal) error {
	feedWatchdog, pulse := handoff.StartWatchdog(), time.Tick(handoff.PulseInterval)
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
				unused = launch.WatchPrivate(k.opts.LocalDirs)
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
	case k.memory.Draining.Load() == 0:
		k.drain()
	default:
		k.log.Warn("unmounting at once; jobs that still read the mount will fail")
		k.abort = true
		k.stopServer(syscall.SIGTERM)
	}
}

func (k *keeper) drain() {
	k.log.Info("draining: new leases are refused, and the mount ends with the last one")
	k.memory.Draining.Store(1)
	k.server.signal(handoff.DrainSignal)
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
	next, err := k.loadGeneration(k.executable)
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
	k.memory.PulsesLeft.Store(0)
	k.server, err = k.current.start(k.device, k.memoryFile, k.socket.file)
	return err
}

func (k *keeper) serverReady() error {
	k.failures, k.kills = 0, 0
	k.pauses.Reset()
	if k.previous != nil && k.server.generation == k.current {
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
			launch.ReportReady()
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
		k.memory.Failures.Add(1)
	}
	cause := cmp.Or(old.failure, errors.New(old.state.String()))
	if end == endCrashed {
		k.memory.BlameRequests()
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
		k.memory.Restarts.Add(1)
		if cause = k.startServer(); cause == nil {
			return false, nil
		}
		failed = true
	}
}

// killedTooOften counts a server that was killed while it started. A new generation gets no second try.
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
	k.failures++
	if k.failures >= maxFailedStarts {
		return fmt.Errorf("no server will start, so the mount is aborted: %w", cause)
	}
	time.Sleep(k.pauses.NextBackOff())
	return nil
}
