package mount

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote/backends"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/mount/internal/controld"
	"github.com/yarnfs/yarnfs/mount/internal/handoff"
	"github.com/yarnfs/yarnfs/mount/internal/keeper"
	"github.com/yarnfs/yarnfs/mount/internal/kernel"
	"github.com/yarnfs/yarnfs/mount/internal/layer"
	"github.com/yarnfs/yarnfs/mount/internal/loop"
	"github.com/yarnfs/yarnfs/mount/internal/preload"
)

const (
	// spareProcs lets a reader that returns from the kernel run at once. Without them it would wait
	// for an inflating goroutine's whole time slice.
	spareProcs = 4
	// handOverTimeout bounds an orderly end, during which jobs' reads are waiting for the next server.
	handOverTimeout = 2 * time.Second
	// hangUpTimeout bounds the closing of the connections, which waits for the loop that accepts them.
	hangUpTimeout = 100 * time.Millisecond
)

// server is the process that answers the kernel and the control socket.
type server struct {
	spec        handoff.Spec
	log         *slog.Logger
	ward        *keeper.Ward
	memory      *handoff.Memory
	cache       Cache
	layers      *layer.Set
	loop        *loop.Loop
	preloader   *preload.Preloader
	control     *controld.Server
	hangTimeout time.Duration
	// feedWatchdog is systemd's.
	feedWatchdog func()
}

// Serve is the server process. It returns the exit status.
func Serve(version string, open func(cacheapi.Options) (Cache, error)) int {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, handoff.DrainSignal)
	signal.Ignore(syscall.SIGPIPE, syscall.SIGTTOU)
	for fd := handoff.BinaryFD; fd <= handoff.StatusFD; fd++ {
		unix.CloseOnExec(fd)
	}
	nameProcess()
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + spareProcs)
	// The first lease is most likely our own user's, and need not wait for the name.
	go func() { _, _ = account.NameOf(uint32(os.Geteuid())) }()

	s := &server{feedWatchdog: handoff.StartWatchdog()}
	exit := s.serve(version, open, signals)
	if s.control != nil {
		within(hangUpTimeout, s.control.HangUp)
	}
	if s.ward != nil {
		s.ward.Leave()
	}
	return exit
}

// nameProcess is for one that was started by descriptor, and so is listed by a number.
func nameProcess() { _ = os.WriteFile("/proc/self/comm", []byte("yarnfs"), 0) }

func (s *server) serve(version string, open func(cacheapi.Options) (Cache, error), signals <-chan os.Signal) int {
	status := os.NewFile(handoff.StatusFD, "status")
	if err := s.start(version, open); err != nil {
		_, _ = status.WriteString(err.Error())
		_ = status.Close()
		return 1
	}
	s.pulse()
	_, _ = status.WriteString(handoff.ReadyWord)
	_ = status.Close()
	return s.run(signals)
}

func (s *server) start(version string, open func(cacheapi.Options) (Cache, error)) (err error) {
	if s.spec, err = handoff.ReadSpec(); err != nil {
		return err
	}
	s.log = s.spec.Log.Logger()
	s.spec.Conf = s.spec.Conf.WarningTo(hadoopconf.Logged(s.log))
	if s.ward, err = keeper.NewWard(s.spec, s.log); err != nil {
		return err
	}
	s.memory = s.ward.Memory
	s.hangTimeout, err = handoff.HangTimeout(s.spec.Conf)
	if err := errors.Join(err, controld.CheckScrapeAddress(s.spec.Conf)); err != nil {
		return err
	}
	listener, err := net.FileListener(s.ward.Socket())
	if err != nil {
		return err
	}
	sources, err := backends.New(s.spec.Conf, s.log)
	if err != nil {
		return err
	}
	jobLogs := &controld.JobLogs{Files: sources.Local, Log: s.log}
	s.layers = layer.New(layer.Options{MountPoint: s.spec.MountPoint, LocalDirs: s.spec.LocalDirs, Private: s.spec.Private, Log: s.log})
	s.preloader = preload.New(s.spec.MountPoint, s.log)
	s.cache, err = open(cacheapi.Options{
		LocalDirs: s.spec.LocalDirs, MountPoint: s.spec.MountPoint, Conf: s.spec.Conf, Log: s.log, Sources: sources.Client,
		LastID: &s.memory.LastID, DirectView: kernel.ReadOnlyView, DropPages: s.dropPages, ReadFailed: jobLogs.Update,
		Unlinked: s.layers.Unlinked, Preload: s.preloader.Preload,
		MakeLocalDirs: keeper.MakesLocalDirs(s.spec.Private),
	})
	if err != nil {
		return err
	}
	if err := s.ward.Serving(); err != nil {
		return errors.Join(err, s.cache.Close(false))
	}
	jobLogs.Resume(s.cache)
	if err := s.layers.Resume(s.cache, s.memory.InitPending != 0); err != nil {
		return errors.Join(err, s.cache.Close(false))
	}
	if s.loop, err = loop.Start(handoff.DeviceFD, s.memory, s.cache, s.log); err != nil {
		return errors.Join(err, s.cache.Close(false))
	}
	s.layers.Remount()
	s.startControl(listener, jobLogs, version, sources.HDFS.NameNodeCalls)
	go s.layers.Tend()
	s.log.Info("serving", "pid", os.Getpid(), "version", version)
	return nil
}

