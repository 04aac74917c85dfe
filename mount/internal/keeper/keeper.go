// Package keeper is the process that mounts, holds what must outlive a crash, and starts the servers.
// It also has the server's side of that: a Ward starts a stand-in for a keeper that has died.
package keeper

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/background"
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

type keeper struct {
	opts       Options
	log        *slog.Logger
	executable string
	shield     oomShield
	signals    chan os.Signal
	held       holdings
	socket     *controlSocket
	memory     *handoff.Memory

	current      *generation
	previous     *generation // to go back to, until a server of current has started
	server       *serverProcess
	spare        *exec.Cmd
	failedStarts int                         // in a row
	killedStarts int                         // in a row, from outside
	pauses       *backoff.ExponentialBackOff // between failed starts
	served       bool                        // some server has been ready
	announced    bool                        // the caller has been told of that
	fromSystemd  bool                        // systemd gave us the holdings, and so has them
	gate         *os.File                    // see launch.WatchPrivate
	privateLock  *os.File                    // see launch.TakeOverPrivate
	// abort is set by the second SIGTERM.
	abort bool
	// stopDeadline is set while the server has been told to stop.
	stopDeadline <-chan time.Time
	// reloadProblem says why the last reload did not take effect.
	reloadProblem string
}

func newKeeper(opts Options) (k *keeper, err error) {
	unix.Umask(0o022)
	k = &keeper{opts: opts, log: opts.Log.Logger(), shield: raiseShield(), signals: make(chan os.Signal, 8),
		pauses: background.Backoff(200*time.Millisecond, 2*time.Second)}
	signal.Notify(k.signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // the log's reader may go away
	k.executable, err = os.Executable()
	return k, err
}

// Keep mounts, or adopts a mount that has lost its keeper. It serves until that has drained or been unmounted.
func Keep(opts Options) error {
	if opts.Private {
		launch.InheritPrivate()
	}
	if opts.ReportReady {
		unix.CloseOnExec(launch.ReadyFD)
	}
	k, err := newKeeper(opts)
	if err != nil {
		return err
	}
	adopted, err := k.adopt()
	if err == nil && !adopted {
		err = k.mount()
	}
	if err != nil {
		return err
	}
	return k.keep()
}

// mount leaves nothing behind if it fails.
func (k *keeper) mount() (err error) {
	if err := k.opts.checkPaths(); err != nil {
		return err
	}
	if k.held.memory, k.memory, err = handoff.CreateMemory(); err != nil {
		return err
	}
	if err := handoff.Keeper.Take(k.held.memory); err != nil {
		return err
	}
	if k.socket, err = listen(k.opts.Socket); err != nil {
		return err
	}
	k.held.socket = k.socket.file
	if err := k.attach(); err != nil {
		k.socket.remove()
		return err
	}
	n, err := unix.Read(int(k.held.device.Fd()), k.memory.Slots[0].Bytes())
	if err != nil {
		k.cleanUp(true)
		return fmt.Errorf("read the kernel's INIT request: %w", err)
	}
	k.memory.InitLength = uint32(copy(k.memory.Init[:], k.memory.Slots[0].Bytes()[:n]))
	k.memory.InitPending = 1
	k.memory.Slots[0].Length.Store(0)
	return nil
}

func (k *keeper) attach() (err error) {
	var cleared bool
	if k.opts.MountPoint, cleared, err = kernel.PrepareMountPoint(k.opts.MountPoint); err != nil {
		return err
	} else if cleared {
		k.memory.CountLostServer()
		k.log.Warn("a stale mount was cleared", "mount_point", k.opts.MountPoint)
	}
	if k.current, err = k.loadGeneration("/proc/self/exe"); err != nil {
		return err
	}
	k.held.device, err = kernel.Attach(k.opts.MountPoint)
	return err
}

// keep does not defer the clean-up: after a panic of the keeper, the server must serve on.
func (k *keeper) keep() error {
	err := k.supervise()
	k.cleanUp(err != nil)
	return err
}

func (k *keeper) supervise() error {
	feedWatchdog, pulse := handoff.StartWatchdog(), time.Tick(handoff.PulseInterval)
	if err := k.startServer(); err != nil {
		if !k.served {
			return err
		}
		if err := k.replaceServer(err); err != nil {
			return err
		}
	}
	var unused <-chan *os.File
	for {
		select {
		case <-pulse:
			feedWatchdog()
			k.checkPulse()
		case <-k.server.ready:
			k.server.ready = nil
			if unused == nil && k.opts.Private {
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
		case <-k.stopDeadline:
			k.log.Warn("the server did not stop in time, and is killed", "waited", stopTimeout)
			k.server.signal(syscall.SIGKILL)
		case k.gate = <-unused:
			k.drain()
		case sig := <-k.signals:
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
	if !k.abort {
		k.startSpare()
	}
	k.server.signal(sig)
	if k.stopDeadline == nil {
		k.stopDeadline = time.After(stopTimeout)
	}
}

// reload replaces the server with the binary and configuration that are now on disk, if those can work.
func (k *keeper) reload() {
	k.tellSystemd(daemon.SdNotifyReloading, "reloading")
	if !k.prepareReload() {
		k.tellSystemd(daemon.SdNotifyReady, k.reloadProblem)
		return
	}
	k.log.Info("reloading")
	k.stopServer(syscall.SIGTERM)
}

// prepareReload makes what is now on disk the generation of the next server, unless it cannot work.
func (k *keeper) prepareReload() bool {
	next, err := k.loadGeneration(k.executable)
	if err == nil {
		if err = next.check(); err != nil {
			next.close()
		}
	}
	if err != nil {
		k.log.Error("reload refused; the running server stays", "error", err)
		k.reloadProblem = "the last reload was refused: " + err.Error()
		return false
	}
	if k.previous == nil {
		k.previous = k.current
	} else {
		k.current.close()
	}
	k.current, k.reloadProblem = next, ""
	return true
}

// startServer watches the server that another keeper has left, if there is one.
func (k *keeper) startServer() (err error) {
	k.stopDeadline = nil
	if pid := handoff.Server.Holder(k.held.memory); pid != 0 {
		// It may still be starting, and so have left no pulse.
		k.memory.PulsesLeft.CompareAndSwap(0, uint32(k.current.startTimeout/handoff.PulseInterval))
		k.server = watchServer(pid, k.held.memory, k.memory)
		if k.previous != nil { // so that an adopter's binary, configuration and log take effect
			k.server.ready = nil
			k.stopServer(syscall.SIGTERM)
		}
		return nil
	}
	k.memory.PulsesLeft.Store(0)
	k.server, err = k.current.start(k.held, k.memory)
	if err != nil {
		k.memory.Failures.Add(1)
	}
	return err
}

func (k *keeper) serverReady() error {
	if k.stopDeadline == nil { // or this server too has been told to stop
		k.endSpare()
	}
	k.failedStarts, k.killedStarts = 0, 0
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
	}
	if !k.announced {
		k.announce()
	}
	k.tellSystemd(daemon.SdNotifyReady, cmp.Or(k.reloadProblem, "serving"))
	return nil
}

func (k *keeper) announce() {
	k.announced = true
	if !k.fromSystemd {
		if err := giveToSystemd(k.held); err != nil {
			k.log.Warn("systemd does not hold the mount", "error", err)
		}
	}
	k.log.Info("mounted", "mount_point", k.opts.MountPoint, "socket", k.opts.Socket, "local_dirs", k.opts.LocalDirs)
	if k.opts.ReportReady {
		launch.ReportReady()
	}
}

// serverExited starts the next server, or reports that the mount is over.
func (k *keeper) serverExited() (done bool, err error) {
	old := k.server
	if old.ending == endFinished || k.abort {
		return true, nil
	}
	// Ours has come second to a server that the last keeper started as it died. That is no request's fault.
	if !old.wasReady && k.stopDeadline == nil && handoff.Server.Holder(k.held.memory) != 0 {
		err = k.replaceServer(nil)
		return err != nil, err
	}
	if k.stopDeadline == nil {
		k.memory.Failures.Add(1)
	}
	switch {
	case old.ending == endCrashed:
		k.memory.BlameRequests()
		k.log.Error("the server failed", "pid", old.pid, "error", old.cause)
	case k.stopDeadline == nil:
		k.log.Warn("the server was killed from outside, and is restarted", "pid", old.pid, "status", old.cause)
	default:
		k.log.Info("the old server has stopped, and the next takes over", "pid", old.pid, "status", old.cause)
	}
	var failure error
	if !old.wasReady && k.stopDeadline == nil && (old.ending == endCrashed || k.killedTooOften()) {
		failure = old.cause
	}
	err = k.replaceServer(failure)
	return err != nil, err
}

// replaceServer is told why the last start failed, if it did. It fails when the keeper gives up.
func (k *keeper) replaceServer(failure error) error {
	for {
		if failure != nil {
			if !k.served {
				return failure
			}
			if err := k.afterFailedStart(failure); err != nil {
				return err
			}
		}
		k.memory.Replacements.Add(1)
		if failure = k.startServer(); failure == nil {
			return nil
		}
	}
}

// killedTooOften counts a server that was killed while it started. A new generation gets no second try.
func (k *keeper) killedTooOften() bool {
	k.killedStarts++
	return k.previous != nil || k.killedStarts%maxKilledStarts == 0
}

func (k *keeper) afterFailedStart(cause error) error {
	if k.previous != nil {
		k.log.Error("the new server does not start; going back to the last one that did", "error", cause)
		k.reloadProblem = "the last reload was undone: " + cause.Error()
		k.current.close()
		k.current, k.previous = k.previous, nil
		return nil
	}
	k.failedStarts++
	if k.failedStarts >= maxFailedStarts {
		return fmt.Errorf("no server will start, so the mount is aborted: %w", cause)
	}
	time.Sleep(k.pauses.NextBackOff())
	return nil
}
