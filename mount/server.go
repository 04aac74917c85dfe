package mount

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache"
	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

const (
	// spareProcs lets a reader that returns from the kernel run at once. Without them it would wait
	// for an inflating goroutine's whole time slice.
	spareProcs = 4
	// handOverTimeout bounds an orderly end, during which jobs' reads are waiting for the next server.
	handOverTimeout = 2 * time.Second
)

type server struct {
	spec         serverSpec
	version      string
	log          *slog.Logger
	device       *os.File
	shared       *shared
	cache        *cache.Cache
	loop         *loop
	metrics      *metrics
	serviceUsers []string
	hangTimeout  time.Duration
	feedWatchdog func()

	// admitting is held shared while a lease is taken, so that draining misses none.
	admitting sync.RWMutex
	released  chan struct{}
	reaping   sync.Mutex // one walk of /proc at a time
}

func readSpec() (spec serverSpec, err error) {
	if err := json.NewDecoder(os.Stdin).Decode(&spec); err != nil {
		return spec, fmt.Errorf("this command is for `yarnfs mount` to start: %w", err)
	}
	if spec.SharedVersion != sharedVersion {
		return spec, fmt.Errorf("the keeper has version %d of the request slots, and this server %d; drain the mount and start it again",
			spec.SharedVersion, sharedVersion)
	}
	return spec, nil
}

// readOwnKeys checks the keys that the server reads itself, as far as that needs no file.
func readOwnKeys(conf *hadoopconf.Config) (hangTimeout time.Duration, err error) {
	keys := conf.Reader()
	if hangTimeout = keys.Duration(hangTimeoutKey, defaultHangTimeout, time.Millisecond); hangTimeout != 0 && hangTimeout < minHangTimeout {
		err = conf.Invalid(hangTimeoutKey, fmt.Sprintf("at least %v, or 0 for never", minHangTimeout))
	}
	keys.Duration(startTimeoutKey, defaultStartTimeout, time.Millisecond)
	return hangTimeout, errors.Join(err, keys.Err(), checkScrapeAddress(conf))
}

// CheckConfig reports each value that a mount would refuse.
func CheckConfig(conf *hadoopconf.Config) error {
	_, keysErr := readOwnKeys(conf)
	_, tokenErr := scrapeToken(conf)
	return errors.Join(cache.CheckConfig(conf), keysErr, tokenErr)
}

// Check tells the keeper whether this binary could serve its mount.
func Check() error {
	spec, err := readSpec()
	if err == nil {
		err = CheckConfig(spec.Conf)
	}
	if err == nil {
		_, err = os.Stdout.WriteString(readyWord)
	}
	return err
}

// Serve is the server process. It returns the exit status.
func Serve(version string) int {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, drainSignal)
	signal.Ignore(syscall.SIGPIPE, syscall.SIGTTOU)
	for fd := binaryFD; fd <= statusFD; fd++ {
		unix.CloseOnExec(fd)
	}
	_ = os.WriteFile("/proc/self/comm", []byte("yarnfs"), 0) // it was started by descriptor
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + spareProcs)
	// The first lease is most likely our own user's, and need not wait for the name.
	go func() { _, _ = account.NameOf(uint32(os.Geteuid())) }()

	status := os.NewFile(statusFD, "status")
	s := &server{version: version, released: make(chan struct{}, 1), feedWatchdog: startWatchdog()}
	if err := s.start(); err != nil {
		_, _ = status.WriteString(err.Error())
		return 1
	}
	s.pulse()
	_, _ = status.WriteString(readyWord)
	_ = status.Close()
	return s.run(signals)
}

func (s *server) start() (err error) {
	if s.spec, err = readSpec(); err != nil {
		return err
	}
	s.log, s.serviceUsers = s.spec.Log.Logger(), s.spec.Conf.Strings(account.ServiceUsersKey)
	if s.hangTimeout, err = readOwnKeys(s.spec.Conf); err != nil {
		return err
	}
	s.device = os.NewFile(deviceFD, "/dev/fuse")
	sharedFile := os.NewFile(sharedFD, "slots")
	defer sharedFile.Close()
	if s.shared, err = mapShared(sharedFile); err != nil {
		return err
	}
	socket := os.NewFile(socketFD, "control")
	defer socket.Close()
	listener, err := net.FileListener(socket)
	if err != nil {
		return err
	}
	opts := cache.Options{
		LocalDirs: s.spec.LocalDirs, MountPoint: s.spec.MountPoint, Conf: s.spec.Conf, Log: s.log, LastID: &s.shared.lastID,
		Repaired: s.dropPages,
	}
	if os.Geteuid() == 0 {
		opts.DirectView = readOnlyView
	}
	if s.cache, err = cache.Open(opts); err != nil {
		return err
	}
	if s.loop, err = startLoop(deviceFD, s.shared, s.cache, s.log); err != nil {
		return errors.Join(err, s.cache.Close(false))
	}
	s.metrics = newMetrics(s)
	go s.serveControl(listener)
	go s.serveScrapes()
	go s.reapLeases()
	s.log.Info("serving", "pid", os.Getpid(), "version", s.version)
	return nil
}

func (s *server) run(signals <-chan os.Signal) int {
	ticks := time.Tick(pulseInterval)
	for !s.drained() {
		select {
		case sig := <-signals:
			if sig != drainSignal {
				return s.handOver()
			}
		case <-s.released:
		case <-ticks:
			s.pulse()
		case err := <-s.loop.ended:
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

func (s *server) draining() bool { return s.shared.draining.Load() != 0 }

// drained leaves admitting locked when it reports true.
func (s *server) drained() bool {
	if !s.draining() || !s.admitting.TryLock() {
		return false
	}
	if s.cache.Idle() {
		return true
	}
	s.admitting.Unlock()
	return false
}

func (s *server) noteRelease() {
	select {
	case s.released <- struct{}{}:
	default:
	}
}

// handOver ends at once, much as a kill would: the next server takes up all that is unfinished.
func (s *server) handOver() int {
	stored := make(chan struct{})
	go func() {
		s.cache.Flush()
		close(stored)
	}()
	select {
	case <-stored:
	case <-time.After(handOverTimeout):
	}
	return 0
}

// finish ends the mount. A private one does not wait for the disk, since a job's caller is waiting.
func (s *server) finish() int {
	s.shared.patience.Store(0) // the disks may take long
	if err := s.cache.Close(!s.spec.Private); err != nil {
		s.log.Error("the cache did not close cleanly", "error", err)
	}
	return exitFinished
}
