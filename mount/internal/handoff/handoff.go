// Package handoff is all that a keeper and its servers agree on: descriptors, signals, exit codes and
// shared memory. A keeper outlives upgrades, so it may be of an older release than its server.
//
// Type Memory is the layout of the shared memory, with the slots for the kernel's requests. Version numbers it,
// together with the rest of this package and the node ids of package fs. The keeper tells each server its
// Version, and a reload is refused if the new binary has another. So add fields only at the end of Memory, and
// let their zero values stand for a keeper that does not know them.
package handoff

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

// Version covers this package, and the node ids of package fs. A server refuses the keeper of another.
const Version = 1

// ServerCommand is the hidden subcommand that runs a server. With CheckFlag it only says whether it
// could, with InvalidateFlag it is the helper that drops the kernel's pages, and with StandInFlag a keeper.
const (
	ServerCommand  = "mount-server"
	CheckFlag      = "check"
	InvalidateFlag = "invalidate"
	StandInFlag    = "stand-in"
)

// What a server inherits. A stand-in gets the device, the memory and the socket.
const (
	BinaryFD = 3 + iota
	DeviceFD
	MemoryFD
	SocketFD
	StatusFD // gets ReadyWord, or else the reason for not starting
)

const (
	// ReadyWord is how a server says that it serves, or a check that it could.
	ReadyWord = "ready"
	// ExitFinished is a server's exit status when the mount should end. With 0 it asks to be replaced.
	ExitFinished = 3
	// DrainSignal tells a server that Memory.Draining has been set.
	DrainSignal = syscall.SIGUSR1
	// PulseInterval is how often a server refills Memory.PulsesLeft, and the keeper takes one.
	PulseInterval = time.Second

	// StartTimeoutKey bounds the time until a server is ready, during which all reads wait.
	StartTimeoutKey = "yarnfs.server.start-timeout"
	// HangTimeoutKey bounds the time without a pulse.
	HangTimeoutKey = "yarnfs.server.hang-timeout"
	// minHangTimeout leaves room for two tickers that are out of step.
	minHangTimeout = 3 * PulseInterval
)

// StartTimeout is the only key that the keeper reads. The others are for the server to judge, since it
// may be of a newer release.
func StartTimeout(conf *hadoopconf.Config) (time.Duration, error) {
	keys := conf.Reader()
	timeout := keys.Duration(StartTimeoutKey, 5*time.Minute, time.Millisecond)
	return timeout, keys.Err()
}

// HangTimeout is 0 if there is none.
func HangTimeout(conf *hadoopconf.Config) (time.Duration, error) {
	keys := conf.Reader()
	timeout := keys.Duration(HangTimeoutKey, 2*time.Minute, time.Millisecond)
	if timeout != 0 && timeout < minHangTimeout {
		return 0, conf.Invalid(HangTimeoutKey, fmt.Sprintf("at least %v, or 0 for never", minHangTimeout))
	}
	return timeout, keys.Err()
}

// StartWatchdog returns what feeds systemd's watchdog, if there is one. It never blocks.
func StartWatchdog() (feed func()) {
	limit, _ := daemon.SdWatchdogEnabled(false)
	if limit == 0 {
		return func() {}
	}
	_ = os.Unsetenv("WATCHDOG_PID") // which would rule the servers out
	alive := make(chan struct{})
	go func() {
		for range alive {
			_, _ = daemon.SdNotify(false, daemon.SdNotifyWatchdog)
			time.Sleep(limit / 4)
		}
	}()
	return func() {
		select {
		case alive <- struct{}{}:
		default:
		}
	}
}
