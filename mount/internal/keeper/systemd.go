package keeper

import (
	"os"
	"strings"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"
)

const (
	notifySocketEnv = "NOTIFY_SOCKET"
	storeName       = "FDNAME=mount"
)

// tellSystemd reports a state, and the line that `systemctl status` shows. A drain is the last state.
func (k *keeper) tellSystemd(state, status string) {
	if k.memory.Draining.Load() != 0 {
		state, status = daemon.SdNotifyStopping, "draining: the mount ends with the last lease"
	} else if !k.announced {
		return
	}
	_, _ = daemon.SdNotify(false, state+"\n"+daemon.SdNotifyMonotonicUsec()+"STATUS="+strings.ReplaceAll(status, "\n", " "))
}

// giveToSystemd has systemd hold the mount too, and give it to the unit's next start. SdNotify passes no descriptors.
func giveToSystemd(h holdings) error {
	address := os.Getenv(notifySocketEnv)
	if address == "" {
		return nil
	}
	rights, err := h.rights()
	if err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	// If systemd polled the device, each of the kernel's requests would wake it.
	return unix.Sendmsg(fd, []byte("FDSTORE=1\nFDPOLL=0\n"+storeName), rights, &unix.SockaddrUnix{Name: address}, 0)
}

func removeFromSystemd() { _, _ = daemon.SdNotify(false, "FDSTOREREMOVE=1\n"+storeName) }

// takeFromSystemd returns the mount that the unit's last keeper left with systemd, if any.
func (k *keeper) takeFromSystemd() (h holdings, found bool) {
	files := activation.Files(true)
	if len(files) == 0 {
		return h, false
	}
	h, err := sortHoldings(files)
	if err != nil {
		k.log.Warn("what systemd has kept is dropped", "error", err)
		removeFromSystemd()
	}
	return h, err == nil
}
