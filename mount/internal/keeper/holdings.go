package keeper

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/mount/internal/handoff"
)

// holdings is what a mount consists of. It lives while any process has these open.
type holdings struct {
	device, memory, socket *os.File
}

// inherited returns what a server or a stand-in was started with.
func inherited() holdings {
	for fd := handoff.DeviceFD; fd <= handoff.SocketFD; fd++ {
		unix.CloseOnExec(fd)
	}
	return holdings{
		device: os.NewFile(handoff.DeviceFD, "/dev/fuse"),
		memory: os.NewFile(handoff.MemoryFD, "slots"),
		socket: os.NewFile(handoff.SocketFD, "control"),
	}
}

// sortHoldings tells the files apart by their types, since systemd keeps no order. It closes them if it fails.
func sortHoldings(files []*os.File) (h holdings, err error) {
	for _, f := range files {
		info, err := f.Stat()
		switch {
		case err != nil:
		case info.Mode()&os.ModeCharDevice != 0:
			h.device = f
		case info.Mode()&os.ModeSocket != 0:
			h.socket = f
		case info.Mode().IsRegular():
			h.memory = f
		}
	}
	if len(files) == len(h.files()) && h.device != nil && h.memory != nil && h.socket != nil {
		return h, nil
	}
	for _, f := range files {
		_ = f.Close()
	}
	return holdings{}, fmt.Errorf("these %d descriptors are not those of a mount", len(files))
}

// files is in the order of the descriptors that a server inherits.
func (h holdings) files() []*os.File { return []*os.File{h.device, h.memory, h.socket} }

// rights is the control message that passes the holdings over a Unix socket. They must stay open until it is sent.
func (h holdings) rights() ([]byte, error) {
	var fds []int
	for _, f := range h.files() {
		raw, err := f.SyscallConn() // not Fd, which would make the server's listener blocking
		if err == nil {
			err = raw.Control(func(fd uintptr) { fds = append(fds, int(fd)) })
		}
		if err != nil {
			return nil, err
		}
	}
	return unix.UnixRights(fds...), nil
}