// startControl serves the control socket and the metrics, and ends the leases whose processes are gone.
func (s *server) startControl(listener net.Listener, jobLogs *controld.JobLogs, version string, nameNodeCalls func() int64) {
	started := time.Now()
	s.control = controld.New(controld.Options{
		Cache: s.cache, Layers: s.layers, Spec: s.spec, Memory: s.memory, JobLogs: jobLogs, Log: s.log,
		Describe: func(stats *control.Stats) {
			stats.Version = version
			stats.ServerStarted = started
			stats.KeeperPID = s.ward.KeeperPID()
			stats.StuckServers = s.ward.StuckServers()
			stats.Requests = s.loop.Requests.Load()
			stats.FailedReads += s.loop.Refused.Load()
			stats.NameNodeCalls = nameNodeCalls()
		},
	})
	go func() {
		if err := s.control.Serve(listener); err != nil {
			panic(err) // the next server gets the keeper's socket again
		}
	}()
	go s.control.ServeScrapes()
	go s.control.ReapLeases()
}

func (s *server) dropPages(id uint64, files []filetree.ID) {
	if err := loop.DropPages(s.ward.Device(), id, files); err != nil {
		s.log.Error("the kernel may still hold the damaged bytes", "id", id, "error", err)
	}
}

// pulse shows that the server runs, and can take the catalog's lock, which every lease and fetch needs.
// It touches no source and no disk, since another server would only wait for those too.
func (s *server) pulse() {
	s.cache.Idle()
	s.memory.PulsesLeft.Store(uint32(s.hangTimeout / handoff.PulseInterval))
	s.feedWatchdog()
}

func (s *server) run(signals <-chan os.Signal) int {
	ticks := time.Tick(handoff.PulseInterval)
	for !s.control.Drained() {
		select {
		case sig := <-signals:
			if sig == handoff.DrainSignal {
				continue
			}
			if sig != syscall.SIGHUP && s.ward.Alone() { // the signal is meant for a keeper
				s.memory.Draining.Store(1)
			}
			return s.handOver()
		case <-s.control.Released:
		case <-ticks:
			s.pulse()
		case err := <-s.loop.Ended:
			if err != nil {
				s.log.Error("reading /dev/fuse failed", "error", err)
				return 1
			}
			s.log.Warn("the mount was unmounted from outside")
			return s.finish()
		}
	}
	return s.finish()
}

// handOver ends at once, much as a kill would: the next server takes up all that is unfinished.
func (s *server) handOver() int {
	within(handOverTimeout, func() {
		s.cache.Flush()
		s.layers.Record()
	})
	return 0
}

// within waits for work, but no longer than limit.
func within(limit time.Duration, work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	_ = background.WaitUpTo(context.Background(), done, limit) // that context never ends
}

// finish ends the mount. A private one does not wait for the disk, since a job's caller is waiting.
func (s *server) finish() int {
	s.memory.PulsesLeft.Store(0) // the disks may take long
	within(handOverTimeout, s.preloader.Close)
	s.layers.Close()
	within(handOverTimeout, func() { kernel.RemoveLayerPoints(s.spec.MountPoint) }) // they may lie on a disk that hangs
	if err := s.cache.Close(!s.spec.Private); err != nil {
		s.log.Error("the cache did not close cleanly", "error", err)
	}
	s.memory.Finished.Store(1)
	return handoff.ExitFinished
}
